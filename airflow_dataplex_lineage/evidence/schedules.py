"""The ``schedules`` evidence: BigQuery's scheduled queries, however long ago they last ran."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence

from airflow_dataplex_lineage.api.scheduled_queries import ScheduledQueriesApi, ScheduledQuery
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.evidence.base import AuditContext, EvidenceSource
from airflow_dataplex_lineage.findings import READER_PREFIX, Findings, Gap, Use
from airflow_dataplex_lineage.names import BigQueryName, bigquery_name
from airflow_dataplex_lineage.sql import BigQueryScope, identifiers, mentions
from airflow_dataplex_lineage.warehouses.bigquery import BigQueryWarehouse
from airflow_dataplex_lineage.warehouses.bigquery.catalog import NO_REGION, each, single_objects
from airflow_dataplex_lineage.warehouses.bigquery.matching import UNKNOWN_DATASET, Wanted, parse, uses_in

_WITHOUT_IT = "To go without scheduled queries, leave schedules out of evidence."


class SchedulesSource(EvidenceSource):
    """Reads the scheduled queries of the target's project, and of the listed ones or else the billed one."""

    def __init__(self, name: str, context: AuditContext) -> None:
        super().__init__(name, context)
        self._catalog = context.warehouses.of_type(BigQueryWarehouse).catalog
        self._api = ScheduledQueriesApi(self.connection)
        self._listed: dict[tuple[str, str], list[ScheduledQuery] | ServiceError] = {}
        self._parse = functools.cache(parse)

    def find(self, names: Sequence[str]) -> Findings:
        if not (tables := single_objects(names)):
            return Findings()
        own = {name.project for target in self.context.targets if (name := bigquery_name(target.name))}
        projects = sorted({*own, *(self.settings.projects or [self._catalog.api.project])})
        regions = self._catalog.regions(tables.values())
        new = [(project, region) for project in projects for region in regions if (project, region) not in self._listed]
        self._listed |= each(lambda place: self._api.list(*place, self.deadline), new)
        wanted, found = Wanted(tables, self._catalog), Findings(gaps=[] if regions else [NO_REGION])
        uses: dict[ScheduledQuery, list[Use]] = {}
        for (project, _), listed in self._listed.items():
            if isinstance(listed, ServiceError):
                remedy = listed.remedy if listed.transient else f"{listed.remedy}\n{_WITHOUT_IT}"
                found.gaps.append(Gap(listed.cause, remedy, listed.transient))
            else:
                uses |= {query: its for query in listed if (its := list(self._uses_by(query, project, wanted)))}
        for query, owner in each(lambda query: self._api.owner(query, self.deadline), uses).items():
            owners = (owner,) if owner and isinstance(owner, str) else ()
            found.uses += [use._replace(owners=owners) for use in uses[query]]
        found.searched = {
            "projects": projects,
            "regions": sorted({region for _, region in self._listed}),
            "scheduled queries": sum(len(listed) for listed in self._listed.values() if isinstance(listed, list)),
            "not searched": "Scheduled queries in any other project.",
        }
        return found

    def _uses_by(self, query: ScheduledQuery, project: str, wanted: Wanted) -> Iterator[Use]:
        title = query.display_name or query.name.rpartition("/")[2]
        when = "paused" if query.is_paused else query.schedule or "on demand"
        output = _destination(query, project)
        template = Use(
            "",
            f"{READER_PREFIX}scheduled-query/{title}",
            self.name,
            "scheduled query",
            is_definition=True,
            processes=(f"Scheduled query in {project}: {when}",),
            outputs=(output,) if output else (),
            location=query.name,
        )
        words = identifiers(query.sql)
        if named := [table for table in wanted.names if mentions(words, table)]:
            yield from uses_in(
                query.sql,
                self._parse(query.sql, project, UNKNOWN_DATASET),
                BigQueryScope(project),
                wanted,
                named,
                template,
            )
        for match in wanted.match(output) if output else ():
            yield template._replace(source=match.table, action="writes" if query.appends else "creates", outputs=())


def _destination(query: ScheduledQuery, project: str) -> str | None:
    """Return the table that every run writes. A name such as ``daily_{run_date}`` is a new table each time."""
    table = re.sub(r"\$.*", "", query.destination_table)
    is_fixed = query.destination_dataset and table and "{" not in table
    return BigQueryName(project, query.destination_dataset, table).fqn if is_fixed else None
