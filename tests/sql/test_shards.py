"""Which filters on ``_TABLE_SUFFIX`` pick out the table of 2 January 2024."""

import pytest

from airflow_dataplex_lineage.sql import selects_shard

SELECT = "SELECT id FROM `shop.raw.events_*` WHERE "
PICK_IT_OUT = [
    "_TABLE_SUFFIX = '20240102'",
    "'20240102' = _table_suffix AND id > 1",
    "_TABLE_SUFFIX IN ('20230101', '20240102')",
    "_TABLE_SUFFIX IN UNNEST(['20240102'])",
    "_TABLE_SUFFIX BETWEEN '20240101' AND '20240131'",
    "_TABLE_SUFFIX >= '20240101' AND id > 1 AND _TABLE_SUFFIX < '20240201'",
    "_TABLE_SUFFIX LIKE '2024%'",
    "_TABLE_SUFFIX = '20240102' OR _TABLE_SUFFIX = FORMAT_DATE('%Y%m%d', CURRENT_DATE())",
    "PARSE_DATE('%Y%m%d', _TABLE_SUFFIX) = DATE '2024-01-02'",
    "_TABLE_SUFFIX = FORMAT_DATE('%Y%m%d', DATE '2024-01-02')",
    "_TABLE_SUFFIX = FORMAT_DATE('%Y%m%d', DATE_SUB(DATE '2024-01-03', INTERVAL 1 DAY))",
    "CAST(_TABLE_SUFFIX AS INT64) = 20240102",
    "_TABLE_SUFFIX = '20240102'; SELECT 1",
]
DO_NOT = [
    "id = 20240102",
    "_TABLE_SUFFIX = '20240103'",
    "_TABLE_SUFFIX = FORMAT_DATE('%Y%m%d', DATE '2024-01-03')",
    "_TABLE_SUFFIX >= '20200101'",
    "_TABLE_SUFFIX >= '20240201' AND _TABLE_SUFFIX <= '20240228'",
    "_TABLE_SUFFIX LIKE '2023%'",
    "_TABLE_SUFFIX BETWEEN '20200101' AND FORMAT_DATE('%Y%m%d', CURRENT_DATE())",
    "_TABLE_SUFFIX = FORMAT_DATE('%Y%m%d', DATE_SUB(CURRENT_DATE(), INTERVAL 1 DAY))",
    "_TABLE_SUFFIX = FORMAT_DATE('%Y%m%d', @run_date)",
]


@pytest.mark.parametrize("condition", PICK_IT_OUT + DO_NOT)
def test_only_a_fixed_filter_picks_a_table_out(condition):
    assert selects_shard(SELECT + condition, "20240102") == (condition in PICK_IT_OUT)


def test_a_filter_on_an_alias_of_the_suffix_counts():
    text = "SELECT * FROM (SELECT _TABLE_SUFFIX AS day FROM `shop.raw.events_*`) WHERE day = '20240102'"
    assert selects_shard(text, "20240102")
