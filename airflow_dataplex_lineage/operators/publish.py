"""Tasks that publish lineage which nothing else reports, and take it back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from airflow_dataplex_lineage.compat import task_errors
from airflow_dataplex_lineage.operators.base import SERVICE_FIELDS, DataplexLineageOperator
from airflow_dataplex_lineage.task_files import path_of

if TYPE_CHECKING:
    from airflow_dataplex_lineage.compat import Context

_SHARED_FIELDS = ("display_name", "attributes", "sql")


class _PublishOperator(DataplexLineageOperator):
    template_ext: Sequence[str] = (".sql",)
    template_fields_renderers: ClassVar[dict[str, str]] = {"sql": "sql", "attributes": "json"}

    def __init__(
        self,
        *,
        display_name: str | None = None,
        attributes: Mapping[str, object] | None = None,
        sql: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.display_name = display_name
        self.attributes = attributes
        self.sql = sql

    def _shared(self, context: Context) -> dict[str, Any]:
        return self.arguments(_SHARED_FIELDS) | {"context": {**context, "task": self}}


class DataplexRecordLineageOperator(_PublishOperator):
    """Link each source to each target. A retry doubles nothing, and each DAG run renews the links.

    It returns ``process``, ``run`` and the counts of ``table_links`` and ``column_links``.

    :param sources: One name or several, in any accepted form, or an XCom that holds them.
    :param targets: The same.
    :param columns: ``{target_field: source_field or several}``. With several sources or targets, dicts with
        ``source``, ``source_field``, ``target``, ``target_field`` and optionally ``dependency``.
    :param display_name: The name of the process. By default, ``dag_id.task_id``.
    :param attributes: Up to 100 values to show with the process.
    :param sql: SQL, or a ``.sql`` file, to show with the process. It is not run. Whoever may view lineage can read it.
    """

    template_fields: Sequence[str] = ("sources", "targets", "columns", *_SHARED_FIELDS, *SERVICE_FIELDS)

    def __init__(self, *, sources: object, targets: object, columns: object = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sources = sources
        self.targets = targets
        self.columns = columns

    def execute(self, context: Context) -> dict[str, object]:
        """Publish, and return the summary."""
        with task_errors():
            hook = self.get_hook()
            return hook.record_lineage(self.sources, self.targets, columns=self.columns, **self._shared(context))


class DataplexImportFieldLineageOperator(_PublishOperator):
    """Publish rows of field lineage, from a file or a query. If any row is bad, nothing is published.

    Links expire after 30 days, so run it on a schedule. It returns what ``DataplexRecordLineageOperator`` does.

    :param path: A file of CSV, TSV or JSON Lines: a local path, a URL or an ``ObjectStoragePath``.
    :param sql: A query, or a ``.sql`` file, that returns the rows. It is not published.
    :param conn_id: The SQL connection that runs it.
    :param hook_params: Arguments for that connection's hook, such as ``{"use_legacy_sql": False}`` for BigQuery.
    :param display_name: The name of the process. By default, ``dag_id.task_id``.
    :param attributes: Up to 100 values to show with the process.
    """

    template_fields: Sequence[str] = ("path", "conn_id", "hook_params", *_SHARED_FIELDS, *SERVICE_FIELDS)

    def __init__(
        self, *, path: Any = None, conn_id: str | None = None, hook_params: dict[str, Any] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.path = path
        self.conn_id = conn_id
        self.hook_params = hook_params

    def execute(self, context: Context) -> dict[str, object]:
        """Check every row, publish, and return the summary."""
        with task_errors():
            hook = self.get_hook()
            file = path_of(self.path, hook.connection.settings.gcp_conn_id) if self.path else None
            return hook.import_fields(file, conn_id=self.conn_id, hook_params=self.hook_params, **self._shared(context))


class DataplexDeleteProcessOperator(DataplexLineageOperator):
    """Delete processes with their runs, and the links that no other process made. Audits stop seeing those links.

    It returns the names that were ``deleted``, and those that were ``missing`` already.

    :param process: The ``process`` that publishing returned, or its last part, or a list of them.
    """

    template_fields: Sequence[str] = ("process", *SERVICE_FIELDS)

    def __init__(self, *, process: object, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.process = process

    def execute(self, context: Context) -> dict[str, list[str]]:
        """Delete, and wait until the service has done so."""
        from airflow_dataplex_lineage.publishing.process import delete_processes

        with task_errors():
            outcome = delete_processes(self.get_hook(), self.process)
        for name in outcome["deleted"]:
            self.log.info("Deleted %s", name)
        for name in outcome["missing"]:
            self.log.warning("There is no %s. Unless it was deleted before, check its name and location.", name)
        return outcome
