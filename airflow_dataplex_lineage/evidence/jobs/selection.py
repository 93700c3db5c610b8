"""Picks the groups of jobs that may concern the wanted tables, from the summary alone."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection, Mapping

from airflow_dataplex_lineage.evidence.jobs.history.groups import COMPLETE, JobGroup, fqn_of, word_hash, words_in
from airflow_dataplex_lineage.evidence.jobs.readers import DML
from airflow_dataplex_lineage.names import BigQueryName, bigquery_name, covers, shard_family
from airflow_dataplex_lineage.warehouses.bigquery.matching import Match, Wanted


class Selection:
    """What one search is for.

    :param by_sql: The wanted tables whose readers can only be told from their SQL, such as views.
    :param bases: For each wanted view, routine and model, the tables under it. Empty where they cannot be told.
    """

    def __init__(self, wanted: Wanted, by_sql: Collection[str], bases: Mapping[str, Collection[BigQueryName]]) -> None:
        self.wanted = wanted
        self.by_sql = by_sql
        self.bases = bases
        #: The wildcards over the families of the wanted tables that are dated, such as ``events_20240101``.
        self.families = set(filter(None, map(shard_family, wanted.names)))
        self._views_of_base: dict[str, list[str]] = defaultdict(list)
        for view, under in bases.items():
            for base in under:
                self._views_of_base[base.fqn].append(view)
        self._by_hash: dict[str, list[tuple[str, set[str]]]] = defaultdict(list)
        for table, name in wanted.names.items():
            words = words_in(str(name.table))
            self._by_hash[word_hash(max(words, key=len)) if words else ""].append((table, set(map(word_hash, words))))
        # Many groups share their list of sources, or their words.
        self._referenced = functools.cache(self._match_sources)
        self._views_over = functools.cache(self._match_bases)
        self._dated = functools.cache(self._match_families)
        self._named = functools.cache(self._match_words)

    def referenced(self, group: JobGroup) -> Mapping[str, Match]:
        """Return the wanted tables that job history says the jobs read."""
        return self._referenced(group.sources)

    def written(self, group: JobGroup) -> list[Match]:
        """Return the wanted tables that the jobs write."""
        return self.wanted.match(group.written or "") if group.destination and group.job_type != "EXTRACT" else []

    def views_over(self, group: JobGroup) -> Mapping[str, str]:
        """Return the wanted views that the jobs may have gone through, each with a table under it that they read."""
        return self._views_over(group.sources) if self.bases else {}

    def named(self, group: JobGroup) -> list[str]:
        """Return the wanted tables that the SQL may name, and for which job history's own list may not tell."""
        if not group.words or (group.coverage == COMPLETE and not self.by_sql):
            return []
        tables = self._named(group.words)
        if group.statement_type == "SCRIPT":  # Its statements have groups of their own, except for its calls.
            return [table for table in tables if self.wanted.names[table].subtype]
        return tables if group.coverage != COMPLETE else [table for table in tables if table in self.by_sql]

    def dated_sources(self, group: JobGroup) -> list[str]:
        """Return the tables that the jobs read in the family of a wanted dated table."""
        return self._dated(group.sources)

    def concerns(self, group: JobGroup) -> bool:
        """Tell whether the jobs may use a wanted table."""
        return bool(self.referenced(group) or self.written(group) or self.views_over(group) or self.named(group))

    def needs_sql(self, group: JobGroup) -> bool:
        """Tell whether only the SQL shows if, or how, the jobs use a wanted table."""
        tables = [
            *self.referenced(group),
            *(match.table for match in self.written(group) if group.statement_type in DML),
        ]
        needed = self.named(group) or self.views_over(group) or any(table in self.by_sql for table in tables)
        return group.job_type == "QUERY" and bool(needed)

    def names_its_bases(self, group: JobGroup) -> bool:
        """Tell whether the jobs matter only for reading tables under a wanted view, and their SQL names those."""
        if self.named(group) or self.referenced(group) or self.written(group):
            return False
        words = (word for source in self.views_over(group).values() for word in words_in(source.partition(".")[2]))
        return all(word_hash(word) in group.words for word in words)

    def words(self) -> set[str]:
        """Return pieces of text of which each line of the summary that matters holds at least one, in lower case."""
        names = [*self.wanted.names.values(), *(base for under in self.bases.values() for base in under)]
        names += filter(None, map(bigquery_name, self.families))  # The newer tables of a dated family matter too.
        words = (max(words_in(str(name.table)), key=len, default="") for name in names)
        return {*words, *self._by_hash, "*", "\tcopy\t", "\textract\t"}

    def _match_sources(self, sources: str) -> dict[str, Match]:
        matches = (match for source in sources.split(",") for match in self.wanted.match(fqn_of(source) or ""))
        # A table that is read both by name and through a wildcard is read by name.
        return {match.table: match for match in sorted(matches, reverse=True)}

    def _match_bases(self, sources: str) -> dict[str, str]:
        return {
            view: source
            for source in filter(None, map(fqn_of, sources.split(",")))
            for base, views in self._views_of_base.items()
            if base.lower() == source.lower() or ("*" in base and covers(base, source))
            for view in views
        }

    def _match_families(self, sources: str) -> list[str]:
        return [fqn for fqn in map(fqn_of, sources.split(",")) if fqn and shard_family(fqn) in self.families]

    def _match_words(self, words: str) -> list[str]:
        hashes = set(words.split())
        suspects = (pair for key in self._by_hash.keys() & {"", *hashes} for pair in self._by_hash[key])
        return sorted(table for table, needed in suspects if needed <= hashes)
