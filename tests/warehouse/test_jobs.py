"""The ``jobs`` evidence."""

from datetime import UTC, datetime

import pytest

from airflow_dataplex_lineage.api.bigquery import OUR_LABEL
from airflow_dataplex_lineage.evidence.jobs.history.copies import MOST_LOOKUPS
from airflow_dataplex_lineage.evidence.jobs.search import MOST_TEXTS
from airflow_dataplex_lineage.sql import ColumnUse
from tests.support.bigquery.values import ago

ORDERS, VIEW = "bigquery:shop.raw.orders", "bigquery:shop.mart.v"
SELECT = "SELECT id FROM shop.raw.orders"
READER = "reader:query/analyst@example.com"
either_scope = pytest.mark.parametrize("projects", [None, "test-project,bi"])


def readers(findings, source=ORDERS):
    assert not findings.gaps
    return {read.consumer: read for read in findings.uses if read.source == source and read.action == "reads"}


def principals(findings, source=ORDERS):
    return {name.rpartition("/")[2]: read for name, read in readers(findings, source).items() if "/" in name}


@either_scope
def test_readers_are_grouped_by_principal_and_tool_with_count_and_last_time(shop, evidence, projects):
    for days in (3, 50, 95, 101):
        shop.job(SELECT, days_ago=days, labels={"looker-context-history_slug": f"h{days}"}, project="bi")
    shop.job(SELECT, labels={"requestor": "looker_studio", "looker_studio_report_id": "r1"})
    shop.job(SELECT, job_id="sheets_dataconnector_1")
    shop.job(SELECT, job_id="scheduled_query_1")
    shop.job(SELECT, labels={"dbt_invocation_id": "1"})
    shop.job(SELECT, labels={"airflow-dag": "daily", "airflow-task": "load"})
    shop.job(SELECT)
    found = readers(evidence(projects=projects).jobs([ORDERS]))
    tools = {"looker", "looker-studio", "sheets", "scheduled-query", "dbt", "dag.daily", "query"}
    assert found.keys() == {f"reader:{tool}/analyst@example.com" for tool in tools}
    looker = found["reader:looker/analyst@example.com"]
    assert looker.processes == ("analyst@example.com through Looker in bi: 3 jobs",)
    assert (datetime.now(UTC) - looker.last_seen).days == 3
    assert "report r1" in found["reader:looker-studio/analyst@example.com"].processes[0]
    assert found["reader:dag.daily/analyst@example.com"].job.startswith("daily/")


def test_a_job_that_writes_a_table_makes_that_table_the_consumer(shop, evidence):
    shop.job(SELECT, writes="shop.mart.daily$20270101")
    shop.job(SELECT, writes="shop._script1.tmp", statement_type="CREATE_TABLE_AS_SELECT")
    assert readers(evidence().jobs([ORDERS])).keys() == {"bigquery:shop.mart.daily", "bigquery:shop._script1.tmp"}


@pytest.mark.parametrize("columns", [[], [ORDERS]])
def test_failed_parent_own_and_maintaining_jobs_are_no_readers(shop, evidence, columns):
    shop.job(SELECT, error={"reason": "invalidQuery"})
    shop.job(SELECT, statement_type="SCRIPT")
    shop.job(SELECT, labels={OUR_LABEL: "true"})
    shop.job("SELECT id FROM shop.raw.orders_v2", reads=["shop.raw.orders_v2"])
    shop.job("SELECT id FROM shop.raw.Orders", reads=["shop.raw.Orders"])
    shop.job("DELETE shop.raw.orders WHERE id = 1", reads=["shop.raw.orders"], writes="shop.raw.orders", user="etl")
    shop.job(None, reads=[], writes="shop.raw.orders$20270101", job_type="LOAD", user="etl")
    shop.job("ALTER TABLE shop.raw.orders ADD COLUMN a INT64", reads=["shop.raw.orders"], statement_type="ALTER_TABLE")
    found = evidence().jobs([ORDERS], columns)
    assert not readers(found)
    assert sorted((w.actor.split()[0], w.jobs) for w in found.uses if w.action != "reads") == [
        ("analyst@example.com", 1),
        ("etl", 2),
    ]


