"""A real Airflow in a scratch folder, on loopback, cut off from the user's own settings and credentials."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from airflow_dataplex_lineage.errors import DataplexLineageError
from airflow_dataplex_lineage.settings.sources import TRANSPORT_CLASS

T = TypeVar("T")

IS_AIRFLOW_3 = not version("apache-airflow").startswith("2.")
_USERS_OWN = ("AIRFLOW", "OPENLINEAGE", "COMPOSER_", "GOOGLE_", "GCP_", "GCS_", "DATAPLEX_", "BIGQUERY_", "STORAGE_")
# Starting Airflow costs far more than running a small DAG, so one process runs them all.
_RUN_DAGS = """
import runpy, sys
from airflow_dataplex_lineage.compat import DAG
dags = {dag.dag_id: dag for dag in runpy.run_path(sys.argv[1]).values() if isinstance(dag, DAG)}
for dag_id in sys.argv[2:] or dags:
    dags[dag_id].test()
"""
# Reads from a pipe that only this process holds, so it wakes if this process dies, even by SIGKILL.
_STOP_GROUP_WHEN_ORPHANED = 'read -r line; kill -s TERM -- "-$0"; sleep 5; kill -s KILL -- "-$0"'


class Sandbox:
    """Runs Airflow's commands with our transport switched on. Their output goes to :attr:`log`.

    :param settings: More environment variables, such as the emulator's host.
    """

    def __init__(self, home: Path, settings: Mapping[str, str]) -> None:
        self.home = home
        self.dags = home / "dags"
        self.dags.mkdir(parents=True, exist_ok=True)
        self.log = home / "airflow.log"
        self.database = home / "airflow.db"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.environment = {key: value for key, value in os.environ.items() if not key.startswith(_USERS_OWN)} | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}",
            "NO_GCE_CHECK": "true",
            "NO_PROXY": "127.0.0.1,localhost",
            # With this set, a stray look-up of default credentials fails before it can leave the machine.
            "GOOGLE_APPLICATION_CREDENTIALS": str(home / "no-credentials.json"),
            "AIRFLOW_HOME": str(home),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "AIRFLOW__API__BASE_URL": self.url,
            "AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps({"type": TRANSPORT_CLASS}),
            **settings,
        }

    def run(self, *words: str) -> None:
        """Run one of Airflow's commands to its end."""
        with self.start(["-m", "airflow", *words]) as process:
            self.wait_for(lambda: process.poll() is not None, f"`airflow {' '.join(words)}`", [process])

    def testing_dags(self, file: Path, *dag_ids: str) -> contextlib.AbstractContextManager[subprocess.Popen[bytes]]:
        """Start running a file's DAGs, or the named ones, one after the other and with no scheduler."""
        return self.start(["-c", _RUN_DAGS, str(file), *dag_ids])

    def web_server(self) -> contextlib.AbstractContextManager[subprocess.Popen[bytes]]:
        """Start the UI, which on Airflow 3 is also the API that tasks need."""
        # On Airflow 2, each idle connection that a browser opens in advance holds a worker.
        place = ["api-server", "--host"] if IS_AIRFLOW_3 else ["webserver", "--workers", "3", "--hostname"]
        return self.start(["-m", "airflow", *place, "127.0.0.1", "--port", str(self.port)])

    @contextlib.contextmanager
    def scheduler(self, *, triggerer: bool = False, ui: bool = False) -> Iterator[list[subprocess.Popen[bytes]]]:
        """Run a real scheduler with all that it needs, and yield the processes.

        :param ui: Start the web server on Airflow 2 as well. On Airflow 3 tasks cannot run without it.
        """
        self.environment |= {
            "AIRFLOW__CORE__PARALLELISM": "4",
            "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.3",
            "AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL": "0",
        }
        # The log server would listen on every interface. The UI reads the same logs from the disk.
        commands = [["scheduler", "--skip-serve-logs"]]
        commands += [["triggerer", "--skip-serve-logs"]] * triggerer + [["dag-processor"]] * IS_AIRFLOW_3
        with contextlib.ExitStack() as stack:
            processes = [stack.enter_context(self.web_server())] if IS_AIRFLOW_3 or ui else []
            self.wait_for(lambda: not processes or self.is_serving(), "starting", processes)
            yield processes + [stack.enter_context(self.start(["-m", "airflow", *words])) for words in commands]

    def ask_for_no_login(self) -> None:
        """Let anyone who can reach the UI, which listens on loopback alone, act as an administrator."""
        self.environment["AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS"] = "True"
        (self.home / "webserver_config.py").write_text('AUTH_ROLE_PUBLIC = "Admin"\n')  # The same for Airflow 2.

    def is_serving(self) -> bool:
        """Tell whether the web server takes connections."""
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    @contextlib.contextmanager
    def start(self, arguments: Sequence[str]) -> Iterator[subprocess.Popen[bytes]]:
        """Run Python with these arguments. It ends, with its children, when the block ends or this process dies."""
        with self.log.open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, *arguments],
                env=self.environment,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            watchdog = subprocess.Popen(
                ["/bin/sh", "-c", _STOP_GROUP_WHEN_ORPHANED, str(process.pid)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            yield process
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(5)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            watchdog.kill()
            watchdog.communicate()

    def wait_for(
        self, look: Callable[[], T], what: str, processes: Sequence[subprocess.Popen[bytes]] = (), seconds: float = 280
    ) -> T:
        """Return the first true answer of ``look``. A process that fails meanwhile is an error."""
        end = time.monotonic() + seconds
        while True:
            all_ended = bool(processes) and all(process.poll() is not None for process in processes)
            answer = look()
            if any(process.poll() for process in processes) or (not answer and (all_ended or time.monotonic() > end)):
                tail = self.log.read_text(errors="replace")[-3000:]
                raise DataplexLineageError(f"Airflow did not finish {what}. Its log ends:\n{tail}")
            if answer:
                return answer
            time.sleep(0.1)

    def query(self, sql: str, *parameters: object) -> list[Any]:
        """Read from Airflow's own database."""
        with contextlib.closing(sqlite3.connect(self.database, timeout=60)) as database:
            return database.execute(sql, parameters).fetchall()

    def run_state(self, dag_id: str) -> str | None:
        """Return how a DAG's run ended, or ``None`` until it has."""
        rows = self.query("SELECT state FROM dag_run WHERE dag_id = ? AND state IN ('success', 'failed')", dag_id)
        return str(rows[0][0]) if rows else None

    def xcom(self, dag_id: str, task_id: str, key: str = "impact", map_index: int = -1) -> Any:
        """Return what a task pushed last, or ``None``."""
        source, index = "xcom", "map_index"
        if self._has_new_tables():
            source, index = "xcom_v2 JOIN task_instance ti ON ti.id = task_instance_id", "region_index"
        where = f"dag_id = ? AND task_id = ? AND key = ? AND {index} = ? ORDER BY timestamp"
        rows = self.query(f"SELECT value FROM {source} WHERE {where}", dag_id, task_id, key, map_index)
        return json.loads(rows[-1][0]) if rows else None

    def _has_new_tables(self) -> bool:
        """Airflow 3.4 rebuilt the tables of task instances and XComs."""
        return bool(self.query("SELECT 1 FROM sqlite_master WHERE name = 'xcom_v2'"))
