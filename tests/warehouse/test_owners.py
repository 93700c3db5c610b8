"""Whom to ask about each consumer, and about a table itself."""

import pytest

from airflow_dataplex_lineage.warehouses.bigquery.owners import MOST_LOOKUPS

READ = "SELECT id FROM shop.raw.orders"
ROBOT = "etl@shop.iam.gserviceaccount.com"


def owners(report):
    return {row["name"].removeprefix("bigquery:"): row["owners"] for row in report["consumers"]}


def view(shop, name, **labels):
    shop.view(name, READ, columns=["id"])
    shop.resource(name)["labels"] = labels


def test_owners_come_from_contacts_and_labels_and_else_from_the_dataset(shop, impact):
    shop.dataset("shop.mart", labels={"team": "marts"})
    view(shop, "shop.mart.both", data_owner="finance", cost_centre="42")
    view(shop, "shop.mart.plain")
    view(shop, "shop.raw.nobody")
    shop.other_services.contacts["shop.mart.both"] = ["steward@example.com"]
    assert owners(impact()) == {
        "shop.mart.both": ["steward@example.com", "finance"],
        "shop.mart.plain": ["marts"],
        "shop.raw.nobody": [],
    }


def test_a_job_names_the_person_behind_it_but_no_service_account(shop, impact):
    for user in ("7", "12"):
        shop.job(READ, user=ROBOT, labels={"looker-context-user_id": user, "looker-context-history_slug": "x"})
    shop.job(READ, user=ROBOT, labels={"data_source_id": "scheduled_query"})
    shop.job(READ, user=ROBOT)
    shop.job(READ, user="analyst@example.com")
    assert owners(impact()) == {
        f"reader:looker/{ROBOT}": ["Looker user 12", "Looker user 7"],
        f"reader:scheduled-query/{ROBOT}": [ROBOT],
        f"reader:query/{ROBOT}": [],
        "reader:query/analyst@example.com": ["analyst@example.com"],
    }


@pytest.mark.parametrize("status", [403, 404, 503])
def test_a_catalogue_that_refuses_is_no_gap_and_is_asked_a_bounded_number_of_times(shop, impact, status):
    asked = []
    for number in range(MOST_LOOKUPS + 10):
        view(shop, f"shop.raw.v{number}", owner="finance")
    shop.fail(lambda request: request.method == "projects.lookupEntry" and not asked.append(1), status=status)
    report = impact()
    assert report["gaps"] == []
    assert list(owners(report).values()) == [["finance"]] * (MOST_LOOKUPS + 10)
    assert 0 < len(asked) <= MOST_LOOKUPS


def test_unused_gives_each_table_its_own_owners(shop, command):
    shop.table("shop.raw.idle", labels={"owner": "finance"})
    shop.other_services.contacts["shop.raw.orders"] = ["steward@example.com"]
    tables = command("unused", "shop.raw", "--format", "json").json["tables"]
    assert {row["name"]: row["owners"] for row in tables} == {
        "bigquery:shop.raw.idle": ["finance"],
        "bigquery:shop.raw.orders": ["steward@example.com"],
    }
