"""Two cases in which past jobs do not show what their next run will need."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from airflow_dataplex_lineage.evidence.jobs.history.groups import HOUR, JobGroup
from airflow_dataplex_lineage.evidence.jobs.readers import actor_of
from airflow_dataplex_lineage.evidence.jobs.selection import Selection
from airflow_dataplex_lineage.names import shard_family
from airflow_dataplex_lineage.warehouses.bigquery.catalog import Catalog, each

# The most jobs that one search looks up to see how they write. The others are taken to need their table.
_MOST_LOOKUPS = 1000


def moved_on(groups: Sequence[JobGroup], selection: Selection) -> set[tuple[JobGroup, str]]:
    """Return the groups, each with a dated table that it read, whose job now reads newer tables of that family.

    The job must have gone on with newer tables for longer than it ever paused in reading this one. So one that
    compares every new day with a fixed old day has not moved on.
    """
    if not selection.families:
        return set()
    times: dict[tuple[Hashable, str], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    reads = []
    for group in groups:
        for table in selection.dated_sources(group):
            if job := _identity(group):
                times[job, str(shard_family(table))][table] += [run.last for run in group.runs()]
                reads += [(group, job, table)] if table in selection.wanted.names else []

    def has_moved_on(job: Hashable, table: str) -> bool:
        family = times[job, str(shard_family(table))]
        own, newer = sorted(family[table]), (max(its) for name, its in family.items() if name > table)
        longest_pause = max((later - earlier for earlier, later in itertools.pairwise(own)), default=0)
        return max(newer, default=0) - own[-1] > max(HOUR, 1.5 * longest_pause)

    moved = {pair for pair in {read[1:] for read in reads} if has_moved_on(*pair)}
    return {(group, table) for group, job, table in reads if (job, table) in moved}


def recreating(groups: Iterable[JobGroup], region: str, catalog: Catalog) -> set[JobGroup]:
    """Return the loads, copies and queries with a destination that replace their table, and create it if it is gone.

    Job history does not say how a job wrote, so the latest job of each kind is looked up.
    """
    alike: dict[tuple[str, ...], list[JobGroup]] = defaultdict(list)
    for group in groups:
        if group.statement_type in ("", "SELECT"):
            alike[group.project, group.principal, group.marks, group.job_type, group.destination, group.shape].append(
                group
            )
    latest = {max(its, key=lambda group: group.sample): its for _, its in sorted(alike.items())[:_MOST_LOOKUPS]}
    answers = each(
        lambda group: catalog.api.job_recreates_table(group.project, region, group.job_id, catalog.deadline), latest
    )
    return {group for sample, answer in answers.items() if answer is True for group in latest[sample]}


def _identity(group: JobGroup) -> Hashable | None:
    """Return what proves that two groups are runs of one job: a task's labels, or the same work but for its dates."""
    actor = actor_of(group)
    if actor and actor.job.partition("/")[2]:
        return actor.job
    work = group.job_type if group.is_transfer else group.template
    return (actor, work, re.sub("[0-9]+", "", group.destination)) if actor and work else None
