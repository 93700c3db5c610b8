"""The warehouse confirms names: of targets, and of consumers."""

import pytest

from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.impact.request import AuditRequest
from airflow_dataplex_lineage.impact.scope import resolve_scope
from airflow_dataplex_lineage.names import Target
from airflow_dataplex_lineage.settings import Settings
from airflow_dataplex_lineage.warehouses import Warehouses

ORDERS = "bigquery:shop.raw.orders"


def confirm(targets):
    with Warehouses(ApiSession(Settings.resolve())) as warehouses:
        scope = resolve_scope(AuditRequest(targets), warehouses)
        scope.locations = warehouses.named("bigquery").locations
        scope.targets = [target for target in scope.targets if target.name not in scope.members]
        return scope


def test_a_target_is_respelt_and_placed(bigquery, evidence):
    bigquery.dataset("shop.Raw", "europe-west1", case_insensitive=True)
    bigquery.table("shop.Raw.Orders")
    found = confirm([Target(ORDERS, "EMAIL")])
    assert found.targets == [Target("bigquery:shop.Raw.Orders", "EMAIL")]
    assert (found.locations, found.gaps) == ({"europe-west1"}, [])


@pytest.mark.parametrize(
    ("target", "hint"),
    [
        (Target("bigquery:shop.raw.Orders"), f"Did you mean {ORDERS}?"),
        (Target(ORDERS, "emial"), "Did you mean email?"),
        (Target("bigquery:shop.nowhere.orders"), "Check the name"),
        (Target("bigquery:shop.nowhere"), "Check the name"),
        (Target("bigquery:shop.raw.events_*"), "Check the name"),
    ],
)
def test_what_is_missing_is_a_gap_unless_the_step_itself_named_it(shop, evidence, target, hint):
    typed = confirm([target])
    assert (typed.targets, typed.gone) == ([target], [])
    assert hint in typed.gaps[0].remedy
    retried = confirm([target := target._replace(may_be_gone=True)])
    assert (retried.targets, retried.gone, retried.gaps) == ([], [target], [])


def test_a_denied_target_is_never_gone(shop, evidence):
    shop.deny("shop")
    found = confirm([target := Target("bigquery:shop.raw.nothing", may_be_gone=True)])
    assert (found.targets, found.gone) == ([target], [])
    assert "metadataViewer" in found.gaps[0].remedy


def test_a_dataset_stands_for_all_that_it_holds(shop, evidence):
    shop.model("shop.raw.churn")
    shop.routine("shop.raw.tidy", "BEGIN END")
    shop.dataset("shop.empty")
    found = confirm([Target("bigquery:shop.raw"), Target("bigquery:shop.empty")])
    assert [t.name for t in found.targets] == [ORDERS, "bigquery:shop.raw.churn", "bigquery:routine:shop.raw.tidy"]
    assert (found.gaps, found.members["bigquery:shop.empty"]) == ([], [])


def test_a_column_of_a_wildcard_is_audited_in_the_shards_that_have_it(bigquery, evidence):
    bigquery.table("shop.raw.events_20240101", "id INT64")
    bigquery.table("shop.raw.events_20240102", "id INT64, email STRING")
    found = confirm([Target("bigquery:shop.raw.events_*", "email")])
    assert found.targets == [Target("bigquery:shop.raw.events_20240102", "email")]


def test_a_routine_may_be_named_like_a_table(shop, evidence):
    shop.routine("shop.raw.tidy", "BEGIN END")
    assert confirm([Target("bigquery:shop.raw.tidy")]).targets == [Target("bigquery:routine:shop.raw.tidy")]


def test_only_a_definite_answer_makes_a_consumer_missing(shop, evidence):
    shop.deny("secret")
    shop.fail("shop.raw.flaky", "invalid")
    gone = {"bigquery:shop.raw.old", "bigquery:shop.nowhere.t"}
    others = {ORDERS, "bigquery:secret.d.t", "bigquery:shop.raw.flaky", "bigquery:sharded:shop.raw.e", "gcs:b.f"}
    assert evidence().missing(gone | others) == gone


def test_thousands_of_names_take_few_calls(bigquery, evidence):
    bigquery.dataset("shop.mart", case_insensitive=True)
    bigquery.model("shop.mart.t2")
    bigquery.table("shop.mart.T1")
    bigquery.deny("secret")
    names = {f"bigquery:{home}.t{n}" for home in ("shop.mart", "shop.nowhere", "secret.d") for n in range(1000)}
    kept = names - evidence().missing(names)
    assert {name for name in kept if "secret" not in name} == {"bigquery:shop.mart.t1", "bigquery:shop.mart.t2"}
    assert len(kept) == 1002
    assert len(bigquery.requests) < 12
