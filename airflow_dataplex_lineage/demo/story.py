"""The demo's steps. All that it prints is read back from Airflow, the emulator and the database."""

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
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlencode

import yaml

from airflow_dataplex_lineage import report
from airflow_dataplex_lineage.demo.sandbox import Sandbox
from airflow_dataplex_lineage.emulator import Emulator
from airflow_dataplex_lineage.errors import DataplexLineageError
from airflow_dataplex_lineage.impact.result import WAIVERS_VARIABLE, Impact
from airflow_dataplex_lineage.report.model import blockers

_PACKAGE = Path(__file__).parents[1]
_RUN_SECONDS = 280
_BUILD, _DROP = "build_shop", "drop_orders"


class Demo:
    """The main job, on a real Airflow whose home is ``home``."""

    def __init__(self, home: Path, emulator: Emulator) -> None:
        self._emulator = emulator
        self._database = home / "shop.db"
        self._started = time.monotonic()
        self._services: list[subprocess.Popen[bytes]] = []
        self._stopped_run = ""
        aliases = {f"sqlite://{self._database}": "sqlite:///shop.db"}  # Keeps the scratch folder out of each name.
        self._airflow = Sandbox(
            home,
            {
                "AIRFLOW__DATAPLEX_LINEAGE__GUARD": "enforce",
                "AIRFLOW__DATAPLEX_LINEAGE__PROJECT_ID": "demo-project",
                "AIRFLOW__DATAPLEX_LINEAGE__LOCATION": "us",
                "AIRFLOW__DATAPLEX_LINEAGE__NAMESPACE_ALIASES": json.dumps(aliases),
                "AIRFLOW__OPENLINEAGE__EXTRACTORS": f"{__package__}.sqlite_lineage.SqliteExtractor",
                "AIRFLOW_CONN_SHOP": json.dumps({"conn_type": "sqlite", "host": str(self._database)}),
                "DATAPLEX_LINEAGE_EMULATOR_HOST": emulator.host,
            },
        )

    @contextlib.contextmanager
    def running(self, *, ui: bool) -> Iterator[None]:
        """Set Airflow up. With ``ui``, its scheduler and web server run until the block ends."""
        self._progress("Starting Airflow in a scratch folder, with guard = enforce and an emulator of the lineage API.")
        self._fill_database()
        # A wheel holds the examples inside the package, and a checkout beside it.
        examples = next(folder for base in (_PACKAGE, _PACKAGE.parent) if (folder := base / "dags_examples").is_dir())
        shutil.copy(examples / "demo_shop.py", self._airflow.dags)
        airflow = self._airflow
        airflow.run("db", "migrate")
        with contextlib.ExitStack() as stack:
            if ui:
                airflow.ask_for_no_login()
                self._services = stack.enter_context(airflow.scheduler(ui=True))
                parsed = "SELECT 1 FROM serialized_dag WHERE dag_id = ?"
                airflow.wait_for(lambda: airflow.query(parsed, _BUILD), "reading the DAGs", self._services)
            yield

    def tell(self, report_path: Path) -> None:
        """Build the shop, try to drop a table in use, waive its consumers and drop it."""
        self._run(_BUILD, "success")
        links = "\n".join(f"{source} -> {target}" for source, target in sorted(self._emulator.links()))
        self._show("1. A DAG builds the shop. Its lineage arrives.", links)
        clean_up = report.headline(self._audit(_BUILD, "clean_up"))
        self._show(
            "2. Its last task drops a staging table. Nothing needs that, so it passes.", clean_up, "staging_orders"
        )

        self._stopped_run = self._run(_DROP, "failed")
        blocked = self._audit(_DROP, "drop")
        self._show("3. A plain Python task runs DROP TABLE orders.", report.render(blocked, "text"), "orders")
        report_path.write_text(report.render(blocked, "html"), encoding="utf-8")

        expires = (datetime.now(UTC) + timedelta(days=7)).date().isoformat()
        waivers = [{"consumer": c.name, "reason": "retired with orders", "expires": expires} for c in blockers(blocked)]
        self._airflow.run("variables", "set", WAIVERS_VARIABLE, "--", text := yaml.safe_dump(waivers, sort_keys=False))
        self._run(_DROP, "success")
        waived = report.headline(self._audit(_DROP, "drop"))
        self._show(
            f"4. Each consumer gets a waiver in the Variable {WAIVERS_VARIABLE}. The same task runs again.",
            f"{text}\n{waived}",
            "orders",
        )
        print(f"The report of the stopped drop is at {report_path.resolve().as_uri()}", flush=True)
        self._progress("Done.")

    def serve(self) -> None:
        """Put the shop back as it was before the drop, and leave Airflow to the user until it is interrupted."""
        self._airflow.run("variables", "delete", WAIVERS_VARIABLE)
        self._run(_BUILD, "success")
        url, task = self._airflow.url, urlencode({"dag_id": _DROP, "run_id": self._stopped_run, "task_id": "drop"})
        print(
            f"\nThe same report in Airflow: {url}/dataplex-lineage/report?{task}\n"
            f"The DAGs, to trigger or clear: {url}/dags/{_DROP}\n"
            "orders is back and the waivers are gone. The failed task's log has the waivers to paste.\n"
            "This Airflow has no login. Ctrl-C, or closing this terminal, stops it.",
            flush=True,
        )
        self._airflow.wait_for(lambda: False, "serving", self._services, seconds=float("inf"))

    def _run(self, dag_id: str, expected: str) -> str:
        """Run a DAG to its end, and return the run's id. With no scheduler it runs in one process, which is quicker."""
        self._progress(f"Running {dag_id}.")
        airflow = self._airflow
        ended = "SELECT run_id, state FROM dag_run WHERE dag_id = ? AND state IN ('success', 'failed') ORDER BY id"
        earlier = len(airflow.query(ended, dag_id))
        verb, seconds = ("trigger", _RUN_SECONDS) if self._services else ("test", 0)
        with airflow.start(["-m", "airflow", "dags", verb, dag_id]) as command:
            command.wait()  # Its status says nothing here, since `dags test` fails when the guard stops a task.
        new = airflow.wait_for(lambda: airflow.query(ended, dag_id)[earlier:], dag_id, self._services, seconds)
        run_id, state = new[0]
        if state != expected:
            logs = airflow.home.glob(f"logs/dag_id={dag_id}/**/*.log") if self._services else ()
            tail = max(logs, key=lambda log: log.stat().st_mtime, default=airflow.log).read_text(errors="replace")
            raise DataplexLineageError(f"{dag_id} ended as {state}, not as {expected}. Its log ends:\n{tail[-3000:]}")
        return str(run_id)

    def _audit(self, dag_id: str, task_id: str) -> Impact:
        if (summary := self._airflow.xcom(dag_id, task_id)) is None:
            raise DataplexLineageError(f"The guard made no audit in {dag_id}.{task_id}.")
        return report.impact_from_json(summary)

    def _show(self, heading: str, body: str, table: str | None = None) -> None:
        print(f"\n{heading}\n\n{textwrap.indent(body.rstrip(), '    ')}\n")
        if table:
            with contextlib.closing(sqlite3.connect(self._database)) as database:
                exists = database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchall()
            print(f"    => The table {table} {'is still there' if exists else 'was dropped'}.\n")
        sys.stdout.flush()

    def _fill_database(self) -> None:
        with contextlib.closing(sqlite3.connect(self._database)) as database, database:
            database.execute("CREATE TABLE checkouts (id INTEGER, day INTEGER, amount REAL, paid BOOL, shipped BOOL)")
            rows = ((number, number % 7, 10 + number % 90, number % 5 > 0, number < 450) for number in range(500))
            database.executemany("INSERT INTO checkouts VALUES (?, ?, ?, ?, ?)", rows)
            # As if an analyst had made them by hand: no DAG and no lineage knows of these.
            database.execute("CREATE VIEW open_orders AS SELECT id, amount FROM orders WHERE NOT shipped")
            database.execute("CREATE VIEW backlog AS SELECT SUM(amount) AS total FROM open_orders")

    def _progress(self, message: str) -> None:
        print(f"[{time.monotonic() - self._started:4.0f} s] {message}", file=sys.stderr, flush=True)
