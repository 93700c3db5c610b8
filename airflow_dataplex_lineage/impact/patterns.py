"""Globs over whole names, for ``ignore`` and waivers."""

from __future__ import annotations

import contextlib
import fnmatch
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.names import PREFIXES, parse_target

_ESCAPED = re.compile(r"\[([*?\[\s])\]")
_WILDCARD = re.compile(r"\[!?\]?[^\]]*\]|[*?\[]")
_FRAGMENT = 4
# With no more globs than this, trying each is quicker than cutting a name into fragments.
_FEW = 8


class Patterns:
    """Names and globs, indexed so that the time to match a name does not grow with their number.

    Each may be written like an FQN or in any other form that a target takes. Backticks do not matter.
    """

    def __init__(self, patterns: Iterable[str], project: str | None) -> None:
        self._exact: dict[str, list[int]] = defaultdict(list)
        self._globs: dict[str, list[int]] = defaultdict(list)
        for position, pattern in enumerate(patterns):
            for form in _forms(pattern, project):
                if is_exact(form):
                    self._exact[_ESCAPED.sub(r"\1", form)].append(position)
                else:
                    self._globs[form].append(position)
        # A name can match a glob only if it holds every fragment of the glob's fixed text. The rarest one is the key.
        fragments = {glob: {*(f for text in _WILDCARD.split(glob) for f in _fragments(text))} for glob in self._globs}
        frequency = Counter(fragment for found in fragments.values() for fragment in found)
        self._by_fragment: dict[str, list[str]] = defaultdict(list)
        for glob, found in fragments.items():
            self._by_fragment[min(found, key=frequency.__getitem__, default="")].append(glob)

    def matching(self, name: str) -> list[int]:
        """Return the positions of the patterns that match a whole FQN, in order."""
        bare = name.replace("`", "")
        forms = {bare, bare.removeprefix("bigquery:")}
        found = {position for form in forms for position in self._exact.get(form, ())}
        candidates: Iterable[str] = self._globs
        if len(self._globs) > _FEW:
            candidates = (glob for key in {"", *_fragments(bare)} for glob in self._by_fragment.get(key, ()))
        for glob in candidates:
            if any(fnmatch.fnmatchcase(form, glob) for form in forms):
                found.update(self._globs[glob])
        return sorted(found)


def matcher(globs: Iterable[str], project: str | None) -> Callable[[str], str | None]:
    """Return a function that gives the first glob to match a whole FQN, or ``None``."""
    listed = list(globs)
    patterns = Patterns(listed, project)
    return (lambda name: next((listed[at] for at in patterns.matching(name)), None)) if listed else lambda _: None


def escape(name: str) -> str:
    """Return the pattern that matches this name and no other: ``events_*`` becomes ``events_[*]``."""
    return re.sub(r"[*?\[]|\A\s|\s\Z", r"[\g<0>]", name)


def is_exact(pattern: str) -> bool:
    """Tell whether a pattern can match only one name."""
    return not _WILDCARD.search(_ESCAPED.sub("_", pattern))


def _fragments(text: str) -> list[str]:
    return [text[start : start + _FRAGMENT] for start in range(len(text) - _FRAGMENT + 1)]


def _forms(glob: str, project: str | None) -> set[str]:
    forms = {glob}
    # `sandbox.*` could as well mean a project, so only a plain `dataset.table` is completed.
    if "://" in glob or not _WILDCARD.search(glob):
        with contextlib.suppress(InputError):  # A reader's name, say, stands as it is.
            forms.add(parse_target(glob, project=project).name)
    elif (legacy := re.fullmatch(r"([\w-]+):([^.:]+\.[^.:]+)", glob)) and legacy[1] not in PREFIXES:
        forms.add(f"{legacy[1]}.{legacy[2]}")
    return {form.replace("`", "") for form in forms}
