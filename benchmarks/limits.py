"""Just past each stated limit, the refusal is quick and clear. Every command runs under 2 GB and 60 s."""

import json
import os
import tempfile
from pathlib import Path

from benchmarks import graphs
from benchmarks.harness import COMMAND, Row, emulator_process, print_table, run_process

CAPPED = ("timeout", "60", "prlimit", f"--data={2 * 2**30}", *COMMAND)
AUDIT = ("impact", "--evidence=lineage")


def event(**more):
    run = {"eventType": "COMPLETE", "eventTime": "2027-01-01T00:00:00Z", "run": {"runId": "r"}}
    return json.dumps(run | {"job": {"namespace": "n", "name": "j"}} | more)


def datasets(prefix, count):
    return [{"namespace": "custom", "name": f"{prefix}{number}"} for number in range(count)]


def cases(file):
    """Yield the input in words, the command, the exit status, and words that its message must hold."""
    yield "a script of 17 MB", ["changes", file("SELECT 1;" * 1_900_000)], 2, "Split it"
    yield "blocks 10,000 deep", ["changes", file(f"{'BEGIN ' * 10_000}DROP TABLE d.t;{' END;' * 10_000}")], 3, "200"
    drops = "".join(f"DROP TABLE p.d.t{number};" for number in range(50_001))
    yield "50,001 targets", [*AUDIT, "--sql", file(drops)], 2, "Split the step"
    yield "a name of 5,000 characters", [*AUDIT, f"custom:{'x' * 5000}"], 2, "4,000"
    yield "a waiver file of 2 MB", [*AUDIT, "p.d.t", "--waivers", file("# padding\n" * 200_000)], 2, "1 MB"
    yield "an event of 140 MB", ["emit", file(event(padding="x" * 140 * 2**20))], 2, "64 MB"
    yield "JSON 100,000 deep", ["emit", file(f'{{"run": {"[" * 100_000}{"]" * 100_000}}}')], 2, "line 1"
    many = event(inputs=datasets("in", 1001), outputs=datasets("out", 1000))
    yield "an event of 1,001,000 links", ["emit", file(many)], 2, "1,000,000"
    rows = "".join(f"p.d.a,x,p.d.b,c{number}\n" for number in range(1_000_001))
    header = "source,source_field,target,target_field\n"
    yield "1,000,001 rows", ["import-fields", file(header + rows)], 2, "1,000,000"
    yield "a file of 600 MB", ["import-fields", file(header, 600 * 2**20)], 2, "512"
    yield "a receipt of 300 MB", ["restore", file("{}", 300 * 2**20)], 2, "256"
    os.environ["AIRFLOW__DATAPLEX_LINEAGE__MAX_NODES"] = "5000"
    yield "a hub of 50,000, with `max_nodes` 5,000", ["trace", graphs.table(0)], 3, "max_nodes"
    graphs.control(os.environ["DATAPLEX_LINEAGE_EMULATOR_HOST"], "faults", {"hang": True})
    yield "a hung service, with `--timeout 2`", [*AUDIT, "p.d.t", "--timeout=2"], 3, "audit_timeout"


def measure():
    with emulator_process() as host, tempfile.TemporaryDirectory() as folder:
        graphs.load_tables(host, graphs.hub(50_000))
        os.environ.update(
            AIRFLOW__DATAPLEX_LINEAGE__PROJECT_ID="test-project", AIRFLOW__DATAPLEX_LINEAGE__LOCATION="us"
        )

        def file(text, size=None):
            path = Path(folder, "input")
            path.write_text(text)
            os.truncate(path, size or len(text))
            return str(path)

        for given, words, status, message in cases(file):
            done = run_process(*CAPPED, *words)
            assert (done.status, message in done.output) == (status, True), (given, done.status, done.output[-500:])
            yield Row(f"`{words[0]}`", given, f"exit {status} in {done}")


if __name__ == "__main__":
    print_table(measure())
