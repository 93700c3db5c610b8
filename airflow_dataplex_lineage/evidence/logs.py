"""The ``logs`` evidence: reads of a BigQuery table that are not jobs, from Cloud Audit Logs."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import timedelta

from airflow_dataplex_lineage.api.audit_logs import LOG_VIEWER, AuditLogsApi, LoggedRead, batches
from airflow_dataplex_lineage.api.bigquery import TableInfo
from airflow_dataplex_lineage.api.failures import grant
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.evidence.base import AuditContext, EvidenceSource
from airflow_dataplex_lineage.findings import READER_PREFIX, Findings, Gap, Use
from airflow_dataplex_lineage.names import BigQueryName, is_scratch
from airflow_dataplex_lineage.sql import ColumnUse
from airflow_dataplex_lineage.warehouses.bigquery import BigQueryWarehouse
from airflow_dataplex_lineage.warehouses.bigquery.catalog import each, single_objects

#: The most entries that are read for one filter.
MOST_ENTRIES = 10_000
_WITHOUT_IT = "To go without the audit log, leave logs out of evidence."
_TOOLS = {"storage-api": "the Storage Read API", "tabledata": "tabledata.list or a preview"}
# These have no rows of their own, so they can only be read by a job.
_KINDS_WITHOUT_ROWS = ("view", "routine", "model")


class LogsSource(EvidenceSource):
    """Reads the Data Access log of each table's project."""

    is_slow = True

    def __init__(self, name: str, context: AuditContext) -> None:
        super().__init__(name, context)
        self._catalog = context.warehouses.of_type(BigQueryWarehouse).catalog
        self._api = AuditLogsApi(self.connection)
        self._since = context.now - timedelta(days=self.settings.job_history_days)
        self._projects: set[str] = set()
        self._readable: set[str] = set()

    def find(self, names: Sequence[str]) -> Findings:
        tables = {fqn: name for fqn, name in single_objects(names).items() if not is_scratch(fqn)}
        by_project = defaultdict(list)
        for fqn, info in self._catalog.survey(tables).items():
            if not (isinstance(info, TableInfo) and info.kind in _KINDS_WITHOUT_ROWS):
                by_project[tables[fqn].project].append(tables[fqn])
        found = Findings()
        for answer in each(lambda project: self._search(project, by_project[project]), by_project).values():
            if isinstance(answer, ServiceError):
                remedy = answer.remedy if answer.transient else f"{answer.remedy}\n{_WITHOUT_IT}"
                answer = Findings(gaps=[Gap(answer.cause, remedy, answer.transient)])
            found.uses += answer.uses
            found.gaps += answer.gaps
        if self.settings.evidence == (self.name,):  # It leaves jobs out, and an exclusion filter can discard entries.
            found.gaps.append(Gap("The audit log alone cannot show that a table is unused.", "Add jobs to evidence."))
        self._projects.update(by_project)
        found.searched = {
            "projects": sorted(self._projects),
            "not searched": "Entries that a filter excluded, or that have expired (by default after 30 days).",
        }
        return found

    def _search(self, project: str, tables: list[BigQueryName]) -> Findings:
        found = Findings()
        waiting = list(batches(tables))
        while waiting:
            batch = waiting.pop()
            entries = self._api.reads(project, batch, self._since, self.deadline)
            reads = list(itertools.islice(entries, MOST_ENTRIES + 1))
            found.uses += self._uses_from(reads, {table.fqn for table in batch})
            if len(reads) > MOST_ENTRIES:  # The busy tables must not hide the readers of the others.
                busy = {read.table for read in reads}.intersection(batch) or set(batch)
                waiting += batches(table for table in batch if table not in busy)
                reason = f"The audit log was read only as far back as {reads[-1].time:%F %H:%M} UTC for {{}}."
                found.gaps += [Gap(reason.format(one.fqn), "Lower job_history_days.", target=one.fqn) for one in busy]
        if not found.uses:
            self._require_readable(project)
        return found

    def _require_readable(self, project: str) -> None:
        """Tell "no reads" from "may not see the log": without the permission, the log is empty and no error comes."""
        if project in self._readable or self._api.has_entries(project, self._since, self.deadline):
            self._readable.add(project)
            return
        cause = f"The audit log of {project} shows no entry at all, and this account may not be allowed to see it."
        if self.settings.endpoint == "regional":
            remedy = "A regional endpoint shows only the logs that are kept in its region, the first in location."
            raise ServiceError(cause, f"{remedy} {grant(project, LOG_VIEWER)}")
        if not self._api.has_permission(project, self.deadline):
            raise ServiceError(cause, grant(project, LOG_VIEWER))
        self._readable.add(project)

    def _uses_from(self, reads: list[LoggedRead], wanted: Collection[str]) -> list[Use]:
        cutoff = self.settings.cutoff() or self._since
        alike = defaultdict(list)
        for read in reads:
            if read.table.fqn in wanted:
                alike[read.table.fqn, read.kind, read.principal, read.time >= cutoff].append(read)
        return [
            Use(
                table,
                f"{READER_PREFIX}{kind}/{principal}",
                self.name,
                "reader",
                last_seen=max(read.time for read in its),
                times=tuple(read.time for read in its),
                processes=(f"{principal} through {_TOOLS[kind]}: {len(its):,} read{'s' * (len(its) != 1)}",),
                actor=f"{kind}/{principal}",
                use_of=functools.partial(_use_of, frozenset(read.columns for read in its)),
            )
            for (table, kind, principal, _), its in alike.items()
        ]


def _use_of(column_lists: Collection[tuple[str, ...] | None], column: str) -> ColumnUse:
    """Reading a record reads its fields, and reading a field needs its record."""
    path = f"{column.lower()}."
    read = (f"{name}." for columns in column_lists for name in columns or ())
    if any(path.startswith(name) or name.startswith(path) for name in read):
        return ColumnUse.NAMED
    return ColumnUse.UNSURE if None in column_lists else ColumnUse.UNUSED
