"""``impact --dbt`` and ``--dataform``, on hand-written files."""

import json
import re

import pytest

from tests.projects.manifests import RAW, manifest
from tests.projects.reports import consumers, targets

MODELS = {
    "stage": "SELECT id, email, amount, note FROM {raw}",
    "wide": {"sql": "SELECT * FROM {stage}", "materialized": "table"},
    "total": {"sql": "SELECT\nSUM(amount) AS euros FROM {wide}", "materialized": "table", "group": "finance"},
    "doubled": "SELECT euros * 2 AS twice FROM {total}",
    "mail": "SELECT email FROM {stage}",
    "more_mail": "SELECT * FROM {mail}",
}
NO_AMOUNT, NO_EMAIL = "SELECT id, email, note FROM {raw}", "SELECT id, amount, note FROM {raw}"
INCREMENTAL = {"sql": "SELECT id, note FROM {stage}", "materialized": "incremental"}
DBT = {"labels": {"dbt_invocation_id": "1"}}


@pytest.fixture(autouse=True)
def built(bigquery):
    """The warehouse as the project's last run left it."""
    bigquery.table("shop.raw.orders", RAW)
    names = {name: f"shop.analytics.{name}" for name in MODELS} | {"raw": "shop.raw.orders"}
    for name, model in MODELS.items():
        query = (model if isinstance(model, str) else model["sql"]).format(**names)
        bigquery.sql("CREATE SCHEMA IF NOT EXISTS shop.analytics")
        bigquery.sql(f"CREATE {'VIEW' if isinstance(model, str) else 'TABLE'} {names[name]} AS {query}", "shop")
        if isinstance(model, dict):
            bigquery.job(query, project="shop", writes=names[name], **DBT)


@pytest.fixture
def review(impact, tmp_path):
    """Review some edited models against a base, and return the report."""

    def run(edits, *words, before=None, **more):
        base = manifest(tmp_path / "base.json", MODELS | (before or {}), **more)
        models = {name: model for name, model in (MODELS | (before or {}) | edits).items() if model}
        new = manifest(tmp_path / "new.json", models, project="shop-ci", dataset="pr_42", **more)
        return impact("--dbt", new, "--base", base, *words)[1]

    return run


@pytest.mark.parametrize("with_base", [True, False])
@pytest.mark.parametrize(
    ("edits", "verdict", "lost", "failing"),
    [
        ({"stage": "SELECT *, 1 AS one FROM {raw}"}, "clear", "", ""),
        ({"stage": "SELECT id, email, amount FROM {raw}"}, "clear", "stage.note wide.note", ""),
        ({"stage": NO_AMOUNT}, "blocked", "stage.amount wide.amount", "total"),
        ({"stage": NO_AMOUNT, "total": {**MODELS["total"], "sql": "SELECT COUNT(*) AS euros FROM {wide}"}},
         "clear", "stage.amount wide.amount", ""),
        ({"stage": "SELECT * REPLACE (CAST(amount AS NUMERIC) AS amount) FROM {raw}"}, "clear", "", ""),
        ({"stage": "SELECT * REPLACE ('x' AS amount) FROM {raw}"}, "blocked", "stage.amount wide.amount", "total"),
        ({"stage": NO_AMOUNT, "new": "SELECT amount FROM {stage}"}, "blocked", "stage.amount wide.amount", "total new"),
        ({"wide": "SELECT * FROM {stage}"}, "blocked", "", "wide"),
        ({"stage": "SELEC id FORM {raw}"}, "unknown", "", ""),
        ({"stage": {"sql": "def model(): {raw}", "language": "python"}}, "unknown", "", ""),
    ],
)  # fmt: skip
def test_an_edit(edits, verdict, lost, failing, with_base, review, impact, tmp_path):
    report = review(edits) if with_base else impact("--dbt", manifest(tmp_path / "m.json", MODELS | edits))[1]
    assert (report["verdict"], targets(report), consumers(report)) == (verdict, set(lost.split()), set(failing.split()))


def test_a_failing_model_is_named_by_its_production_table_with_its_owner_and_line(review):
    (consumer,) = review({"stage": NO_AMOUNT})["consumers"]
    assert consumer["name"] == "bigquery:shop.analytics.total"
    assert (consumer["owners"], consumer["location"]) == (["finance@example.com"], "models/total.sql:2")
    assert consumer["processes"] == ["dbt model total: There is no column amount"]


def test_outside_readers_count_if_they_break_and_not_if_they_only_go_stale(review, bigquery):
    bigquery.view("shop.bi.amounts", "SELECT amount FROM shop.analytics.wide")
    bigquery.view("shop.bi.ids", "SELECT id FROM shop.analytics.wide")
    bigquery.view("shop.bi.totals", "SELECT euros FROM shop.analytics.total")
    bigquery.view("shop.bi.letters", "SELECT email FROM shop.analytics.more_mail")
    assert consumers(review({"stage": NO_AMOUNT})) == {"total", "amounts"}
    assert consumers(review({"stage": NO_EMAIL})) == {"mail", "letters"}
    unskipped = {"fixed": {"sql": "SELECT * FROM shop.analytics.more_mail", "materialized": "table"}}
    assert consumers(review({"stage": NO_EMAIL}, before=unskipped)) == {"mail", "letters", "fixed"}


