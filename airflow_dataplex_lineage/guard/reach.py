"""Which tasks do their work where the guard cannot watch: in a pod, another process or another service."""

from __future__ import annotations

import re
from typing import Any

from airflow_dataplex_lineage.guard.readers.operators import argument_of, classes_of

_DECLARE = "Name what it removes in guarded(task, targets=...), or put a DataplexImpactCheckOperator before it."
_DBT = "Put DataplexImpactCheckOperator(dbt=MANIFEST) before it."
#: A pattern for the name of an operator or one of its bases, where it does its work, and the remedy.
_ELSEWHERE = [
    (r"Dbt\w*(Kubernetes|Docker|Virtualenv|Eks|Ecs|CloudRunJob|ContainerInstance)\w*", "dbt in another process", _DBT),
    (r"DataformCreateWorkflowInvocationOperator", "Dataform", _DBT.replace("dbt=MANIFEST", "dataform=FILE")),
    (r"KubernetesPodOperator", "a pod", _DECLARE),
    (r"(Docker|EcsRunTask|Batch|CloudRunExecuteJob|CloudBatchSubmitJob)Operator", "a container", _DECLARE),
    (r"(PythonVirtualenv|ExternalPython)Operator", "another Python process", f"Use a plain @task. Or: {_DECLARE}"),
    (r"(SSH|WinRM|Psrp)Operator", "a command on another machine", _DECLARE),
    (
        r"(Spark(Submit|Sql|JDBC)|Dataproc(SubmitJob|CreateBatch|Instantiate\w+|JobBase)|Dataflow\w*(Start|Run)\w*"
        r"|BeamBasePipeline|Databricks(SubmitRun|RunNow|TaskBase)|GlueJob|EmrAddSteps|Hive|Papermill|Livy|Athena"
        r"|RedshiftData|SnowflakeSqlApi|CloudFunctionInvokeFunction|LambdaInvokeFunction"
        r"|BigQueryDataTransferServiceStartTransferRuns)Operator",
        "a job in another service",
        _DECLARE,
    ),
]  # fmt: skip
# Programs that a shell command can start, and that can change a database by themselves.
_PROGRAMS = re.compile(
    r"(?:^|[\s;&|(/])(dbt|dataform|sqlmesh|psql|mysql|mariadb|sqlite3|python[\d.]*|java|spark-submit|terraform|flyway"
    r"|liquibase|alembic|docker|kubectl|ssh)(?=\s|$)"
)


def out_of_reach(task: Any, *, or_partly: bool = False) -> tuple[str, str] | None:
    """Return what a plain or mapped task runs that the guard cannot see into, and the remedy.

    :param or_partly: Also answer for a shell command that starts such a program, or that is not known yet.
    """
    names = [cls.__name__ for cls in classes_of(task)]
    if argument_of(task, "start_from_trigger"):
        return "its work from the triggerer", "Put a DataplexImpactCheckOperator before it."
    for pattern, what, remedy in _ELSEWHERE:
        if any(re.fullmatch(pattern, name) for name in names):
            runs_dbt = re.search(r"\bdbt\b", str([argument_of(task, key) for key in ("image", "cmds", "arguments")]))
            return what, _DBT if runs_dbt else remedy
    if not or_partly:
        return None
    if "DbtLocalBaseOperator" in names and "subprocess" in str(argument_of(task, "invocation_mode")).lower():
        return "dbt in another process", f"Set invocation_mode to DBT_RUNNER. Or: {_DBT}"
    if "BashOperator" in names and (program := _PROGRAMS.search(str(argument_of(task, "bash_command")))):
        return f"{program[1]} in another process", _DBT if program[1] == "dbt" else _DECLARE
    return None
