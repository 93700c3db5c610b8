"""A small dbt project, and single edits to it. The expected results are model-labelled, and real dbt confirms them."""

from typing import NamedTuple

SOURCES = {
    "shop.raw.orders": "id INT64, customer_id INT64, amount INT64, status STRING, note STRING, placed DATE",
    "shop.raw.customers": "id INT64, name STRING, email STRING, fax STRING, city STRING, zip STRING",
}
#: Views that are no part of the project.
OUTSIDE = {
    "shop.bi.mailing": "SELECT email FROM shop.analytics.customers",
    "shop.bi.statuses": "SELECT status FROM shop.analytics.by_status",
}

FILES = {
    "dbt_project.yml": "{name: shop, profile: shop, flags: {send_anonymous_usage_stats: false}}",
    "macros/cents.sql": "{% macro cents(column) %}{{ column }} * 100 as {{ column }}_cents{% endmacro %}",
    "seeds/regions.csv": "city,region,code\nOslo,north,N\n",
    "models/stg_orders.sql": "select id, customer_id, amount, status, note, placed from {{ source('raw', 'orders') }}",
    "models/stg_customers.sql": "select id, name, email, fax, struct(city as city, zip as zip) as address\n"
    "from {{ source('raw', 'customers') }}",
    "models/paid.sql": "{{ config(materialized='ephemeral') }}\n"
    "select id, customer_id, {{ cents('amount') }} from {{ ref('stg_orders') }} where id > 0",
    "models/orders.sql": "{{ config(materialized='table') }}\nselect * from {{ ref('stg_orders') }}",
    "models/customers.sql": "{{ config(materialized='table') }}\nselect * except (fax) from {{ ref('stg_customers') }}",
    "models/revenue.sql": "{{ config(materialized='table', schema='mart', alias='customer_revenue') }}\n"
    "select customer_id, sum(amount_cents) as total from {{ ref('paid') }} group by customer_id",
    "models/top.sql": "select name, total\nfrom {{ ref('revenue') }} as r\n"
    "join {{ ref('customers') }} as c on r.customer_id = c.id",
    "models/by_status.sql": "select status, count(*) as n from {{ ref('orders') }} group by status",
    "models/cities.sql": "select c.address.city, region from {{ ref('customers') }} as c\n"
    "join {{ ref('regions') }} as r on c.address.city = r.city",
    "models/hard_coded.sql": "-- depends_on: {{ ref('orders') }}\nselect sum(n) as n from shop.analytics.by_status",
    "models/both.sql": "select * from {{ ref('cities') }} union all select 'none', 'none'",
    "models/events.sql": "{{ config(materialized='incremental', on_schema_change='ignore') }}\n"
    "select id, placed, 'new' as kind, 1 as weight from {{ source('raw', 'orders') }}\n"
    "{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}",
    "models/kinds.sql": "select distinct kind from {{ ref('events') }}",
    "models/scores_v1.sql": "select id, 1 as score from {{ source('raw', 'customers') }}",
    "models/scores_v2.sql": "select id, 1 as points from {{ source('raw', 'customers') }}",
    "models/ranking.sql": "select id, score from {{ ref('scores') }}",
    "models/schema.yml": """
sources:
  - {name: raw, database: shop, tables: [{name: orders}, {name: customers}]}
groups:
  - {name: finance, owner: {name: Finance, email: finance@example.com}}
models:
  - {name: orders, columns: [{name: placed, data_tests: [not_null]}]}
  - {name: top, config: {group: finance}}
  - {name: scores, latest_version: 1, versions: [{v: 1}, {v: 2}]}
exposures:
  - {name: board, type: dashboard, depends_on: ["ref('top')"], owner: {email: bi@example.com}}
""",
}


class Edit(NamedTuple):
    name: str
    changes: list
    """``(file, old, new)``. With no ``old`` the file is written, and with no ``new`` it is deleted."""
    lost: str = ""
    """Each table, or ``table.column``, that goes or changes type."""
    failing: str = ""
    """The tables of the models that fail, and the tests that do."""
    others: str = ""
    """Exposures, outside views, and models that are left reading a stale table."""
    needs_base: bool = False


def edited(changes):
    files = dict(FILES)
    for file, old, new in changes:
        path = file if "." in file else f"models/{file}.sql"
        assert old is None or old in files[path], (file, old)
        files[path] = new if old is None else files[path].replace(old, new, 1)
    return {path: text for path, text in files.items() if text is not None}