def test_tests_and_exposures(review):
    more = {"tests": {"has_note": "SELECT note FROM {wide}", "has_id": "SELECT id FROM {wide}"}}
    report = review({"stage": "SELECT id, email, amount FROM {raw}"}, exposures={"board": "wide"}, **more)
    assert [(one["name"], one["certainty"], one["owners"]) for one in report["consumers"]] == [
        ("reader:dbt.test/shop/has_note", "certain", []),
        ("reader:dbt.exposure/shop/board", "possible", ["bi@example.com"]),
    ]


def test_last_nights_run_of_a_deleted_test_does_not_count_but_another_projects_does(review, bigquery):
    edit = {"stage": "SELECT id, email, amount FROM {raw}"}
    job = '/* {{"app": "dbt", "node_id": "test.{}.has_note.1"}} */ SELECT note FROM shop.analytics.wide'
    bigquery.job(job.format("shop"), project="shop", **DBT)
    assert review(edit)["verdict"] == "clear"
    bigquery.job(job.format("other"), project="shop", **DBT)
    assert review(edit)["verdict"] == "blocked"


def test_a_deleted_or_renamed_model_is_a_removal(review, bigquery):
    bigquery.view("shop.bi.twice", "SELECT twice FROM shop.analytics.doubled")
    before = {"fixed": "SELECT 1 AS one FROM shop.analytics.doubled"}
    for edit in (None, {"sql": MODELS["doubled"], "alias": "x2"}, {"sql": MODELS["doubled"], "schema": "mart"}):
        report = review({"doubled": edit}, before=before)
        assert (targets(report), consumers(report)) == ({"doubled"}, {"twice", "fixed"})


def test_with_no_base_job_history_shows_which_table_was_a_model(impact, bigquery, tmp_path):
    for name, comment in (("old", '/* {"app": "dbt", "node_id": "model.shop.old"} */'), ("foreign", "")):
        bigquery.table(f"shop.analytics.{name}")
        details = {"writes": f"shop.analytics.{name}", "statement_type": "CREATE_TABLE_AS_SELECT", **DBT}
        bigquery.job(f"{comment} SELECT id FROM shop.raw.orders", project="shop", **details)
    assert targets(impact("--dbt", manifest(tmp_path / "m.json", MODELS))[1]) == {"old"}


@pytest.mark.parametrize(
    ("policy", "lost", "failing"),
    [("ignore", "", "log"), ("fail", "", "log"), ("append_new_columns", "", ""),
     ("sync_all_columns", "log.note", "notes")],
)  # fmt: skip
def test_an_incremental_model_that_loses_a_column(policy, lost, failing, review):
    before = {"log": INCREMENTAL | {"on_schema_change": policy}, "notes": "SELECT note FROM {log}"}
    report = review({"log": before["log"] | {"sql": "SELECT id FROM {stage}"}}, before=before)
    assert (targets(report), consumers(report)) == (set(lost.split()), set(failing.split()))


@pytest.mark.parametrize(
    "config",
    [
        {"cluster_by": ["note"]},
        {"contract": {"enforced": True}, "columns": ["id", "email", "amount", "note"]},
        {"post-hook": [{"sql": "DELETE FROM shop.analytics.stage WHERE note IS NULL"}]},
    ],
)
def test_a_models_configuration_can_need_a_column(config, review):
    report = review({"stage": "SELECT id, email, amount FROM {raw}"}, before={"wide": MODELS["wide"] | config})
    assert consumers(report, "certain") == {"wide"}


def test_sql_that_a_macro_wrote_from_todays_columns_is_not_trusted(review):
    starred = {"sql": "SELECT id, note FROM {stage}", "raw_code": "{{ adapter.get_columns_in_relation(ref('stage')) }}"}
    report = review({"stage": "SELECT id, email, amount FROM {raw}"}, before={"starred": starred})
    assert (report["verdict"], consumers(report)) == ("unknown", set())
    assert review({"stage": "SELECT *, 1 AS one FROM {raw}"}, before={"starred": starred})["verdict"] == "clear"


def test_a_hook_with_jinja_counts_only_if_it_names_the_table(review):
    def consumers_with(hook):
        reader = {"sql": "SELECT id FROM {stage}", "post-hook": [{"sql": hook}]}
        return consumers(review({"stage": "SELECT id, email, amount FROM {raw}"}, before={"ids": reader}), "possible")

    assert consumers_with("{{ grant_select(this) }}") == set()
    assert consumers_with("{{ archive(ref('stage')) }}") == {"ids"}


