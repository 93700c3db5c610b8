"""Replacements whose new columns could not be known beforehand. They are compared once they have happened."""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage.impact.replacements import Columns, Replacement
from airflow_dataplex_lineage.names import bigquery_name
from airflow_dataplex_lineage.warehouses import Warehouse

FORMAT = 1


class Pending(NamedTuple):
    """A replacement that went ahead, and the last moment at which the old table is known to have been there."""

    replacement: Replacement
    millis: int

    @classmethod
    def now(cls, replacement: Replacement) -> Pending:
        return cls(replacement, int(time.time() * 1000))

    def outcome(self, warehouse: Warehouse) -> Replacement:
        """Compare with the table as it is now. The columns that were audited beforehand are left out."""
        audited = {difference.path for difference in self.replacement.differences}
        before = tuple(column for column in self.replacement.before or () if column.name not in audited)
        return self.replacement._replace(
            before=before, after=warehouse.schema(self.replacement.name), has_happened=True
        )

    @property
    def way_back(self) -> str:
        """Say what has happened, and how to get the old table back."""
        name = self.replacement.name
        return f"{name} has been replaced already, since its new columns could not be known beforehand. {self.recovery}"

    @property
    def recovery(self) -> str:
        """The steps alone."""
        if self.replacement.kind != "table":
            return "Create it again from its earlier definition."
        if parts := bigquery_name(self.replacement.name):
            table = f"{parts.project}:{parts.dataset}.{parts.table}"
            copy = f"bq cp '{table}@{self.millis}' '{table}_restored'"
            return f"Within the dataset's time travel window (2 to 7 days), this brings the old one back: {copy}"
        return "Roll back, if the transaction is still open. Otherwise rebuild it, or restore it from a backup."


def to_json(pending: Iterable[Pending]) -> dict[str, Any]:
    """Write BigQuery's pending replacements down, for a task that defers."""
    rows = [[one.name, one.kind, _plain(one.before), _plain(one.after), millis] for one, millis in pending]
    return {"format": FORMAT, "replacements": rows}


def from_json(document: dict[str, Any]) -> list[Pending]:
    """Undo :func:`to_json`."""
    dialect = sql.dialect_named("bigquery")
    return [
        Pending(Replacement(name, kind, dialect, _columns(before), _columns(after) or None), millis)
        for name, kind, before, after, millis in document["replacements"]
    ]


def _plain(columns: Columns | None) -> list[Any]:
    return [[column.name, column.type, _plain(column.fields)] for column in columns or ()]


def _columns(rows: list[Any]) -> Columns:
    return tuple(sql.Column(name, kind, _columns(fields)) for name, kind, fields in rows)
