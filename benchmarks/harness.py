"""What every benchmark shares: a result row, a stopwatch, a memory gauge and an emulator in its own process."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

T = TypeVar("T")
COMMAND = [sys.executable, "-m", "airflow_dataplex_lineage.cli"]


class Row(NamedTuple):
    """One line of the table. ``peer`` is what the usual alternative took in the same run."""

    interface: str
    input: str
    ours: str
    peer: str = ""


class Finished(NamedTuple):
    """What a command printed, and what it cost."""

    status: int
    output: str
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{duration(self.seconds)}, {self.megabytes:,.0f} MB"


def duration(seconds: float) -> str:
    return f"{seconds:,.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def timed(work: Callable[[], T]) -> tuple[float, T]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def run_process(*words: str) -> Finished:
    """Run a program to its end, and measure its wall time and peak memory."""
    with tempfile.NamedTemporaryFile("r") as peak:
        # A child forked from here would inherit this process's peak, so a fresh, small one starts it.
        launcher = (
            "import resource, subprocess, sys, time; t = time.perf_counter(); s = subprocess.call(sys.argv[2:]); "
            "print(time.perf_counter() - t, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, "
            "file=open(sys.argv[1], 'w')); sys.exit(s)"
        )
        done = subprocess.run([sys.executable, "-S", "-c", launcher, peak.name, *words], capture_output=True, text=True)
        seconds, kilobytes = map(float, peak.read().split())
    return Finished(
        done.returncode,
        done.stdout + done.stderr * (done.returncode == 2 or not done.stdout),
        seconds,
        kilobytes / 1024,
    )


@contextlib.contextmanager
def emulator_process(*options: str) -> Iterator[str]:
    """Serve the emulator from another process, point this one at it with an empty Airflow home, and yield its host."""
    before = os.environ.copy()
    server = subprocess.Popen([*COMMAND, "emulator", "--port", "0", *options], stdout=subprocess.PIPE, text=True)
    try:
        host = re.findall(r"127\.0\.0\.1:\d+", server.stdout.readline())[0]
        with tempfile.TemporaryDirectory() as home:
            os.environ.update(DATAPLEX_LINEAGE_EMULATOR_HOST=host, AIRFLOW_HOME=home)
            yield host
    finally:
        server.terminate()
        server.wait()
        os.environ.clear()
        os.environ.update(before)


def print_table(rows: Iterable[Row]) -> None:
    """Print rows as Markdown, each as soon as it is measured."""
    print("| Interface | Input | Ours | Peer |\n|---|---|---|---|", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
