"""How a view or a routine writes a table's name must not hide it from an audit."""

import json

import pytest

from airflow_dataplex_lineage.cli import main


@pytest.mark.parametrize(
    ("query", "column", "verdict"),
    [
        ("WITH sales AS (SELECT 1 AS id) SELECT id FROM sales LEFT JOIN (SELECT * FROM sales.customers) c USING (id)",
         None, "blocked"),
        ("SELECT 1 AS one FROM raw.orders AS sales, sales.customers", None, "clear"),
        ("SELECT `shop.sales.customers`.`email` FROM `shop.sales.customers`", "email", "blocked"),
        ("SELECT `shop.sales.customers`.`email` FROM `shop.sales.customers`", "id", "clear"),
        ("BEGIN CALL admin.archive('sales.customers'); END", None, "unknown"),
    ],
)  # fmt: skip
def test_the_verdict(query, column, verdict, bigquery, capsys):
    bigquery.table("shop.sales.customers")
    if query.startswith("BEGIN"):
        bigquery.routine("shop.bi.nightly", query)
    else:
        bigquery.view("shop.bi.report", query, columns=["x"])
    options = ["--project", "shop", "--location", "us", "--evidence", "views", "--format", "json"]
    main(["impact", "shop.sales.customers", *options, *(["--column", column] if column else [])])
    assert json.loads(capsys.readouterr().out)["verdict"] == verdict
