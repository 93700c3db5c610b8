"""Finds which fields of a table have links when the streaming search cannot list them.

The paged search only answers for a field that is named to the letter. The events behind a table's links hold those
names, so they are read instead: links, then processes, then runs, then events.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from airflow_dataplex_lineage.api.links import Direction, Field
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.lineage.search import Search
from airflow_dataplex_lineage.names import canonical, synonyms

_MOST_RUNS = 200
_MOST_EVENTS = 5000


def recorded_fields(search: Search, table: str, direction: Direction) -> tuple[set[Field], bool]:
    """Return the table's fields that have links in this direction, and whether those are all of them."""
    found: set[Field] = set()
    try:
        runs = list(itertools.islice(_runs(search, table, direction), _MOST_RUNS + 1))
        events = (event for run in runs for event in search.api.list_lineage_events(run, timeout=search.deadline))
        for event in itertools.islice(events, _MOST_EVENTS):
            links: Any = type(event).pb(event).links
            ends = (link.source if direction == "downstream" else link.target for link in links)
            found.update(tuple(end.field) for end in ends if end.field and canonical(end.fully_qualified_name) == table)
        # Google's own producers may keep their column links out of the events, so finding none proves nothing.
        return found, bool(found) and len(runs) <= _MOST_RUNS and next(events, None) is None
    except ServiceError:
        return found, False


def _runs(search: Search, table: str, direction: Direction) -> Iterator[str]:
    api, deadline = search.api, search.deadline
    for location in search.locations:
        links = [link.name for name in synonyms(table) for link in search.pages([(name, ())], direction, location)]
        made_by = api.batch_search_link_processes(links, location=location, timeout=deadline)
        for process in dict.fromkeys(found.process for found in made_by):
            yield from (run.name for run in api.list_runs(process, timeout=deadline))
