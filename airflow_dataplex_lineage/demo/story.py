"""The demo's steps. All that it prints is read back from Airflow, the emulator and the warehouse."""

from __future__ import annotations

import contextlib
import json
import shutil
import sqlite3
import subprocess
import sys
import textwrap
import time
from collections.abc import Iterator
from pathlib import Path

from airflow_dataplex_lineage import report
from airflow_dataplex_lineage.demo.sandbox import Sandbox
from airflow_dataplex_lineage.emulator import Emulator
from airflow_dataplex_lineage.errors import DataplexLineageError
from airflow_dataplex_lineage.impact.result import Impact

_PACKAGE = Path(__file__).parents[1]
_BUILD = "demo_build_shop"
# DAG: (what it is about, the table that it tries to drop, whether that table is in use)
_DROPS = {
    "demo_drop_in_use": ("A check task stands before DROP TABLE orders.", "orders", True),
    "demo_guarded_drop": ("guarded() checks inside the task that runs DROP TABLE revenue.", "revenue", True),
    "demo_drop_unused": ("The same check stands before DROP TABLE checkouts_old_copy.", "checkouts_old_copy", False),
}


class Demo:
    """The main job, run in ``home``."""

    def __init__(self, home: Path, emulator: Emulator) -> None:
        self._emulator = emulator
        self._warehouse = home / "warehouse.db"
        self._started = time.monotonic()
        self._airflow = Sandbox(
            home,
            {
                "DATAPLEX_LINEAGE_EMULATOR_HOST": emulator.host,
                "AIRFLOW__DATAPLEX_LINEAGE__PROJECT_ID": "demo-project",
                "AIRFLOW__DATAPLEX_LINEAGE__LOCATION": "us",
                "AIRFLOW_CONN_DEMO_WAREHOUSE": json.dumps({"conn_type": "sqlite", "host": str(self._warehouse)}),
                # The UI is on loopback and holds only the demo, so it asks for no login.
                "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "True",
            },
        )

    def run(self, report_path: Path) -> None:
        """Build the tables, try the drops, and write the report of the first one."""
        airflow = self._airflow
        self._progress(f"The emulator is at {self._emulator.host}. Setting up Airflow in a scratch home.")
        self._fill_warehouse()
        # A wheel holds the examples inside the package, and a checkout beside it.
        examples = next(folder for base in (_PACKAGE, _PACKAGE.parent) if (folder := base / "dags_examples").is_dir())
        dags = Path(shutil.copy(examples / "demo_shop.py", airflow.dags))
        airflow.run("db", "migrate")
        with airflow.testing_dags(dags, _BUILD, *_DROPS) as process:
            self._show_build(process)
            for dag_id in _DROPS:
                self._show_drop(dag_id, process)
        report_path.write_text(report.render(self._impact("demo_drop_in_use"), "html"), encoding="utf-8")
        print(f"The report of the blocked drop is at {report_path.resolve()}")
        self._progress("Done.")

    @contextlib.contextmanager
    def ui(self) -> Iterator[subprocess.Popen[bytes]]:
        """Serve Airflow's UI on loopback."""
        airflow = self._airflow
        (airflow.home / "webserver_config.py").write_text('AUTH_ROLE_PUBLIC = "Admin"\n')  # Airflow 2's "no login".
        self._progress("Starting Airflow's UI.")
        with airflow.web_server() as server:
            airflow.wait_for(airflow.is_serving, "starting its UI", [server])
            print(
                f"Airflow is at {airflow.url}/dags/demo_drop_in_use. Open the task `check`; Ctrl-C ends it.", flush=True
            )
            yield server

    def _show_build(self, process: subprocess.Popen[bytes]) -> None:
        state = self._await(_BUILD, process)
        links = sorted(self._emulator.links())
        if state != "success" or not links:
            raise DataplexLineageError(f"{_BUILD} ended in the state {state} with {len(links)} links; it should build.")
        print(f"\n{_BUILD}: Its tasks built four tables, and the transport sent their lineage.")
        print("".join(f"    {source} -> {target}\n" for source, target in links), flush=True)

    def _show_drop(self, dag_id: str, process: subprocess.Popen[bytes]) -> None:
        about, table, in_use = _DROPS[dag_id]
        self._await(dag_id, process)
        impact = self._impact(dag_id)
        with contextlib.closing(sqlite3.connect(self._warehouse)) as warehouse:
            still_there = bool(warehouse.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchall())
        if still_there != in_use:
            raise DataplexLineageError(f"{dag_id} went wrong: {table} is {'still there' if still_there else 'gone'}.")
        print(f"{dag_id}: {about}")
        print(textwrap.indent(report.render(impact, "text").rstrip(), "    "))
        print(f"\n    => The table {table} {'is still there' if still_there else 'was dropped'}.\n", flush=True)

    def _impact(self, dag_id: str) -> Impact:
        file = self._airflow.home / "reports" / f"{dag_id}.json"
        self._airflow.wait_for(file.exists, f"the audit in {dag_id}", seconds=0)
        return report.impact_from_json(json.loads(file.read_bytes()))

    def _await(self, dag_id: str, process: subprocess.Popen[bytes]) -> str | None:
        self._progress(f"Running {dag_id}.")
        return self._airflow.wait_for(lambda: self._airflow.run_state(dag_id), dag_id, [process])

    def _fill_warehouse(self) -> None:
        with contextlib.closing(sqlite3.connect(self._warehouse)) as warehouse, warehouse:
            warehouse.execute("CREATE TABLE checkouts (id INTEGER, day INTEGER, amount REAL, paid INTEGER)")
            rows = ((number, number % 7, 10 + number % 90, number % 5 > 0) for number in range(500))
            warehouse.executemany("INSERT INTO checkouts VALUES (?, ?, ?, ?)", rows)

    def _progress(self, message: str) -> None:
        print(f"[{time.monotonic() - self._started:4.0f} s] {message}", file=sys.stderr, flush=True)
