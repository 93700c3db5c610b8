"""`retire_table`, task by task in this process, and whole on real Airflow."""

import runpy
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from airflow.providers.common.compat.sdk import DAG, TaskDeferred

from airflow_dataplex_lineage.compat import AIRFLOW_V_3_0_PLUS, AirflowFailException, BaseNotifier, TaskGroup
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.guard import retire_table
from tests.drops.running import ORDERS, ROWS, VIEW, changes, context_of

pytestmark = pytest.mark.airflow
EXAMPLES = Path(__file__).parents[2] / "dags_examples"


class Inbox(BaseNotifier):
    template_fields = ("text",)

    def __init__(self, broken=False):
        super().__init__()
        self.text, self.received, self.broken = "Dear user: {{ retirement.message }}", [], broken

    def notify(self, context):
        if self.broken:
            raise ConnectionError("no mail today")
        self.received.append(self.text)


def retire(*steps, run_id="run", table=ORDERS, **arguments):
    with DAG("retire", schedule=None) as dag:
        retire_table(table, group_id="g", **arguments)
    for step in steps:
        result = dag.get_task(f"g.{step}").execute(context_of(run_id) | {"dag": dag})
    return result


def quiet_label(shop, table=ORDERS):
    return shop.resource(table)["labels"].get("quiet-since")


def let_days_pass(shop, days, table=ORDERS):
    seconds, owner = quiet_label(shop, table).split("-")
    shop.resource(table)["labels"]["quiet-since"] = f"{int(seconds) - days * 86400}-{owner}"


def days_to_wait(**arguments):
    with pytest.raises(TaskDeferred) as deferred:
        retire("wait", **arguments)
    return round((deferred.value.trigger.moment.timestamp() - time.time()) / 86400)


def test_consumers_are_told_and_the_wait_covers_notice_quiet_and_late_lineage(shop):
    shop.view(VIEW, f"SELECT id FROM {ORDERS}")
    shop.resource(ORDERS)["labels"], shop.resource(VIEW)["labels"] = {"owner": "sales"}, {"team": "finance"}
    inbox, called = Inbox(), []
    retire("deprecate", "notify", notifier=[inbox, called.append], notice="7d")
    assert shop.resource(ORDERS)["labels"]["deprecated"] == "true"
    assert inbox.received[0].startswith(f"Dear user: {ORDERS} is deprecated") and VIEW in inbox.received[0]
    assert called[0]["retirement"]["impact"]["consumers"][0]["name"] == f"bigquery:{VIEW}"
    assert called[0]["retirement"]["owners"] == ["finance", "sales"]
    assert "It is owned by sales." in inbox.received[0] and "(finance)" in inbox.received[0]
    assert days_to_wait() == 7 + 14 + 1
    assert days_to_wait(evidence="views,jobs") == 7 + 14


def test_the_clock_starts_once_people_are_told_and_only_a_new_run_restarts_it(shop):
    with pytest.raises(ConnectionError):
        retire("deprecate", "notify", notifier=Inbox(broken=True))
    assert not quiet_label(shop)
    retire("notify")
    let_days_pass(shop, 10)
    retire("deprecate", "notify")
    assert days_to_wait() == 5
    retire("deprecate", "notify", run_id="next")
    assert days_to_wait(run_id="next") == 15
    with pytest.raises(AirflowFailException, match="a later run has taken"):
        retire("wait")


def test_the_last_check_counts_use_since_the_start_and_every_view(shop, seed_links, command):
    shop.table("shop.mart.old")
    seed_links(ORDERS, "shop.mart.old", when=datetime.now(UTC) - timedelta(days=20))
    shop.job(f"SELECT id FROM {ORDERS}", days_ago=17)
    retire("deprecate", "notify")
    with pytest.raises(AirflowFailException, match="quiet period lasts until"):
        retire("drop")
    let_days_pass(shop, 18)
    with pytest.raises(AirflowFailException, match=r"Blocked.*analyst@"):
        retire("wait", "drop")
    let_days_pass(shop, -2)
    shop.view(VIEW, f"SELECT id FROM {ORDERS}", days_ago=150)
    with pytest.raises(AirflowFailException, match=f"Blocked.*{VIEW}"):
        retire("drop", evidence="lineage")
    shop.sql(f"DROP VIEW {VIEW}")
    receipt = retire("drop")
    assert not shop.exists(ORDERS)
    assert retire("drop") == receipt
    assert command("restore", receipt["path"]).status == 0
    with pytest.raises(AirflowFailException, match="called off"):
        retire("drop")
    assert shop.rows(ORDERS) == ROWS


def test_taking_the_label_off_calls_it_off_and_a_new_start_waits_in_full(shop):
    retire("deprecate", "notify")
    let_days_pass(shop, 16)
    del shop.resource(ORDERS)["labels"]["deprecated"]
    for step in ("notify", "wait", "drop"):
        with pytest.raises(AirflowFailException, match="called off"):
            retire(step)
    retire("deprecate", "notify")
    assert days_to_wait() == 15


def test_a_gap_is_met_before_the_wait_and_not_after_it(shop):
    shop.deny("organization")
    with pytest.raises(AirflowFailException, match="Not everyone could be found"):
        retire("deprecate", "notify")
    assert not quiet_label(shop)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"quiet_for": "30d", "evidence": "lineage"}, "reaches back 30 days"),
        ({"quiet_for": "120d"}, "job_history_days"),
        ({"quiet_for": 14}, "with its unit"),
        ({"quiet_for": timedelta(0)}, "above zero"),
        ({"table": "shop.raw.ordres"}, "no table or view"),
        ({"table": "bigquery:shop.raw"}, "one whole table"),
        ({"backup_dataset": "shop.none"}, "no dataset"),
    ],
)
def test_a_retirement_that_could_not_end_well_does_not_start(shop, arguments, message):
    with pytest.raises(AirflowFailException, match=message):
        retire("deprecate", **arguments)
    assert not changes(shop)


