"""Senders that are killed at random and replayers that compete with them, against a service that fails and stops.

The test runs a small case and the benchmark a large one. Run as a module, this is the fork server of one sender.
"""

import contextlib
import logging
import os
import random
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from tests.delivery.control import control
from tests.delivery.events import age, event, transport

EVENTS_A_FORK = 25
REPLAY = [sys.executable, "-m", "airflow_dataplex_lineage.cli", "replay"]


def run(events, *, senders, replayers, stop, start):
    """Emit events 0 to `events`, replay, and return the number of kills. `stop` and `start` make the outage."""
    spool = os.environ["AIRFLOW__DATAPLEX_LINEAGE__SPOOL"]
    faults = {"error_rate": 0.2, "lost_reply_rate": 0.05}
    control("faults", faults)
    root, done = Path(__file__).parents[2], threading.Event()
    words = [[sys.executable, "-m", __name__, *map(str, (first, events, senders))] for first in range(senders)]
    processes = [subprocess.Popen(each, cwd=root, stdout=subprocess.PIPE, text=True) for each in words]

    def keep_replaying():
        while not done.wait(0.5):
            subprocess.run(REPLAY, capture_output=True)

    threads = [threading.Thread(target=keep_replaying) for _ in range(replayers)]
    for thread in threads:
        thread.start()
    try:
        while control("stats")["accepted_events"] < events // 4 and any(each.poll() is None for each in processes):
            time.sleep(0.05)
        stop()
        time.sleep(1.5)
        start()
        with contextlib.suppress(FileNotFoundError):
            age(spool)
        kills = sum(int(process.communicate()[0]) for process in processes)
    finally:
        done.set()
        for thread in threads:
            thread.join()
    for _ in range(3):
        if subprocess.run(REPLAY, capture_output=True).returncode == 0:
            break
    return kills


def emit_in_forks(numbers, chance):
    """Emit each event exactly once, in forks of which about half are killed somewhere after a save."""
    kills = 0
    while numbers:
        reader, writer = os.pipe()
        doomed, delay = chance.randrange(2 * EVENTS_A_FORK), chance.uniform(0, 0.004)
        if not (child := os.fork()):
            _emit(numbers[:EVENTS_A_FORK], writer, doomed, delay)
        os.close(writer)
        kills += os.WIFSIGNALED(os.waitpid(child, 0)[1])
        with os.fdopen(reader, "rb") as begun:
            numbers = numbers[len(begun.read()) :]
    return kills


def _emit(numbers, begun, doomed, delay):
    armed = []

    def kill_after_the_save(name, arguments):
        # A save ends by renaming its draft.
        if armed and name == "os.rename" and str(arguments[1]).endswith(".jsonl"):
            armed.clear()
            threading.Thread(target=_kill_once_saved, args=(Path(arguments[0]), delay)).start()

    sys.addaudithook(kill_after_the_save)
    for position, number in enumerate(numbers):
        os.write(begun, b".")
        if position == doomed:
            armed.append(True)
        transport(send_timeout=2.5).emit(event(number))
        if position == doomed:
            time.sleep(1)
            break
    os._exit(0)


def _kill_once_saved(draft, delay):
    while draft.exists():
        time.sleep(0)
    time.sleep(delay)
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    logging.disable()
    first, end, step = map(int, sys.argv[1:])
    print(emit_in_forks(range(first, end, step), random.Random(first)))
