"""What an event costs a task, what an outage costs, and how fast a backlog goes, beside the stock transport."""

from __future__ import annotations

import compileall
import contextlib
import gc
import json
import logging
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import airflow_dataplex_lineage
from benchmarks.harness import COMMAND, Row, duration, emulator_process, print_table, run_process, timed
from tests.delivery.control import control

OURS = "airflow_dataplex_lineage.transport.DataplexLineageTransport"
FORKS = 9
LATENCY = 0.03
SPOOL = "AIRFLOW__DATAPLEX_LINEAGE__SPOOL"


def measure() -> Iterator[Row]:
    yield from _in_a_task()
    yield from _bulk()
    yield from _quota()
    yield from _large_spool()
    yield from _bucket_backlog()
    yield from _chaos()


def _in_a_task() -> Iterator[Row]:
    """Both transports use TLS, a full list of CAs and the same key. Ours also fetches its token over TLS."""
    import certifi

    from tests.support.gateway import Certificate, Gateway
    from tests.support.tokens import TokenEndpoint

    # pip compiles what it installs, as it did for the stock transport's libraries.
    compileall.compile_dir(Path(airflow_dataplex_lineage.__file__).parent, quiet=2)
    with _service() as folder, TokenEndpoint(folder) as tokens:
        certificate, bundle = Certificate(folder), folder / "bundle.pem"
        bundle.write_bytes(Path(certifi.where()).read_bytes() + certificate.chain.read_bytes())
        with (
            Gateway(os.environ["DATAPLEX_LINEAGE_EMULATOR_HOST"], certificate=certificate) as service,
            Gateway(tokens.key["token_uri"].removesuffix("/token"), certificate=certificate) as token_service,
            _stock_service(0, str(certificate.key), str(certificate.chain)) as stock,
        ):
            tokens.key_file.write_text(json.dumps(tokens.key | {"token_uri": f"https://{token_service.host}/token"}))
            os.environ.update(
                REQUESTS_CA_BUNDLE=str(bundle),
                GRPC_DEFAULT_SSL_ROOTS_FILE_PATH=str(bundle),
                GOOGLE_APPLICATION_CREDENTIALS=str(tokens.key_file),
                AIRFLOW_CONN_MINE=tokens.airflow_connection,
                no_proxy="*",
            )
            with _child("task", service.host, stock) as task:
                yield from (Row(*json.loads(line)) for line in task.stdout if line.startswith('["'))
        assert task.returncode == 0


@contextlib.contextmanager
def _service(*options: str) -> Iterator[Path]:
    with emulator_process(*options), tempfile.TemporaryDirectory() as folder:
        os.environ.update(
            {
                "NO_GCE_CHECK": "true",
                "AIRFLOW__DATAPLEX_LINEAGE__PROJECT_ID": "test-project",
                "AIRFLOW__DATAPLEX_LINEAGE__LOCATION": "us",
                SPOOL: f"{folder}/spool",
            }
        )
        yield Path(folder)


def _child(*words: str) -> subprocess.Popen[str]:
    return subprocess.Popen([sys.executable, "-m", "benchmarks.delivery", *words], stdout=subprocess.PIPE, text=True)


# The stock transport speaks gRPC, so it gets a stand-in that takes every event and stores nothing.


@contextlib.contextmanager
def _stock_service(latency: float, *key_and_certificate: str) -> Iterator[str]:
    with _child("grpc", str(latency), *key_and_certificate) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def _serve_grpc(latency: str, *key_and_certificate: str) -> None:
    from concurrent.futures import ThreadPoolExecutor

    import grpc

    take = grpc.unary_unary_rpc_method_handler(lambda request, context: time.sleep(float(latency)) or b"")
    methods = {"ProcessOpenLineageRunEvent": take}
    handler = grpc.method_handlers_generic_handler("google.cloud.datacatalog.lineage.v1.Lineage", methods)
    server = grpc.server(ThreadPoolExecutor(4), [handler])
    if key_and_certificate:
        pair = tuple(Path(file).read_bytes() for file in key_and_certificate)
        port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair]))
    else:
        port = server.add_insecure_port("127.0.0.1:0")
    print(f"127.0.0.1:{port}", flush=True)
    server.start()
    server.wait_for_termination()


def _stock_client(host: str, key_file: str | None = None) -> Any:
    """The stock transport has no endpoint option, so it is handed the client that it would build, on loopback."""
    import grpc
    from google.cloud.datacatalog_lineage_v1 import LineageClient
    from google.oauth2 import service_account
    from openlineage.client import OpenLineageClient

    client = OpenLineageClient(config={"transport": {"type": "gcplineage", "project_id": "test-project"}})
    if key_file:  # It signs a token of its own, and so calls no token endpoint.
        # Newer releases of google-auth would also ask Google about the account, in the background.
        service_account.Credentials._is_regional_access_boundary_lookup_required = lambda self: False
        credentials = service_account.Credentials.from_service_account_file(key_file)
        client.transport.client = LineageClient(credentials=credentials, client_options={"api_endpoint": host})
    else:
        channel = grpc.insecure_channel(host)
        client.transport.client = LineageClient(transport=LineageClient.get_transport_class("grpc")(channel=channel))
    return client


