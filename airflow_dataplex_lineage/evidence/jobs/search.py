"""Searches job history for the uses of some tables.

Job history lists the tables that a query read, and that settles most readers. The rest show only in the SQL: cache
hits, readers of a view or a routine, and the use of a column. A project's history has the SQL, but that of a whole
organisation does not, so there the projects that matter are read as well.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import UTC, datetime

from airflow_dataplex_lineage.api.bigquery import RunningQuery, TableInfo
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.evidence.jobs.attribution import Attribution
from airflow_dataplex_lineage.evidence.jobs.definitions import UNLISTED_KINDS, Definitions
from airflow_dataplex_lineage.evidence.jobs.history import JobGroup, JobHistory, Place
from airflow_dataplex_lineage.evidence.jobs.history.groups import CACHED, CUT_SHORT, DAY, to_millis
from airflow_dataplex_lineage.evidence.jobs.history.summary import FEW_TEXTS
from airflow_dataplex_lineage.evidence.jobs.readers import actor_of
from airflow_dataplex_lineage.evidence.jobs.running import as_group
from airflow_dataplex_lineage.evidence.jobs.selection import Selection
from airflow_dataplex_lineage.findings import Findings, Gap
from airflow_dataplex_lineage.names import BigQueryName, bigquery_name
from airflow_dataplex_lineage.storage import Storage
from airflow_dataplex_lineage.warehouses.bigquery.catalog import NO_REGION, Catalog, each, single_objects
from airflow_dataplex_lineage.warehouses.bigquery.inventory import Inventory
from airflow_dataplex_lineage.warehouses.bigquery.matching import Wanted

#: The most distinct SQL texts that are read from one project in one search.
MOST_TEXTS = 5000
# The SQL of this many projects is read even where nothing points at them, and of this many at most.
_FEW_PROJECTS, _MOST_PROJECTS = 10, 100
_CACHE_LIFE = DAY
_TOO_MANY_TEXTS = f"More than {MOST_TEXTS:,} different queries may read it. Lower job_history_days."


class JobSearch:
    """The searches of one audit. However many there are, each place's history is queried once."""

    def __init__(self, catalog: Catalog, inventory: Inventory, state: Storage) -> None:
        self._catalog = catalog
        self._settings = catalog.settings
        self._inventory = inventory
        days = self._settings.job_history_days
        self._history = JobHistory(catalog.api, state, catalog.deadline, datetime.now(UTC), days)
        self._definitions = Definitions(catalog)
        self._searched: set[Place] = set()
        self._running: dict[Place, list[RunningQuery] | ServiceError] = {}
        #: Views that jobs made or dropped, and that no longer exist. No job is left to bring one back.
        self.dropped_views: set[str] = set()

    def search(self, tables: Collection[str], column_tables: Collection[str] = ()) -> Findings:
        """Return the uses of these tables. For ``column_tables``, each use says which columns it needs."""
        names = single_objects([*tables, *column_tables])
        if not names:
            return Findings()
        regions = self._catalog.regions(names.values())
        found = Findings(gaps=[] if regions else [NO_REGION])
        selection = self._select(names, column_tables)
        attribution = Attribution(self._catalog, self._definitions, selection)
        jobs = self._read(selection, regions, found)
        for place, groups in sorted(jobs.items()):
            found.gaps += self._history.copies.gaps(groups)
            self._count(place, groups, selection, attribution, found)
        self._count_running(jobs.keys(), selection, attribution, found)
        self._note_dropped_views(jobs, selection)
        found.uses += attribution.totals.uses()
        found.gaps = list(dict.fromkeys(found.gaps))
        found.searched = self._describe()
        return found

    def estimate(self) -> int:
        """Return BigQuery's largest estimate, in bytes, for a first scan of a place that has been searched."""
        return max(map(self._history.estimate, self._searched), default=0)

    def _describe(self) -> dict[str, object]:
        projects = sorted({place.project for place in self._searched if place.project})
        return {
            "projects": projects or ["the whole organisation"],
            "regions": sorted({place.region for place in self._searched}),
            "days": self._settings.job_history_days,
            "bytes billed": self._catalog.api.budget.billed["jobs"],
            "not searched": f"Jobs that ran in any other {'project' if projects else 'organisation'}.",
        }

    def _select(self, names: dict[str, BigQueryName], column_tables: Collection[str]) -> Selection:
        # What cannot be looked up may be a view too, but for a target that is already a gap.
        kinds = self._catalog.survey(table for table, name in names.items() if not name.dataset.startswith("_"))
        unlisted = [name for name, info in kinds.items() if isinstance(info, TableInfo) and info.kind in UNLISTED_KINDS]
        self._definitions.load(unlisted)
        bases = {view: list(filter(None, map(bigquery_name, self._definitions.bases(view)))) for view in unlisted}
        # A waived view takes its readers with it, and only their SQL shows that they came through it.
        by_sql = set(names) if self._settings.waivers else {*column_tables, *bases}
        has_views = "views" in (self._settings.evidence or ["views"])  # Its query also finds the linked datasets.
        return Selection(Wanted(names, self._catalog, self._inventory.links(names) if has_views else ()), by_sql, bases)

    def _read(self, selection: Selection, regions: list[str], found: Findings) -> dict[Place, list[JobGroup]]:
        """Return the jobs of each project that is searched."""
        listed, words = self._settings.projects, selection.words()
        # Whoever lists the projects of a table's readers easily forgets its own, where most of them are.
        own = self._catalog.target_projects
        subscribers = {link.linked.project: link for link in selection.wanted.links}
        projects = {*listed, *own, *subscribers} if listed else {""}
        places = [Place(project, region) for project in sorted(projects) for region in regions]
        self._searched.update(places)
        jobs: dict[Place, list[JobGroup]] = defaultdict(list)
        for place, groups in each(lambda at: self._history.groups(at, words, () if listed else own), places).items():
            if not isinstance(groups, ServiceError):
                jobs |= {Place(project, place.region): [] for project in ([place.project] if listed else own)}
                for group in groups:
                    jobs[Place(group.project, place.region)].append(group)
            elif place.project in subscribers.keys() - {*listed, *own} and not groups.transient:
                found.uses += selection.wanted.possible_subscribers(place.project, "jobs", groups)
            else:
                found.gaps.append(Gap.from_error(groups))
        if not listed:
            self._add_sql(jobs, selection, found)
        return jobs

    def _add_sql(self, jobs: dict[Place, list[JobGroup]], selection: Selection, found: Findings) -> None:
        """Where the SQL matters, replace a project's part of the organisation's history with the project's own."""
        words = selection.words()
        chosen = self._projects_with_sql(jobs, selection)
        if len(chosen) > _MOST_PROJECTS and selection.by_sql:
            reason = f"Jobs ran in {len(chosen):,} projects, and the SQL of only {_MOST_PROJECTS} was read."
            found.gaps.append(Gap(reason, "List the projects that matter in projects."))
        for place, groups in each(lambda at: self._history.groups(at, words), chosen[:_MOST_PROJECTS]).items():
            if not isinstance(groups, ServiceError):
                jobs[place] = groups
            elif groups.transient or self._may_hide_a_reader(jobs[place], selection):
                found.gaps.append(Gap.from_error(groups))

    def _projects_with_sql(self, jobs: Mapping[Place, list[JobGroup]], selection: Selection) -> list[Place]:
        """A cache hit follows a run of the same query in the same project, so other projects can be left out."""
        active = [
            place
            for place, groups in jobs.items()
            if any(group.job_type == "QUERY" if selection.bases else group.coverage == CACHED for group in groups)
        ]
        pointed_at = [
            place
            for place, groups in jobs.items()
            if any(group.coverage == CUT_SHORT or selection.needs_sql(group) for group in groups)
            or any("dbt_invocation_id" in group.marks and selection.concerns(group) for group in groups)
            or ((place in active or selection.families) and any(map(selection.referenced, groups)))
        ]
        everywhere = not all(selection.bases.values()) or len(active) <= _FEW_PROJECTS
        return list(dict.fromkeys([*pointed_at, *(active if everywhere else [])]))

    def _may_hide_a_reader(self, groups: list[JobGroup], selection: Selection) -> bool:
        """Tell whether a project's SQL, which may not be read, could show a reader of which there is no other sign."""
        if not all(selection.bases.values()) or any(group.coverage == CUT_SHORT for group in groups):
            return True
        cutoff = self._settings.cutoff()
        just_before = range(to_millis(cutoff) - _CACHE_LIFE, to_millis(cutoff)) if cutoff else ()
        return any(int(group.last) in just_before and selection.referenced(group) for group in groups)

    def _count(
        self, place: Place, all_groups: list[JobGroup], selection: Selection, attribution: Attribution, found: Findings
    ) -> None:
        """Count one project's jobs: by their SQL where that is needed, and otherwise by what job history lists."""
        groups = [group for group in all_groups if selection.concerns(group) and actor_of(group)]
        attribution.prepare(groups, all_groups, place.region)
        for group in groups:
            if not selection.needs_sql(group):
                attribution.count_listed(group)
        groups = [group for group in groups if selection.needs_sql(group) and not attribution.count_if_repeated(group)]
        # A query that names a table under a view may also read the view, through another. Look if that is free.
        unlikely = {group for group in groups if group.shape and selection.names_its_bases(group)}
        if len({group.shape for group in groups}) > FEW_TEXTS:
            groups = [group for group in groups if group not in unlikely]
        groups.sort(key=lambda group: (group.coverage == CACHED, -int(group.last)))
        shapes = list(dict.fromkeys(group.shape for group in groups if group.shape))
        chosen, texts = set(shapes[:MOST_TEXTS]), {}
        why = _TOO_MANY_TEXTS if len(shapes) > MOST_TEXTS else self._history.failure(place)
        try:
            texts = self._history.sql_of(place, [group for group in groups if group.shape in chosen])
            attribution.count_by_sql([group for group in groups if group.shape in texts], texts)
        except ServiceError as error:
            texts, why = {}, str(error)
            found.gaps += [Gap.from_error(error)] if error.transient else []
        for group in groups:
            if group.shape not in texts and group not in unlikely:
                attribution.count_unread(group, why)

    def _count_running(
        self, places: Collection[Place], selection: Selection, attribution: Attribution, found: Findings
    ) -> None:
        """Count the queries that are running now, in every project that is listed, holds a target or has any job."""
        api, deadline = self._catalog.api, self._catalog.deadline
        self._running |= each(lambda place: api.running_queries(*place, deadline), set(places) - self._running.keys())
        for place in sorted(places):
            try:
                if isinstance(running := self._running[place], ServiceError):
                    raise running
                texts = {job.job_id: job.sql for job in running}
                groups = [as_group(job, place.project) for job in running if job.location == place.region]
                # Until its tables are listed, only a query's SQL shows whether it reads through a view.
                groups = [
                    group
                    for group in filter(actor_of, groups)
                    if not group.sources or selection.concerns(group) or attribution.named_in(texts[group.shape])
                ]
                attribution.prepare(groups, [], place.region)
                attribution.count_by_sql(groups, texts)
            except ServiceError as error:
                found.gaps.append(Gap.from_error(error))

    def _note_dropped_views(self, jobs: Mapping[Place, list[JobGroup]], selection: Selection) -> None:
        writes = sorted((group for groups in jobs.values() for group in groups if selection.written(group)), key=_last)
        latest = {group.written or "": group for group in writes}
        views = [name for name, group in latest.items() if group.statement_type.endswith("_VIEW")]
        self.dropped_views |= {name for name, info in self._catalog.survey(views).items() if info is None}


def _last(group: JobGroup) -> int:
    return int(group.last)