def test_a_new_hook_is_audited_as_sql_is(review, bigquery):
    bigquery.table("shop.raw.old")
    bigquery.view("shop.bi.old_mail", "SELECT email FROM shop.raw.old")
    for hook in ("DROP TABLE shop.raw.old", "CREATE OR REPLACE TABLE raw.old AS SELECT 1 AS id"):
        assert consumers(review({"mail": {"sql": MODELS["mail"], "pre-hook": [{"sql": hook}]}})) == {"old_mail"}


def test_a_failure_with_no_target_can_be_waived(review, tmp_path):
    suggested = review({"wide": "SELECT * FROM {stage}"}, "--format", "text").splitlines()[-1]
    (tmp_path / "w.yaml").write_text(suggested)
    assert review({"wide": "SELECT * FROM {stage}"}, "--waivers", tmp_path / "w.yaml")["verdict"] == "clear"


def test_names_from_a_ci_target_or_a_warehouse_that_refuses_are_never_clear(impact, bigquery, tmp_path):
    assert impact("--dbt", manifest(tmp_path / "ci.json", MODELS, dataset="pr_42"))[1]["verdict"] == "unknown"
    bigquery.fail("shop.analytics.wide", "accessDenied")
    assert impact("--dbt", manifest(tmp_path / "m.json", MODELS))[1]["verdict"] == "unknown"


def test_a_long_chain_of_models_is_followed(review):
    chain = {f"m{n}": f"SELECT * FROM {{{f'm{n - 1}' if n else 'stage'}}}" for n in range(1200)}
    assert targets(review({"m1199": "SELECT id, email, amount FROM {m1198}"}, before=chain)) == {"m1199.note"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"models": {"a": {"sql": "SELECT 1", "compiled": False}}}, "only parsed.*dbt compile"),
        ({"models": MODELS | {"a": {"sql": "SELECT 1", "compiled": False}}},
         "only partly compiled.*such as a.*dbt compile"),
        ({"dbt_schema_version": "https://schemas.getdbt.com/dbt/manifest/v6.json"}, "too old.*dbt compile"),
        ({"dbt_schema_version": "https://schemas.getdbt.com/dbt/catalog/v1.json"}, "target/manifest.json"),
        ({"adapter_type": "snowflake"}, "snowflake adapter.*dbt compile"),
        ('{"metadata": ', "not JSON.*dbt compile"),
        ('{"metadata": {}}', "lacks what dbt writes.*dbt compile"),
        ('{"projectConfig": {}}', "not a compiled dbt project"),
        (None, "no file.*dbt compile"),
    ],
)  # fmt: skip
def test_a_file_that_cannot_be_used(content, message, impact, tmp_path):
    file = tmp_path / "m.json"
    if isinstance(content, dict):
        manifest(file, **{"models": MODELS} | content)
    elif content:
        file.write_text(content)
    status, text = impact("--dbt", file)
    assert status == 2 and re.search(message, text), text


def test_a_dataform_graph_as_powershell_saves_it(impact, tmp_path):
    def table(name, query, kind, *inputs):
        target = {"database": "shop", "schema": "analytics_ci", "name": name}
        inputs = [target | {"name": one} for one in inputs]
        canonical = target | {"schema": "analytics"}
        return {
            "target": target,
            "canonicalTarget": canonical,
            "type": kind,
            "query": query,
            "dependencyTargets": inputs,
        }

    tables = [
        table("stage", "SELECT id, amount, note FROM `shop.raw.orders`", "view"),
        table("mail", "SELECT email FROM `shop.analytics_ci.stage`", "view", "stage"),
    ]
    graph = {"projectConfig": {"defaultDatabase": "shop"}, "tables": tables}
    (tmp_path / "graph.json").write_text(json.dumps(graph), encoding="utf-16")
    report = impact("--dataform", tmp_path / "graph.json")[1]
    assert (targets(report), consumers(report)) == ({"stage.email"}, {"mail", "more_mail", "wide"})


def test_the_comment_leads_with_what_breaks_and_fits(review):
    readers = {f"reader_{n}_{'x' * 200}": "SELECT amount FROM {stage}" for n in range(400)}
    text = review({"stage": NO_AMOUNT}, "--format", "markdown", before=readers)
    assert text.startswith("### Blocked: 401 consumers") and len(text) < 65_536
    assert text.index("There is no column amount") < text.index("#### Tables and columns")


def test_annotations_mark_the_edited_file_and_the_failing_one(review):
    assert review({"stage": NO_EMAIL}, "--format", "github").splitlines()[:2] == [
        "::error file=models/stage.sql,line=1,title=still in use::bigquery:shop.analytics.stage (column email) "
        "goes or changes type. Used by bigquery:shop.analytics.mail.",
        "::error file=models/mail.sql,line=1,title=would fail::bigquery:shop.analytics.mail uses email of "
        "bigquery:shop.analytics.stage. dbt model mail: There is no column email",
    ]
