"""The audit: gather each chosen source of evidence, side by side, until the verdict hangs on nothing unseen."""

from __future__ import annotations

import dataclasses
import functools
import graphlib
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from airflow_dataplex_lineage.api.connection import Connection
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.links import Link
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.impact.decide import Decision, decide
from airflow_dataplex_lineage.impact.dependencies import Dependencies
from airflow_dataplex_lineage.impact.evidence import READER_PREFIX, Findings
from airflow_dataplex_lineage.impact.lineage_evidence import LineageEvidence
from airflow_dataplex_lineage.impact.patterns import matcher
from airflow_dataplex_lineage.impact.request import AuditRequest
from airflow_dataplex_lineage.impact.result import Gap, Impact, Writer
from airflow_dataplex_lineage.impact.rules import Rules
from airflow_dataplex_lineage.impact.scope import settle
from airflow_dataplex_lineage.impact.search import Limits, Search
from airflow_dataplex_lineage.impact.waivers import Waivers, load_waivers
from airflow_dataplex_lineage.names import bigquery_name, is_container, is_scratch, shard_family

if TYPE_CHECKING:
    from airflow_dataplex_lineage.impact.warehouse import BigQueryEvidence

MAX_TARGETS = 50_000
# A further round is needed only when one source finds a node that does not count and another has yet to look past it.
_MAX_ROUNDS = 12
# What a template makes of a parameter that is unset or switched off.
_NO_REASON = ("", "none", "null", "false", "no", "off", "0")


class Records(NamedTuple):
    """What this installation has stored itself."""

    pending_links: Callable[[Deadline], Iterable[Link]] = lambda _: ()
    """Links that wait in a spool. It may raise ``ServiceError``."""
    receipts_for: Callable[[Collection[str]], Collection[str]] = lambda _: ()
    """Those of the names whose drop receipt we hold."""


def audit(
    connection: Connection,
    request: AuditRequest,
    records: Records = Records(),  # noqa: B008
    limits: Limits = Limits(),  # noqa: B008
) -> Impact:
    """Find who depends on the targets. Bad input raises ``InputError``; every other failure is a gap."""
    if len(request.targets) > MAX_TARGETS:
        raise InputError(f"One audit takes {MAX_TARGETS:,} targets, not {len(request.targets):,}. Split the step.")
    if str(request.accept_unknown).strip().lower() in _NO_REASON:
        request = dataclasses.replace(request, accept_unknown=None)
    elif not isinstance(request.accept_unknown, str):
        raise InputError("accept_unknown takes your reason for going ahead, as text. Leave it out to stop on unknown.")
    return _Audit(connection, request, records, limits).run()


