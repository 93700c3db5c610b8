"""Checks the waivers in files, in buckets and in the Variable."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime

from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.doctor.finding import OK, WARNING, Finding
from airflow_dataplex_lineage.impact.waiver_sources import load_all_waivers
from airflow_dataplex_lineage.impact.waivers import name_some


def waivers(connection: ApiSession) -> Iterator[Finding]:
    """Say how many waivers are in force. Raises ``InputError`` for a file that would stop every audit."""
    loaded, now = load_all_waivers(connection), datetime.now(UTC)
    expired = [entry for entry in loaded.entries if entry.ends <= now]
    for problem in loaded.problems:
        yield Finding("waivers", WARNING, problem, "Correct that. Until then, the steps that they cover are stopped.")
    if expired:
        yield Finding("waivers", WARNING, f"Expired: {name_some(expired)}.", "Delete them, or give them a new expiry.")
    if not (loaded.problems or expired):
        yield Finding("waivers", OK, f"{len(loaded.entries):,} in force.")
