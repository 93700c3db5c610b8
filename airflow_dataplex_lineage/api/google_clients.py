"""Runs calls of Google's client libraries with a deadline, retries, and errors that name a remedy."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TypeVar

from google.api_core.exceptions import GoogleAPICallError
from google.auth.credentials import AnonymousCredentials, Credentials
from google.auth.exceptions import GoogleAuthError

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.http import network_failure
from airflow_dataplex_lineage.api.pacing import Pacer
from airflow_dataplex_lineage.api.replies import MALFORMED, describe
from airflow_dataplex_lineage.api.retry import CALL_TIMEOUT, with_retries
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.errors import InputError, ServiceError

T = TypeVar("T")

EMULATOR_VARIABLE = "BIGQUERY_EMULATOR_HOST"
TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)


def emulator_url() -> str | None:
    """Return where calls for BigQuery, its scheduled queries and its logs go instead of to Google, if anywhere."""
    host = os.environ.get(EMULATOR_VARIABLE, "").strip().rstrip("/")
    return (host if "://" in host else f"http://{host}") if host else None


def credentials_for(connection: ApiSession, deadline: Deadline) -> Credentials:
    """Return the connection's credentials, or none at all for an emulator."""
    return AnonymousCredentials() if emulator_url() else connection.credentials(deadline)


def call_client(
    connection: ApiSession,
    service: str,
    work: Callable[[float], T],
    doing: str,
    refusal: Callable[[GoogleAPICallError], ServiceError],
    deadline: Deadline,
) -> T:
    """Run ``work(timeout)``, and repeat it after a transient failure. Every failure becomes a ``ServiceError``.

    :param service: The service's name in a message, such as ``BigQuery``.
    :param doing: Completes "while ...", as in ``reading shop.raw.orders``.
    :param refusal: Describes an HTTP error.
    """

    def attempt(timeout: float) -> T:
        try:
            return work(timeout)
        except GoogleAPICallError as error:
            raise refusal(error) from error
        except (OSError, GoogleAuthError) as error:
            cause = f"{service} did not answer while {doing}: {network_failure(error)}."
            raise ServiceError(cause, "Check the network, then try again.", transient=True) from error
        except InputError:
            raise
        except MALFORMED as error:
            cause = f"{service} gave no usable reply while {doing}: {describe(error)}."
            remedy = "Check any proxy or gateway between this machine and Google, then try again."
            raise ServiceError(cause, remedy, transient=True) from error

    if not deadline.left():
        raise deadline.missed(doing)
    pacer = connection.shared((service, "pacer"), lambda: Pacer(None))
    # A client's timeout covers one read of the socket, so it would never end a reply that trickles in.
    return deadline.run(lambda: with_retries(attempt, deadline.within(CALL_TIMEOUT), pacer, doing), doing)


def describe_refusal(error: GoogleAPICallError, api: str, project: str, doing: str, if_denied: str) -> ServiceError:
    """Describe an HTTP error in the form that most Google APIs use.

    :param api: The first part of its host name, such as ``logging``.
    """
    status = int(error.code or 500)
    message = str(error.message).split(": ", 1)[-1][:500].rstrip(".")  # The client puts the verb and the URL first.
    is_disabled = any(isinstance(item, dict) and item.get("reason") == "SERVICE_DISABLED" for item in error.details)
    if is_disabled:
        remedy = f"Enable the API: gcloud services enable {api}.googleapis.com --project={project}"
    elif status in TRANSIENT_STATUSES:
        remedy = "Try again later."
    elif status == 401:
        remedy = "Google did not accept the credentials. Check the connection or the service account."
    else:
        remedy = if_denied if status == 403 else "Check the project and the location."
    cause = f"Google answered HTTP {status} while {doing}: {message}."
    return ServiceError(cause, remedy, status=status, transient=status in TRANSIENT_STATUSES)
