"""Brings dropped columns back into a table that has lived on. No row is replaced and no value overwritten.

The steps are: add the columns, fill them from the backup, count what is still empty, and set their defaults. A label
on the table is ``filling`` from the first step until the count shows that nothing is missing.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from airflow_dataplex_lineage.api.bigquery import quoted
from airflow_dataplex_lineage.drops import partitions
from airflow_dataplex_lineage.drops.entries import RESTORED_LABEL, Entry, path
from airflow_dataplex_lineage.drops.objects import Objects, Resource, fields_of
from airflow_dataplex_lineage.drops.outcome import PARTIAL, PRESENT, REFUSED, RESTORED, Outcome, no_backup
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.names.backups import is_backup_name

_DEFAULT = "defaultValueExpression"
# Rows that look alike but had different values, or have a new twin, stay empty: a guess would pass for data.
_IS_SURE = "variants = 1 AND live_rows <= old_rows"


class _Counts(NamedTuple):
    """Numbers of rows after the columns were filled."""

    matched: int
    only_live: int
    """Empty, and not in the backup."""
    only_in_backup: int
    """With a value, and not in the table."""
    ambiguous: int
    unfilled: int
    """Matched, but still without the backup's value."""


def restore_columns(objects: Objects, entry: Entry, key: Sequence[str]) -> Outcome:
    """Bring back an entry's columns. It is safe to repeat, and another ``key`` fills what is still empty."""
    table, label, key = objects.get(entry.parts), f"{RESTORED_LABEL}-{entry.restore_id}", [k.lower() for k in key]
    if not table:
        return Outcome(entry.name, REFUSED, f"{entry.parts.id} has gone since its columns did. Restore it first.")
    present = [name for name in entry.columns if name.lower() in fields_of(table)]
    progress = table.get("labels", {}).get(label, "") if present == entry.columns else ""
    filled = f"filled-{hashlib.sha256(repr(sorted(key)).encode()).hexdigest()[:8]}"
    if progress == filled or (progress.startswith("filled-") and not key):
        return Outcome(entry.name, PRESENT, f"Already back: {entry}.")
    if present and not progress:
        return _explain_existing(entry, table, present)
    backup = objects.get(entry.backup) if entry.definition else None
    if not backup:
        return no_backup(entry)
    base = backup.get("snapshotDefinition", {}).get("baseTableReference")
    if not (base == table["tableReference"] if base else is_backup_name(str(entry.backup.table), of=entry.parts)):
        problem = f"{entry.snapshot} is no snapshot of {entry.parts.id}. Use the receipt as it was written."
        return Outcome(entry.name, REFUSED, problem)

    filler = _Filler(objects, entry, table, backup, key)
    if not present:
        # BigQuery adds a column only if it is not required and has no default.
        added = [_without_defaults(item) for item in filler.fields]
        added = [item | {"mode": "NULLABLE"} if item.get("mode") == "REQUIRED" else item for item in added]
        schema = {"fields": [*fields_of(table).values(), *added]}
        objects.patch(entry.parts, table, schema=schema, labels={label: "filling"})
    filler.fill()
    outcome = filler.check()
    _set_defaults(objects, entry, filler.fields)
    objects.patch(entry.parts, labels={label: filled if outcome.is_back else "filling"})
    return outcome


def _explain_existing(entry: Entry, table: Resource, present: list[str]) -> Outcome:
    if present == entry.columns and not entry.dropped_at and str(table.get("creationTime")) == entry.created:
        return Outcome(entry.name, PRESENT, f"The receipt shows no drop of {entry}, and the table lacks nothing.")
    problem = f"{entry.parts.id} has a newer column {present[0]}, and a restore never overwrites."
    beside = f" To get the old table beside it: {entry.way_back_sql()}" if entry.snapshot else ""
    return Outcome(entry.name, REFUSED, problem + beside)


def _without_defaults(field: Resource) -> Resource:
    nested = {"fields": [_without_defaults(item) for item in field["fields"]]} if "fields" in field else {}
    return {key: value for key, value in field.items() if key != _DEFAULT} | nested


