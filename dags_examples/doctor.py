"""Runs `dataplex-lineage doctor` on a worker, for environments with no shell. Trigger it and read the task's log."""

from airflow.providers.common.compat.sdk import DAG, AirflowFailException, task

with DAG("dataplex_lineage_doctor", schedule=None, params={"write_probe": False}) as dag:

    @task
    def check_the_set_up(params=None):
        from airflow_dataplex_lineage import doctor
        from airflow_dataplex_lineage.hooks import DataplexLineageHook

        findings = list(doctor.examine(lambda: DataplexLineageHook().connection, write_probe=params["write_probe"]))
        print(*findings, sep="\n")
        if failed := [finding.check for finding in findings if finding.status == doctor.FAILED]:
            raise AirflowFailException(f"These checks failed, and the log above gives each fix: {', '.join(failed)}")

    check_the_set_up()
