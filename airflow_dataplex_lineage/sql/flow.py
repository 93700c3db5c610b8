"""What is known at each point of a script, on every path that leads there."""

from __future__ import annotations

import itertools
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from airflow_dataplex_lineage.sql.blocks import Kind
from airflow_dataplex_lineage.sql.naming import Defaults, Scope

MAX_DEPTH = 200  # BigQuery stops at 50.
_MAX_PENDING = 50  # Keeps a script that drops one name in thousands of branches linear.


class TooDeepError(Exception):
    """Blocks are nested past the limit."""


class Schema(NamedTuple):
    """A query with a table's columns, and the defaults that it needs."""

    query: str
    scope: Scope


class Fact(NamedTuple):
    """What is known about one name. The default is a name that the script has not touched."""

    pending: frozenset[int] = frozenset()
    """The changes that took the name away on some path and are not yet made good."""
    is_new: bool = False
    """The name surely did not exist before the script."""
    is_built: bool = False
    """What it holds now was surely made by the script."""
    is_touched: bool = False
    schema: Schema | None = None
    origin: str | None = None
    """The older table that was renamed to it."""

    def either(self, other: Fact) -> Fact:
        """Return what is known where two paths meet."""
        return Fact(
            self.pending | other.pending,
            self.is_new and other.is_new,
            self.is_built and other.is_built,
            self.is_touched or other.is_touched,
            self.schema if self.schema == other.schema else None,
            self.origin or other.origin,
        )


_UNTOUCHED = Fact()


class _Path(NamedTuple):
    facts: dict[Hashable, Fact]  # Only those that changed on it.
    defaults: Defaults


@dataclass(eq=False)
class _Frame:
    kind: Kind
    label: str
    entry: Defaults
    is_complete: bool  # One of its arms surely runs.
    facts: dict[Hashable, Fact] = field(default_factory=dict)
    arms: list[_Path] = field(default_factory=list)
    left_at: int = -1  # How many changes had been seen at the latest jump out of it.
    aims: set[_Frame] = field(default_factory=set)  # The blocks round this loop that its jumps leave.
    sets_defaults: bool = False
    arm: int = 0  # Numbers the innermost arm or loop that may not run.


class Flow:
    """Follows blocks, branches, loops, handlers and jumps in one pass."""

    def __init__(self, defaults: Defaults) -> None:
        self.defaults = defaults
        self.lost: set[int] = set()
        """Changes that nothing later can make good."""
        self._arms = itertools.count(1)
        self._frames = [_Frame(Kind.BLOCK, "", defaults, is_complete=True)]

    @property
    def depth(self) -> int:
        return len(self._frames)

    @property
    def last_jump(self) -> int:
        """Changes before this one may be followed by a jump past the present statement."""
        return max(frame.left_at for frame in self._frames)

    @property
    def condition(self) -> tuple[int, int] | None:
        """Equal for statements that run together or not at all, and ``None`` for one that surely runs."""
        condition = self._frames[-1].arm, self.last_jump
        return None if condition == (0, -1) else condition

    def __getitem__(self, key: Hashable) -> Fact:
        for frame in reversed(self._frames):
            if key in frame.facts:
                return frame.facts[key]
        return _UNTOUCHED

    def __setitem__(self, key: Hashable, fact: Fact) -> None:
        self._frames[-1].facts[key] = self._bounded(fact)

    def set_defaults(self, defaults: Defaults) -> None:
        if defaults != self.defaults:
            self.defaults = defaults
            for frame in self._frames:
                frame.sets_defaults = True

    def open(self, kind: Kind, label: str = "") -> None:
        if self.depth > MAX_DEPTH:
            raise TooDeepError
        surely = kind in (Kind.BLOCK, Kind.DEFINITION)
        arm = self._frames[-1].arm if surely else next(self._arms)
        self._frames.append(_Frame(kind, label, self.defaults, is_complete=surely, arm=arm))

    def next_arm(self, kind: Kind) -> None:
        """Begin another arm of a branch, or a handler, from what was known before the first."""
        frame = self._frames[-1]
        frame.arms.append(_Path(frame.facts, self.defaults))
        frame.facts, frame.arm = {}, next(self._arms)
        frame.is_complete |= kind is Kind.LAST_BRANCH and frame.kind is Kind.BRANCH
        self.defaults = frame.entry
        if frame.kind is not Kind.BRANCH:  # A handler starts after any part of the body.
            self._meet([frame.arms[0], _Path({}, frame.entry)] if len(frame.arms) == 1 else [_Path({}, frame.entry)])
            self.defaults = frame.entry.either(frame.arms[0].defaults)

    def close(self) -> bool:
        """End the innermost block. Return whether it is a loop whose next round starts from other defaults."""
        frame = self._frames.pop()
        paths = [*frame.arms, _Path(frame.facts, self.defaults)]
        if not frame.is_complete:
            paths.append(_Path({}, frame.entry))
        self._meet(paths, was_left=frame.left_at >= 0)
        if frame.left_at >= 0 and frame.sets_defaults:
            self.defaults = self.defaults.either(frame.entry)
        return frame.kind is Kind.LOOP and frame.sets_defaults and paths[0].defaults != frame.entry

    def _meet(self, paths: list[_Path], *, was_left: bool = False) -> None:
        met: dict[Hashable, Fact] = {}
        seen_on: dict[Hashable, int] = {}
        self.defaults = paths[0].defaults
        for path in paths:
            self.defaults = self.defaults.either(path.defaults)
            for key, fact in path.facts.items():
                met[key] = self._bounded(met[key].either(fact)) if key in met else fact
                seen_on[key] = seen_on.get(key, 0) + 1
        for key, fact in met.items():
            if seen_on[key] < len(paths):
                fact = fact.either(self[key])
            elif was_left:  # `last_jump` has kept the pending changes right, but the rest may have been skipped.
                fact = fact.either(self[key]._replace(pending=frozenset()))
            self[key] = fact

    def _bounded(self, fact: Fact) -> Fact:
        if len(fact.pending) <= _MAX_PENDING:
            return fact
        self.lost |= fact.pending
        return fact._replace(pending=frozenset())

    def jump(self, verb: str, label: str, changes_seen: int) -> None:
        """Note a RETURN, RAISE, LEAVE or the like. One whose aim is unclear leaves the whole script."""

        def is_aim(frame: _Frame) -> bool:
            if verb in ("return", "raise"):
                return verb == "return" and frame.kind is Kind.DEFINITION
            return frame.label == label if label else frame.kind is Kind.LOOP

        aim = next(filter(is_aim, reversed(self._frames)), self._frames[0])
        aim.left_at = changes_seen
        for frame in self._frames[self._frames.index(aim) + 1 :]:
            if frame.kind is Kind.LOOP:
                frame.aims.add(aim)

    def repeat_jumps(self, changes_seen: int) -> None:
        """Note the end of a loop's body. In the next round, its jumps follow even the changes written after them."""
        for aim in self._frames[-1].aims:
            aim.left_at = changes_seen

    def finish(self) -> set[int]:
        """Return the changes that some path leaves standing."""
        while self.depth > 1:
            self.close()
        frame = self._frames[0]
        return self.lost.union(*(fact.pending for fact in frame.facts.values()))
