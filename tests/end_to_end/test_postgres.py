"""The stock SQL operator, with no inlets or outlets, on a real PostgreSQL."""

import pytest

pytestmark = pytest.mark.airflow


def test_lineage_arrives_by_itself_and_the_check_blocks_the_drop(postgres, airflow, lineage_emulator):
    postgres.run("CREATE TABLE orders AS SELECT 1 AS id, 10 AS amount")
    airflow.run_dags(f"""
        from airflow.providers.common.compat.sdk import DAG
        from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
        from airflow_dataplex_lineage.operators import DataplexImpactCheckOperator

        def sql(task_id, sql):
            return SQLExecuteQueryOperator(task_id=task_id, conn_id="warehouse", sql=sql)

        with DAG("shop") as dag:
            (
                sql("build", "CREATE TABLE revenue AS SELECT SUM(amount) AS total FROM orders")
                >> DataplexImpactCheckOperator(
                    task_id="check", targets="postgres://127.0.0.1:{postgres.port}/{postgres.name}/public/orders"
                )
                >> sql("drop", "DROP TABLE orders")
            )
    """)
    assert lineage_emulator.links() == {(postgres.fqn("orders"), postgres.fqn("revenue"))}
    assert airflow.task_states("shop") == {"build": "success", "check": "failed", "drop": "upstream_failed"}
    assert airflow.xcom("shop", "check")["verdict"] == "blocked"
    assert postgres.tables() == {"orders", "revenue"}