class _Audit:
    def __init__(self, connection: Connection, request: AuditRequest, records: Records, limits: Limits) -> None:
        settings = connection.settings
        self._request, self._records = request, records
        self._now = datetime.now(UTC)
        self._waivers = Waivers(load_waivers(settings.waivers), settings.project_id, self._now)
        self._chosen = settings.evidence or ("lineage", "views", "jobs")
        if request.targets:
            settings.home()
        deadline = Deadline(settings.audit_timeout)
        self._warehouse: BigQueryEvidence | None = None
        if self._chosen != ("lineage",) and any(bigquery_name(target.name) for target in request.targets):
            from airflow_dataplex_lineage.impact import warehouse  # Slow to import, and needless for lineage alone.

            self._warehouse = warehouse.BigQueryEvidence(connection, deadline)
        self._scope = scope = settle(request, self._warehouse)
        self._lineage: LineageEvidence | None = None
        self._dependencies = Dependencies()
        if "lineage" in self._chosen and scope.targets:
            search = Search(connection, deadline, scope.locations, limits)
            self._lineage = LineageEvidence(search, scope.targets, records.pending_links)
            self._dependencies = Dependencies(self._lineage.tables, self._lineage.columns)
        self._dependencies.add_reads(request.reads)
        self._findings: dict[str, Findings] = {}
        self._writers: list[Writer] = []
        self._gaps = [*request.gaps, *scope.gaps]
        self._checked_for_existence: set[str] = {target.name for target in scope.targets}
        run = request.dag_run if "views" in self._chosen else None  # Without views, one on the table would be missed.
        created = request.created | {name for name, time in scope.created.items() if run and time >= run.started}
        lingering = set(map(str.lower, request.lingering))
        self._rules = Rules(
            self._now,
            matcher(settings.ignore, settings.project_id),
            dropped={name for name in scope.dropped if name.lower() not in lingering},
            cutoff=settings.cutoff(),
            redefined=request.redefined,
            run=run,
            staging=created & scope.dropped,
            old_shards=self._old_shards() if request.old_shards_are_routine else (),
            missing={name for name, exists in request.exists.items() if not exists},
        )

    def run(self) -> Impact:
        decision = Decision(frontline={target.name for target in self._scope.targets})
        examined: set[str] = set()
        for _ in range(_MAX_ROUNDS):
            new = sorted(name for name in decision.frontline - examined if not name.startswith(READER_PREFIX))
            if not new:
                break
            examined.update(new)
            self._gather(new)
            decision = self._decide()
        else:
            reason = "The chain of nodes that were set aside is too long to follow to its end."
            self._gaps.append(Gap(reason, "Narrow ignore, or waive the first of them."))
        if self._lineage and self._lineage.add_details(decision):
            decision = self._decide()
        self._require_known_targets()
        if self._lineage and self._request.witnesses and not decision.consumers:
            self._lineage.require_known_server(self._request.witnesses)
        return self._result(decision)

    def _gather(self, names: Sequence[str]) -> None:
        """Ask every source what reads these names."""
        tables = [name for name in names if bigquery_name(name) and not is_container(name)]
        warehouse, lineage = self._warehouse if tables else None, self._lineage
        # Only a job's SQL shows which columns it uses, and whether it came through a view that is being redefined.
        column_tables = {target.name for target in self._scope.targets if target.column or self._request.redefined}
        with ThreadPoolExecutor(2, thread_name_prefix="dataplex-lineage") as pool:
            asked = {}
            if warehouse and "views" in self._chosen:
                asked["views"] = pool.submit(warehouse.views, tables, ())
            if warehouse and "jobs" in self._chosen:
                asked["jobs"] = pool.submit(warehouse.jobs, tables, column_tables.intersection(tables))
            if lineage:
                lineage.examine(names)
            found = [reader for source, answer in asked.items() for reader in self._take(source, answer.result())]
        if lineage:
            lineage.walk(found)
        if self._warehouse and "views" in self._chosen:  # Now the other sources have named the projects to look in.
            named = {name.project for name in map(bigquery_name, self._reachable()) if name}
            named.update(*(answer.projects for answer in self._findings.values()))
            found = self._take("views", self._warehouse.views(tables, named))
            if lineage:
                lineage.walk(found)

    def _take(self, source: str, findings: Findings) -> list[str]:
        self._findings[source] = findings  # Each answer repeats the earlier reads and gaps.
        self._writers += findings.writers
        self._dependencies.add_reads(findings.reads)
        return [read.consumer for read in findings.reads if not read.consumer.startswith(READER_PREFIX)]

    def _reachable(self) -> set[str]:
        found = {target.name for target in self._scope.targets}
        queue = list(found)
        while queue:
            more = [name for name in self._dependencies.edges_from(queue.pop()) if name not in found]
            found.update(more)
            queue += more
        return found

    def _decide(self) -> Decision:
        rules = self._rules
        if self._lineage and rules.cutoff:
            rules.recent_consumers = functools.cache(self._lineage.consumers_since(rules.cutoff))
        if self._request.exists:
            rules.missing.update(filter(self._request.has_vanished, self._reachable()))
        if self._warehouse:
            names = self._reachable() - self._checked_for_existence
            self._checked_for_existence |= names
            real = [name for name in names if bigquery_name(name) and not (is_container(name) or is_scratch(name))]
            if missing := self._warehouse.missing(real):
                rules.missing |= missing
                rules.gone_on_purpose.update(self._records.receipts_for(missing))
            for answer in self._findings.values():
                defined = (read.consumer for read in answer.reads if read.kind.endswith("view"))
                rules.gone_on_purpose.update(answer.views, defined)
        return decide(self._scope.targets, self._dependencies, rules, self._waivers)

    def _old_shards(self) -> set[str]:
        """Return the shards that the step names whose day is over, and whose family goes on without them."""
        named = [target for target in self._request.targets if target.may_be_gone and not target.column]
        families = {target.name: shard_family(target.name, before=self._now) for target in named}
        wildcards = [target._replace(name=family) for target in named if (family := families[target.name])]
        if self._warehouse and wildcards:
            left = {member.name for member in self._warehouse.confirm(list(set(wildcards))).targets}
            living = {shard_family(name) for name in left - self._scope.dropped}
            return {name for name, family in families.items() if family and family in living}
        return {name for name, family in families.items() if family}

    def _require_known_targets(self) -> None:
        """The service answers "no links" for a typo too, so silence about a name that nothing knows is a gap."""
        names = dict.fromkeys(target.name for target in self._scope.targets)
        if not self._lineage:
            for name in names:
                if not (self._warehouse and bigquery_name(name)):
                    self._gaps.append(Gap(f"Only lineage can speak for {name}.", "Add lineage to evidence."))
        else:
            self._lineage.require_known([name for name in names if name not in self._scope.settled])

    def _drop_order(self) -> list[str]:
        dropped = self._scope.dropped
        readers = {name: sorted(dropped.intersection(self._dependencies.edges_from(name))) for name in sorted(dropped)}
        while True:
            try:
                return sorted(graphlib.TopologicalSorter(readers).static_order(), key=is_container)
            except graphlib.CycleError as cycle:  # Tables that feed each other can go in any order.
                reader, table = cycle.args[1][:2]
                readers[table].remove(reader)

    def _result(self, decision: Decision) -> Impact:
        scope, lineage = self._scope, self._lineage
        answers = self._findings.values()
        gaps = [*self._gaps, *(lineage.search.gaps if lineage else ()), *(gap for one in answers for gap in one.gaps)]
        searched = {"lineage": lineage.describe()} if lineage else {}
        searched |= {source: answer.searched for source, answer in self._findings.items()}
        names = {target.name for target in scope.targets}
        notes = [*self._request.notes, *(f"{target} is already gone." for target in scope.gone)]
        notes += [
            f"Only partition {target.partition} of {target.name} is affected, but the whole table was audited."
            for target in scope.targets
            if target.partition
        ]
        return Impact(
            scope.targets + scope.gone,
            sorted(decision.consumers.values(), key=lambda row: (row.depth, row.name)),
            sorted(decision.set_aside.values(), key=lambda row: (row.depth, row.name)),
            list(dict.fromkeys(gaps)),
            searched,
            [writer for writer in self._writers if writer.target in names],
            self._waivers.uses(),
            notes,
            self._drop_order() if len(scope.dropped) > 1 else [],
            self._request.accept_unknown,
            self._now,
        )
