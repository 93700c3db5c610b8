"""With ``manifests`` set, a project counts in every audit."""

import pytest

from tests.projects.manifests import RAW, manifest
from tests.projects.reports import consumers, targets

MODELS = {
    "stage": {"sql": "SELECT id, email FROM {raw}", "group": "finance"},
    "ids": "SELECT id FROM {stage}",
    "all_shards": "SELECT 1 AS one FROM `shop.raw.events_*`",
}


@pytest.fixture(autouse=True)
def raw(bigquery):
    bigquery.table("shop.raw.orders", RAW)


def test_models_that_were_never_built_count_with_their_owners(impact, tmp_path):
    file = manifest(tmp_path / "m.json", MODELS, exposures={"board": "ids"})
    status, report = impact("shop.raw.orders", "--manifests", file)
    assert status == 1
    assert [(one["name"], one["evidence"], one["owners"]) for one in report["consumers"]] == [
        ("bigquery:shop.analytics.stage", ["models"], ["finance@example.com"]),
        ("bigquery:shop.analytics.ids", ["models"], []),
        ("reader:dbt.exposure/shop/board", ["models"], ["bi@example.com"]),
    ]


def test_a_column_counts_only_where_sql_uses_it_and_a_wildcard_counts(impact, bigquery, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DATAPLEX_LINEAGE__MANIFESTS", str(manifest(tmp_path / "m.json", MODELS)))
    bigquery.table("shop.raw.events_all")
    assert impact("shop.raw.orders", "--column", "note")[1]["verdict"] == "clear"
    assert impact("shop.raw.orders", "--column", "email")[1]["verdict"] == "blocked"
    assert consumers(impact("shop.raw.events_all")[1]) == {"all_shards"}


def test_a_models_present_sql_overrides_its_history(impact, bigquery, tmp_path):
    for name in ("shop.raw.old", "shop.analytics.stage"):
        bigquery.table(name)
    job = '/* {"app": "dbt", "node_id": "model.shop.stage"} */ SELECT id FROM shop.raw.old'
    bigquery.job(job, project="shop", writes="shop.analytics.stage", labels={"dbt_invocation_id": "1"})
    assert impact("shop.raw.old")[1]["verdict"] == "blocked"
    assert impact("shop.raw.old", "--manifests", manifest(tmp_path / "m.json", MODELS))[1]["verdict"] == "clear"
    hidden = MODELS | {"stage": MODELS["stage"] | {"raw_code": "{{ run_query(var('lookup')) }}"}}
    assert impact("shop.raw.old", "--manifests", manifest(tmp_path / "m.json", hidden))[1]["verdict"] == "blocked"


def test_a_file_that_cannot_be_read_in_full_is_a_gap(impact, tmp_path):
    assert impact("shop.raw.orders", "--manifests", tmp_path / "missing.json")[1]["verdict"] == "unknown"
    assert impact("shop.raw.orders", "--evidence", "models")[1]["verdict"] == "unknown"
    parsed = manifest(tmp_path / "m.json", {"stage": {"sql": "SELECT id FROM {raw}", "compiled": False}})
    report = impact("shop.raw.orders", "--manifests", parsed)[1]
    assert consumers(report) == {"stage"} and "dbt compile" in report["gaps"][0]["reason"]


def test_the_same_project_among_the_manifests_is_the_base_of_a_review(impact, tmp_path):
    new = manifest(tmp_path / "new.json", {"stage": MODELS["stage"], "ids": MODELS["ids"]}, dataset="pr_42")
    assert targets(impact("--dbt", new, "--manifests", manifest(tmp_path / "m.json", MODELS))[1]) == {"all_shards"}
