"""A table or view that a step replaces breaks only the columns that it loses, or changes to an incompatible type."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.warehouses import Warehouse

Columns = tuple[sql.Column, ...]
RELATIONS = ("table", "view", "materialized view")
REPLACING = ("replace", "overwrite")


class Replacement(NamedTuple):
    """One table's columns, as they are now and as a step will leave them."""

    name: str
    kind: str
    dialect: sql.Dialect
    before: Columns | None
    """``None`` if there is no such table yet."""
    after: Columns | None
    """``None`` if they cannot be told beforehand. A column's type may be unknown too."""
    has_happened: bool = False

    @property
    def differences(self) -> list[sql.ColumnChange]:
        """The columns that are known to go, or to get a type that their readers cannot use."""
        return [] if self.after is None else sql.compare_columns(self.before or (), self.after, self.dialect)

    @property
    def is_certain(self) -> bool:
        """Whether :attr:`differences` is sure to be complete."""
        return not self.before or (self.after is not None and _are_typed(self.after))


def replaced_by(script: sql.Script) -> dict[str, str]:
    """Return the kind of each table or view to which a script may give other columns, and which it leaves in place."""
    removed = {change.target for change in script.changes if change.breaking and not change.column}
    return {
        change.target: change.kind
        for change in script.changes
        if change.kind in RELATIONS and change.target not in removed and not (change.partition or change.breaking)
        # A column that is dropped without breaking is added again, perhaps with another type.
        if change.effect in (*REPLACING, "retype") or (change.column and change.effect == "drop")
    }


def compare_script(
    text: str,
    script: sql.Script,
    scope: sql.Scope,
    warehouse: Warehouse,
    names: Iterable[str],
    probe: Callable[[str, sql.Scope], Columns | None] | None = None,
) -> list[Replacement]:
    """Work out the new columns of some of the tables that a script replaces.

    The warehouse is asked for a query's columns only if nothing else in the script can change them. Otherwise its
    answer would be about yesterday's tables, so the script's statements are followed one by one.

    :param probe: Stands in for the warehouse's ``query_columns``.
    :raises ServiceError: The warehouse did not answer.
    """

    def live(name: str) -> Columns | None:
        try:
            return warehouse.schema(name)
        except ServiceError as error:
            if error.transient:
                raise
            return None

    followed = functools.cache(lambda: sql.columns_after(text, scope, live))
    kinds, found = replaced_by(script), []
    for name in names:
        before, after = warehouse.schema(name), None
        if before and (change := _independent_change(name, text, script)):
            after = (probe or warehouse.query_columns)(str(change.query), change.scope or scope)
        if before and not (after and _are_typed(after)):
            after = _with_types(after, followed().get(name))
        found.append(Replacement(name, kinds[name], scope.dialect, before, after))
    return found


def _independent_change(name: str, text: str, script: sql.Script) -> sql.Change | None:
    """Return the one change that gives a table its columns, if its query reads nothing else that the script changes."""
    reshaping = [change for change in script.changes if change.effect in (*REPLACING, "drop", "rename")]
    own = [change for change in reshaping if change.target == name]
    if not (own and own[0].query) or any(change.query != own[0].query for change in own):
        return None
    words = sql.identifiers(own[0].query)
    others = {*(change.target for change in reshaping), *script.may_create} - {name}
    is_dependent = "alter" in sql.identifiers(text) or any(sql.mentions(words, other) for other in others)
    return None if is_dependent else own[0]


def _are_typed(columns: Columns) -> bool:
    return all(column.type and _are_typed(column.fields) for column in columns)


def _with_types(named: Columns | None, typed: Columns | None) -> Columns | None:
    """Take the names from the first, if there is one, and their types from the second."""
    by_name = {column.name.lower(): column for column in typed or ()}
    return tuple(by_name.get(one.name.lower(), one)._replace(name=one.name) for one in named) if named else typed
