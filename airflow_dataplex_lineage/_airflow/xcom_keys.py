"""The XComs in which a task leaves its audit. The plugin imports this in every Airflow process, so it stays light."""

from __future__ import annotations

from typing import Any, TypeGuard

SUMMARY_KEY = "impact"
PAGE_KEY = "impact_page"
"""Holds what the page in Airflow shows: more rows than the summary, and the number of the try."""


def is_report(value: object) -> TypeGuard[dict[str, Any]]:
    """Tell an audit's XCom from anything else that a task may have pushed under the same key."""
    return isinstance(value, dict) and {"format", "verdict", "targets"} <= value.keys()
