"""Real Airflow for tests. Use the ``airflow`` fixture, or ``make_airflow`` from a fixture of wider scope."""

import os
import shutil
import textwrap

import pytest

from airflow_dataplex_lineage.demo.sandbox import Sandbox

_PASSED_ON = ("AIRFLOW__DATAPLEX_LINEAGE__", "AIRFLOW_CONN_", "DATAPLEX_LINEAGE_", "BIGQUERY_", "STORAGE_")


class Airflow(Sandbox):
    def write_dags(self, source, name="dags.py"):
        """Write a DAG file. The source needs the words airflow and dag, or Airflow skips it."""
        file = self.dags / name
        file.write_text(textwrap.dedent(source))
        return file

    def run_dags(self, source, *dag_ids):
        """Run the DAGs of this source in order, with no scheduler. Then read `task_states`, `xcom` and `log`."""
        with self.testing_dags(self.write_dags(source), *dag_ids) as process:
            self.wait_for(lambda: process.poll() is not None, "its DAGs", [process])

    def task_states(self, dag_id):
        """Return the state of each task's last try. A mapped one is keyed like `task[0]`."""
        index = "region_index" if self._has_new_tables() else "map_index"
        rows = self.query(
            f"SELECT task_id, {index}, state FROM task_instance WHERE dag_id=? ORDER BY try_number", dag_id
        )
        return {task if index < 0 else f"{task}[{index}]": state for task, index, state in rows}

    def tries(self, dag_id, task_id):
        where = "dag_id = ? AND task_id = ?"
        return self.query(f"SELECT MAX(try_number) FROM task_instance WHERE {where}", dag_id, task_id)[0][0]

    def task_logs(self, task_id):
        """Return what a task logged under a scheduler."""
        return "".join(file.read_text() for file in sorted(self.home.glob(f"logs/*/*/task_id={task_id}/**/*.log")))


@pytest.fixture(scope="session")
def make_airflow(tmp_path_factory):
    """Return a maker of fresh Airflow homes. It takes extra environment variables."""
    template = Sandbox(tmp_path_factory.mktemp("airflow-template"), {})
    template.run("db", "migrate")

    def make(**environment):
        passed_on = {key: value for key, value in os.environ.items() if key.startswith(_PASSED_ON)}
        made = Airflow(tmp_path_factory.mktemp("airflow"), passed_on | environment)
        for file in template.home.glob("airflow.db*"):
            shutil.copy(file, made.home)
        made.environment.setdefault("AIRFLOW__API_AUTH__JWT_SECRET", "only-for-tests-" + "0" * 64)
        made.environment.setdefault("AIRFLOW__CORE__FERNET_KEY", "")
        return made

    return make


@pytest.fixture
def airflow(make_airflow, lineage_emulator):
    """A fresh Airflow that sends lineage to the emulator. Add to its `environment` before running anything."""
    return make_airflow()
