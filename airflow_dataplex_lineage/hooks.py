"""The hook: the whole Data Lineage API, and this package's jobs, for use inside a task."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_dataplex_lineage._airflow.connections import database_hook
from airflow_dataplex_lineage.api.client import LineageApi
from airflow_dataplex_lineage.compat import BaseHook, current_context
from airflow_dataplex_lineage.credentials import connect
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.settings import Settings, check_keys

if TYPE_CHECKING:
    from google.cloud.datacatalog_lineage_v1 import LineageClient

    from airflow_dataplex_lineage.api.links import Link
    from airflow_dataplex_lineage.api.session import ApiSession
    from airflow_dataplex_lineage.compat import Context
    from airflow_dataplex_lineage.delivery.stats import DeliveryStats
    from airflow_dataplex_lineage.impact.result import Fields, Impact, Trace
    from airflow_dataplex_lineage.publishing.process import ProcessInfo
    from airflow_dataplex_lineage.publishing.rows import Problem, Row


class DataplexLineageHook(LineageApi, BaseHook):
    """Talk to the Data Lineage API. Nothing is looked up until the first call.

    :param gcp_conn_id: The Google Cloud connection. With none, ``google_cloud_default`` is used if it exists,
        and else default credentials.
    :param impersonation_chain: Service accounts to act as, the final one last.
    :param project_id: The project, by id or number, that stores lineage and runs searches.
    :param location: A location, or several: lineage is written to the first and searched in all.
    :param quota_project_id: The project that calls are billed to.
    :param endpoint: ``regional``, or a host that serves the API.
    :param settings: Any other key of ``[dataplex_lineage]``, which also supplies every default.
    """

    def __init__(
        self,
        gcp_conn_id: str | None = None,
        impersonation_chain: str | Sequence[str] | None = None,
        *,
        project_id: str | None = None,
        location: str | Sequence[str] | None = None,
        quota_project_id: str | None = None,
        endpoint: str | None = None,
        **settings: object,
    ) -> None:
        BaseHook.__init__(self)
        check_keys(settings, "the hook's arguments")
        self.gcp_conn_id = gcp_conn_id
        self.impersonation_chain = impersonation_chain
        service = {"project_id": project_id, "location": location, "quota_project_id": quota_project_id}
        self._settings: dict[str, Any] = {**service, "endpoint": endpoint, **settings}

    @cached_property
    def connection(self) -> ApiSession:
        """The endpoint, credentials and settings in use."""
        identity = {"gcp_conn_id": self.gcp_conn_id, "impersonation_chain": self.impersonation_chain}
        return connect(Settings.resolve(**identity, **self._settings), in_task=True)

    def get_conn(self) -> LineageClient:
        """Return Google's own client, over REST."""
        return self.get_client()

    def audit(
        self,
        targets: object = None,
        *,
        column: str | Sequence[str] | None = None,
        sql: str | Sequence[str] | None = None,
        default_dataset: str | None = None,
        conn_id: str | None = None,
        dbt: str | None = None,
        dataform: str | None = None,
        base: str | None = None,
        evidence: str | Sequence[str] | None = None,
        ignore: str | Sequence[str] | None = None,
        waivers: object = None,
        since: datetime | timedelta | str | None = None,
        projects: str | Sequence[str] | None = None,
        accept_unknown: str | None = None,
        report_path: str | None = None,
    ) -> Impact:
        """Find who depends on the targets, or on what the SQL destroys. Go on only if ``may_proceed`` says so.

        The arguments are those of ``DataplexImpactCheckOperator``.
        """
        from airflow_dataplex_lineage import task_audit, task_reports, task_verdicts

        context = current_context()
        arguments = {"gcp_conn_id": self.gcp_conn_id, "impersonation_chain": self.impersonation_chain, **self._settings}
        chosen = {"evidence": evidence, "ignore": ignore, "waivers": waivers, "since": since, "projects": projects}
        arguments |= {key: value for key, value in chosen.items() if value is not None}
        connection = task_audit.connection_for(arguments, context)
        step = {"targets": targets, "column": column, "sql": sql, "default_dataset": default_dataset}
        step |= {"dbt": dbt, "dataform": dataform, "base": base}
        impact = task_audit.audit(connection, {**step, "conn_id": conn_id, "accept_unknown": accept_unknown}, context)
        task_verdicts.record(impact, context, connection)
        if report_path:
            task_reports.write(impact, report_path, connection)
        return impact

    def trace(
        self,
        targets: object,
        *,
        direction: str = "downstream",
        depth: int | str | None = None,
        column: str | Sequence[str] | None = None,
        dependency: str | None = None,
    ) -> Trace:
        """Follow lineage from the targets. The result is partial if it has ``gaps``."""
        from airflow_dataplex_lineage.auditing import read_targets
        from airflow_dataplex_lineage.impact.trace import trace

        return trace(
            self.connection,
            read_targets(self.connection.settings, targets, column),
            direction=direction,
            depth=depth,
            dependency=dependency,
        )

    def fields(self, table: object, columns: Sequence[str] = (), *, to_origin: bool = False) -> Fields:
        """Find the source fields of a table's fields. The result is partial if it has ``gaps``."""
        from airflow_dataplex_lineage.auditing import read_targets
        from airflow_dataplex_lineage.impact.trace import fields

        return fields(self.connection, read_targets(self.connection.settings, [table], columns), to_origin=to_origin)

    def record_lineage(
        self,
        sources: object,
        targets: object,
        *,
        columns: object = None,
        display_name: str | None = None,
        attributes: Mapping[str, object] | None = None,
        sql: str | None = None,
        context: Context | None = None,
    ) -> dict[str, object]:
        """Link each source to each target, as ``DataplexRecordLineageOperator`` does, and return the same summary.

        :param context: By default, that of the running task. Outside a task, each UTC date is one run.
        """
        from airflow_dataplex_lineage.publishing.steps import step_links

        links = step_links(self.connection.settings, sources, targets, columns)
        return self._publish(_step(display_name, context)._replace(attributes=attributes, sql=sql), links)

    def import_fields(
        self,
        rows: object = None,
        *,
        sql: str | None = None,
        conn_id: str | None = None,
        hook_params: dict[str, Any] | None = None,
        display_name: str | None = None,
        attributes: Mapping[str, object] | None = None,
        context: Context | None = None,
    ) -> dict[str, object]:
        """Publish field links, as ``DataplexImportFieldLineageOperator`` does, and return the same summary.

        :param rows: Dicts, or a file as a local path or an ``ObjectStoragePath``. Or else give ``sql`` and ``conn_id``.
        """
        from airflow_dataplex_lineage.publishing import reading
        from airflow_dataplex_lineage.publishing.rows import links_from_rows

        self.parent()  # A missing setting is reported before a long query, not after it.
        found: Iterable[Row | Problem]
        if rows is None and sql and conn_id:
            found, origin = _query(conn_id, hook_params, sql), f"the query on {conn_id}"
        elif rows is None or sql or conn_id:
            raise InputError("Give the rows one way: as a file, or as sql together with conn_id.")
        elif isinstance(rows, Iterable) and not isinstance(rows, str):
            found, origin = reading.read_objects(rows), "the input"
        else:
            found, origin = reading.read_file(Path(rows) if isinstance(rows, str) else rows), str(rows)
        links = links_from_rows(found, self.connection.settings, origin)
        return self._publish(_step(display_name, context)._replace(attributes=attributes), links)

    def emit_events(self, events: Iterable[object]) -> DeliveryStats:
        """Send OpenLineage events, as objects or dicts, as the transport would. See ``undelivered`` in the result."""
        from airflow_dataplex_lineage.delivery.bulk import send_events

        return send_events(self.connection, events, progress=self.log.info)

    def replay(self, *, refused: bool = False) -> DeliveryStats:
        """Send what is spooled: in the hook's ``spool`` if it was given one, and else in all of this installation's.

        :param refused: Also try again the events that the service refused.
        """
        from airflow_dataplex_lineage.delivery.bulk import replay

        everywhere = not self._settings.get("spool")
        return replay(self.connection, refused=refused, everywhere=everywhere, progress=self.log.info)

    def _publish(self, step: ProcessInfo, links: Iterable[Link]) -> dict[str, object]:
        from airflow_dataplex_lineage.publishing.publish import publish

        published = publish(self, step, links, self.log.info)
        self.log.info("%s", published)
        return published.as_dict()


def _step(display_name: str | None, context: Any) -> ProcessInfo:
    """Tie what is published to the task, and to its DAG run."""
    from airflow_dataplex_lineage.publishing.process import ProcessInfo

    known = current_context() if context is None else context
    task, index = known.get("task"), getattr(known.get("ti"), "map_index", None)
    owner = f"{task.dag_id}.{task.task_id}" if task else ""
    run = known.get("run_id", "") + (f" map {index}" if index is not None and index >= 0 else "")
    return ProcessInfo(str(display_name or owner or "Custom step"), owner, run)


def _query(conn_id: str, hook_params: dict[str, Any] | None, sql: str) -> list[Row | Problem]:
    from airflow_dataplex_lineage.publishing.reading import read_cursor

    database = database_hook(conn_id, hook_params)
    # Kept here, as hooks differ in what they make of a handler's result.
    results: list[list[Row | Problem]] = []
    database.run(sql, handler=lambda cursor: results.append(read_cursor(cursor)) if cursor.description else None)
    if not results:
        raise InputError(
            "The SQL returns no table. End it with a SELECT of source, source_field, target, target_field."
        )
    return results[-1]
