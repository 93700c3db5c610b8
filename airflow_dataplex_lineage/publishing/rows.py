"""Turns rows of field lineage into links. Every row is checked before any link is returned."""

from __future__ import annotations

import functools
import logging
import math
import re
import sys
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from airflow_dataplex_lineage.api.links import COPY, TRANSFORM, Field, Link
from airflow_dataplex_lineage.errors import InputError, suggest
from airflow_dataplex_lineage.names import (
    MAX_FQN_LENGTH,
    PREFIXES,
    RESOURCE_KINDS,
    describe,
    field_path,
    parse_target,
    resource_fqn,
    split_table_id,
    tidy_title,
)
from airflow_dataplex_lineage.settings import Settings

log = logging.getLogger(__name__)

MAX_LINKS = 1_000_000
_MAX_NAMED = 10
_MAX_PROBLEMS = 20
_DATASET = RESOURCE_KINDS[0]
# The service's own words too, for rows that were exported from it.
_DEPENDENCIES = {"": None, COPY: COPY, TRANSFORM: TRANSFORM, "exact_copy": COPY, "other": TRANSFORM}
# How databases export a missing value.
_NULLS = ("NULL", "\\N")
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1f\ud800-\udfff\ufffd]")
_SYSTEM = rf"(?:{'|'.join(PREFIXES)}):\S|\w+://"
# A title that starts with a date or a version, such as "2026.01.05 daily". A project's number is longer.
_NUMBERED = re.compile(r"[vV]?\d{1,4}\.(?:\d|[^.]*$)")
# What someone meant as a table: a system, a template, a first part that runs into a dot, or a path of three parts.
_LIKE_A_TABLE = re.compile(
    rf"""{_SYSTEM}|\{{\{{|[`"\[]?[a-z][\w:-]*[`"\]]?\.\S|[\w-]+(?: ?[.。] ?[\w-]+){{2,}}$|[\w-]+\.$|\.\w+\.""",
    re.IGNORECASE,
)


class Row(NamedTuple):
    """One row, as text. Its fields after the first are the columns of an import."""

    where: str
    source: str = ""
    source_field: str = ""
    target: str = ""
    target_field: str = ""
    dependency: str = ""
    kind: str = ""
    """The kind of the target."""
    source_kind: str = ""
    source_id: str = ""
    target_id: str = ""


class Problem(NamedTuple):
    """A row that cannot be read, with the cause."""

    where: str
    cause: str


class _LinkEnd(NamedTuple):
    title: str
    identifier: str
    kind: str


def cell(value: object) -> str:
    """Return a value as trimmed text. Names repeat from row to row, so equal ones share their memory."""
    if isinstance(value, float) and math.isnan(value):  # An empty cell of a data frame.
        return ""
    text = "" if value is None else value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = text.strip() if text.isascii() else unicodedata.normalize("NFC", text).strip("\ufeff\u200b").strip()
    return "" if text in _NULLS else sys.intern(text)


def column_link(source: str, target: str, source_field: str, target_field: str, dependency: str) -> Link:
    """Build a link between two FQNs. With neither field it is a table link."""
    if dependency.lower() not in _DEPENDENCIES:
        raise InputError(f"There is no dependency {dependency[:100]!r}. {suggest(dependency, (COPY, TRANSFORM))}")
    if not (source_field or target_field):
        return Link(source, target)
    if not (source_field and target_field):
        lacking = "target_field" if source_field else "source_field"
        raise InputError(f"It has no {lacking}. Give both fields, or neither for a link between the tables.")
    return Link(source, target, _field(source_field), _field(target_field), _DEPENDENCIES[dependency.lower()])


@functools.lru_cache(2**14)
def _field(name: str) -> Field:
    if name == "*":
        raise InputError("* is not a field. Give a row for each field, or leave both fields empty.")
    return field_path(" ".join(_checked(name).split()))


def _checked(text: str) -> str:
    if _CONTROLS.search(text):
        raise InputError(f"{text[:100]!r} holds a control character. Export it again, as UTF-8.")
    return text


def links_from_rows(given: Iterable[Row | Problem], settings: Settings, origin: str) -> list[Link]:
    """Return the link of each row.

    :param origin: The file or the query, for messages.
    :raises InputError: There are no rows, or bad ones, which it lists with their lines.
    """
    rows: list[Row | Problem] = []
    names = _NameResolver(settings)
    for row in given:
        if len(rows) == MAX_LINKS:
            raise InputError(f"{origin} has more than {MAX_LINKS:,} rows. Import it in parts, each under its own name.")
        rows.append(row)
        if isinstance(row, Row):
            names.note_kinds(row)
    if not rows:
        raise InputError(f"{origin} has no rows, so no link would be renewed. Check what produces it.")
    links, problems, bad = [], [], 0
    for row in rows:
        try:
            if isinstance(row, Problem):
                raise InputError(row.cause)
            links.append(column_link(*names.ends(row), row.source_field, row.target_field, row.dependency))
        except InputError as error:
            bad += 1
            problems += [f"{row.where}: {error}"] * (bad <= _MAX_PROBLEMS)
    if bad:
        problems += [f"and {bad - _MAX_PROBLEMS:,} more"] * (bad > _MAX_PROBLEMS)
        summary = f"Nothing was published: {origin} has {bad:,} bad row{'s' * (bad > 1)}."
        raise InputError("\n  ".join([summary, *problems]))
    _warn_of_unfed_resources(links)
    return links


