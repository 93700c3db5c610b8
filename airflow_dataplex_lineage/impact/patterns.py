"""Globs over whole names, for ``ignore`` and waivers."""

from __future__ import annotations

import contextlib
import fnmatch
import re
from collections.abc import Callable, Iterable

from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.names import PREFIXES, parse_target


def matcher(globs: Iterable[str], project: str | None) -> Callable[[str], str | None]:
    """Return a function that gives the first glob to match a whole FQN, or ``None``.

    A glob may be written like an FQN or in any other form that a target takes. Backticks do not matter.
    """
    compiled = [(glob, re.compile("|".join(map(fnmatch.translate, _forms(glob, project))))) for glob in globs]

    def first_match(name: str) -> str | None:
        bare = name.replace("`", "")
        forms = [bare, bare.removeprefix("bigquery:")]
        return next((glob for glob, pattern in compiled if any(map(pattern.match, forms))), None)

    return first_match if compiled else lambda _: None


def _forms(glob: str, project: str | None) -> set[str]:
    forms = {glob}
    # `sandbox.*` could as well mean a project, so only a plain `dataset.table` is completed.
    if "://" in glob or not re.search(r"[*?\[]", glob):
        with contextlib.suppress(InputError):  # A reader's name, say, stands as it is.
            forms.add(parse_target(glob, project=project).name)
    elif (legacy := re.fullmatch(r"([\w-]+):([^.:]+\.[^.:]+)", glob)) and legacy[1] not in PREFIXES:
        forms.add(f"{legacy[1]}.{legacy[2]}")
    return {form.replace("`", "") for form in forms}
