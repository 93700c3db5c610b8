"""Turns rows of job history into reads: by the tables that they refer to, or by their SQL."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from airflow_dataplex_lineage.evidence.jobs.definitions import Definitions
from airflow_dataplex_lineage.evidence.jobs.history import UPKEEP, VARYING, fqn_of
from airflow_dataplex_lineage.evidence.jobs.readers import Actor, Tally, actor_of, times_of
from airflow_dataplex_lineage.names import BigQueryName, bigquery_name
from airflow_dataplex_lineage.sql import Query, identifiers, mentions
from airflow_dataplex_lineage.warehouses.bigquery.catalog import Catalog
from airflow_dataplex_lineage.warehouses.bigquery.matching import (
    UNKNOWN_DATASET,
    Match,
    UseOf,
    Wanted,
    names_in,
    parse,
    reads_in,
    use_in,
)

_MAINTENANCE = re.compile(r"ALTER_|DROP_|TRUNCATE_|CREATE_(?:\w+_INDEX|ROW_ACCESS_POLICY)")
_DEFINES_A_VIEW = {"CREATE_VIEW": "view", "CREATE_MATERIALIZED_VIEW": "materialized view"}


class Attribution:
    """Counts the rows of one search.

    :param by_sql: The wanted tables whose readers are decided by their SQL: such as views.
    :param bases: For each wanted view, the tables under it, where they can be told.
    """

    def __init__(
        self,
        catalog: Catalog,
        definitions: Definitions,
        tally: Tally,
        wanted: Wanted,
        by_sql: Collection[str],
        bases: Mapping[str, Collection[BigQueryName]],
    ) -> None:
        self._deadline = catalog.deadline
        self._definitions = definitions
        self._tally = tally
        self._wanted = wanted
        self._by_sql = by_sql
        self._bases = bases
        self._base_tables = {base.table for under in bases.values() for base in under}
        self._exact_times = bool(catalog.settings.since)
        self._known_readers: set[tuple[str, Actor]] = set()
        self._reached: dict[str, set[str]] = {}
        self._by_word: dict[str, list[str]] = defaultdict(list)
        for table, name in wanted.names.items():
            self._by_word[max(identifiers(str(name.table)), key=len, default="")].append(table)

    def prepare(self, rows: Iterable[Any]) -> None:
        """Fetch, side by side, the present SQL of the views that these jobs created."""
        created = (
            fqn_of(row.destination) for row in rows if row.statement_type in _DEFINES_A_VIEW or row.id_mark == UPKEEP
        )
        self._definitions.load(filter(None, created))

    def count(self, row: Any, match: Match, use_of: UseOf | None = None) -> None:
        """Count jobs that read a table, unless they are ours or only keep that table up."""
        actor, written = actor_of(row), fqn_of(row.destination)
        if not actor or (written and match.table in (written, *(own.table for own in self._wanted.match(written)))):
            return
        if row.id_mark == UPKEEP:
            if written and self._is_readable(written):
                self._follow(written)  # The refresh is no reader, but it leads to a materialized view that is one.
        elif _MAINTENANCE.match(row.statement_type or ""):
            if not written:
                self._tally.wrote(match.table, actor, row)
        elif written and row.statement_type in _DEFINES_A_VIEW and self._is_readable(written):
            self._follow(written)  # What the view reads today counts, not what it read when it was made.
        else:
            kind = "reader" if not written else _DEFINES_A_VIEW.get(row.statement_type, "")
            self._known_readers.add((match.table, actor))
            self._tally.read(match, written or actor.name, actor, row.jobs, times_of(row), use_of, kind)

    def count_write(self, row: Any) -> None:
        """Count jobs that write a wanted table."""
        if row.id_mark != UPKEEP and (actor := actor_of(row)):
            for match in self._wanted.match(fqn_of(row.destination) or ""):
                self._tally.wrote(match.table, actor, row)

    def count_texts(self, rows: Iterable[Any], *, follow_views: bool = False) -> None:
        """Count distinct SQL texts. It raises ``ServiceError`` at the deadline."""
        queries: dict[tuple[str, str], Query] = {}
        pending = []
        for row in rows:
            actor, text = actor_of(row), row.sql_text or ""
            if not actor:
                continue
            named = self._named_in(text)
            # Nearly every cache hit repeats a query that is already counted, and needs no parsing.
            is_known = all(table not in self._by_sql and (table, actor) in self._known_readers for table in named)
            if row.cached and is_known and not self._exact_times:
                for table in named:
                    self.count(row, Match(table))
                continue
            if not self._deadline.left():
                raise self._deadline.missed("reading the SQL of jobs")
            shape = (row.project, re.sub(VARYING, "", text))
            if shape not in queries:
                queries[shape] = parse(text, row.project, UNKNOWN_DATASET)
            pending.append((row, queries[shape], named))
        self.prepare(row for row, _, _ in pending)
        if self._by_sql or follow_views:
            self._definitions.load(name for query in queries.values() for name in names_in(query))
        for row, query, named in pending:
            count = self._count_calls if row.statement_type == "SCRIPT" else self._count_text
            count(row, query, named)

    def count_running(self, rows: Iterable[Any]) -> None:
        """Count the running queries that write, refer to or name a wanted table, or read the tables under it."""
        relevant = []
        for row in rows:
            self.count_write(row)
            sources = [fqn_of(source) or "" for source in row.sources.split(",")]
            # With no referenced tables to go by, only its SQL shows whether it reads through a view.
            if self._by_sql or not row.sources or any(map(self._wanted.match, sources)) or self._named_in(row.sql_text):
                relevant.append(row)
        self.count_texts(relevant, follow_views=True)

    def _count_calls(self, row: Any, query: Query, named: list[str]) -> None:
        """A script's children tell of everything but its calls."""
        for match, _ in reads_in(query, self._wanted, named):
            if self._wanted.names[match.table].subtype:
                self.count(row, match)

    def _named_in(self, text: str) -> list[str]:
        words = identifiers(text)
        suspects = (table for word in {"", *words} for table in self._by_word.get(word, ()))
        return sorted(table for table in suspects if mentions(words, table))

    def _count_text(self, row: Any, query: Query, named: list[str]) -> None:
        sources = (fqn_of(source) or "" for source in (row.sources or "").split(","))
        referenced = {match.table: match for source in sources for match in self._wanted.match(source)}
        unexplained = dict(referenced)
        for match, use_of in reads_in(query, self._wanted, named):
            if match.table in referenced:  # BigQuery has settled what the text leaves open.
                self.count(row, match._replace(doubt=""), use_of)
                unexplained.pop(match.table, None)
            elif self._may_be_unlisted(row, match):
                self.count(row, match, use_of)
        for reference in names_in(query):
            if definition := self._definitions.get(reference):
                reached = self._follow(reference)
                if reached and not self._wanted.match(reference):
                    self.count(row, Match(definition.info.name), use_in(query, reference))
                for table in reached:
                    unexplained.pop(table, None)
        hidden = self._definitions.hides(names_in(query))
        for match in (referenced if hidden else unexplained).values():
            self.count(row, match)
        if row.bases:
            self._count_unknown_way(row, query, hidden, named)

    def _may_be_unlisted(self, row: Any, match: Match) -> bool:
        """Tell whether a job may have read a table that its SQL seems to name and job history does not list."""
        if row.cached or row.crowded:
            return True
        if not match.doubt:
            return match.table in self._by_sql
        return match.table in self._bases and bool(row.bases or not self._bases[match.table])

    def _count_unknown_way(self, row: Any, query: Query, hidden: str | None, named: list[str]) -> None:
        """A job that reached a view's tables by a way that we cannot follow may have gone through that view."""
        bare = (name.table for name in map(bigquery_name, query.tables) if name and name.dataset == UNKNOWN_DATASET)
        way = hidden or next((table for table in bare if table not in self._base_tables), None)
        if way or not query.parsed:
            doubt = f"It read the tables under this view through {way or 'SQL'}, which could not be followed."
            for view, under in self._bases.items():
                if under and view not in named:
                    self.count(row, Match(view, doubt=doubt))

    def _is_readable(self, view: str) -> bool:
        return bool(self._definitions.get(view)) and not self._definitions.hides([view])

    def _follow(self, view: str) -> set[str]:
        """Count the views on the way from this one down to wanted tables, and return the tables that are reached."""
        if view not in self._reached:
            self._reached[view] = self._count_views(view)
        return self._reached[view]

    def _count_views(self, view: str) -> set[str]:
        below = [found for name in self._definitions.below([view]) if (found := self._definitions.get(name))]
        steps = [
            (match, definition, use_of)
            for definition in below
            for match, use_of in reads_in(definition.query, self._wanted, ())
        ]
        reached = {match.table for match, _, _ in steps}
        on_the_way = {definition.info.name for _, definition, _ in steps}
        links = [
            (inner.info.name, outer, name)
            for outer in below
            for name in names_in(outer.query)
            if (inner := self._definitions.get(name)) and not self._wanted.match(name)
        ]
        while rising := [link for link in links if link[0] in on_the_way]:
            links = [link for link in links if link[0] not in on_the_way]
            steps += [(Match(inner), outer, use_in(outer.query, name)) for inner, outer, name in rising]
            on_the_way |= {outer.info.name for _, outer, _ in rising}
        for match, (info, _), use_of in steps:
            self._tally.live(match, info.name, info.kind, use_of)
        return reached