def _warn_of_unfed_resources(links: Iterable[Link]) -> None:
    """Warn of BI resources that nothing feeds. Each may be an uploaded file, or a table with an incomplete name."""
    pairs = {link[:2] for link in links if link.source != link.target}
    if loose := sorted(name for name in {one for one, _ in pairs} - {to for _, to in pairs} if describe(name)[0]):
        log.warning(
            "No row feeds %s, so the audit of a table will not reach what reads them. "
            "If one is a warehouse table, give its full name, or add rows that lead from the table to it.",
            ", ".join(loose[:_MAX_NAMED]) + f" and {len(loose) - _MAX_NAMED:,} more" * (len(loose) > _MAX_NAMED),
        )


class _NameResolver:
    """Gives each table and BI resource one name, on whichever side of a row it stands."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._kinds: dict[tuple[str, str], set[str]] = {}
        self._titles: dict[tuple[str, str], str] = {}
        self._fqn = functools.cache(self._name)

    def note_kinds(self, row: Row) -> None:
        """Note the kinds that a row states."""
        for end in _ends(row):
            if end.kind in RESOURCE_KINDS and end.title:
                self._kinds.setdefault(_key(end), set()).add(end.kind)
                if end.identifier:  # An id is one resource, whatever each row calls it.
                    known = self._titles.get((end.kind, end.identifier), end.title)
                    self._titles[end.kind, end.identifier] = min(known, end.title)

    def ends(self, row: Row) -> tuple[str, str]:
        """Return the FQNs of a row's source and target, after :meth:`note_kinds` has seen every row."""
        source, target = _ends(row)
        for side, end in (("source", source), ("target", target)):
            if not end.title:
                raise InputError(f"It has no {side}. Fill it in, or remove the row.")
        # A card often has the title of the dataset that it reads.
        taken = target.kind if _key(source) == _key(target) else ""
        return self._fqn(source, "source_kind", taken), self._fqn(target, "kind", "")

    def _name(self, end: _LinkEnd, kind_column: str, taken: str) -> str:
        if end.kind and end.kind not in RESOURCE_KINDS:
            raise InputError(f"There is no kind {end.kind[:100]!r}. {suggest(end.kind, RESOURCE_KINDS)}")
        stated = {end.kind} if end.kind else self._kinds.get(_key(end), set())
        kinds = sorted(stated - {taken} or stated or {_DATASET})
        _checked(end.title + end.identifier)
        if not end.identifier and (table := self._table(end.title, may_be_dataset=_DATASET in kinds)):
            return table
        if len(kinds) > 1:
            raise InputError(f"{end.title[:100]!r} is a {' and a '.join(kinds)}. Say which, in {kind_column}.")
        title = self._titles.get((kinds[0], end.identifier), end.title)
        fqn = resource_fqn(kinds[0], title, end.identifier)
        if len(fqn) + fqn.count("`") + 2 > MAX_FQN_LENGTH:  # The service may put it in backticks.
            raise InputError(f"The name {title[:60]!r}... is longer than {MAX_FQN_LENGTH:,} characters. Shorten it.")
        return fqn

    def _table(self, text: str, *, may_be_dataset: bool) -> str | None:
        """Return a table's FQN, or ``None`` for a BI title. Raise for a name that looks like a mistyped table."""
        names_system = re.match(_SYSTEM, text, re.IGNORECASE)
        if _NUMBERED.match(text):
            return None
        if not (may_be_dataset or names_system or len(split_table_id(text)) == 3):
            return None  # The card "Q1.Sales" is no `dataset.table`.
        try:
            return parse_target(text, project=self._settings.project_id, aliases=self._settings.namespace_aliases).name
        except InputError as error:
            if names_system or (may_be_dataset and _LIKE_A_TABLE.match(text)):
                cause = str(error).partition(" Accepted forms")[0]
                raise InputError(
                    f"{cause} Write a table as project.dataset.table, an FQN or a URI. "
                    "If it is a BI resource, give it an id in source_id or target_id."
                ) from None
        return None


def _ends(row: Row) -> tuple[_LinkEnd, _LinkEnd]:
    source = _LinkEnd(row.source, _identifier(row.source_id), row.source_kind.lower())
    return source, _LinkEnd(row.target, _identifier(row.target_id), row.kind.lower())


def _identifier(text: str) -> str:
    """Read ``77.0`` as ``77``. A data frame writes whole numbers that way in a column with empty cells."""
    return text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text


@functools.lru_cache(2**14)
def _key(end: _LinkEnd) -> tuple[str, str]:
    return end.identifier, tidy_title(end.title)
