"""Each edit is compiled by the real tool. For dbt it is then run, to see what really fails and which columns go."""

import shutil

import pytest

from airflow_dataplex_lineage.sql import columns_from_bigquery, compare_columns
from tests.projects import shop
from tests.projects.real_tools import compile_dataform, dbt_process, needs_dataform, needs_dbt, write_files
from tests.projects.reports import consumers, targets


@pytest.fixture(scope="module")
def dbt():
    with dbt_process() as run:
        yield run


def build(dbt, bigquery, folder):
    """Run the models, then the tests of those that ran. The stand-in takes no uploads, so the seed is made here."""
    header = (folder / "seeds/regions.csv").read_text().split()[0]
    bigquery.table("shop.analytics.regions", ", ".join(f"{name} STRING" for name in header.split(",")))
    return dbt(folder, bigquery.url, "build", "--exclude-resource-type", "seed")


def schemas(bigquery):
    datasets = (dataset for name, dataset in bigquery.catalog.datasets.items() if name[1].startswith("analytics"))
    entries = (entry for dataset in datasets for entry in dataset.tables.values())
    return {entry.name[2]: columns_from_bigquery(entry.resource["schema"]["fields"]) for entry in entries}


@pytest.fixture
def production(dbt, bigquery, tmp_path):
    """Build the project, add the outside views, and return production's manifest."""
    for name, columns in shop.SOURCES.items():
        bigquery.table(name, columns)
    write_files(tmp_path / "old", shop.FILES)
    assert build(dbt, bigquery, tmp_path / "old") == set()
    for name, query in shop.OUTSIDE.items():
        bigquery.view(name, query)
    return shutil.copy(tmp_path / "old/target/manifest.json", tmp_path / "production.json")


@needs_dbt
@pytest.mark.parametrize("edit", shop.EDITS, ids=lambda edit: edit.name)
def test_a_dbt_edit(edit, dbt, production, bigquery, impact, tmp_path):
    folder, manifest = tmp_path / "new", tmp_path / "new/target/manifest.json"
    write_files(folder, shop.edited(edit.changes))
    lost, failing = set(edit.lost.split()), set(edit.failing.split())

    def check(*words):
        _, report = impact("--dbt", manifest, *words)
        assert (targets(report), consumers(report), report["gaps"]) == (lost, failing | set(edit.others.split()), [])
        return report

    dbt(folder, bigquery.url, "compile", "--no-populate-cache", target="ci")
    assert consumers(check("--base", production), "certain") >= failing
    if not edit.needs_base:
        dbt(folder, bigquery.url, "compile")
        check()

    before = schemas(bigquery)
    assert build(dbt, bigquery, folder) == failing
    after = schemas(bigquery)
    gone = {f"{name}.{change.path}" for name in before for change in compare_columns(before[name], after[name])}
    assert gone == {name for name in lost if "." in name}


@needs_dbt
def test_a_manifest_that_dbt_has_not_compiled_in_full(dbt, bigquery, impact, tmp_path):
    write_files(tmp_path / "p", shop.FILES)
    for words, cause in ((["parse"], "only parsed"), (["compile", "--select", "orders"], "only partly compiled")):
        dbt(tmp_path / "p", bigquery.url, *words)
        status, message = impact("--dbt", tmp_path / "p/target/manifest.json")
        assert status == 2 and cause in message and "dbt compile" in message


DATAFORM = {
    "workflow_settings.yaml": "{defaultProject: shop, defaultLocation: US, defaultDataset: analytics, "
    "defaultAssertionDataset: checks}",
    "definitions/raw.sqlx": 'config { type: "declaration", database: "shop", schema: "raw", name: "orders" }',
    "definitions/stage.sqlx": 'config { type: "view" } SELECT id, amount, status, note FROM ${ref("orders")}',
    "definitions/wide.sqlx": 'config { type: "table", assertions: { nonNull: ["status"] } } '
    'SELECT * FROM ${ref("stage")}',
    "definitions/total.sqlx": 'config { type: "table" } SELECT SUM(amount) AS total FROM ${ref("wide")}',
    "definitions/log.sqlx": 'config { type: "incremental", onSchemaChange: "SYNCHRONIZE" } SELECT id, 1 AS n '
    'FROM ${ref("orders")} ${when(incremental(), `WHERE id > (SELECT MAX(id) FROM ${self()})`)}',
    "definitions/copy.sqlx": 'config { type: "operations", hasOutput: true } '
    'CREATE OR REPLACE TABLE ${self()} AS SELECT id, n FROM ${ref("log")}',
}


@needs_dataform
@pytest.mark.parametrize(
    ("file", "old", "new", "lost", "failing"),
    [
        ("stage", "note", "note, 1 AS one", "", ""),
        ("stage", ", note", "", "stage.note wide.note", ""),
        ("stage", "amount, ", "", "stage.amount wide.amount", "total"),
        ("stage", "status, ", "", "stage.status wide.status", "analytics_wide_assertions_rowConditions"),
        ("stage", "amount,", "CAST(amount AS STRING) AS amount,", "stage.amount wide.amount", "total"),
        ("total", '"table"', '"table", disabled: true', "total", ""),
        ("log", ", 1 AS n", "", "log.n", "copy"),
        ("log", ', onSchemaChange: "SYNCHRONIZE" } SELECT id, 1 AS n', " } SELECT id", "", "log"),
        ("copy", "id, n", "id", "copy.n", ""),
    ],
)
def test_a_dataform_edit(file, old, new, lost, failing, bigquery, impact, tmp_path):
    bigquery.table("shop.raw.orders", shop.SOURCES["shop.raw.orders"])
    base = compile_dataform(tmp_path / "old", DATAFORM)
    path = f"definitions/{file}.sqlx"
    options = ("--schema-suffix", "pr42", "--table-prefix", "try", "--default-database", "shop-ci")
    graph = compile_dataform(tmp_path / "new", DATAFORM | {path: DATAFORM[path].replace(old, new)}, *options)
    _, report = impact("--dataform", graph, "--base", base)
    assert (targets(report), consumers(report), report["gaps"]) == (set(lost.split()), set(failing.split()), [])
    assert all(target["name"].startswith("bigquery:shop.analytics.") for target in report["targets"])


@needs_dataform
def test_a_dataform_graph_with_errors(impact, tmp_path):
    graph = compile_dataform(
        tmp_path / "p", {path: text for path, text in DATAFORM.items() if "stage.sqlx" not in path}
    )
    status, message = impact("--dataform", graph)
    assert status == 2 and "compilation errors" in message and "dataform compile --json" in message
