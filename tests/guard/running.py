"""Runs a task in this process, as Airflow does: the policy, rendering, `pre_execute` and `execute`."""

import traceback
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from airflow_dataplex_lineage import compat, policy


class Instance:
    """The little of a task instance that a guard and the operators touch."""

    map_index, try_number, run_id = -1, 1, "run"

    def __init__(self, task):
        self.dag_id, self.task_id, self.task, self.xcoms = task.dag_id, task.task_id, task, {}
        self.stats_tags = {}

    def xcom_push(self, key, value):
        self.xcoms[key] = value

    def xcom_pull(self, key, **_):
        return self.xcoms.get(key)


def start(task, **context):
    """Run a task. Return what the guard did (`goes on`, `fails` or `retries`), its message and its summary.

    An error that is not the guard's is returned as `error`, and counts as going on.
    """
    policy.task_policy(task)
    now = datetime.now(UTC)
    run = SimpleNamespace(dag_id=task.dag_id, run_id="run", start_date=now - timedelta(hours=1), run_after=now)
    run.run_type = "manual"
    running = task.prepare_for_execution()
    ti = Instance(running)
    context = {"task": running, "dag": task.dag, "ti": ti, "task_instance": ti, "dag_run": run, **context}
    context = {"ds": "2027-01-01", "logical_date": now, "run_id": "run", "outlet_events": {}, **context}
    running.render_template_fields(context)
    result = SimpleNamespace(outcome="goes on", message="", error=None, value=None)
    try:
        running.pre_execute(context=context)
        result.value = running.execute(context=context)
    except Exception as error:
        is_from_c = type(error).__module__.startswith("psycopg2")  # It has no frame of its own, so the guard's is last.
        if "airflow_dataplex_lineage" in traceback.extract_tb(error.__traceback__)[-1].filename and not is_from_c:
            assert isinstance(error, compat.AirflowException | compat.AirflowFailException), error
            result.outcome = "fails" if isinstance(error, compat.AirflowFailException) else "retries"
            result.message = str(error)
        else:
            result.error = error
    result.summary = ti.xcoms.get("impact")
    return result