def test_our_account_without_our_label_is_a_reader(shop, evidence):
    shop.jobs.insert("test-project", {"configuration": {"query": {"query": SELECT, "useLegacySql": False}}})
    assert len(readers(evidence().jobs([ORDERS]))) == 1


def test_wildcards_and_decorators_are_read_as_the_table(shop, evidence):
    for user, table in {"star": "ord*", "partition": "orders$20270101", "past": "orders@1", "other": "e_*"}.items():
        shop.job("", reads=[f"shop.raw.{table}"], user=user)
    found = principals(evidence().jobs([ORDERS]))
    assert {user: read.through_wildcard for user, read in found.items()} == {
        "star": True,
        "partition": False,
        "past": False,
    }


@either_scope
def test_a_cache_hit_or_a_list_cut_at_fifty_tables_is_found_by_its_sql(shop, evidence, projects):
    shop.job(SELECT, cache_hit=True, user="cached", project="bi")
    shop.job("SELECT id FROM other.raw.orders", reads=[], cache_hit=True, user="other")
    shop.job("SELECT id FROM orders", reads=[], cache_hit=True, user="bare")
    shop.job(SELECT, reads=[f"shop.raw.t{n}" for n in range(50)], user="wide")
    found = principals(evidence(projects=projects).jobs([ORDERS]))
    assert {user: bool(read.doubt) for user, read in found.items()} == {"cached": False, "bare": True, "wide": False}


def test_unread_cache_hits_are_a_gap_only_where_they_could_cross_the_cutoff(shop, evidence):
    shop.job(SELECT, days_ago=7.5)
    shop.job(SELECT, days_ago=6.9, cache_hit=True)
    assert max(read.last_seen for read in evidence(since="7d").jobs([ORDERS]).uses) > ago(7)
    shop.fail("INFORMATION_SCHEMA.JOBS AS", "accessDenied")
    assert evidence(since="7d").jobs([ORDERS]).gaps
    assert not evidence().jobs([ORDERS]).gaps


@either_scope
def test_readers_of_a_view_are_told_from_readers_of_its_table(shop, evidence, projects):
    shop.view("shop.mart.v", SELECT)
    shop.view("shop.mart.sibling", SELECT)
    shop.view("bi.own.above", "SELECT id FROM shop.mart.v")
    shop.job("SELECT id FROM shop.mart.v", user="direct", project="bi")
    shop.job("SELECT id FROM own.above", user="indirect", project="bi")
    shop.job("SELECT id FROM shop.mart.sibling", user="sibling")
    shop.job(SELECT, user="table")
    found = evidence(projects=projects).jobs([VIEW])
    assert readers(found, VIEW).keys() == {"reader:query/direct", "bigquery:bi.own.above"}
    assert principals(found, "bigquery:bi.own.above").keys() == {"indirect"}
    assert not any(read.doubt for read in found.uses)


def test_among_many_projects_only_those_that_read_the_tables_under_a_view_are_opened(shop, evidence):
    shop.view("shop.mart.v", SELECT)
    for number in range(30):
        shop.job("SELECT 1", project=f"p{number}", reads=[])
    shop.job("SELECT id FROM shop.mart.v", project="bi")
    assert readers(evidence().jobs([VIEW]), VIEW).keys() == {READER}
    assert len(shop.queries) == 2


def test_a_reader_of_a_view_that_cannot_be_ruled_out_is_in_doubt(shop, evidence):
    shop.view("shop.mart.v", SELECT)
    shop.deny("secret")
    shop.fail("`bi`.`region-us`", "accessDenied")
    shop.job("SELECT id FROM secret.d.w", reads=["shop.raw.orders"], user="hidden")
    shop.job("SELECT id FROM w", reads=["shop.raw.orders"], user="bare")
    shop.job("SELECT id FROM orders", reads=["shop.raw.orders"], user="table")
    shop.job(SELECT, project="bi", user="denied")
    found = principals(evidence().jobs([VIEW]), VIEW)
    assert found.keys() == {"hidden", "bare", "denied"}
    assert all(read.doubt for read in found.values())
    assert "roles/bigquery.resourceViewer" in found["denied"].doubt


