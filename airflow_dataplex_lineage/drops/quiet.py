"""A retirement's state. It is kept in the table's labels, which outlive a retry and a cleared task."""

from __future__ import annotations

import hashlib
import math
import re
from datetime import UTC, datetime

from airflow_dataplex_lineage.drops.objects import Objects, Resource
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.names import BigQueryName

DEPRECATED_LABEL, QUIET_LABEL = "deprecated", "quiet-since"


class Retirement:
    """One DAG run's retirement of one table. Another run's start is never taken over, since it may be long past."""

    def __init__(self, name: BigQueryName, table: Resource, run: str) -> None:
        self.name = name
        self._table, self._labels = table, table.get("labels", {})
        self._owner = hashlib.sha256(run.encode()).hexdigest()[:10]
        stamp = re.fullmatch(rf"(\d{{1,11}})-{self._owner}", self._labels.get(QUIET_LABEL, ""))
        self.is_deprecated = DEPRECATED_LABEL in self._labels
        #: When this run's quiet period begins, once that is fixed.
        self.quiet_since = datetime.fromtimestamp(int(stamp[1]), UTC) if stamp and self.is_deprecated else None

    def deprecate(self, objects: Objects) -> None:
        """Label the table. A start that is left from a retirement that was called off goes."""
        if not self.is_deprecated:
            objects.patch(self.name, self._table, labels={DEPRECATED_LABEL: "true", QUIET_LABEL: None})

    def begin_quiet(self, objects: Objects, moment: datetime) -> None:
        """Fix the start of the quiet period, unless this run already has."""
        if not self.quiet_since:
            stamp = f"{math.ceil(moment.timestamp())}-{self._owner}"
            objects.patch(self.name, self._table, labels={QUIET_LABEL: stamp})

    def require_deprecated(self) -> None:
        """Stop if the label has gone, which is how a table's owner calls a retirement off."""
        if not self.is_deprecated:
            raise InputError(
                f"{self.name.id} has no label {DEPRECATED_LABEL!r}: someone removed it, or made the table anew. "
                "The retirement is called off. To start again, trigger a new run."
            )

    def require_quiet_since(self) -> datetime:
        """Return the start of this run's quiet period."""
        self.require_deprecated()
        if not self.quiet_since:
            raise InputError(
                f"The label {QUIET_LABEL!r} of {self.name.id} is not this run's: a later run has taken the retirement "
                "over, or no one was told. Let that run finish, or clear this one's notify task."
            )
        return self.quiet_since
