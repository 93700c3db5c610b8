"""Turns a failed call to the Data Lineage API into an error that names the cause and the remedy."""

from __future__ import annotations

import json
import re

from airflow_dataplex_lineage.api.replies import MALFORMED
from airflow_dataplex_lineage.errors import ServiceError

_TRANSIENT_STATUSES = frozenset({408, 429, 499, 500, 502, 503, 504})
# These would mean "already exists" or "never send this again", which only the service itself may say.
_JUDGING_STATUSES = (400, 409, 422)
READ_METHODS = ("search", "batch_search", "get", "list")


def refusal(status: int, body: bytes, method: str, resource: str, retry_after: float = 0.0) -> ServiceError:
    """Describe an HTTP error response.

    :param method: The client's name for the call, such as ``search_links``.
    :param resource: The parent or the resource that the call named.
    """
    error = _read_error(body)
    message, reason = error or (re.sub(r"\s+", " ", body[:200].decode(errors="replace")) or "no details", "")
    if not error and status in _JUDGING_STATUSES:
        return malformed(f"it is HTTP {status} without Google's error object ({message})", method, resource)
    project = resource.split("/")[1]
    if reason == "SERVICE_DISABLED":
        remedy = f"Enable the API: gcloud services enable datalineage.googleapis.com --project={project}"
    elif reason == "LINEAGE_INGESTION_DISABLED":
        remedy = f"Lineage ingestion is switched off for {project}. Ask an administrator to switch it on."
    elif status == 403:
        remedy = grant(project, _role_for(method))
    elif status == 401:
        remedy = "Google did not accept the credentials. Check the connection or the service account."
    elif status == 429:
        remedy = "The project's quota is used up. Try again in a minute, or ask Google for more."
    elif status in _TRANSIENT_STATUSES:
        remedy = "Try again later."
    else:
        remedy = "Check the project, the location and the names in the request."
    # The status 409 is both "already exists", which is final, and "aborted", which is not.
    transient = status in _TRANSIENT_STATUSES or (status == 409 and b'"ABORTED"' in body)
    cause = f"The Data Lineage API answered {method} on {resource} with HTTP {status}: {message.rstrip('.')}."
    return ServiceError(cause, remedy, status=status, reason=reason, transient=transient, retry_after=retry_after)


def no_answer(cause: OSError, method: str, resource: str) -> ServiceError:
    """Describe a call that got no response."""
    return ServiceError(
        f"The Data Lineage API did not answer {method} on {resource}: {cause}.",
        "Check the network and the endpoint, then try again.",
        reason="TIMEOUT" if isinstance(cause, TimeoutError) else "",
        transient=True,
    )


def malformed(why: str, method: str, resource: str) -> ServiceError:
    """Describe a response that is not the service's own."""
    return ServiceError(
        f"The reply to {method} on {resource} is not the Data Lineage API's: {why}.",
        "Check the endpoint and any proxy or gateway, then try again.",
        transient=True,
    )


def grant(project: str, role: str) -> str:
    """Return the sentence that tells an administrator how to grant a role."""
    return f"Grant {role}: gcloud projects add-iam-policy-binding {project} --member=serviceAccount:EMAIL --role={role}"


def _role_for(method: str) -> str:
    if method.startswith(READ_METHODS):
        return "roles/datalineage.viewer"
    return "roles/datalineage.editor" if method.startswith("delete") else "roles/datalineage.producer"


def _read_error(body: bytes) -> tuple[str, str] | None:
    """Return the message and the reason of Google's error object, or ``None`` for a proxy's page, say."""
    try:
        answer = json.loads(body)
        error = (answer[-1] if isinstance(answer, list) else answer)["error"]  # A stream wraps it in an array.
        reasons = [detail["reason"] for detail in error.get("details", []) if "reason" in detail]
        return str(error["message"])[:500], str(reasons[0]) if reasons else ""
    except MALFORMED:
        return None