def test_callers_of_a_routine_are_found_by_their_sql_and_unread_sql_is_a_gap(shop, evidence):
    shop.routine("shop.mart.f", "1", "SCALAR_FUNCTION")
    shop.job("SELECT shop.mart.f()", reads=[], project="bi")
    routine = "bigquery:routine:shop.mart.f"
    assert readers(evidence().jobs([routine]), routine).keys() == {READER}
    shop.fail("`bi`.`region-us`", "accessDenied")
    assert "resourceViewer" in evidence().jobs([routine]).gaps[0].remedy


def test_a_script_that_calls_a_procedure_is_its_reader(shop, evidence):
    shop.routine("shop.mart.p", "BEGIN SELECT 1; END")
    shop.job("CALL shop.mart.p()", reads=[], statement_type="SCRIPT")
    routine = "bigquery:routine:shop.mart.p"
    assert readers(evidence().jobs([routine]), routine).keys() == {READER}


def test_the_job_that_made_a_view_counts_only_while_the_view_reads_the_table(shop, evidence):
    shop.view("bi.mart.still", SELECT)
    shop.view("bi.mart.moved", "SELECT id FROM shop.raw.orders_v2")
    for name in ("still", "moved"):
        shop.job("", reads=["shop.raw.orders"], writes=f"bi.mart.{name}", statement_type="CREATE_VIEW")
    assert {name: read.kind for name, read in readers(evidence().jobs([ORDERS])).items()} == {
        "bigquery:bi.mart.still": "view"
    }


@either_scope
def test_a_column_audit_reads_each_distinct_sql(shop, evidence, projects):
    shop.job(SELECT, user="unused")
    shop.job("SELECT id FROM orders", reads=["shop.raw.orders"], user="bare")
    shop.job(SELECT, user="filter")
    shop.job(f"{SELECT} WHERE email = 'a'", user="filter", days_ago=80)
    shop.job("SELECT * FROM shop.raw.orders", user="star", project="bi")
    shop.job("SELECT ((( FROM shop.raw.orders", reads=["shop.raw.orders"], user="unparsed")
    shop.job("SELECT ((( FROM shop.old.orders", reads=["shop.old.orders"], user="elsewhere")
    shop.job("SELECT id FROM shop.mart.dropped", reads=["shop.raw.orders"], user="unexplained")
    found = principals(evidence(projects=projects).jobs([ORDERS], [ORDERS]))
    assert {user: read.use_of and read.use_of("email") for user, read in found.items()} == {
        "unused": ColumnUse.UNUSED,
        "bare": ColumnUse.UNUSED,
        "filter": ColumnUse.NAMED,
        "star": ColumnUse.STAR,
        "unparsed": None,
        "unexplained": None,
    }


def test_sql_that_is_denied_or_past_the_limit_clears_no_one(shop, evidence):
    shop.job(SELECT, project="bi")
    shop.fail("`bi`.`region-us`", "accessDenied")
    assert readers(evidence().jobs([ORDERS], [ORDERS]))[READER].use_of is None
    shop.heal()
    shop.many_jobs(MOST_TEXTS + 1, dataset="shop.big", tables=1, users=MOST_TEXTS + 1, project="big")
    shop.engine.db.execute(
        "UPDATE job_history SET query = 'SELECT id AS ' || job_id || ' FROM shop.big.t0', cache_hit = false, "
        "referenced_tables = [('shop', 'big', 't0')] WHERE project_id = 'big'"
    )
    table = "bigquery:shop.big.t0"
    reads = evidence().jobs([table], [table]).uses
    assert len({read.consumer for read in reads}) == MOST_TEXTS + 1
    assert [read.use_of for read in reads].count(None) == 1


