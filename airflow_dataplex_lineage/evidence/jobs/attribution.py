"""Turns groups of jobs into uses: by the tables that job history lists for them, or by their SQL."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from airflow_dataplex_lineage.evidence.jobs.definitions import Definitions
from airflow_dataplex_lineage.evidence.jobs.history.groups import CACHED, COMPLETE, JobGroup
from airflow_dataplex_lineage.evidence.jobs.next_runs import moved_on, recreating
from airflow_dataplex_lineage.evidence.jobs.readers import DML, Actor, JobTotals, actor_of
from airflow_dataplex_lineage.evidence.jobs.selection import Selection
from airflow_dataplex_lineage.names import bigquery_name
from airflow_dataplex_lineage.sql import ColumnUse, Query, identifiers, mentions
from airflow_dataplex_lineage.warehouses.bigquery.catalog import Catalog
from airflow_dataplex_lineage.warehouses.bigquery.matching import (
    UNKNOWN_DATASET,
    Match,
    UseOf,
    names_in,
    parse,
    reads_in,
    use_in,
)

_MAINTENANCE = re.compile(r"ALTER_|DROP_|TRUNCATE_|CREATE_(?:\w+_INDEX|ROW_ACCESS_POLICY)")
_DEFINES_A_VIEW = {"CREATE_VIEW": "view", "CREATE_MATERIALIZED_VIEW": "materialized view"}
_MOVED_ON = "this job has moved on to newer tables of the same family"


def _every_column(_: str) -> ColumnUse:
    return ColumnUse.STAR


class Attribution:
    """Counts the groups of one search. Each group goes to exactly one of the ``count`` methods."""

    def __init__(self, catalog: Catalog, definitions: Definitions, selection: Selection) -> None:
        self.totals = JobTotals(catalog.settings.cutoff())
        self._catalog = catalog
        self._definitions = definitions
        self._selection = selection
        self._wanted = selection.wanted
        self._base_tables = {base.table for under in selection.bases.values() for base in under}
        self._known_readers: set[tuple[str, Actor]] = set()
        self._moved_on: set[tuple[JobGroup, str]] = set()
        self._recreating: set[JobGroup] = set()
        self._reached: dict[str, set[str]] = {}
        self._by_word: dict[str, list[str]] = defaultdict(list)
        for table, name in self._wanted.names.items():
            self._by_word[max(identifiers(str(name.table)), key=len, default="")].append(table)

    def prepare(self, groups: Sequence[JobGroup], all_groups: Sequence[JobGroup], region: str) -> None:
        """Look up, side by side, what counting these groups needs. ``all_groups`` are all those of their project."""
        self._moved_on = moved_on(all_groups, self._selection)
        self._recreating = recreating(filter(self._selection.written, groups), region, self._catalog)
        made = (group.written for group in groups if group.statement_type in _DEFINES_A_VIEW or group.is_upkeep)
        self._definitions.load(filter(None, made))

    def count_listed(self, group: JobGroup) -> None:
        """Count jobs by the tables that job history lists for them."""
        self._count_writes(group)
        for match in self._selection.referenced(group).values():
            self._count_read(group, match, _every_column if group.is_transfer else None)

    def count_if_repeated(self, group: JobGroup) -> bool:
        """Count cache hits without their SQL, if whoever ran them is a known reader of each table that it names."""
        actor, named = actor_of(group), self._selection.named(group)
        is_known = all(table not in self._selection.by_sql and (table, actor) in self._known_readers for table in named)
        if group.coverage != CACHED or not is_known or self._catalog.settings.since:
            return False
        for table in named:
            self._count_read(group, Match(table))
        return True

    def count_unread(self, group: JobGroup, why: str) -> None:
        """Count jobs whose SQL was needed but could not be read. They may use whatever it could have shown."""
        self.count_listed(group)
        doubts = dict.fromkeys(self._selection.named(group), "Its SQL may name it, and was not read.")
        for view, source in self._selection.views_over(group).items():
            doubts[view] = f"It read {source}, perhaps through this view, and its SQL was not read."
        for table in doubts.keys() - self._selection.referenced(group).keys():
            self._count_read(group, Match(table, doubt=f"{doubts[table]} {why}"))

    def count_by_sql(self, groups: Sequence[JobGroup], texts: Mapping[str, str]) -> None:
        """Count one project's jobs by their SQL, given by ``shape``. It raises ``ServiceError`` at the deadline."""
        parsed: dict[str, tuple[Query, list[str]]] = {}
        for group in groups:
            if not self._catalog.deadline.left():
                raise self._catalog.deadline.missed("reading the SQL of jobs")
            if group.shape not in parsed:
                text = texts[group.shape]
                parsed[group.shape] = parse(text, group.project, UNKNOWN_DATASET), self.named_in(text)
        # A cache hit only repeats an earlier query, so the views that it names need not be looked up for a table.
        through_views = {group.shape for group in groups if self._selection.by_sql or group.coverage != CACHED}
        self._definitions.load(name for shape in through_views for name in names_in(parsed[shape][0]))
        for group in groups:
            count = self._count_calls if group.statement_type == "SCRIPT" else self._count_query
            count(group, *parsed[group.shape])

    def named_in(self, text: str) -> list[str]:
        """Return the wanted tables that some SQL could name, told from its words alone."""
        words = identifiers(text)
        suspects = (table for word in {"", *words} for table in self._by_word.get(word, ()))
        return sorted(table for table in suspects if mentions(words, table))

    def _count_writes(self, group: JobGroup, query: Query | None = None) -> None:
        if group.is_upkeep or not (actor := actor_of(group)):
            return
        for match in self._selection.written(group):
            use_of = None
            if query and group.statement_type in DML:
                spelt = (
                    name for name in query.written if any(m.table == match.table for m in self._wanted.match(name))
                )
                use_of = next((use_in(query, name) for name in spelt), None)
            self.totals.add_write(group, actor, match.table, use_of, recreates=group in self._recreating)

    def _count_read(self, group: JobGroup, match: Match, use_of: UseOf | None = None) -> None:
        """Count jobs that read a table, unless they are ours, or only write or maintain that same table."""
        actor, written = actor_of(group), group.written
        if not actor or match.table in (written, *(own.table for own in self._selection.written(group))):
            return
        self._catalog.reader_projects.add(group.project)
        if group.is_upkeep:
            if written and self._is_readable(written):
                self._follow(written)  # The refresh is no reader, but it leads to a materialized view that is one.
        elif _MAINTENANCE.match(group.statement_type):
            if not written:
                self.totals.add_write(group, actor, match.table)
        elif written and group.statement_type in _DEFINES_A_VIEW and self._is_readable(written):
            self._follow(written)  # What the view reads today counts, not what it read when it was made.
        else:
            self._known_readers.add((match.table, actor))
            kind = _DEFINES_A_VIEW.get(group.statement_type, "") if written else "reader"
            excuse = _MOVED_ON if self._moved_on and (group, match.table) in self._moved_on else ""
            self.totals.add_read(group, actor, match, kind, use_of, excuse)

    def _count_calls(self, group: JobGroup, query: Query, named: list[str]) -> None:
        for match, _ in reads_in(query, self._wanted, named):
            if self._wanted.names[match.table].subtype:
                self._count_read(group, match)

    def _count_query(self, group: JobGroup, query: Query, named: list[str]) -> None:
        self._count_writes(group, query)
        referenced = self._selection.referenced(group)
        unexplained = dict(referenced)
        for match, use_of in reads_in(query, self._wanted, named):
            if match.table in referenced:  # BigQuery has settled what the text leaves open.
                self._count_read(group, match._replace(doubt=""), use_of)
                unexplained.pop(match.table, None)
            elif self._may_be_unlisted(group, match):
                self._count_read(group, match, use_of)
        for reference in names_in(query):
            if definition := self._definitions.get(reference):
                reached = self._follow(reference)
                if reached and not self._wanted.match(reference):
                    self._count_read(group, Match(definition.info.name), use_in(query, reference))
                for table in reached:
                    unexplained.pop(table, None)
        hidden = self._definitions.hides(names_in(query))
        for match in (referenced if hidden else unexplained).values():
            self._count_read(group, match)
        self._count_unknown_route(group, query, hidden, named)

    def _may_be_unlisted(self, group: JobGroup, match: Match) -> bool:
        """Tell whether a job may have read a table that its SQL seems to name and job history does not list."""
        if group.coverage != COMPLETE:
            return True
        if not match.doubt:
            return match.table in self._selection.by_sql
        return match.table in self._selection.views_over(group) or self._selection.bases.get(match.table) == []

    def _count_unknown_route(self, group: JobGroup, query: Query, hidden: str | None, named: list[str]) -> None:
        """A job that reached a view's tables by a route that cannot be followed may have gone through that view."""
        bare = (name.table for name in map(bigquery_name, query.tables) if name and name.dataset == UNKNOWN_DATASET)
        route = hidden or next((table for table in bare if table not in self._base_tables), None)
        # SQL that names the tables under the view explains itself, even if it cannot be parsed.
        if route or not (query.parsed or self._selection.names_its_bases(group)):
            doubt = f"It read the tables under this view through {route or 'SQL'}, which could not be followed."
            for view in self._selection.views_over(group).keys() - named:
                self._count_read(group, Match(view, doubt=doubt))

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
            for match, use_of in reads_in(definition.query, self._wanted, (), definition.info.definition)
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
            self.totals.add_definition(match, info.name, info.kind, use_of)
        return reached
