"""Searches job history for the uses of some tables.

Job history lists the tables that a query refers to, and that settles most readers. The rest are in the SQL, which
only each project's own history has: cache hits, readers of a view or a routine, and the use of a column.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from airflow_dataplex_lineage.api.bigquery import TableInfo
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.evidence.jobs.attribution import Attribution
from airflow_dataplex_lineage.evidence.jobs.definitions import UNLISTED_KINDS, Definitions
from airflow_dataplex_lineage.evidence.jobs.history import MOST_TEXTS, History, Place, fqn_of
from airflow_dataplex_lineage.evidence.jobs.readers import Tally, actor_of
from airflow_dataplex_lineage.evidence.jobs.transfers import Transfers
from airflow_dataplex_lineage.findings import Findings, Gap
from airflow_dataplex_lineage.names import BigQueryName, bigquery_name, covers
from airflow_dataplex_lineage.warehouses.bigquery.catalog import NO_REGION, Catalog, each, single_objects
from airflow_dataplex_lineage.warehouses.bigquery.matching import Match, Wanted

# The SQL of this many projects is read even where nothing points at them, and of this many at most.
_FEW_PROJECTS, _MOST_PROJECTS = 10, 100
_CACHE_LIFE = timedelta(hours=24)
_READ_LESS = "Lower job_history_days, or list fewer projects."


@dataclass
class _Round:
    """One search for the tables that are new."""

    wanted: Wanted
    by_sql: set[str]
    bases: dict[str, list[BigQueryName]]
    """For each wanted view, routine and model, the tables under it. Empty where they cannot be told."""
    attribution: Attribution
    uses: dict[Place, list[Any]] = field(default_factory=dict)
    """Rows of jobs that refer to a wanted table or a base, by the project in which they ran."""

    def views_over(self, source: str) -> list[str]:
        return [view for view, bases in self.bases.items() if any(covers(base.fqn, source) for base in bases)]


class JobSearch:
    """Searches each table once. The number of queries grows with projects and regions, not with tables."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._history = History(catalog)
        self._definitions = Definitions(catalog)
        self._transfers = Transfers(catalog, self._history)
        self._tally = Tally(catalog.settings.cutoff())
        self._done: dict[str, bool] = {}  # Whether it was searched for its columns.
        self._activity: dict[Place, Any] = {}
        self._running: dict[Place, list[Any] | ServiceError] = {}
        self._surveyed: set[Place] = set()
        self._failed: set[Place] = set()
        self._gaps: list[Gap] = []
        #: Views that jobs made or dropped, and that no longer exist. No job is left to bring one back.
        self.dropped_views: set[str] = set()
        self._last_written: dict[str, tuple[datetime, bool]] = {}  # When, and whether as a view.

    def search(self, tables: Collection[str], column_tables: Collection[str]) -> Findings:
        """Return the uses of these tables and of those of earlier calls."""
        for_columns = set(column_tables)
        asked = single_objects([*tables, *column_tables])
        new = {t: name for t, name in asked.items() if t not in self._done or (t in for_columns and not self._done[t])}
        if new:
            self._tally.forget(set(new))
            self._done |= {table: table in for_columns for table in new}
            self._search(new, for_columns & new.keys())
        views = [name for name, (_, is_view) in self._last_written.items() if is_view]
        self.dropped_views = {name for name, found in self._catalog.survey(views).items() if found is None}
        return Findings(self._tally.uses(), list(dict.fromkeys(self._gaps)), self._searched())

    def estimate(self) -> int:
        """Return the largest estimate, in bytes, for reading the window of a place that has been searched."""
        return max((self._history.estimate(place) for place in self._surveyed), default=0)

    def _searched(self) -> dict[str, object]:
        if not self._surveyed:
            return {}
        projects = sorted({place.project for place in self._surveyed if place.project})
        return {
            "projects": projects or ["the whole organisation"],
            "regions": sorted({place.region for place in self._surveyed}),
            "days": self._catalog.settings.job_history_days,
            "not searched": f"Jobs that ran in any other {'project' if projects else 'organisation'}.",
        }

    def _search(self, names: dict[str, BigQueryName], for_columns: set[str]) -> None:
        regions = self._catalog.regions(names.values())
        if not regions:
            self._gaps.append(NO_REGION)
        # Whoever lists the projects of a table's readers easily forgets its own, where most of them are.
        listed = self._catalog.settings.projects
        projects = sorted({*listed, *self._catalog.target_projects}) if listed else (None,)
        places = [Place(project, region) for project in projects for region in regions]
        search = self._plan(names, for_columns)
        self._fetch_uses(search, [place for place in places if place not in self._failed])
        in_full = [names[table] for table in search.by_sql]
        bases = {base for under in search.bases.values() for base in under}
        cacheable = [name for name in names.values() if not name.dataset.startswith("_")]
        where = self._where_to_read(search) if in_full or cacheable else []
        texts = each(lambda place: self._history.texts(place, in_full, cacheable, bases), where)
        for place in sorted({*search.uses, *texts}):
            self._count(search, place, texts.get(place, []))
        self._gaps += self._transfers.count(search.wanted, self._tally)
        self._count_running(search, places)

    def _count_running(self, search: _Round, searched: list[Place]) -> None:
        """Count the queries that are running now, in every project that is listed, has a target or has any job."""
        failed = {place.region for place in self._failed if not place.project}
        projects = {*self._catalog.target_projects, *(place.project for place in searched if place.project)}
        places = {Place(project, place.region) for project in projects for place in searched} | self._activity.keys()
        new = sorted(place for place in places - self._running.keys() - self._failed if place.region not in failed)
        self._running |= each(self._history.running, new)
        self._gaps += [Gap.from_error(rows) for rows in self._running.values() if isinstance(rows, ServiceError)]
        try:
            search.attribution.count_running(
                row for rows in self._running.values() if isinstance(rows, list) for row in rows
            )
        except ServiceError as error:
            self._gaps.append(Gap.from_error(error))

    def _plan(self, names: dict[str, BigQueryName], for_columns: set[str]) -> _Round:
        # What cannot be looked up may be a view too, but for a target that is already a gap.
        kinds = self._catalog.survey(table for table, name in names.items() if not name.dataset.startswith("_"))
        unlisted = [
            table for table, info in kinds.items() if isinstance(info, TableInfo) and info.kind in UNLISTED_KINDS
        ]
        self._definitions.load(unlisted)
        bases = {view: list(filter(None, map(bigquery_name, self._definitions.bases(view)))) for view in unlisted}
        # A waived view takes its readers with it, and only their SQL shows that they came through it.
        by_sql = set(names) if self._catalog.settings.waivers else for_columns | bases.keys()
        wanted = Wanted(names, self._catalog)
        return _Round(
            wanted, by_sql, bases, Attribution(self._catalog, self._definitions, self._tally, wanted, by_sql, bases)
        )

    def _fetch_uses(self, search: _Round, places: list[Place]) -> None:
        tables = {*search.wanted.names.values(), *(base for under in search.bases.values() for base in under)}

        def fetch(task: tuple[Place, bool]) -> list[Any]:
            place, is_survey = task
            return self._survey(place) if is_survey else self._history.uses(place, tables)

        tasks = [(place, False) for place in places] + [
            (place, True) for place in places if place not in self._surveyed
        ]
        self._surveyed.update(places)
        for (place, is_survey), rows in each(fetch, tasks).items():
            if isinstance(rows, ServiceError):
                self._failed.add(place)
                self._gaps.append(Gap.from_error(rows))
            elif not is_survey:
                for row in rows:
                    search.uses.setdefault(Place(row.project, place.region), []).append(row)
        search.attribution.prepare(row for rows in search.uses.values() for row in rows)

    def _survey(self, place: Place) -> list[Any]:
        """Learn, once, which projects run queries here, and which copies and exports there are."""
        rows = self._history.activity(place)
        self._activity |= {Place(row.project, place.region): row for row in rows}
        if any(row.transfers for row in rows):
            self._transfers.add(place, self._history.transfers(place), {row.project: row.jobs for row in rows})
        return rows

    def _where_to_read(self, search: _Round) -> list[Place]:
        """Choose the projects whose SQL is read. A cache hit follows a run of the same query in the same project."""
        active = [place for place, row in self._activity.items() if (row.queries if search.bases else row.cache_hits)]
        pointed_at = [
            place
            for place, rows in search.uses.items()
            if search.by_sql or place in active or any(row.source == "" for row in rows)
        ]
        untraceable = any(not under for under in search.bases.values())
        everywhere = untraceable or self._catalog.settings.projects or len(active) <= _FEW_PROJECTS
        chosen = list(dict.fromkeys([*pointed_at, *(active if everywhere else [])]))
        if not self._catalog.settings.projects and len(chosen) > _MOST_PROJECTS:
            if search.by_sql:
                reason = f"Jobs ran in {len(chosen):,} projects, and the SQL of only {_MOST_PROJECTS} was read."
                self._gaps.append(Gap(reason, "List the projects that matter in projects."))
            return chosen[:_MOST_PROJECTS]
        return chosen

    def _count(self, search: _Round, place: Place, texts: list[Any] | ServiceError) -> None:
        """Count one project's jobs: by their SQL where it is needed and was read, else by what they refer to."""
        rows = search.uses.get(place, [])
        for row in rows:
            if row.source is None:
                search.attribution.count_write(row)
                name, write = fqn_of(row.destination) or "", (row.last_seen, str(row.statement_type).endswith("_VIEW"))
                self._last_written[name] = max(write, self._last_written.get(name, write))
            for match in search.wanted.match(fqn_of(row.source) or ""):
                if actor_of(row) and fqn_of(row.destination) != match.table:
                    self._catalog.reader_projects.add(row.project)
                if match.table not in search.by_sql:
                    search.attribution.count(row, match)
        unread, only_cache_hits = self._count_texts(search, place, texts)
        if unread and not only_cache_hits:
            self._count_unread(search, rows, unread)
        cutoff = self._catalog.settings.cutoff()
        if unread and cutoff and any(row.source and cutoff - _CACHE_LIFE < row.last_seen < cutoff for row in rows):
            self._gaps.append(unread)  # A cache hit may have carried that reader past the cutoff.
        elif not unread and not texts:  # No SQL was read, or none was found.
            self._count_unread(search, rows, None)

    def _count_texts(self, search: _Round, place: Place, texts: list[Any] | ServiceError) -> tuple[Gap | None, bool]:
        """Return why some SQL went unread, if any did, and whether that was only the SQL of cache hits."""
        if isinstance(texts, ServiceError):
            return Gap.from_error(texts), False
        try:
            search.attribution.count_texts(texts[:MOST_TEXTS])
        except ServiceError as error:
            return Gap.from_error(error), False
        if len(texts) <= MOST_TEXTS:
            return None, False
        reason = f"More than {MOST_TEXTS:,} different queries in {place.project} may read it; the rest were not read."
        return Gap(reason, _READ_LESS), texts[-1].cached

    def _count_unread(self, search: _Round, rows: list[Any], why: Gap | None) -> None:
        """Count the jobs whose SQL was needed, with no knowledge of their columns or of the views that they name."""
        if why and (any(not under for under in search.bases.values()) or (why.transient and search.by_sql)):
            self._gaps.append(why)
        for row in rows:
            source = fqn_of(row.source) or ""
            for match in search.wanted.match(source):
                if match.table in search.by_sql:
                    search.attribution.count(row, match)
            if why and source:
                doubt = (
                    f"It read {source}, perhaps through this view, and its SQL was not read. {why.reason} {why.remedy}"
                )
                for view in search.views_over(source):
                    search.attribution.count(row, Match(view, doubt=doubt))
