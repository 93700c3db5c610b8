"""Puts the uses from all sources together, so that one consumer found three ways is one edge."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta

from airflow_dataplex_lineage.evidence import EvidenceSource
from airflow_dataplex_lineage.findings import Use
from airflow_dataplex_lineage.task_run import as_label

# BigQuery's own lineage links carry the time of their job, give or take its length.
_LINK_AFTER_JOB = timedelta(days=1)


class UseGraph:
    """The uses of each name, by consumer.

    :param own_uses: Uses that the audit knows without asking a source.
    :param aliases: Other names whose uses are also uses of a name.
    """

    def __init__(
        self, sources: Sequence[EvidenceSource], own_uses: Iterable[Use], aliases: Mapping[str, Sequence[str]]
    ) -> None:
        self._sources = sources
        self._aliases = aliases
        self._own: dict[str, list[Use]] = defaultdict(list)
        for use in own_uses:
            self._own[use.source].append(use)
        self._cache: dict[str, dict[str, list[Use]]] = {}

    def edges_from(self, name: str) -> dict[str, list[Use]]:
        """Return a name's uses by consumer, in order of name. A table does not depend on itself."""
        if name not in self._cache:
            aliases = self._aliases.get(name, ())
            uses = [use for source in self._sources for use in source.uses_of(name)]
            uses += [
                use._replace(source=name) for alias in aliases for one in self._sources for use in one.uses_of(alias)
            ]
            edges: dict[str, list[Use]] = {}
            for use in sorted([*uses, *self._own.get(name, ())], key=lambda use: use.consumer):
                if use.consumer != name and use.consumer not in aliases:
                    edges.setdefault(use.consumer, []).append(use)
            self._cache[name] = edges
        return self._cache[name]

    def uses_of(self, name: str) -> list[Use]:
        """Return all the uses of a name."""
        return [use for uses in self.edges_from(name).values() for use in uses]

    def reachable(self, names: Iterable[str]) -> set[str]:
        """Return these names, and all that any use leads to from them."""
        found = set(names)
        queue = list(found)
        while queue:
            more = self.edges_from(queue.pop()).keys() - found
            found |= more
            queue += more
        return found

    def refresh(self, names: Iterable[str] | None = None) -> None:
        """Ask the sources again about these names, or about all, because they may have found more."""
        for name in list(self._cache) if names is None else names:
            self._cache.pop(name, None)


def originals(use: Use, others: Iterable[Use]) -> list[Use]:
    """Return the other uses of the same edge that this one only repeats, as a lineage link repeats a job or a view.

    They say more about the work than it does, so it counts exactly when one of them counts.
    """
    return [other for other in others if use.may_repeat_another and other is not use and _repeats(use, other)]


def _repeats(use: Use, other: Use) -> bool:
    if other.through_wildcard and not use.through_wildcard:
        return False
    if other.is_definition:
        return True
    if use.last_seen and other.last_seen and use.last_seen > other.last_seen + _LINK_AFTER_JOB:
        return False
    if other.may_repeat_another:
        return bool(other.job) and not use.actor
    return not (use.actor and other.job) or as_label(use.job).startswith(as_label(other.job.partition("/")[0]))
