"""One Airflow DAG for each way in which an operator can name a table. Each table is named after its way."""

from datetime import UTC, datetime

from airflow.providers.common.compat.sdk import DAG, Asset, BaseOperator, task
from airflow.providers.common.sql.operators.generic_transfer import GenericTransfer
from airflow.providers.common.sql.operators.sql import SQLColumnCheckOperator, SQLExecuteQueryOperator
from airflow.providers.google.cloud.operators import bigquery as bq
from airflow.providers.google.cloud.operators.gcs import GCSDeleteObjectsOperator
from airflow.providers.google.cloud.sensors.bigquery import BigQueryTableExistenceSensor
from airflow.providers.google.cloud.sensors.gcs import GCSObjectExistenceSensor
from airflow.providers.google.cloud.transfers.bigquery_to_bigquery import BigQueryToBigQueryOperator
from airflow.providers.google.cloud.transfers.bigquery_to_gcs import BigQueryToGCSOperator
from airflow.providers.google.cloud.transfers.gcs_to_bigquery import GCSToBigQueryOperator
from airflow.providers.google.cloud.transfers.postgres_to_gcs import PostgresToGCSOperator
from openlineage.client.event_v2 import Dataset
from shared.names import qualified

from airflow_dataplex_lineage.guard import guarded
from airflow_dataplex_lineage.operators import DataplexImpactCheckOperator
from tests.guard.stock import BashOperator, EmptyOperator

START = datetime(2024, 1, 1, tzinfo=UTC)


def job(task_id, query, trigger_rule="all_success", **options):
    configuration = {"query": {"query": query, "useLegacySql": False, **options}}
    return bq.BigQueryInsertJobOperator(task_id=task_id, configuration=configuration, trigger_rule=trigger_rule)


def pg(task_id, sql, **options):
    return SQLExecuteQueryOperator(task_id=task_id, conn_id="shop", sql=sql, **options)


class Pod(BaseOperator):
    def __init__(self, arguments, **options):
        super().__init__(**options)
        self.arguments = arguments

    def execute(self, context):
        import kubernetes

        kubernetes.run(self.arguments)


with DAG("sql", schedule="@yearly", start_date=START, catchup=False, params={"project": "p"}) as dag:
    job("plain", "SELECT id FROM `p.d.plain` -- p.d.in_comment")
    job("short", "SELECT id FROM short", defaultDataset={"datasetId": "d"})
    job("other_project", "SELECT id FROM q.d.other_project JOIN p.e.other_dataset USING (id)")
    job("file", "sql/report.sql")
    job("variable", "SELECT id FROM {{ var.value.dataset }}.variable")
    job("insert", "INSERT INTO d.inserted (id, email) VALUES (1, '{{ ds }}')")
    job("branch", "SELECT id FROM {% if ds == 'never' %}d.rare_branch{% else %}d.usual_branch{% endif %}")
    job("inline", "SELECT id FROM d.{{ 'rare_inline' if ds == 'never' else 'usual_inline' }}")
    job("loop", "{% for t in ['loop_a', 'loop_b'] %}SELECT id FROM d.{{ t }};{% endfor %}")
    job("in_place", "CREATE OR REPLACE TABLE d.in_place AS SELECT id FROM d.in_place")
    job("drop", "DROP TABLE IF EXISTS d.only_dropped")
    job("wildcard", "SELECT id FROM `p.d.wild_*`")
    job(
        "destination",
        "SELECT 1",
        destinationTable={"datasetId": "d", "tableId": "never"},
        createDisposition="CREATE_NEVER",
    )
    bq.BigQueryCheckOperator(task_id="check", sql="SELECT count(*) FROM d.checked", use_legacy_sql=False)
    pg("count", "SELECT count(*) FROM counted WHERE day = %(day)s")
    pg("listed", ["SELECT 1", "UPDATE Sales.Updated SET total = 0"])
    pg("other_database", "SELECT 1 FROM elsewhere", database="other")
    SQLExecuteQueryOperator.partial(task_id="mapped", conn_id="google_cloud_default").expand(
        sql=["SELECT id FROM d.mapped_text", "sql/mapped.sql"]
    )