_YAML = "models/schema.yml"
_NO_KIND = ("events", "'new' as kind, ", "")
EDITS = [
    Edit("a comment", [("orders", "select", "-- All orders.\nselect")]),
    Edit("a new filter", [("stg_orders", "'orders') }}", "'orders') }} where amount > 0")]),
    Edit("a new column", [("stg_orders", "placed from", "placed, 1 as one from")]),
    Edit("a new model", [("extra", None, "select id from {{ ref('orders') }}")]),
    Edit("columns reordered", [("stg_orders", "status, note", "note, status")]),
    Edit("a star written out", [("orders", "*", "id, customer_id, amount, status, note, placed")]),
    Edit("a wider number", [("stg_orders", "amount,", "cast(amount as numeric) as amount,")]),
    Edit("a view becomes a table", [("kinds", "select", "{{ config(materialized='table') }} select")]),
    Edit("an unused column goes", [("stg_orders", "note, ", "")], "stg_orders.note orders.note"),
    Edit("a column goes, two stars away", [("stg_orders", "status, ", "")], "stg_orders.status orders.status",
         "by_status hard_coded", "statuses"),
    Edit("a column is renamed", [("stg_customers", "name,", "name as full_name,")],
         "stg_customers.name customers.name", "top", "board"),
    Edit("a column is renamed, and its reader with it",
         [("stg_customers", "name,", "name as full_name,"), ("top", "name", "full_name as name")],
         "stg_customers.name customers.name"),
    Edit("a column in an EXCEPT goes", [("stg_customers", "fax, ", "")], "stg_customers.fax", "customers"),
    Edit("an EXCEPT grows", [("customers", "(fax)", "(fax, email)")], "customers.email", "", "mailing"),
    Edit("a used struct field goes", [("stg_customers", "city as city, ", "")],
         "stg_customers.address.city customers.address.city", "cities"),
    Edit("an unused struct field goes", [("stg_customers", ", zip as zip", "")],
         "stg_customers.address.zip customers.address.zip"),
    Edit("an ephemeral model's input goes", [("stg_orders", "amount, ", "")], "stg_orders.amount orders.amount",
         "customer_revenue"),
    Edit("an ephemeral model loses a column", [("paid", "customer_id, ", "")], "", "customer_revenue"),
    Edit("a macro renames its column", [("macros/cents.sql", "_cents", "_pence")], "", "customer_revenue"),
    Edit("a tested column goes", [("stg_orders", ", placed", "")], "stg_orders.placed orders.placed",
         "not_null_orders_placed"),
    Edit("a tested column goes, and its test",
         [("stg_orders", ", placed", ""), (_YAML, "{name: placed, data_tests: [not_null]}", "")],
         "stg_orders.placed orders.placed"),
    Edit("a multiplied number becomes text", [("stg_orders", "amount,", "cast(amount as string) as amount,")],
         "stg_orders.amount orders.amount", "customer_revenue"),
    Edit("text that is only passed on becomes a number", [("stg_orders", "note,", "length(note) as note,")],
         "stg_orders.note orders.note"),
    Edit("a join key goes", [("revenue", "select customer_id, ", "select ")], "customer_revenue.customer_id", "top",
         "board"),
    Edit("a new column makes a name ambiguous", [("revenue", "as total", "as total, 'x' as name")], "", "top", "board"),
    Edit("a new column unbalances a union", [("cities", ", region", ", region, code")], "", "both"),
    Edit("a column under a hard-coded name goes", [("by_status", "as n", "as orders")], "by_status.n", "hard_coded"),
    Edit("an exposure's model loses a column", [("top", "name, total", "name")], "top.total", "", "board"),
    Edit("an unused model is deleted", [("kinds", None, None)], "kinds"),
    Edit("a model in use is deleted", [("by_status", None, None)], "by_status", "", "hard_coded statuses"),
    Edit("a model is disabled", [("kinds", "select", "{{ config(enabled=false) }} select")], "kinds"),
    Edit("a model is renamed", [("kinds", None, None), ("sorts", None, FILES["models/kinds.sql"])], "kinds"),
    Edit("a model is renamed, and keeps its table",
         [("kinds", None, None), ("sorts", None, "{{ config(alias='kinds') }}" + FILES["models/kinds.sql"])]),
    Edit("an alias changes", [("customers", "'table'", "'table', alias='people'")], "customers", "", "mailing"),
    Edit("a schema changes", [("revenue", "'mart'", "'finance'")], "customer_revenue", needs_base=True),
    Edit("a model becomes ephemeral", [("cities", "select", "{{ config(materialized='ephemeral') }} select")],
         "cities"),
    Edit("a table becomes a view", [("orders", "'table'", "'view'")], "", "orders"),
    Edit("the latest version moves on", [(_YAML, "latest_version: 1", "latest_version: 2")], "", "ranking"),
    Edit("a seed loses a column", [("seeds/regions.csv", None, "city,code\nOslo,N\n")], "regions.region", "cities"),
    Edit("an incremental model that ignores changes loses a column", [_NO_KIND], "", "events"),
    Edit("one that fails on changes gains a column",
         [("events", "'ignore'", "'fail'"), ("events", "as weight", "as weight, 2 as size")], "", "events"),
    Edit("one that appends loses a column", [("events", "'ignore'", "'append_new_columns'"), _NO_KIND]),
    Edit("one that syncs loses a column", [("events", "'ignore'", "'sync_all_columns'"), _NO_KIND], "events.kind",
         "kinds"),
    Edit("a reader wants a column that an incremental model ignores",
         [("events", "as weight", "as weight, 2 as size"), ("kinds", "kind", "kind, size")], "", "kinds"),
]  # fmt: skip