@either_scope
def test_copies_and_exports_come_from_the_jobs_api(shop, evidence, projects):
    shop.copy_job("shop.raw.orders$20270101", "shop.backup.orders", days_ago=90)
    shop.export_job("shop.raw.orders", "gs://feeds/orders/part", project="bi")
    shop.export_job("shop.raw.other", "gs://feeds/other")
    shop.copy_job("shop.raw.other", "shop.raw.orders")
    shop.copy_job("shop.raw.orders", "shop.backup.ours", labels={OUR_LABEL: "true"})
    found = evidence(projects=projects).jobs([ORDERS])
    assert readers(found).keys() == {"bigquery:shop.backup.orders", "gcs:feeds.orders/part"}
    assert len({use.actor for use in found.uses if use.action != "reads"}) == 1


def test_an_export_that_cannot_be_read_is_a_gap(shop, evidence):
    shop.export_job("shop.raw.other", "gs://feeds/other", project="bi")
    shop.deny("bi", "jobs.get")
    (gap,) = evidence().jobs([ORDERS]).gaps
    assert "resourceViewer" in gap.remedy


def test_many_exports_are_read_from_the_list_of_jobs(shop, evidence):
    shop.many_transfers(1500, "shop.raw.other", "gs://feeds/other")
    shop.export_job("shop.raw.orders", "gs://feeds/orders", days_ago=40)
    assert readers(evidence().jobs([ORDERS])).keys() == {"gcs:feeds.orders"}
    assert len(shop.requests) < 20


def test_in_a_busy_project_copies_are_looked_up_and_too_many_are_a_gap(shop, evidence, tmp_path):
    shop.engine.db.execute(  # Only their number matters, and bare rows are quicker to query.
        "INSERT INTO job_history (project_id, location, creation_time) "
        "SELECT 'test-project', 'us', now() FROM range(200000)"
    )
    for day in (1, 2, 3):
        shop.copy_job(f"shop.raw.e_2027010{day}", f"shop.backup.e_2027010{day}", days_ago=day)
    shard = "bigquery:shop.raw.e_20270102"
    found = evidence().jobs([shard])
    assert readers(found, shard).keys() == {"bigquery:shop.backup.e_20270102"}
    shop.many_transfers(MOST_LOOKUPS + 1, "shop.raw.other", "gs://feeds/other")
    (gap,) = evidence(state=str(tmp_path)).jobs([ORDERS]).gaps
    assert "job_history_days" in gap.remedy


def test_a_denial_at_the_organisation_says_to_list_projects(shop, evidence):
    shop.deny("organization")
    (gap,) = evidence().jobs([ORDERS]).gaps
    assert "resourceViewer on the organisation" in gap.remedy
    assert "projects=" in gap.remedy
    assert not evidence(projects="shop").jobs([ORDERS]).gaps


def test_the_byte_cap_is_a_gap_that_names_the_setting(shop, evidence):
    (gap,) = evidence(max_bytes_billed=1000).jobs([ORDERS]).gaps
    assert ("max_bytes_billed" in gap.remedy, gap.transient) == (True, False)


def test_the_number_of_queries_does_not_grow_with_the_targets_and_no_table_is_searched_twice(shop, evidence):
    shop.many_jobs(5000, dataset="shop.raw", tables=100, users=3)
    evidence().jobs(["bigquery:shop.raw.t0"])
    for_one = len(shop.queries)
    audit, tables = evidence(), [f"bigquery:shop.raw.t{n}" for n in range(100)]
    found = audit.jobs(tables)
    assert audit.jobs(tables).uses == found.uses
    assert len(shop.queries) == 2 * for_one
    assert sum(int(read.processes[0].split()[-2]) for read in found.uses) == 5000
    assert not any("t0" in sql for sql in shop.queries)
    assert (found.searched["projects"], found.searched["days"]) == (["the whole organisation"], 100)