with DAG("unknowns", schedule=None, user_defined_macros={"qualified": qualified}):
    job("macro", "SELECT id FROM {{ qualified('macro') }}")
    job("unset", "SELECT id FROM {{ var.value.not_set }}.unset_variable")
    job("suffix", "SELECT id FROM d.suffix_{{ ti.xcom_pull('region') }}")
    job("anything", "SELECT id FROM d.{{ dag_run.conf['table'] }}")
    job("unparsed", "SELECT id FROM d.unparsed WHERE {{ ti.xcom_pull('a') }} {{ ti.xcom_pull('b') }} = = 1")
    job("legacy", "SELECT id FROM [p:d.legacy]", useLegacySql=True)
    BashOperator(task_id="shell", bash_command="bq extract p:d.shell gs://b/shell.csv && bq query < sql/shell.sql")
    BashOperator(task_id="shell_drop", bash_command="bq rm -f -t p:d.shell_dropped")
    Pod(task_id="pod", arguments=["--table=d.pod", "--name", "bare_word"], doc_md="Replaces p.d.in_docs.")

with DAG("arguments", schedule=None, default_args={"owner": "ana, finance"}):
    bq.BigQueryGetDataOperator(task_id="get", dataset_id="d", table_id="got", selected_fields="id,total")
    BigQueryTableExistenceSensor(task_id="wait", project_id="p", dataset_id="d", table_id="awaited")
    BigQueryToGCSOperator(
        task_id="export", source_project_dataset_table="p:d.exported", destination_cloud_storage_uris=["gs://b/out.csv"]
    )
    BigQueryToBigQueryOperator(
        task_id="copy",
        source_project_dataset_tables=["d.copied"],
        destination_project_dataset_table="d.copy_made",
        write_disposition="WRITE_TRUNCATE",
    )
    GCSToBigQueryOperator(
        task_id="load",
        bucket="b",
        source_objects=["in/*.csv"],
        destination_project_dataset_table="d.appended",
        write_disposition="WRITE_APPEND",
    )
    GCSObjectExistenceSensor(task_id="file", bucket="b", object="awaited.csv")
    GCSDeleteObjectsOperator(task_id="tidy", bucket_name="b", objects=["deleted.csv"])
    bq.BigQueryDeleteTableOperator(task_id="delete", deletion_dataset_table="p.d.deleted")
    PostgresToGCSOperator(task_id="dump", postgres_conn_id="shop", sql="TABLE dumped", bucket="b", filename="dump.json")
    SQLColumnCheckOperator(
        task_id="columns", conn_id="shop", table="column_checked", column_mapping={"id": {"min": {"geq_to": 0}}}
    )
    GenericTransfer(
        task_id="transfer",
        source_conn_id="google_cloud_default",
        sql="SELECT id FROM d.transferred",
        destination_conn_id="shop",
        destination_table="filled",
    )
    EmptyOperator(
        task_id="declared",
        inlets=[Asset("bigquery://p/d/inlet"), Dataset("postgres://db.test:5432", "shop.public.inlet")],
        outlets=[Asset("bigquery://p/d/outlet")],
    )
    DataplexImpactCheckOperator(task_id="ours", targets="p.d.audited")
    guarded(BashOperator(task_id="guarded", bash_command="echo done"), targets="p.d.guarded")

with DAG("on_asset", schedule=Asset("bigquery://p/d/trigger") | Asset("gs://b/trigger.csv"), start_date=START):
    EmptyOperator(task_id="react")

with DAG("staging", schedule="@daily", start_date=START, catchup=False):
    job("make", "CREATE OR REPLACE TABLE d.stage AS SELECT 1 id") >> job("use", "SELECT id FROM d.stage")
    job("script", "CREATE TABLE d.scripted (id INT64); INSERT INTO d.scripted VALUES (1); DROP TABLE d.scripted")
    job("beside", "CREATE OR REPLACE TABLE d.unordered AS SELECT 1 id"), job("race", "SELECT id FROM d.unordered")
    job("skippable", "CREATE TABLE d.skippable (id INT64)") >> job(
        "anyway", "SELECT id FROM d.skippable", "none_failed"
    )
    job("ensure", "CREATE TABLE IF NOT EXISTS d.log (id INT64, email STRING)") >> job(
        "log", "INSERT INTO d.log (id, email) VALUES (1, 'a')"
    )
    job("gather", "CREATE TABLE IF NOT EXISTS d.history (id INT64)") >> job("sum", "SELECT sum(id) FROM d.history")
    job("today", "CREATE TABLE d.daily_{{ ds_nodash }} AS SELECT 1 id") >> job(
        "last_week", "SELECT id FROM d.daily_{{ macros.ds_add(ds, -7) | replace('-', '') }}"
    )

with DAG("xcom", schedule=None):

    @task
    def statements():
        return ["SELECT id FROM p.d.from_xcom"]

    SQLExecuteQueryOperator.partial(task_id="run", conn_id="shop").expand(sql=statements())
