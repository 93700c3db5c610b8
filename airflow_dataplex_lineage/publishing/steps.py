"""Builds links from the ``sources``, ``targets`` and ``columns`` arguments of ``record_lineage``."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

from airflow_dataplex_lineage.api.links import Link
from airflow_dataplex_lineage.errors import InputError, suggest
from airflow_dataplex_lineage.names import parse_target
from airflow_dataplex_lineage.publishing.rows import MAX_LINKS, cell, column_link
from airflow_dataplex_lineage.settings import Settings

_KEYS = ("source", "source_field", "target", "target_field", "dependency")


def items(given: object) -> Iterator[Any]:
    """Flatten nested lists, since an XCom in a list may itself be a list. Any other value is yielded as it is."""
    if isinstance(given, Sequence | Set) and not isinstance(given, str | bytes) and not hasattr(given, "_fields"):
        yield from itertools.chain.from_iterable(map(items, given))
    else:
        yield given


def step_links(settings: Settings, sources: object, targets: object, columns: object = None) -> list[Link]:
    """Return a link from each source to each target, and the column links.

    :param columns: ``{target_field: source_field or several}``, or dicts with the columns of a field import.
        ``source`` and ``target`` may be left out where the step has only one.
    """
    ends = {
        side: list(dict.fromkeys(_table(settings, side, value) for value in items(given)))
        for side, given in (("source", sources), ("target", targets))
    }
    if len(ends["source"]) * len(ends["target"]) > MAX_LINKS:
        raise InputError(
            f"{len(ends['source']):,} sources and {len(ends['target']):,} targets make more than {MAX_LINKS:,} links. "
            "Name folders or tables in place of single files."
        )
    links = [Link(*pair) for pair in itertools.product(ends["source"], ends["target"])]
    for mapping in _mappings(columns):
        try:
            links.append(_column_link(settings, mapping, ends))
        except InputError as error:
            raise InputError(f"Cannot use the column mapping {str(mapping)[:300]}. {error}") from None
    return links


def _table(settings: Settings, side: str, value: object) -> str:
    if value is None:
        raise InputError(f"A {side} is None. If it comes from an XCom, check that the task before returns it.")
    target = parse_target(value, project=settings.project_id, aliases=settings.namespace_aliases)
    if target.column:
        raise InputError(f"The {side} {target} names a column. Give the table here, and the column in columns=.")
    return target.name


def _mappings(columns: object) -> Iterator[object]:
    if isinstance(columns, Mapping) and "target_field" not in columns:
        return ({"source_field": one, "target_field": to} for to, given in columns.items() for one in items(given))
    return items(columns or ())


def _column_link(settings: Settings, mapping: object, ends: Mapping[str, list[str]]) -> Link:
    if not isinstance(mapping, Mapping):
        raise InputError("Give a dict with source_field and target_field.")
    for key in mapping.keys() - _KEYS:
        raise InputError(f"It has no key {key!r}. {suggest(str(key), _KEYS)}")
    if any(isinstance(mapping.get(key), list | tuple | Set | Mapping) for key in ("source_field", "target_field")):
        raise InputError(
            "A field is one name. Give a dict for each pair of fields, or {target_field: [source_fields]}."
        )
    for side, names in ends.items():
        if not mapping.get(side) and len(names) != 1:
            raise InputError(f"The step has {len(names)} {side}s, so give dicts that name theirs under {side!r}.")
    source, target = (_table(settings, side, mapping[side]) if mapping.get(side) else ends[side][0] for side in ends)
    return column_link(source, target, *(cell(mapping.get(key)) for key in ("source_field", "target_field", _KEYS[4])))
