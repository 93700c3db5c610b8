"""The ``views`` evidence: what each database itself defines on a table, such as views, routines and keys."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from airflow_dataplex_lineage import registry
from airflow_dataplex_lineage.evidence.base import EvidenceSource
from airflow_dataplex_lineage.findings import Findings, Gap

_NO_CONNECTION = (
    "Name the database's Airflow connection in conn_id (--conn-id for the command). "
    "To go without, leave views out of evidence."
)


class ViewsSource(EvidenceSource):
    """Asks the warehouse that holds each name."""

    def applies_to(self, name: str) -> bool:
        is_known_system = any(entry.covers(name) for entry in registry.WAREHOUSES.values())
        return is_known_system or self.context.warehouses.holding(name) is not None

    def find(self, names: Sequence[str]) -> Findings:
        warehouses = self.context.warehouses
        held = {warehouse: list(filter(warehouse.holds, names)) for warehouse in warehouses}
        answers = []
        for warehouse, its_names in held.items():
            if its_names:
                answers.append(warehouse.dependents(its_names))
                answers += [warehouses.named(other).dependents_of_files(its_names) for other in warehouse.read_by]
        found = _merged(answers)
        # A consumer in a database that cannot be asked is only listed, but a target there has not been looked at.
        targets = {target.name for target in self.context.targets}
        found.gaps += [
            Gap(f"No connection to the database of {name} is known, so its views are not.", _NO_CONNECTION, target=name)
            for name in names
            if name in targets and not warehouses.holding(name)
        ]
        return found

    def follow(self, names: Collection[str]) -> Findings:
        return _merged(warehouse.follow_dependents(names) for warehouse in self.context.warehouses)


def _merged(answers: Iterable[Findings]) -> Findings:
    total = Findings()
    for answer in answers:
        total.uses += answer.uses
        total.gaps += answer.gaps
        total.searched |= answer.searched
    return total
