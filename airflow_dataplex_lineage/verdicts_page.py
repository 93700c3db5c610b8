"""The page in Airflow that sums up the verdicts of the DAGs that its viewer may read."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from http import HTTPStatus

from airflow_dataplex_lineage.credentials import connect
from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.report.page import notice
from airflow_dataplex_lineage.settings import Settings
from airflow_dataplex_lineage.verdicts.forms import to_html
from airflow_dataplex_lineage.verdicts.summary import DEFAULT_PERIOD, read_since, summarize


def verdicts_page(query: Mapping[str, str], readable_dags: Collection[str]) -> tuple[str, int]:
    """Return the HTML and the HTTP status. The Variable's waivers are left out, as they may concern any DAG."""
    try:
        since = read_since(query.get("since") or DEFAULT_PERIOD)
        summary = summarize(connect(Settings.resolve(), in_task=True), since, readable_dags.__contains__)
    except (InputError, ServiceError) as error:
        status = HTTPStatus.BAD_REQUEST if isinstance(error, InputError) else HTTPStatus.SERVICE_UNAVAILABLE
        return notice("The verdicts cannot be shown", str(error)), status
    return to_html(summary), HTTPStatus.OK
