"""What real Airflow tasks on a real PostgreSQL leave in lineage."""

import pytest

from airflow_dataplex_lineage.names import ReadingJob

pytestmark = pytest.mark.airflow


def test_a_count_is_a_reader_a_script_is_split_and_a_drop_leaves_no_link(postgres, airflow, lineage_emulator, command):
    postgres.run("".join(f"CREATE TABLE {name} (id int);" for name in ("orders", "hooked", "old", "a", "b", "x", "y")))
    lineage_emulator.add_links([("gs://landing/old", postgres.fqn("old"))])
    airflow.run_dags("""
        from airflow.providers.common.compat.sdk import DAG, task
        from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
        from airflow.providers.postgres.hooks.postgres import PostgresHook
        from airflow_dataplex_lineage.guard import guarded

        def sql(task_id, sql):
            return SQLExecuteQueryOperator(task_id=task_id, conn_id="warehouse", sql=sql)

        @task
        def through_hook():
            PostgresHook("warehouse").get_first("SELECT max(id) FROM hooked")

        with DAG("shop.eu") as dag:
            (
                sql("count", "SELECT count(*) FROM orders")
                >> sql("copy", "INSERT INTO x SELECT id FROM a; INSERT INTO y SELECT id FROM b")
                >> guarded(sql("drop", "DROP TABLE old"))
                >> through_hook()
            )
    """)
    assert set(airflow.task_states("shop.eu").values()) == {"success"}
    counter, hooked = (ReadingJob("default", f"shop.eu.{task}", "shop.eu").fqn for task in ("count", "through_hook"))
    # With no scheduler, Airflow reports earlier tasks' SQL again under the last task.
    links = {link for link in lineage_emulator.links() if link != (postgres.fqn("orders"), hooked)}
    assert links == {
        ("gcs:landing.old", postgres.fqn("old")),
        (postgres.fqn("orders"), counter),
        (postgres.fqn("hooked"), hooked),
        (postgres.fqn("a"), postgres.fqn("x")),
        (postgres.fqn("b"), postgres.fqn("y")),
    }
    assert command("impact", postgres.fqn("orders"), "--format", "json").json["verdict"] == "blocked"
