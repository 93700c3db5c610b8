"""The changes that a script makes, and which of them still stand when it ends."""

from __future__ import annotations

import heapq
import re
from collections.abc import Callable, Hashable
from datetime import datetime

from airflow_dataplex_lineage.sql.flow import Fact, Flow, Schema
from airflow_dataplex_lineage.sql.model import Change, Unreadable
from airflow_dataplex_lineage.sql.naming import Defaults, Name


def _key(name: str, kind: str) -> tuple[str, str]:
    # A table and a view can stand in for each other. A function or a model of the same name cannot.
    return name, "table" if kind in ("view", "materialized view") else kind


class ChangeTracker:
    """Records changes. One that takes a name away is breaking unless the script surely brings the name back."""

    def __init__(self, defaults: Defaults, takes_nothing: Callable[[str], bool]) -> None:
        self.flow = Flow(defaults)
        self.line = 1
        self.changes: list[Change] = []
        self.unnamed: list[Unreadable] = []
        self.trusts_creation = True
        """Off once a template has been seen that may leave a statement out."""
        self._fold_column: Callable[[str], str] = (
            str if defaults.scope.dialect.has_case_sensitive_columns else str.lower
        )
        self._takes_nothing = takes_nothing
        self._restored: dict[int, Schema | None] = {}
        self._expiring: set[str] = set()
        self._columns_changed: set[str] = set()
        self._temporary_names: set[str] = set()
        self._temporary_until_commit: set[str] = set()
        self._made_good: list[int] = []  # A heap of the removals that the open transaction has undone.
        self._savepoint = 0
        self._conditions: list[Hashable] = []  # Of each change.
        self._swapped_in: set[str] = set()
        self.may_create: set[str] = set()
        self._created: dict[str, int] = {}
        self._created_if_absent: dict[str, int] = {}

    def fact(self, name: Name, kind: str) -> Fact:
        return self.flow[_key(name.fqn, kind)]

    def names(self, path: list[str], kind: str = "table", *, dropping: bool = False) -> list[Name]:
        """Return what a path may mean at this point. A temporary object means nothing."""
        if kind not in ("dataset", "database") and self.is_temporary(path, kind, dropping=dropping):
            return []
        names = []
        for name in self.flow.defaults.names(path, kind):
            names.append(name)
            if self.fact(name, kind).is_built:  # The search path ends here.
                break
        return names

    def record(
        self, effect: str, name: Name, kind: str = "table", column: str | None = None, *, cascade: bool = False
    ) -> int:
        """Record a change and return its number. :meth:`finish` decides whether it is breaking."""
        scope = self.flow.defaults.scope
        self._conditions.append(self.flow.condition)
        self.changes.append(
            Change(self.line, effect, name.fqn, column, False, kind, cascade, name.partition, None, scope)
        )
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
        cascade = cascade and not self._takes_nothing(name.fqn)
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
        if key[1] == "table":
            self.may_create.add(name.fqn)
        if key[1] == "table" and not self.flow.condition:
            (self._created_if_absent if if_absent else self._created)[name.fqn] = len(self.changes)
        if replaces:
            number = self.record("replace", name, kind)
            self._restored[number] = schema
        if if_absent and not fact.pending:
            self.flow[key] = fact._replace(is_touched=True)
            return
        # A plain CREATE fails where the name exists, so whatever follows it knows that the name is new.
        is_new = fact.is_new or not (replaces or if_absent or fact.is_touched)
        self._fill(key, Fact(is_new=is_new, is_built=not if_absent, schema=schema))

    def overwrite(self, name: Name, schema: Schema | None) -> None:
        """Record a load that gives a table new rows and new columns."""
        number = self.record("overwrite", name)
        if schema and not name.partition:
            self.changes[number] = self.changes[number]._replace(query=schema.query)

    def rename(self, old: Name, new: Name, kind: str, schema: Schema | None, *, if_exists: bool) -> None:
        """Move what one name holds to another. ``schema`` describes it if the script has not touched it."""
        old_key, new_key = _key(old.fqn, kind), _key(new.fqn, kind)
        source, place = self.flow[old_key], self.flow[new_key]
        if source.is_touched or old.fqn in self._columns_changed:
            schema = None if old.fqn in self._columns_changed else source.schema
        if kind == "table" and place.pending:
            self._swapped_in.add(old.fqn)
        elif kind == "table" and not self.flow.condition:
            self._created[new.fqn] = len(self.changes)
        if source.is_built and place.pending:  # The script's own working table takes the place of an older one.
            self.record("rename", old, kind)
            self.flow[old_key] = Fact(source.pending, source.is_new, is_touched=True)
        else:
            self.drop(old, kind, effect="rename")
        may_do_nothing = if_exists and not (source.is_built or source.origin)
        if may_do_nothing or old.fqn in self._expiring:
            self.flow.lost |= place.pending
        origin = source.origin or (None if source.is_built else old.fqn)
        is_new = place.is_new or not place.is_touched
        self._fill(new_key, Fact(is_new=is_new, is_built=source.is_built, schema=schema, origin=origin))

    def fill_dataset(self, name: Name) -> None:
        """Note that an older table has moved into a schema, so that even a new schema is not safe to drop."""
        self.flow[_key(name.fqn, "dataset")] = self.fact(name, "dataset")._replace(is_new=False, is_touched=True)

    def expire(self, name: Name, kind: str, expires_at: datetime | None) -> None:
        number = self.record("expire", name, kind)
        self.changes[number] = self.changes[number]._replace(expires_at=expires_at)
        self._expiring.add(name.fqn)
        if not self.fact(name, kind).is_new:
            self.flow.lost.add(number)

    def drop_column(self, name: Name, kind: str, column: str, *, cascade: bool = False, effect: str = "drop") -> None:
        table = self.fact(name, kind)
        self._columns_changed.add(name.fqn)
        holders = {name: table.is_new}
        if table.origin:  # It may be renamed back.
            holders[Name(table.origin)] = False
        for holder, is_new_table in holders.items():
            key = self._column_key(holder, column)
            fact = self.flow[key]
            number = self.record(effect, holder, kind, column, cascade=cascade)
            is_new = fact.is_new or is_new_table
            if cascade and not is_new:
                self.flow.lost.add(number)
            self.flow[key] = Fact(fact.pending if is_new else fact.pending | {number}, fact.is_new, is_touched=True)

    def add_column(self, name: Name, column: str, *, if_absent: bool = False) -> None:
        key = self._column_key(name, column)
        fact = self.flow[key]
        self._fill(key, Fact(is_new=fact.is_new or not (if_absent or fact.is_touched), is_built=not if_absent))

    def _column_key(self, name: Name, column: str) -> Hashable:
        return name.fqn, "column", self._fold_column(column)

    def _fill(self, key: Hashable, fact: Fact) -> None:
        """Note that a name exists from here on. An earlier removal of it is undone, unless a jump can skip this."""
        before = self.flow[key]
        if not self.trusts_creation:
            self.flow[key] = before._replace(is_touched=True)
            return
        jump = self.flow.last_jump
        made_good = {number for number in before.pending if number >= jump}
        for number in made_good:
            self._restored[number] = fact.schema if self._restored.get(number, fact.schema) == fact.schema else None
            heapq.heappush(self._made_good, number)
        self.flow[key] = fact._replace(pending=before.pending - made_good, is_touched=True)

    def create_temporary(self, name: str, kind: str = "table", *, until_commit: bool = False) -> None:
        self._temporary_names.add(name)
        if until_commit:
            self._temporary_until_commit.add(name)
        self.flow["temporary", _key(name, kind)] = Fact(is_built=True)

    def is_temporary(self, path: list[str], kind: str, *, dropping: bool = False) -> bool:
        """Tell whether a path surely means a temporary object here."""
        name, surely = self.flow.defaults.temporary_name(path)
        if name is None or name not in self._temporary_names:
            return surely
        key = "temporary", _key(name, kind)
        surely = surely or self.flow[key].is_built or not self.flow.defaults.may_have_dataset
        if dropping:
            self.flow[key] = Fact()
        return surely

    def reads_temporary(self, query: str) -> bool:
        """Tell whether a query may need a temporary object, and so cannot run by itself."""
        return bool(self._temporary_names) and not self._temporary_names.isdisjoint(re.findall(r"\w+", query))

    def transaction(self, verb: str) -> None:
        """Follow BEGIN, COMMIT and ROLLBACK, in a dialect where a rollback undoes DDL too."""
        if verb == "rollback":
            while self._made_good and self._made_good[0] < self._savepoint:
                self.flow.lost.add(heapq.heappop(self._made_good))
            self._temporary_names.clear()
            return
        self._savepoint = len(self.changes)
        if verb == "commit":
            self._made_good.clear()
            self._temporary_names -= self._temporary_until_commit
            self._temporary_until_commit.clear()

    def created(self) -> dict[str, int]:
        """Return the tables and views that the script surely starts afresh."""
        emptied = {change.target for change in self.changes if change.effect == "truncate"}
        return {name: at for name, at in self._created_if_absent.items() if name in emptied} | self._created

    def finish(self) -> list[Change]:
        """Return the changes, with ``breaking`` set on those that some path through the script leaves standing."""
        standing = self.flow.finish()
        conditions = {self._conditions[number] for number in standing}
        settled = []
        for number, (change, condition) in enumerate(zip(self.changes, self._conditions, strict=True)):
            stays = change.effect == "expire" or (change.effect == "rename" and change.target not in self._swapped_in)
            if stays or (condition and conditions != {condition}):
                change = change._replace(lingers=True)
            if number in standing:
                change = change._replace(breaking=True)
            elif number in self._restored and not change.column and change.kind != "dataset":
                change = change._replace(effect="replace")
                if schema := self._restored[number]:
                    change = change._replace(query=schema.query, scope=schema.scope)
            settled.append(change)
        return settled
