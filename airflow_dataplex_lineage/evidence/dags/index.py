"""Finds the tasks that refer to a name, parsing only the SQL that could."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from airflow_dataplex_lineage.evidence.dags import placeholders
from airflow_dataplex_lineage.evidence.dags.matching import Reaches, Wanted, match
from airflow_dataplex_lineage.evidence.dags.model import Action, DagCode, Part, Sql, TableArgument, TaskCode, Text
from airflow_dataplex_lineage.evidence.dags.placeholders import Match
from airflow_dataplex_lineage.evidence.dags.references import Reference, Resolver

_WORD = re.compile(r"\w+\*?|(?<=\.)\*(?=`)")


class Hit(NamedTuple):
    """A reference that fits the name under audit."""

    reference: Reference
    match: Match

    @property
    def action(self) -> Action:
        """What the task does with the name."""
        return self.reference.action

    @property
    def doubt(self) -> str:
        """Why it is only possible that the task uses the name."""
        return self.reference.doubt or (
            "part of the name is not known until the task runs" if self.match.guessed else ""
        )


class DagIndex:
    """Some DAGs, indexed by the words in their tasks."""

    def __init__(self, dags: Iterable[DagCode], resolver: Resolver, reaches: Reaches) -> None:
        self.dags = list(dags)
        self._resolver, self._reaches = resolver, reaches
        self._tasks = [(dag, task) for dag in self.dags for task in dag.tasks.values()]
        self._by_word: defaultdict[str, set[int]] = defaultdict(set)
        for number, (_, task) in enumerate(self._tasks):
            for word in {word for part in task.parts for word in _words(part)}:
                self._by_word[word].add(number)
        self._patterns: defaultdict[str, list[str]] = defaultdict(list)
        for word in filter(placeholders.is_pattern, self._by_word):
            if not placeholders.could_be_anything(word):
                self._patterns[placeholders.fixed_start(word)].append(word)

    def find(self, wanted: Wanted) -> Iterator[tuple[DagCode, dict[str, list[Hit]]]]:
        """Yield each DAG that refers to a name, with the hits of each of its tasks in the order of their effect."""
        found: dict[int, tuple[DagCode, dict[str, list[Hit]]]] = {}
        for number in sorted(self._candidates(wanted)):
            dag, task = self._tasks[number]
            if hits := self.hits(task, wanted):
                found.setdefault(id(dag), (dag, {}))[1][task.task_id] = hits
        yield from found.values()

    def hits(self, task: TaskCode, wanted: Wanted) -> list[Hit]:
        """Return one task's references to a name."""
        hits = [Hit(one, found) for one in self.references(task) if (found := match(one, wanted, self._reaches))]
        vague = [hit for hit in hits if hit.reference.declared or isinstance(hit.reference.part, Text)]
        exact = [hit for hit in hits if hit not in vague]
        # What a task's own SQL or arguments do with a table says more than its inlets, outlets and log messages.
        if exact and not self.why_opaque(task):
            return exact
        return [hit for hit in hits if not (exact and hit.reference.declared and hit.action is Action.WRITES)]

    def references(self, task: TaskCode) -> Iterator[Reference]:
        """Yield all that a task refers to."""
        for part in task.parts:
            yield from self._resolver.resolve(part).references

    def outputs(self, task: TaskCode, home_project: str | None) -> list[str]:
        """Return the FQNs of the tables that a task writes, or none unless all of them are known."""
        written = (Action.WRITES, Action.CREATES, Action.ENSURES)
        names = [one.name.fqn(home_project) for one in self.references(task) if one.action in written]
        return [] if None in names or self.why_opaque(task) else sorted(set(filter(None, names)))

    def why_opaque(self, task: TaskCode) -> str:
        """Return why a task could use a table without naming it, or nothing if it was read in full."""
        reasons = (self._resolver.resolve(part).opaque for part in task.parts)
        return task.opaque or next(filter(None, reasons), "")

    def _candidates(self, wanted: Wanted) -> set[int]:
        words = ["gs", "gcs", "s3", "s3a"] if wanted.is_file else _WORD.findall(wanted.key)
        if wanted.key.endswith("*") and words:
            start = words[-1].removesuffix("*")
            words += [word for word in self._by_word if word.startswith(start)]
        starts = {word[:end] for word in words for end in range(len(word) + 1)} & self._patterns.keys()
        patterns = (pattern for start in starts for pattern in self._patterns[start])
        fitting = [pattern for pattern in patterns if any(placeholders.match(pattern, word) for word in words)]
        return {number for word in (*words, *fitting) for number in self._by_word.get(word, ())}


def _words(part: Part) -> list[str]:
    schema = part.defaults.schema if isinstance(part, Sql | TableArgument) else None
    text = f"{part[0]}` {schema or ''}".lower()
    if "table_date_range" in text or "table_query" in text:  # Legacy SQL names a family of tables by its start.
        text += " .*`"
    return _WORD.findall(text)
