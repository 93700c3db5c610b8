"""The changes that a script makes, and which of them still stand when it ends."""

from __future__ import annotations

import re
from collections.abc import Hashable

from airflow_dataplex_lineage.sql.flow import Fact, Flow, Schema
from airflow_dataplex_lineage.sql.model import Change, Unreadable
from airflow_dataplex_lineage.sql.naming import Defaults, Name


def _key(fqn: str, kind: str) -> Hashable:
    # A table and a view can stand in for each other. A function or a model of the same name cannot.
    return fqn, "table" if kind in ("view", "materialized view") else kind


class Ledger:
    """Records changes. One that takes a name away is breaking unless the script surely brings the name back."""

    def __init__(self, defaults: Defaults, postgres: bool) -> None:
        self.flow = Flow(defaults)
        self.line = 1
        self.changes: list[Change] = []
        self.unnamed: list[Unreadable] = []
        self.trusts_creation = True
        """Off once a template has been seen that may leave a statement out."""
        self._postgres = postgres
        self._restored: dict[int, Schema | None] = {}
        self._expiring: set[str] = set()
        self._columns_changed: set[str] = set()
        self._temporary_names: set[str] = set()
        self._temporary_until_commit: set[str] = set()
        self._made_good: list[int] = []  # In the open transaction.
        self._savepoint = 0

    def record(self, effect: str, name: Name, kind: str = "table", column: str | None = None, **more: object) -> int:
        """Record a change, routine for now, and return its number."""
        change = Change(self.line, effect, name.fqn, column, kind=kind, partition=name.partition)
        self.changes.append(change._replace(scope=self.flow.defaults.scope, **more))  # type: ignore[arg-type]
        return len(self.changes) - 1

    def note_unnamed(self, reason: str) -> None:
        self.unnamed.append(Unreadable(self.line, reason))

    def removes_since(self, number: int) -> bool:
        """Tell whether this change or a later one takes a name away."""
        return any(change.effect in ("drop", "rename", "expire") for change in self.changes[number:])

    def drop(self, name: Name, kind: str, *, cascade: bool = False, effect: str = "drop") -> None:
        if name.partition:
            self.record("delete", name, kind)
            return
        key = _key(name.fqn, kind)
        fact = self.flow[key]
        number = self.record(effect, name, kind, cascade=cascade)
        if cascade and fact.origin:  # PostgreSQL's views follow a table that is renamed, and now go with it.
            self.flow.lost.add(self.record(effect, Name(fact.origin), kind, cascade=True))
        if cascade and not fact.is_new:  # What goes with it does not come back with its name.
            self.flow.lost.add(number)
        pending = fact.pending if fact.is_new else fact.pending | {number}
        self.flow[key] = Fact(pending, fact.is_new, is_touched=True)

    def create(self, name: Name, kind: str, schema: Schema | None, *, replaces: bool, if_absent: bool) -> None:
        key = _key(name.fqn, kind)
        fact = self.flow[key]
        if replaces:
            number = self.record("replace", name, kind)
            self._restored[number] = schema
        if if_absent and not fact.pending:
            self.flow[key] = fact._replace(is_touched=True)
            return
        # A plain CREATE fails where the name exists, so whatever follows it knows that the name is new.
        is_new = fact.is_new or not (replaces or if_absent or fact.is_touched)
        self._fill(key, Fact(is_new=is_new, is_built=not if_absent, schema=schema))

    def rename(self, old: Name, new: Name, kind: str, schema: Schema | None) -> None:
        """Move what one name holds to another. ``schema`` describes it if the script has not touched it."""
        old_key, new_key = _key(old.fqn, kind), _key(new.fqn, kind)
        source, place = self.flow[old_key], self.flow[new_key]
        if source.is_touched or old.fqn in self._columns_changed:
            schema = None if old.fqn in self._columns_changed else source.schema
        if source.is_built and place.pending:  # The script's own working table takes the place of an older one.
            self.record("rename", old, kind)
            self.flow[old_key] = Fact(source.pending, source.is_new, is_touched=True)
        else:
            self.drop(old, kind, effect="rename")
        if old.fqn in self._expiring:
            self.flow.lost |= place.pending
        origin = source.origin or (None if source.is_built else old.fqn)
        is_new = place.is_new or not place.is_touched
        self._fill(new_key, Fact(is_new=is_new, is_built=source.is_built, schema=schema, origin=origin))

    def expire(self, name: Name, kind: str) -> None:
        number = self.record("expire", name, kind)
        self._expiring.add(name.fqn)
        if not self.flow[_key(name.fqn, kind)].is_new:
            self.flow.lost.add(number)

    def drop_column(self, name: Name, kind: str, column: str, *, cascade: bool = False, effect: str = "drop") -> None:
        table = self.flow[_key(name.fqn, kind)]
        self._columns_changed.add(name.fqn)
        if table.is_new and table.origin:  # It may be renamed back.
            name, table = Name(table.origin), Fact()
        key = self._column_key(name, column)
        fact = self.flow[key]
        number = self.record(effect, name, kind, column, cascade=cascade)
        is_new = fact.is_new or table.is_new
        if cascade and not is_new:
            self.flow.lost.add(number)
        self.flow[key] = Fact(fact.pending if is_new else fact.pending | {number}, fact.is_new, is_touched=True)

    def add_column(self, name: Name, column: str, *, if_absent: bool = False) -> None:
        key = self._column_key(name, column)
        fact = self.flow[key]
        self._fill(key, Fact(is_new=fact.is_new or not (if_absent or fact.is_touched), is_built=not if_absent))

    def rename_columns(self, name: Name, kind: str, pairs: list[tuple[str, str]]) -> None:
        """Rename columns all at once, so that two can swap their names."""
        for old, _ in pairs:
            self.drop_column(name, kind, old, effect="rename")
        for _, new in pairs:
            self.add_column(name, new)

    def _column_key(self, name: Name, column: str) -> Hashable:
        return name.fqn, "column", column if self._postgres else column.lower()

    def _fill(self, key: Hashable, fact: Fact) -> None:
        """Note that a name exists from here on, which makes good each removal of it that surely leads here."""
        before = self.flow[key]
        if not self.trusts_creation:
            self.flow[key] = before._replace(is_touched=True)
            return
        jump = self.flow.last_jump
        made_good = {number for number in before.pending if number >= jump}
        for number in made_good:
            self._restored[number] = fact.schema if self._restored.get(number, fact.schema) == fact.schema else None
        self._made_good += made_good
        self.flow[key] = fact._replace(pending=before.pending - made_good, is_touched=True)

    def create_temporary(self, name: str, *, until_commit: bool = False) -> None:
        self._temporary_names.add(name)
        if until_commit:
            self._temporary_until_commit.add(name)
        self.flow[name] = Fact(is_built=True)

    def is_temporary(self, path: list[str], *, and_drop: bool = False) -> bool:
        """Tell whether a path surely means a temporary object here."""
        name, surely = self.flow.defaults.temporary_name(path)
        if name is None or name not in self._temporary_names:
            return surely
        surely = surely or self.flow[name].is_built or not self.flow.defaults.may_have_dataset
        if and_drop:
            self.flow[name] = Fact()
        return surely

    def reads_temporary(self, query: str) -> bool:
        """Tell whether a query may need a temporary object, and so cannot run by itself."""
        return bool(self._temporary_names) and not self._temporary_names.isdisjoint(re.findall(r"\w+", query))

    def transaction(self, verb: str) -> None:
        """Follow PostgreSQL's transactions, which hold DDL too."""
        if verb == "rollback":
            self.flow.lost.update(number for number in self._made_good if number < self._savepoint)
            self._temporary_names.clear()
            return
        self._savepoint = len(self.changes)
        if verb == "commit":
            self._made_good.clear()
            self._temporary_names -= self._temporary_until_commit
            self._temporary_until_commit.clear()

    def settle(self) -> list[Change]:
        """Return the changes, each marked breaking or routine."""
        standing = self.flow.finish()
        settled = []
        for number, change in enumerate(self.changes):
            if number in standing:
                change = change._replace(breaking=True)
            elif number in self._restored:
                change = change._replace(effect="replace")
                if schema := self._restored[number]:
                    change = change._replace(query=schema.query, scope=schema.scope)
            settled.append(change)
        return settled