def _task_event(columns: int = 0) -> Any:
    """An event like a task's: about 5 kB, or 160 kB with 1,000 columns."""
    from openlineage.client import event_v2
    from openlineage.client.facet_v2 import column_lineage_dataset as lineage
    from openlineage.client.facet_v2 import parent_run, schema_dataset, sql_job

    names = [f"column_{number}" for number in range(columns)]
    facets = {
        "schema": schema_dataset.SchemaDatasetFacet([schema_dataset.SchemaDatasetFacetFields(n, "INT") for n in names]),
        "columnLineage": lineage.ColumnLineageDatasetFacet(
            {name: lineage.Fields([lineage.InputField("bigquery", "shop.raw.orders", name)]) for name in names}
        ),
    }
    parent = parent_run.ParentRunFacet(parent_run.Run(str(uuid.uuid4())), parent_run.Job("airflow", "shop"))
    airflow = {"task": {f"attribute_{number}": f"value of {number}" for number in range(100)}}
    return event_v2.RunEvent(
        eventType=event_v2.RunState.COMPLETE,
        eventTime="2027-01-01T03:00:01Z",
        run=event_v2.Run(str(uuid.uuid4()), {"parent": parent, "airflow": airflow}),
        job=event_v2.Job("airflow", "shop.load", {"sql": sql_job.SQLJobFacet("select 1 " * 40)}),
        inputs=[event_v2.InputDataset("bigquery", "shop.raw.orders")],
        outputs=[event_v2.OutputDataset("bigquery", "shop.mart.revenue", facets)],
    )


