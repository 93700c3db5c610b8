"""Writes test links straight into the store, so that no API limit or fault applies to them."""

from __future__ import annotations

import functools
import uuid
from collections.abc import Iterable
from typing import Any

from airflow_dataplex_lineage import names
from airflow_dataplex_lineage.emulator.ingestion import digest
from airflow_dataplex_lineage.emulator.messages import LINKS_PER_EVENT
from airflow_dataplex_lineage.emulator.store import Store
from airflow_dataplex_lineage.emulator.wire import Json
from airflow_dataplex_lineage.errors import InputError


def event_links(pairs: Iterable[Any], project: str, dependency: str | None) -> list[Json]:
    """Turn pairs of names, or of ``(name, column)``, into the API's ``EventLink``s."""
    if dependency not in (None, "EXACT_COPY", "OTHER"):
        raise InputError(f"A dependency is 'EXACT_COPY' or 'OTHER', not {dependency!r}.")
    named = functools.cache(functools.partial(_entity, project=project))  # A table is usually in several links.
    links = []
    for pair in pairs:
        if not _is_pair(pair):
            raise InputError(f"A link is a pair (source, target), not {pair!r}.")
        source, target = (named(end) if isinstance(end, str) else _entity(end, project) for end in pair)
        link = {"source": source, "target": target}
        if ("field" in source) != ("field" in target):
            raise InputError(f"The link {pair!r} has a column on one end. Give one on both ends, or on neither.")
        if dependency and "field" in source:
            link["dependencyInfo"] = {"dependencyType": dependency}
        links.append(link)
    return links


def record(store: Store, scope: str, display_name: str, moment: str, links: list[Json]) -> None:
    """Store links as one finished run of the process that has this display name."""
    process = f"{scope}/processes/{digest(display_name)}"
    run = f"{process}/runs/{uuid.uuid4()}"
    times = {"startTime": moment, "endTime": moment}
    with store.transaction():
        store.put(process, {"name": process, "displayName": display_name})
        store.put(run, {"name": run, "state": "COMPLETED", **times})
        for start in range(0, len(links), LINKS_PER_EVENT):
            batch = links[start : start + LINKS_PER_EVENT]
            store.put_event({"name": f"{run}/lineageEvents/{start}", "links": batch, **times})


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2


def _entity(end: Any, project: str) -> Json:
    name, column = end if _is_pair(end) else (end, None)
    prefix, colon, rest = name.partition(":") if isinstance(name, str) else ("", "", "")
    if not (colon and prefix in names.PREFIXES and not rest.startswith("//")):
        target = names.parse_target(name, project=project)
        name, column = target.name, column or target.column
    return {"fullyQualifiedName": name, "field": str(column).split(".")} if column else {"fullyQualifiedName": name}
