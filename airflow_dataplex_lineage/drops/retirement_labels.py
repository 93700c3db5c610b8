"""How far the retirement of a table has come. It is kept in the table's labels, which outlive any retry."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.drops.entries import name_in_bigquery
from airflow_dataplex_lineage.drops.objects import Objects, Resource, in_parallel, name_of
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.names import BigQueryName, Target, is_container

DEPRECATED_LABEL, QUIET_LABEL = "deprecated", "quiet-since"
# Present only if the retirement added ``deprecated``, which the table's owner may have set before.
_ADDED_BY_LABEL, _ADDED_BY = "deprecated-by", "retire-table"
# The start of the quiet period in seconds, and a digest of the DAG run.
_QUIET_VALUE = re.compile(r"(\d{1,11})-([0-9a-f]{10})")


def without_retirement_labels(labels: Mapping[str, str]) -> dict[str, str]:
    """Return the user's own labels. A restored table is wanted again, so it does not get a retirement's back."""
    ours = {DEPRECATED_LABEL, _ADDED_BY_LABEL} if labels.get(_ADDED_BY_LABEL) == _ADDED_BY else set()
    if _QUIET_VALUE.fullmatch(labels.get(QUIET_LABEL, "")):
        ours.add(QUIET_LABEL)
    return {key: value for key, value in labels.items() if key not in ours}


class Retirement:
    """One DAG run's retirement of one table. A quiet period that another run started does not count for this one."""

    def __init__(self, name: BigQueryName, table: Resource | None, run: str) -> None:
        labels = table.get("labels", {}) if table else {}
        self.name, self.exists = name, table is not None
        #: The name as BigQuery spells it, which is how an audit reports it.
        self.fqn = name_of(table["tableReference"]).fqn if table else name.fqn
        self._run = hashlib.sha256(run.encode()).hexdigest()[:10]
        self.is_deprecated = DEPRECATED_LABEL in labels
        #: When this run's quiet period begins, once that is fixed.
        self.quiet_since: datetime | None = None
        stamp = _QUIET_VALUE.fullmatch(labels.get(QUIET_LABEL, ""))
        if stamp and stamp[2] == self._run and self.is_deprecated:
            self.quiet_since = datetime.fromtimestamp(int(stamp[1]), UTC)

    def deprecate(self, objects: Objects) -> None:
        """Label the table, and remove any start time that is left from a retirement that was called off."""
        if not self.is_deprecated:
            objects.patch(self.name, labels={DEPRECATED_LABEL: "true", _ADDED_BY_LABEL: _ADDED_BY, QUIET_LABEL: None})

    def begin_quiet(self, objects: Objects, moment: datetime) -> None:
        """Fix the start of the quiet period, unless this run already has."""
        if not self.quiet_since:
            objects.patch(self.name, labels={QUIET_LABEL: f"{math.ceil(moment.timestamp())}-{self._run}"})

    def problem(self, *, told: bool) -> str | None:
        """Return why the retirement cannot go on, if it cannot.

        :param told: Also require that this run has told the consumers, and so has fixed the start of the quiet period.
        """
        if not self.exists:
            return f"BigQuery has no table or view {self.name.id}. Check the name and its letter case."
        if not self.is_deprecated:  # This is how a table's owner calls a retirement off.
            return (
                f"{self.name.id} has no label {DEPRECATED_LABEL!r}: someone removed it, or made the table anew. "
                "The retirement is called off. To start again, trigger a new run."
            )
        if told and not self.quiet_since:
            return (
                f"The label {QUIET_LABEL!r} of {self.name.id} is not this run's: a later run has taken the retirement "
                "over, or no one was told. Let that run finish, or clear this one's notify task."
            )
        return None


def read_retirements(connection: ApiSession, targets: Sequence[Target], run: str) -> list[Retirement]:
    """Read the state of each table from its labels.

    :param run: Names the DAG run.
    """
    for target in targets:
        if is_container(target.name) or target.column or target.partition or name_in_bigquery(target.name).subtype:
            raise InputError(
                f"retire_table takes one whole table or view, or a list of them, and {target} is not that."
            )
    objects, names = Objects(connection), [name_in_bigquery(target.name) for target in targets]
    return in_parallel(lambda name: Retirement(name, objects.get(name), run), names)