def _in_fork(build: Callable[[], Any], event: Any) -> tuple[float, float]:
    """Return the wait for a fork that builds a client and emits, as Airflow's listener does, and its CPU time."""
    started = time.perf_counter()
    if not (child := os.fork()):
        status = 1
        try:
            build().emit(event)
            status = 0
        finally:
            os._exit(status)
    _, status, usage = os.wait4(child, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime


def _only_loopback(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        raise RuntimeError(f"The benchmark tried to reach {arguments[0]}.")


def _be_a_task(service: str, stock: str) -> None:
    """Hold what a running task holds, and none of what either transport needs beyond that."""
    sys.addaudithook(_only_loopback)
    with contextlib.suppress(ImportError):
        import airflow.sdk.execution_time.supervisor  # A task is forked from it.
    import airflow.providers.openlineage.plugins.listener  # noqa: F401
    import grpc  # noqa: F401
    from openlineage.client import OpenLineageClient

    logging.disable()
    gc.collect()  # Otherwise a full collection that is nearly due falls on whichever fork allocates more.

    def ours(**config: str) -> Callable[[], Any]:
        def build() -> Any:
            del os.environ["DATAPLEX_LINEAGE_EMULATOR_HOST"]
            return OpenLineageClient(config={"transport": {"type": OURS, "endpoint": service, **config}})

        return build

    def theirs() -> Any:
        return _stock_client(stock, os.environ["GOOGLE_APPLICATION_CREDENTIALS"])

    def report(what: str, *figures: str) -> None:
        print(json.dumps(["Transport, in a task's fork", what, *figures]), flush=True)

    def compare(what: str, build: Callable[[], Any], columns: int = 0) -> None:
        before = control("stats")["accepted_events"]
        times = [[_in_fork(each, _task_event(columns=columns)) for each in (build, theirs)] for _ in range(FORKS)]
        assert control("stats")["accepted_events"] - before == FORKS
        for index, clock in enumerate(("wait", "CPU")):
            mine, peer = (statistics.median(pair[side][index] for pair in times) for side in (0, 1))
            report(f"{what}: {clock}", f"{duration(mine)} ({mine / peer:.2f}x)", duration(peer))

    compare("5 kB event, TLS and a token", ours())
    compare("5 kB event, with `gcp_conn_id`", ours(gcp_conn_id="mine"))
    compare("1,000 columns, TLS and a token", ours(), columns=1000)
    control("faults", {"hang": True})
    first, *later = (_in_fork(ours(), _task_event())[0] for _ in range(1 + FORKS))
    report("a hung service", f"{duration(first)}, then {duration(statistics.median(later))} each", "")
    control("faults", {"hang": False})
    time.sleep(5)
    control("faults", {"error_rate": 1})
    for _ in range(FORKS):
        _in_fork(ours(), _task_event())
    before, ended = control("stats")["accepted_events"], time.perf_counter()
    control("faults", {"error_rate": 0})
    while control("stats")["accepted_events"] == before:
        _in_fork(ours(), _task_event())
    report("from the end of an outage (HTTP 503) to the next event sent", duration(time.perf_counter() - ended), "")


def _write_events(file: Path, numbers: range) -> str:
    from tests.delivery.events import event

    airflow = {"task": {f"attribute_{number}": f"value of {number}" for number in range(130)}}
    with file.open("w") as lines:
        for number in numbers:
            print(json.dumps(event(number, run_facets={"airflow": airflow})), file=lines)
    return str(file)


def _spool_events(file: str) -> None:
    control("faults", {"disabled_reason": "SERVICE_DISABLED"})
    assert run_process(*COMMAND, "emit", file).status == 3
    control("faults", {"disabled_reason": ""})


def _bulk() -> Iterator[Row]:
    with _service("--latency", str(LATENCY)) as folder, _stock_service(LATENCY) as stock:
        client, events = _stock_client(stock), [_task_event() for _ in range(101)]
        client.emit(events.pop())
        peer = len(events) / timed(lambda: [client.emit(event) for event in events])[0]
        first = 0
        for command in ("emit", "replay"):
            for size in (1000, 5000):
                file = _write_events(folder / "events.jsonl", range(first, first := first + size))
                if command == "replay":
                    _spool_events(file)
                done = run_process(*COMMAND, command, *([file] if command == "emit" else []))
                assert (done.status, control("stats")["accepted_events"]) == (0, first), done.output
                rate = size / done.seconds
                ours = f"{rate:,.0f} a second ({rate / peer:.1f}x), {done.megabytes:.0f} MB"
                yield Row(f"`{command}`", f"{size:,} events, 30 ms latency", ours, f"{peer:.0f} a second")


def _quota() -> Iterator[Row]:
    """The service allows 1,000 events a minute, and we are not told so."""
    with _service("--latency", str(LATENCY), "--quota") as folder:
        done = run_process(*COMMAND, "emit", _write_events(folder / "events.jsonl", range(1900)))
        stats = control("stats")
        assert (done.status, stats["accepted_events"]) == (0, 1900), done.output
        ours = f"{duration(done.seconds)} (the quota needs 60 s), {stats['statuses'].get('429', 0)} calls refused"
        yield Row("`emit`", "1,900 events, a quota of 1,000 a minute", ours)


def _large_spool() -> Iterator[Row]:
    from airflow_dataplex_lineage.api.deadline import Deadline
    from airflow_dataplex_lineage.delivery.prepare import prepare
    from airflow_dataplex_lineage.delivery.spool import Spool
    from tests.delivery.events import connection, event, pending, table, transport

    with _service():
        client = connection()
        spool = Spool(os.environ[SPOOL], client)
        for size, distinct in ((1000, 1000), (100_000, 5000)):
            shutil.rmtree(spool.where, ignore_errors=True)
            for number in range(size):
                tables = {"inputs": [table(f"in{number % distinct}")], "outputs": [table(f"out{number % distinct}")]}
                spool.save(prepare(event(number, **tables), client.settings).entries[0], Deadline(60))
            seconds, found = timed(pending)
            assert len(found) == distinct
            yield Row("The audit's read of the spool", f"{size:,} events, {distinct:,} links", duration(seconds))
            control("faults", {"disabled_reason": "SERVICE_DISABLED"})
            logging.disable()
            times = [timed(lambda: transport().emit(event(10**6)))[0] for _ in range(1 + FORKS)]
            logging.disable(logging.NOTSET)
            yield Row("Transport, in an outage", f"{size:,} events spooled", duration(statistics.median(times[1:])))


def _bucket_backlog() -> Iterator[Row]:
    from tests.delivery.events import event, fill, pending
    from tests.support.gcs import CloudStorage

    with _service(), CloudStorage("bucket") as gcs:
        os.environ["STORAGE_EMULATOR_HOST"] = gcs.url
        fill("gs://bucket/spool", *map(event, range(5000)))
        gcs.calls.clear()
        assert len(pending(spool="gs://bucket/spool")) == 5000
        yield Row("The audit's read of the spool", "5,000 different events in a bucket", f"{len(gcs.calls)} calls")


def _chaos() -> Iterator[Row]:
    from tests.delivery import chaos

    with _service():
        outage = {"stop": lambda: control("faults", {"error_rate": 1})}
        outage["start"] = lambda: control("faults", {"error_rate": 0.2})
        kills = chaos.run(10_000, senders=8, replayers=2, **outage)
        stats = control("stats")
        yield Row(
            "Transport and `replay`",
            f"10,000 events, 8 senders, 2 replayers, 20% errors, 5% lost replies, an outage, {kills} kills",
            f"{10_000 - stats['links']} missing, {stats['accepted_events'] - stats['links']} doubled",
        )


if __name__ == "__main__":
    if sys.argv[1:]:
        {"grpc": _serve_grpc, "task": _be_a_task}[sys.argv[1]](*sys.argv[2:])
    else:
        print_table(measure())