def _set_defaults(objects: Objects, entry: Entry, saved: list[Resource]) -> None:
    if with_defaults := [item for item in saved if item != _without_defaults(item)]:
        table = objects.get(entry.parts) or {}
        fields = fields_of(table)
        for item in with_defaults:
            fields[item["name"].lower()] |= {key: item[key] for key in (_DEFAULT, "fields") if key in item}
        objects.patch(entry.parts, table, schema={"fields": list(fields.values())})


class _Filler:
    """Matches a table's rows with its backup's: on ``key``, else the primary key, else all other columns."""

    def __init__(self, objects: Objects, entry: Entry, table: Resource, backup: Resource, key: list[str]) -> None:
        self._objects, self._entry, self._table = objects, entry, table
        self.fields: list[Resource] = list((entry.definition or {})["fields"])
        dropped = {name.lower() for name in entry.columns}
        self._shared = [name for name in fields_of(table) if name in fields_of(backup) and name not in dropped]
        primary_key = table.get("tableConstraints", {}).get("primaryKey", {}).get("columns", ())
        self._primary_key = [name.lower() for name in primary_key if name.lower() in self._shared]
        self._given_key, self._key = key, key or self._primary_key or self._shared
        if not (self._shared and set(key) <= set(self._shared)):
            raise InputError(
                f"The key of {entry.parts.id} must be among the columns that it shares with its backup: "
                f"{', '.join(self._shared) or 'there are none'}."
            )
        self._old_rows = f"{path(str(entry.snapshot))} AS r WHERE {partitions.all_rows(backup, 'r')}"
        self._live_rows = f"{path(entry.name)} AS r WHERE {partitions.all_rows(table, 'r')}"

    def fill(self) -> None:
        """Copy the old values into empty cells."""
        assignments, gains = [], []
        for n, item in enumerate(self.fields):
            column = quoted(item["name"])
            is_empty = _is_empty(f"live.{column}", item)
            assignments.append(f"{column} = IF({is_empty}, known.value{n}, live.{column})")
            gains.append(f"({is_empty} AND NOT ({_is_empty(f'known.value{n}', item)}))")
        update = (
            f"UPDATE {path(self._entry.name)} AS live SET {', '.join(assignments)} "
            f"FROM (SELECT * FROM {self._pairs()} WHERE {_IS_SURE}) AS known "
            f"WHERE {_identity('live', self._key)} = known.row_key AND ({' OR '.join(gains)})"
        )
        for batch in partitions.batches(self._objects, self._entry, self._table, "live"):
            self._objects.run(
                f"{update} AND {batch}", self._entry.location, "filling the columns of", self._entry.parts
            )

    def check(self) -> Outcome:
        """Count what is still empty, and say whether that is only rows that were added since the drop."""
        counts = self._count()
        words = [f"Restored {self._entry}, matching rows on {', '.join(self._key)}."]
        captions = ("New or changed rows, left empty", "Rows of the backup with no match", "Ambiguous rows, left empty")
        words += [f"{what}: {count:,}." for what, count in zip(captions, counts[1:4], strict=True) if count]
        if required := [item["name"] for item in self.fields if item.get("mode") == "REQUIRED"]:
            words.append(f"BigQuery cannot add a required column, so NULL is now allowed in {', '.join(required)}.")
        problem = self._problem(counts)
        return Outcome(self._entry.name, PARTIAL if problem else RESTORED, " ".join([*words, problem]).strip())

    def _problem(self, counts: _Counts) -> str:
        use_a_key = "Restore again with a key (--key, key=) that identifies a row."
        if counts.ambiguous:
            return use_a_key
        if counts.unfilled:
            return f"Rows that matched but are still empty: {counts.unfilled:,}. Restore again."
        if not (counts.only_live and counts.only_in_backup):
            return ""
        # Some rows seem deleted and others added. But so does a row in which a column of the key has changed.
        if not counts.matched:
            return f"No row matched. {use_a_key}"
        if set(self._key) == set(self._primary_key):
            return ""
        if not self._given_key:
            return use_a_key
        better = self._better_key()
        return f"Some of them do match on {', '.join(better)}. {use_a_key}" if better else ""

    def _count(self) -> _Counts:
        lacks_a_value = " OR ".join(
            f"(empty{n} > 0 AND NOT ({_is_empty(f'value{n}', item)}))" for n, item in enumerate(self.fields)
        )
        sums = (
            "row_key = live_key, live_rows",
            "row_key IS NULL, empty_rows",
            "live_key IS NULL, rows_with_values",
            f"row_key = live_key AND rows_with_values > 0 AND NOT ({_IS_SURE}), empty_rows",
            f"{_IS_SURE} AND ({lacks_a_value}), live_rows",
        )
        columns = ", ".join(f"SUM(IF({what}, 0)) AS {name}" for what, name in zip(sums, _Counts._fields, strict=True))
        [row] = self._rows(f"SELECT {columns} FROM {self._pairs()}")
        return _Counts(*(int(number or 0) for number in row.values()))

    def _better_key(self) -> list[str]:
        """Return other columns that are unique in the backup, and on which rows match that the key left apart."""
        others = [name for name in self._shared if name not in self._key]
        if not others:
            return []
        candidates = [*([name] for name in others), others]
        cells = ", ".join(
            f"STRUCT({n} AS candidate, {_identity('r', key)} AS text)" for n, key in enumerate(candidates)
        )
        select = f"{_identity('r', self._key)} AS row_key, {self._all_empty()} AS is_empty, [{cells}] AS cells"
        query = (
            "SELECT candidate FROM (SELECT cell.candidate AS candidate, COUNTIF(is_old) AS old_rows, "
            "COUNTIF(unmatched AND is_old) > 0 AND COUNTIF(unmatched AND is_empty AND NOT is_old) > 0 AS pairs_up "
            "FROM (SELECT *, COUNT(DISTINCT is_old) OVER (PARTITION BY row_key) = 1 AS unmatched FROM ("
            f"SELECT TRUE AS is_old, {select} FROM {self._old_rows} UNION ALL "
            f"SELECT FALSE AS is_old, {select} FROM {self._live_rows}"
            ") AS both_tables) AS marked CROSS JOIN UNNEST(marked.cells) AS cell GROUP BY cell.candidate, cell.text) "
            "AS by_value GROUP BY candidate HAVING MAX(old_rows) = 1 AND LOGICAL_OR(pairs_up) ORDER BY candidate"
        )
        return next((candidates[row[0]] for row in self._rows(query)), [])

    def _pairs(self) -> str:
        """Return a ``FROM`` clause with one row for each value of the key, in the backup or in the table."""
        key, values, empties = _identity("r", self._key), "", ""
        for n, item in enumerate(self.fields):
            cell = f"r.{quoted(item['name'])}"
            values += f", ANY_VALUE({cell}) AS value{n}"
            empties += f", COUNTIF({_is_empty(cell, item)}) AS empty{n}"
        return (
            f"(SELECT {key} AS row_key, COUNT(*) AS old_rows, COUNTIF(NOT ({self._all_empty()})) AS rows_with_values, "
            f"COUNT(DISTINCT {_identity('r', self._entry.columns)}) AS variants{values} "
            f"FROM {self._old_rows} GROUP BY 1) AS earlier FULL JOIN "
            f"(SELECT {key} AS live_key, COUNT(*) AS live_rows, COUNTIF({self._all_empty()}) AS empty_rows{empties} "
            f"FROM {self._live_rows} GROUP BY 1) AS later ON row_key = live_key"
        )

    def _all_empty(self) -> str:
        return " AND ".join(_is_empty(f"r.{quoted(item['name'])}", item) for item in self.fields)

    def _rows(self, query: str) -> list[Any]:
        return self._objects.rows(query, self._entry.location, "counting the rows of", self._entry.parts)


def _is_empty(cell: str, field: Resource) -> str:
    return f"COALESCE(ARRAY_LENGTH({cell}), 0) = 0" if field.get("mode") == "REPEATED" else f"{cell} IS NULL"


def _identity(alias: str, columns: Sequence[str]) -> str:
    """Return SQL for the columns' values as one string, which can be compared whatever their types, NULL included."""
    return f"TO_JSON_STRING(STRUCT({', '.join(f'{alias}.{quoted(name)} AS c{n}' for n, name in enumerate(columns))}))"
