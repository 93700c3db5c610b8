"""What a task leaves behind of an audit: lines in its log, a report file, and XComs for later tasks and the UI."""

from __future__ import annotations

import contextlib
import logging
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from airflow_dataplex_lineage import report, task_verdicts
from airflow_dataplex_lineage._airflow.xcom_keys import PAGE_KEY, SUMMARY_KEY, is_report
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.errors import DataplexLineageError
from airflow_dataplex_lineage.report.remedies import remedy_text
from airflow_dataplex_lineage.storage import open_parent
from airflow_dataplex_lineage.task_files import path_of

if TYPE_CHECKING:
    from airflow_dataplex_lineage.api.session import ApiSession
    from airflow_dataplex_lineage.impact.result import Impact
    from airflow_dataplex_lineage.report.model import Result

_LOGGED_ROWS = 100
_WRITE_SECONDS = 300

# Airflow 2 and 3 both send this logger's children to the task's log.
log = logging.getLogger("airflow.task.dataplex_lineage")


def publish(
    result: Impact,
    context: Mapping[str, Any],
    *,
    connection: ApiSession,
    report_path: str | None,
) -> dict[str, Any]:
    """Log and record an audit, write its report, push its summary to XCom and return the summary.

    What cannot be written or pushed is logged as an error and never raised: the verdict alone decides the task.

    :param report_path: A file for the full report, whose suffix gives the form.
        Without it, each try gets an HTML file of its own beneath the ``reports`` setting, if that is set.
    """
    level = logging.INFO if result.may_proceed else logging.WARNING if result.went_ahead else logging.ERROR
    log.log(level, "%s", report.render(report.excerpt(result, _LOGGED_ROWS), "text").rstrip())
    if remedies := remedy_text(result.remedies, in_task=True):
        log.warning("%s", remedies)
    task_verdicts.record(result, context, connection)

    ti = context.get("ti")
    written, reports_folder = None, connection.settings.reports
    if path := report_path or (reports_folder and f"{reports_folder.rstrip('/')}/{_file_name(ti)}"):
        with _logging_failure(f"write the report to {path}", result):
            write(result, path, connection)
            written = str(path)
    summary = report.summary(result, written)
    if summary["cut"] and not path:
        log.info(report.KEEP_EVERY_ROW)
    _push(ti, result, summary, waiting=False)
    return summary


def publish_waiting(result: Impact, context: Mapping[str, Any]) -> None:
    """Push the XComs of a sensor that is still waiting, so that its page says for whom."""
    _push(context.get("ti"), result, report.summary(result), waiting=True)


def _push(ti: Any, result: Impact, summary: dict[str, Any], *, waiting: bool) -> None:
    if ti is None:
        return
    with _logging_failure("push the summary to XCom", result):
        about = {"report": summary["report"], "try_number": ti.try_number, "waiting": waiting}
        ti.xcom_push(key=PAGE_KEY, value=(report.stored(result) if summary["cut"] else summary) | about)
        earlier = ti.xcom_pull(task_ids=ti.task_id, key=SUMMARY_KEY, map_indexes=ti.map_index)
        if earlier is None or is_report(earlier):
            ti.xcom_push(key=SUMMARY_KEY, value=summary)
        else:
            log.warning("This task has its own XCom called %s, so the summary is only in %s.", SUMMARY_KEY, PAGE_KEY)


def write(result: Result, path: str, connection: ApiSession) -> None:
    """Write a full report to a local file or to object storage, in the form that its suffix names.

    ``gs://`` is reached as the audit's own identity, unless the URL names a connection, as ``gs://conn@bucket`` does.
    """
    path = str(path)
    form = report.form_of(path)
    write_file(report.render(result, form).encode(), path, connection)
    if warning := report.caveat(result, form):
        log.warning("%s", warning)


def write_file(content: bytes, path: str, connection: ApiSession) -> None:
    """Write a rendered report to a place that :func:`write` takes."""
    if re.match(r"gs://[^/@]+/", path) or "://" not in path.removeprefix("file://"):
        storage, name = open_parent(path, connection, setting="report_path", private=False)
        storage.write(name, content, Deadline(_WRITE_SECONDS))
    else:
        path_of(path, connection.settings.gcp_conn_id).write_bytes(content)
    log.info("The full report is at %s", path)


def _file_name(ti: Any) -> str:
    if ti is None:
        return f"impact-{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}.html"
    mapped = f"map-{ti.map_index}-" if ti.map_index is not None and ti.map_index >= 0 else ""
    # Whoever triggers a run chooses its id, which must not lead out of the folder.
    folders = (re.sub(r"^\.|[^\w.:+-]", "_", part) for part in (ti.dag_id, ti.run_id, ti.task_id))
    return f"{'/'.join(folders)}/{mapped}try-{ti.try_number}.html"


@contextlib.contextmanager
def _logging_failure(action: str, result: Impact) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each kind of storage has errors of its own.
        explains_itself = isinstance(error, DataplexLineageError | OSError)
        level = logging.WARNING if result.went_ahead else logging.ERROR
        log.log(level, "COULD NOT %s: %s The verdict above stands.", action, error, exc_info=not explains_itself)
