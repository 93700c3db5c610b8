"""Rule 3 and rule 4 for DAGs: code that was read in full overrides the history of that same DAG."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage.evidence.dags import placeholders
from airflow_dataplex_lineage.evidence.dags.dependence import Need
from airflow_dataplex_lineage.evidence.dags.index import DagIndex
from airflow_dataplex_lineage.evidence.dags.matching import Wanted
from airflow_dataplex_lineage.evidence.dags.model import Action, DagCode, TableArgument, Text
from airflow_dataplex_lineage.evidence.dags.references import BIGQUERY, Reference
from airflow_dataplex_lineage.findings import READER_PREFIX, Use
from airflow_dataplex_lineage.names import BigQueryName
from airflow_dataplex_lineage.task_run import as_label, is_job_of
from airflow_dataplex_lineage.warehouses import Warehouses


class Overrides:
    """Says which past uses will not happen again.

    :param columns: For each target, the columns that go. ``None`` among them stands for the whole table.
    """

    def __init__(self, warehouses: Warehouses, columns: Mapping[str, Sequence[str | None]]) -> None:
        self._warehouses, self._columns = warehouses, columns
        self._dags: defaultdict[str, list[tuple[DagIndex, DagCode]]] = defaultdict(list)
        self._needs: dict[tuple[int, str], list[Need]] = {}
        self._searched: set[str] = set()
        self._reasons: dict[tuple[str, str], str | None] = {}

    def add(self, index: DagIndex) -> None:
        """Take in DAGs that have been read."""
        for dag in index.dags:
            for start in {dag.dag_id.partition(".")[0], as_label(dag.dag_id)}:
                self._dags[start].append((index, dag))

    def note_searched(self, name: str) -> None:
        """Record that every DAG taken in has been searched for a name. Nothing is overridden for any other."""
        self._searched.add(name)

    def note(self, dag: DagCode, name: str, needs: list[Need]) -> None:
        """Record a DAG's uses of a name."""
        self._needs[id(dag), name] = needs

    def prepare(self, uses: Iterable[Use]) -> None:
        """Decide on each past use. That may take a call, to see what the views that its DAG reads are made of."""
        for use in uses:
            key = use.job, use.source
            if use.job and not use.is_definition and use.source in self._searched and key not in self._reasons:
                candidates = self._dags.get(re.split("[./]", use.job)[0], ())
                # Two DAGs can have the same label, and then both must be done with the table.
                owners = [(index, dag) for index, dag in candidates if is_job_of(use.job, dag.dag_id, dag.tasks)]
                reasons = [self._decide(index, dag, use.source) for index, dag in owners]
                self._reasons[key] = reasons[0] if reasons and all(reasons) else None

    def reason(self, use: Use) -> str | None:
        """Return why a past use will not happen again, or ``None``."""
        # The DAG may have made a view, which outlives the code that made it. Only `views` would show that.
        sees_views = "views" in (self._warehouses.connection.settings.evidence or ["views"])
        if not (sees_views or use.consumer.startswith(READER_PREFIX)):
            return None
        return self._reasons.get((use.job, use.source))

    def _decide(self, index: DagIndex, dag: DagCode, name: str) -> str | None:
        needs, columns = self._needs.get((id(dag), name), []), self._columns.get(name) or [None]
        counting = [need for need in needs if not need.excuse]
        if any(not column or need.use_of(column) != sql.ColumnUse.UNUSED for need in counting for column in columns):
            return None
        # An appending load would not fail. But while it recurs, its history shows that the rows are wanted.
        appends = any(
            isinstance(need.hit.reference.part, TableArgument) and need.hit.action is Action.ENSURES for need in needs
        )
        if appends or not self._is_read_in_full(index, dag, Wanted.of(name), names_it=bool(needs)):
            return None
        if counting:
            return f"DAG {dag.dag_id} does not use the column"
        if needs:
            return f"DAG {dag.dag_id} does not depend on the existing table: {needs[0].excuse}"
        return f"DAG {dag.dag_id} no longer uses it"

    def _is_read_in_full(self, index: DagIndex, dag: DagCode, wanted: Wanted, *, names_it: bool) -> bool:
        """Tell whether no task of a DAG could use the table in a way that was not seen."""
        tasks = dag.tasks.values()
        if any(map(index.why_opaque, tasks)):
            return False
        reads = [one for task in tasks for one in index.references(task) if one.action.needs_table]
        reads = [one for one in reads if not isinstance(one.part, Text)]
        if not dag.recurs and any(value and value in one.name.parts[-1] for one in reads for value in dag.params):
            return False  # Whoever triggers it chooses the table.
        if any(placeholders.could_be_anything(one.name.parts[-1]) for one in reads if wanted.is_file):
            return False
        word = re.compile(rf"(?<!\w){re.escape(wanted.parts[-1].rstrip('*'))}(?!\w)", re.IGNORECASE)
        if not names_it and any(
            isinstance(part, Text) and word.search(part.text) for task in tasks for part in task.parts
        ):
            return False
        return wanted.system != BIGQUERY or not self._may_read_through_a_view(reads, wanted)

    def _may_read_through_a_view(self, reads: list[Reference], wanted: Wanted) -> bool:
        """BigQuery records a query on a view as a read of the tables under it, which the DAG never names."""
        home = self._warehouses.connection.settings.project_id or wanted.parts[0]
        names = set()
        for parts in (one.name.parts for one in reads if one.name.system in (BIGQUERY, "") and len(one.name.parts) > 1):
            project = parts[0] if len(parts) == 3 and parts[0] != placeholders.UNKNOWN else home
            name = BigQueryName(project, *map(placeholders.for_next_run, parts[-2:])).fqn
            if placeholders.has_unknown(name):
                return True
            names.add(name)
        warehouse = self._warehouses.holding(wanted.fqn) if self._warehouses.may_ask else None
        return bool(warehouse and warehouse.may_read_unseen(names - {wanted.fqn}, wanted.fqn))
