"""A source of evidence and a warehouse can be added from outside the package."""

import pytest

from airflow_dataplex_lineage import registry
from airflow_dataplex_lineage.evidence import EvidenceSource
from airflow_dataplex_lineage.findings import Findings, Use
from airflow_dataplex_lineage.warehouses import ObjectInfo, Warehouse

TOPICS = {
    "kafka:broker.orders": ["kafka:broker.orders-by-day"],
    "kafka:broker.orders-by-day": [],
    "kafka:broker.idle": [],
}


class Topics(Warehouse):
    @classmethod
    def for_name(cls, name, connection, deadline):
        return cls(connection, deadline)

    def holds(self, name):
        return name.startswith("kafka:")

    def look_up(self, targets):
        return {target.name: [ObjectInfo(target.name)] if target.name in TOPICS else None for target in targets}

    def dependents(self, names):
        return Findings([Use(name, other, "views", "stream", True) for name in names for other in TOPICS.get(name, ())])


class Alerts(EvidenceSource):
    def find(self, names):
        watched = [name for name in names if name.endswith("orders")]
        uses = [Use(name, "reader:alert/late-orders", self.name, is_definition=True) for name in watched]
        return Findings(uses, searched={"alerts": 1})


@pytest.fixture(autouse=True)
def added(lineage_emulator, monkeypatch):
    monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__EVIDENCE")
    registry.register_evidence("alerts", Alerts)
    registry.register_warehouse("topics", Topics, systems=["kafka"])
    yield
    del registry.EVIDENCE["alerts"], registry.WAREHOUSES["topics"]


def test_both_decide_the_verdict(impact):
    result = impact("kafka:broker.orders", "kafka:broker.idle", "kafka:broker.typo")
    assert [target["verdict"] for target in result["targets"]] == ["blocked", "clear", "unknown"]
    assert {name: row["evidence"] for name, row in result["found"].items()} == {
        "kafka:broker.orders-by-day": ["views"],
        "reader:alert/late-orders": ["alerts"],
    }
    assert list(impact("kafka:broker.orders", "--evidence", "alerts")["found"]) == ["reader:alert/late-orders"]


@pytest.mark.parametrize("form", ["text", "markdown", "html", "csv"])
def test_both_appear_in_a_report(command, form):
    shown = command("impact", "kafka:broker.orders", "--format", form).out
    assert all(word in shown for word in ("orders-by-day", "late-orders", "alerts"))
