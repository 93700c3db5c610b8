"""What the sensors wait for. A worker and the triggerer run these same checks, on arguments that are plain JSON."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from types import SimpleNamespace
from typing import Any, NamedTuple

from airflow_dataplex_lineage import auditing, report, task_audit
from airflow_dataplex_lineage._airflow.connections import conn_ids_of_dag
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.impact.result import Impact
from airflow_dataplex_lineage.impact.waiver_sources import is_url, load_waivers
from airflow_dataplex_lineage.lineage.columns import ColumnLineage, folded
from airflow_dataplex_lineage.lineage.search import Search
from airflow_dataplex_lineage.lineage.tables import TableLineage
from airflow_dataplex_lineage.names import Target, bigquery_name
from airflow_dataplex_lineage.settings import OPTIONS, Settings
from airflow_dataplex_lineage.task_run import TaskRun

_LINEAGE_DAYS = 30
_MOST_LINKS_NAMED = 20


class Status(NamedTuple):
    """The answer of one check."""

    ready: bool
    message: str
    """What is still awaited, or that nothing is."""
    impact: Impact | None = None


def portable(arguments: Mapping[str, Any], context: Mapping[str, Any]) -> dict[str, Any]:
    """Turn a sensor's rendered arguments into JSON. The triggerer has neither the DAG's objects nor its files."""
    found = {
        **arguments,
        **{key: None for key in (*OPTIONS, "quiet_for") if key in arguments and task_audit.is_blank(arguments[key])},
    }
    if quiet_for := found.pop("quiet_for", None):
        if found["since"]:
            raise InputError("Give quiet_for or since, not both: each says from when use counts.")
        found["since"] = quiet_for
    connection = task_audit.connection_for(found, context)
    settings = connection.settings
    lists = ("location", "impersonation_chain", "evidence", "ignore", "projects")
    found |= {key: list(getattr(settings, key)) for key in lists if found.get(key) is not None}
    since = settings.since
    found["since"] = f"{since.total_seconds():f}s" if isinstance(since, timedelta) else since and since.isoformat()
    if "links" in found:
        return found | {"links": [[end._asdict() for end in link] for link in _read_links(settings, found["links"])]}
    with auditing.open_warehouses(connection) as warehouses:
        database = (
            None if task_audit.is_blank(found["conn_id"]) else auditing.open_database(warehouses, str(found["conn_id"]))
        )
        targets = (
            auditing.read_targets(settings, found["targets"], found["column"], database) if found["targets"] else []
        )
    found["other_conn_ids"] = conn_ids_of_dag(context)
    if task := TaskRun.from_context(context):
        found["asked_by"] = [task.dag_id, task.task_id]
    if quiet_for:
        validate_lookback(settings, targets)
    local = load_waivers(item for item in settings.waivers if not is_url(item))
    waivers = [*(waiver.to_json() for waiver in local), *filter(is_url, settings.waivers)]
    return found | {"targets": [target._asdict() for target in targets], "waivers": waivers, "report_path": None}


def validate_lookback(settings: Settings, targets: Iterable[Target]) -> None:
    """Raise if ``quiet_for`` is longer than the history that the chosen sources keep."""
    has_jobs = "jobs" in (settings.evidence or ("jobs",)) and all(bigquery_name(target.name) for target in targets)
    days = settings.job_history_days if has_jobs else _LINEAGE_DAYS
    if not isinstance(settings.since, timedelta):
        raise InputError("quiet_for is a length of time, such as 14d. For a fixed start, use since.")
    if settings.since > timedelta(days=days):
        remedy = "raise job_history_days" if has_jobs else "add jobs to evidence (BigQuery only)"
        raise InputError(
            f"The evidence reaches back {days} days, which is less than quiet_for. Shorten it, or {remedy}."
        )


def _read_links(settings: Settings, links: object) -> list[tuple[Target, Target]]:
    pairs = []
    for link in links if isinstance(links, list | tuple) and links else [links]:
        ends = (link.get("source"), link.get("target")) if isinstance(link, Mapping) else link
        if not (isinstance(ends, list | tuple) and len(ends) == 2):
            raise InputError(f"Cannot read the link {link!r}. Give links as a list of (source, target) pairs.")
        source, target = (auditing.read_targets(settings, [end])[0] for end in ends)
        if bool(source.column) != bool(target.column):
            raise InputError(f"The link from {source} to {target} needs a column on both ends, or on neither.")
        pairs.append((source, target))
    return pairs


def check(arguments: Mapping[str, Any], context: Mapping[str, Any]) -> Status:
    """Look once, on the result of :func:`portable`. It blocks."""
    connection = task_audit.connection_for(arguments, {})
    if "links" not in arguments:
        impact = task_audit.audit(connection, arguments, context or _stand_in_context(arguments))
        return Status(impact.may_proceed, report.headline(impact), impact)
    search = Search(connection, Deadline(connection.settings.audit_timeout))
    wanted = [(Target(**source), Target(**target)) for source, target in arguments["links"]]
    absent = _absent_links(search, wanted, connection.settings.cutoff())
    if not absent:
        return Status(True, f"All {len(wanted):,} links can be searched.")
    named = "; ".join(f"{source} -> {target}" for source, target in absent[:_MOST_LINKS_NAMED])
    gaps = "".join(f" {gap.reason} {gap.remedy}" for gap in search.gaps)
    return Status(False, f"{len(absent):,} of {len(wanted):,} links cannot be searched yet: {named}.{gaps}")


def _stand_in_context(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The triggerer has no context, but the audit must still know the sensor's own DAG from the others."""
    if "asked_by" not in arguments:
        return {}
    dag_id, task_id = arguments["asked_by"]
    return {"task": SimpleNamespace(task_id=task_id), "dag_run": SimpleNamespace(dag_id=dag_id, start_date=None)}


def _absent_links(
    search: Search, wanted: list[tuple[Target, Target]], since: datetime | None
) -> list[tuple[Target, Target]]:
    sources = dict.fromkeys(source for source, _ in wanted)
    tables = TableLineage(search, [], max_depth=1, since=since)
    tables.walk(source.name for source in sources if not source.column)
    columns = ColumnLineage(search, [], max_depth=1, since=since)
    columns.walk([(source.name, source.field) for source in sources if source.column])
    found: set[tuple[Target, str, tuple[str, ...]]] = set()
    for source in sources:
        if source.column:
            ends = (columns.ends(link)[1] for link in columns.links_from(source.name, source.field))
            found.update((source, name, folded(name, field)) for name, field in ends)
        else:
            found.update((source, name, ()) for name in tables.links_from(source.name, self_links=True))
    return [
        (source, target)
        for source, target in wanted
        if (source, target.name, folded(target.name, target.field)) not in found
    ]
