"""Runs the first half of a task in this process: the policy, rendering and `pre_execute`."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from airflow_dataplex_lineage import compat, policy


class Instance:
    """The little of a task instance that a guard touches."""

    def __init__(self):
        self.xcoms = {}

    def xcom_push(self, key, value):
        self.xcoms[key] = value


def start(task, **context):
    """Bring a task to the point of `execute`. Return `goes on`, `fails` or `retries`, the error, and the summary."""
    policy.task_policy(task)
    run = SimpleNamespace(dag_id=task.dag_id, start_date=datetime.now(UTC) - timedelta(hours=1))
    running, ti = task.prepare_for_execution(), Instance()
    context = {"task": running, "dag": task.dag, "ti": ti, "dag_run": run, "ds": "2027-01-01", **context}
    context["outlet_events"] = {}
    running.render_template_fields(context)
    outcome, message = "goes on", ""
    try:
        running.pre_execute(context=context)
    except compat.AirflowException as error:
        outcome, message = "fails" if isinstance(error, compat.AirflowFailException) else "retries", str(error)
    return SimpleNamespace(outcome=outcome, message=message, summary=ti.xcoms.get("impact"))
