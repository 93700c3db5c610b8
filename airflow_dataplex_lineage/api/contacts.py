"""The contacts that the Dataplex catalogue holds for a BigQuery table."""

from __future__ import annotations

from urllib.parse import urlencode

from google.api_core.exceptions import from_http_status

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.google_clients import call_client, describe_refusal, emulator_url
from airflow_dataplex_lineage.api.replies import checked, parse
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.names import BigQueryName

_ASPECT_TYPE = "projects/dataplex-types/locations/global/aspectTypes/contacts"


def table_contacts(connection: ApiSession, table: BigQueryName, location: str, deadline: Deadline) -> list[str]:
    """Return each contact's e-mail address, or else its name. Raises ``ServiceError`` on any failure."""
    parent = f"projects/{table.project}/locations/{location}"
    resource = f"bigquery.googleapis.com/projects/{table.project}/datasets/{table.dataset}/tables/{table.table}"
    query = {
        "entry": f"{parent}/entryGroups/@bigquery/entries/{resource}",
        "view": "CUSTOM",
        "aspectTypes": _ASPECT_TYPE,
    }
    url = f"{emulator_url() or connection.service_url('dataplex', location)}/v1/{parent}:lookupEntry?{urlencode(query)}"

    def ask(timeout: float) -> list[str]:
        reply = connection.request("GET", url, None, {}, deadline.within(timeout), emulated=bool(emulator_url()))
        if reply.status == 404:
            return []
        if reply.status != 200:
            raise from_http_status(reply.status, "the catalogue refused")
        aspects = checked(parse(reply.data), {"aspects": dict}).get("aspects", {})
        # The key starts with the id or the number of the project that defines the aspect's type.
        found = (aspect.get("data", {}) for key, aspect in aspects.items() if key.endswith(".global.contacts"))
        people = (person.get("id") or person.get("name") for data in found for person in data.get("identities", []))
        return [person for person in people if person and isinstance(person, str)]

    doing = f"reading the contacts of {table.id}"
    return call_client(
        connection,
        "The Dataplex catalogue",
        ask,
        doing,
        lambda error: describe_refusal(error, "dataplex", table.project, doing, "Grant roles/dataplex.catalogViewer."),
        deadline,
    )