def test_the_wiring_lets_no_step_run_after_a_failure():
    with DAG("loose", schedule=None, default_args={"trigger_rule": "all_done"}) as dag:
        retire_table(ORDERS)
        with pytest.raises(InputError, match="takes no since"):
            retire_table(ORDERS, since="1d")
    assert {dag.get_task(f"retire_orders.{step}").trigger_rule for step in ("notify", "wait", "drop")} == {
        "all_success"
    }


def test_the_example_asks_for_approval_where_airflow_can():
    made = runpy.run_path(str(EXAMPLES / "retire_table.py"))["dag"].task_dict.get("retire_orders_v1.approve")
    if AIRFLOW_V_3_0_PLUS:
        assert (made.upstream_task_ids, made.downstream_task_ids) == (
            {"retire_orders_v1.wait"},
            {"retire_orders_v1.drop"},
        )
    else:
        assert made is None


DAGS = """
from airflow.providers.common.compat.sdk import DAG, task
from airflow_dataplex_lineage.guard import retire_table
from airflow_dataplex_lineage.operators import BigQueryRestoreDropOperator, BigQuerySafeDropOperator
from airflow_dataplex_lineage.operators import DataplexFindUnusedOperator

with DAG("retire", schedule=None, params={"rehearse": False}) as dag:
    approve = task(lambda: None, task_id="approve")
    group = retire_table("shop.raw.orders", quiet_for="3s", lineage_delay=0, approval=approve, notifier=print)
    BigQueryRestoreDropOperator(task_id="restore", receipt=group.get_child_by_label("drop").output)
    each = BigQuerySafeDropOperator.partial(task_id="each", dry_run="{{ params.rehearse }}")
    each.expand(targets=["s.d.a", "s.d.b"])
    BigQuerySafeDropOperator(task_id="sweep", targets=DataplexFindUnusedOperator(task_id="find", scopes="s.e").output)
    old = DataplexFindUnusedOperator(task_id="find_old", scopes="s.f").output
    retire_table(old, quiet_for="3s", lineage_delay=0)
"""


def test_on_real_airflow_a_table_is_retired_and_restored(shop, make_airflow):
    going = ["s.d.a", "s.d.b", "s.e.c", "s.f.d", "s.f.e"]
    for name in going:
        shop.table(name)
    airflow = make_airflow(AIRFLOW__OPENLINEAGE__DISABLED="true")
    airflow.run_dags(DAGS, "retire")
    assert set(airflow.task_states("retire").values()) == {"success"}, airflow.log
    assert airflow.xcom("retire", "retire_orders.drop", "receipt")["state"] == "dropped"
    assert airflow.xcom("retire", "restore", "return_value")["objects"][0]["status"] == "restored"
    assert shop.rows(ORDERS) == ROWS
    assert not any(map(shop.exists, going))
    assert len({airflow.xcom("retire", "each", "receipt", index)["path"] for index in (0, 1)}) == 2


def test_of_many_tables_one_that_is_in_use_or_called_off_holds_up_no_other(shop):
    tables = [ORDERS, VIEW, "shop.raw.used", "shop.raw.under_used", "shop.raw.wanted"]
    for name in tables[3:]:
        shop.table(name)
    shop.view(VIEW, f"SELECT id FROM {ORDERS}")
    shop.view("shop.raw.used", "SELECT id FROM shop.raw.under_used")
    shop.view("shop.mart.outside", "SELECT id FROM shop.raw.used")
    told = []
    retire("deprecate", "notify", table=tables, notifier=lambda context: told.append(context["retirement"]))
    assert [(notice["table"], "outside" in notice["message"]) for notice in told] == list(
        zip(tables, [False, False, True, True, False], strict=True)
    )
    assert days_to_wait(table=tables) == 15
    with pytest.raises(AirflowFailException, match="quiet period lasts until"):
        retire("drop", table=tables)
    for name in tables:
        let_days_pass(shop, 16, name)
    del shop.resource("shop.raw.wanted")["labels"]["deprecated"]
    with pytest.raises(
        AirflowFailException, match=r"(?s)Dropped 2 of 5.*used by bigquery:shop.mart.outside.*called off"
    ):
        retire("wait", "drop", table=tables)
    assert list(map(shop.exists, tables)) == [False, False, True, True, True]

    shop.sql("DROP VIEW shop.mart.outside")
    shop.resource("shop.raw.wanted")["labels"]["deprecated"] = "true"
    receipt = retire("drop", table=tables)
    assert len(receipt["objects"]) == 5 and not any(map(shop.exists, tables))
    assert retire("drop", table=tables) == receipt


def test_a_restore_keeps_a_deprecated_label_that_was_the_owners(shop, command):
    shop.resource(ORDERS)["labels"] = {"deprecated": "true"}
    retire("deprecate", "notify")
    let_days_pass(shop, 16)
    assert command("restore", retire("drop")["path"]).status == 0
    assert shop.resource(ORDERS)["labels"].keys() == {"deprecated", "restored-from-drop"}


def test_default_group_ids_do_not_collide():
    tables = ["shop.raw.orders", "shop.mart.orders", "other.mart.orders", "other.mart.orders", ["a.b.c"], ["a.b.d"]]
    ids = ["orders", "mart_orders", "other_mart_orders", "other_mart_orders_4", "tables", "tables_2"]
    with DAG("many", schedule=None):
        assert [retire_table(table).group_id for table in tables] == [f"retire_{name}" for name in ids]
        with TaskGroup("outer"):
            assert len({retire_table(table).group_id for table in tables}) == len(tables)
