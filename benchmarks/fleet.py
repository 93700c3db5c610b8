"""Real Airflow 3 on Celery with two workers, PostgreSQL and BigQuery, while the lineage service and a worker fail.

    pip install -e '.[fleet]'   # and Debian's postgresql and redis-server
    python -m benchmarks.fleet [DAGS]

It starts everything on loopback, stops it again, and fails unless no link is lost, no table in use is dropped, and
no ordinary clean-up is stopped. The state and the spool are in a bucket.
"""

import collections
import contextlib
import itertools
import json
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from airflow_dataplex_lineage.demo.sandbox import Sandbox
from benchmarks.graphs import control
from benchmarks.harness import COMMAND, Row, duration, print_table
from tests.support.bigquery.stand_in import BigQueryStandIn
from tests.support.gcs import CloudStorage
from tests.support.postgres import Database, find_programs, serve_postgres

STEPS = 3
SYSTEMS = ("postgres", "bigquery")
PHASE_SECONDS = 15
MOST_SECONDS = 2400
CALM = {"hang": False, "quota_per_minute": None, "error_rate": 0.0, "lost_reply_rate": 0.0}
# None stands for a killed emulator.
PHASES = [CALM, None, CALM, {"hang": True}, CALM, {"quota_per_minute": 5}, {"error_rate": 0.2, "lost_reply_rate": 0.1}]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def kill_tree(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        for member in [parent, *parent.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


class Service:
    """The emulator on a file, so that it survives being killed."""

    def __init__(self, database):
        self.host = f"127.0.0.1:{(port := free_port())}"
        self.command = [*COMMAND, "emulator", "--port", str(port), "--database", database, "--latency", "0.03"]
        self.process = None
        self.kills = 0

    def enter(self, faults):
        if faults is None:
            self.stop()
            self.kills += 1
            return
        if not self.process:
            self.process = subprocess.Popen(self.command, stdout=subprocess.PIPE)
            self.process.stdout.readline()
        control(self.host, "faults", CALM | faults)

    def stop(self):
        if self.process:
            kill_tree(self.process)
        self.process = None


def configure(home, shops, service, metadata, warehouse, redis_port, others):
    airflow = Sandbox(
        home,
        {
            **others,
            "AIRFLOW__DATAPLEX_LINEAGE__GUARD": "enforce",
            "AIRFLOW__DATAPLEX_LINEAGE__STATE": "gs://fleet/state",
            "FLEET_SHOPS": str(shops),
            "FLEET_STEPS": str(STEPS),
            "DATAPLEX_LINEAGE_EMULATOR_HOST": service.host,
            "AIRFLOW_CONN_WAREHOUSE": warehouse.uri,
            "AIRFLOW__DATAPLEX_LINEAGE__PROJECT_ID": "test-project",
            "AIRFLOW__DATAPLEX_LINEAGE__LOCATION": "us",
            "AIRFLOW__DATAPLEX_LINEAGE__AUDIT_TIMEOUT": "30",
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": metadata.uri.replace("postgres:", "postgresql+psycopg2:", 1),
            "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
            "AIRFLOW__CORE__PARALLELISM": "5",
            "AIRFLOW__CELERY__BROKER_URL": f"redis://127.0.0.1:{redis_port}/0",
            "AIRFLOW__CELERY__WORKER_CONCURRENCY": "2",
            "AIRFLOW__CELERY__SYNC_PARALLELISM": "1",
            "AIRFLOW__CELERY__OPERATION_TIMEOUT": "30",
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
            # So that the tasks of the killed worker come back within the run.
            "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "60",
            "AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT": "90",
            "AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT_CHECK_INTERVAL": "20",
        },
    )
    shutil.copy(Path(__file__).with_name("fleet_dags.py"), airflow.dags)
    airflow.run("db", "migrate")
    return airflow


def run_in_chaos(airflow, stack, service, metadata, shops):
    def start(*words):
        process = stack.enter_context(airflow.start(["-m", "airflow", *words]))
        stack.callback(kill_tree, process)
        return process

    def worker(name):
        return start("celery", "worker", "--skip-serve-logs", "-H", name, "--pid", str(airflow.home / f"{name}.pid"))

    def count(table, states):
        return metadata.run(f"SELECT COUNT(*) FROM {table} WHERE state IN ({states})")[0][0]

    airflow.wait_for(airflow.is_serving, "starting", [stack.enter_context(airflow.web_server())])
    start("dag-processor"), start("scheduler", "--skip-serve-logs"), worker("steady")
    doomed, started = worker("doomed"), time.monotonic()
    phases = itertools.cycle(PHASES)
    while True:
        faults = next(phases)
        service.enter(faults)
        time.sleep(PHASE_SECONDS)
        done = count("task_instance", "'success', 'failed'")
        print(f"{time.monotonic() - started:5.0f} s: {done} tries ended; the last phase was {faults}", file=sys.stderr)
        if doomed and done > shops * STEPS:
            kill_tree(doomed)
            doomed = None
            worker("replacement")
        if count("dag_run", "'success', 'failed'") == shops:
            assert not doomed, "the run ended before a worker was killed"
            return time.monotonic() - started
        assert time.monotonic() - started < MOST_SECONDS, airflow.log.read_text()[-3000:]


def check_outcome(airflow, service, metadata, warehouse, bigquery, shops):
    service.enter(CALM)
    done = subprocess.run([*COMMAND, "replay", "--format", "json"], env=airflow.environment, capture_output=True)
    assert done.returncode == 0, done.stderr
    chains = [[f"shop{shop}_{table}" for table in ("stage", *_chain())] for shop in range(shops)]
    namings = (warehouse.fqn, "bigquery:test-project.raw.{}".format)
    expected = {(fqn(a), fqn(b)) for fqn in namings for chain in chains for a, b in itertools.pairwise(chain)}
    links = {tuple(link) for link in control(service.host, "links")["links"]}
    rows = metadata.run("SELECT dag_id, task_id, state, try_number FROM task_instance ORDER BY try_number")
    tasks = {(dag, task): (re.sub(r"^[a-z]+_|\d", "", task), state, tries) for dag, task, state, tries in rows}
    ended = collections.Counter(task[:2] for task in tasks.values())
    retried = collections.Counter(kind for kind, _, tries in tasks.values() if tries > 1)
    logs = "".join(file.read_text(errors="replace") for file in airflow.home.glob("logs/dag_id=*/**/*.log"))
    outcomes = collections.Counter(re.findall(r"Dataplex lineage: \w+ event of \S+ \([^)]*\): (\w+)", logs))

    assert expected <= links, expected - links
    kept = {table for chain in chains for table in chain[1:]}
    drops = {task: state for task, state in tasks.items() if state[0] in ("clean", "drop_used", "drop_unused")}
    assert warehouse.tables() == kept, (warehouse.tables() ^ kept, drops)
    assert {
        table for table in [*_tables(shops), *itertools.chain(*chains)] if bigquery.exists(f"test-project.raw.{table}")
    } == kept
    each = shops * len(SYSTEMS)
    succeeding = {(kind, "success"): each for kind in ("make", "load", "clean", "drop_unused")}
    assert ended == {("build", "success"): each * STEPS, ("drop_used", "failed"): each, **succeeding}, ended
    ordinary_retries = retried["build"] + retried["load"] + retried["make"]
    assert ordinary_retries <= 3, "only what the killed worker held may run twice"
    yield "task events", ", ".join(f"{number:,} {outcome}" for outcome, number in outcomes.most_common())
    yield "final `replay`", f"{json.loads(done.stdout)['sent']:,} events were still waiting"
    yield "links", f"all {len(expected):,} arrived"
    yield "building tasks", f"all {each * (STEPS + 2)} succeeded; {ordinary_retries} ran twice"
    yield "drops of a table in use", f"all {each} stopped"
    yield "clean-ups and unused tables", f"all {each * 2} dropped"
    yield "drops that needed a retry", str(retried["drop_used"] + retried["drop_unused"] + retried["clean"])


def _chain():
    return [f"t{step}" for step in range(STEPS + 1)]


def _tables(shops):
    return [f"shop{shop}_{table}" for shop in range(shops) for table in ("old", *_chain())]


def measure(shops=12):
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        port, redis_port = stack.enter_context(serve_postgres(find_programs())), free_port()
        redis = ["redis-server", "--bind", "127.0.0.1", "--port", str(redis_port), "--save", ""]
        stack.callback(kill_tree, subprocess.Popen(redis, cwd=home, stdout=subprocess.DEVNULL))
        metadata, warehouse = Database(port, "postgres"), Database(port, "warehouse")
        metadata.run("CREATE DATABASE warehouse")
        warehouse.run(";".join(f"CREATE TABLE {name} AS SELECT 1 AS id" for name in _tables(shops)))
        bigquery, storage = stack.enter_context(BigQueryStandIn()), stack.enter_context(CloudStorage("fleet"))
        for name in _tables(shops):
            bigquery.table(f"test-project.raw.{name}", "id INT64", [(1,)], days_ago=30)
        others = bigquery.environment | {"STORAGE_EMULATOR_HOST": storage.url}
        service = Service(str(home / "lineage.db"))
        stack.callback(service.stop)
        airflow = configure(home, shops, service, metadata, warehouse, redis_port, others)
        seconds = run_in_chaos(airflow, stack, service, metadata, shops)
        tasks = shops * len(SYSTEMS) * (STEPS + 5)
        ran = f"{tasks} tasks in {duration(seconds)}; the emulator was killed {service.kills} times"
        for what, outcome in [("run", ran), *check_outcome(airflow, service, metadata, warehouse, bigquery, shops)]:
            yield Row("Fleet", what, outcome)


if __name__ == "__main__":
    print_table(measure(*map(int, sys.argv[1:])))
