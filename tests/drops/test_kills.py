"""Stopped between any two steps, a drop has lost nothing; a retry finishes it, and a restore brings the rows back."""

import contextlib
import itertools
import json
import os
import queue
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from airflow_dataplex_lineage.compat import AirflowFailException
from tests.drops.running import ROWS, drop, is_change, snapshot_of, stored_receipts

pytestmark = pytest.mark.airflow


class Scene:
    """A dataset with a table and its view, which goes, and a table elsewhere that loses a column."""

    def __init__(self, bigquery, name):
        self.bigquery, self.name = bigquery, name
        self.dataset, self.table, self.view, self.wide = (
            f"shop.{name}",
            f"shop.{name}.t",
            f"shop.{name}.v",
            f"shop.raw.{name}",
        )
        bigquery.table(self.table, rows=ROWS, days_ago=1)
        bigquery.table(self.wide, rows=ROWS, days_ago=1)
        bigquery.view(self.view, f"SELECT id FROM {self.table}", days_ago=1)
        targets = [f"bigquery:{self.dataset}", {"name": self.wide, "column": "email"}]
        self.arguments = {"targets": targets, "run_id": name, "backup_dataset": "shop.backups", "evidence": "views"}

    def what_is_gone(self):
        gone = {name for name in (self.dataset, self.table, self.view) if not self.bigquery.exists(name)}
        return gone | ({self.wide} if len(self.bigquery.rows(self.wide)[0]) == 1 else set())

    def check(self, command, states_seen):
        """Whatever is gone has its backup and receipt. From each new state, also retry and restore."""
        bigquery, gone = self.bigquery, self.what_is_gone()
        bigquery.heal()
        receipts = [receipt for receipt in stored_receipts() if receipt["task"]["run_id"] == self.name]
        saved = {entry["name"]: entry for receipt in receipts for entry in receipt["objects"]}
        for name in gone:
            entry = saved[f"bigquery:{name}"]
            assert bigquery.rows(snapshot_of(entry)) == ROWS if entry["kind"] == "table" else entry["definition"]
        has_backup = any(f"safe_drop_backup_{self.name}_t_" in sql for sql in bigquery.queries)
        state = (len(gone), has_backup, bool(receipts))
        if state not in states_seen:
            states_seen.add(state)
            self.retry_and_restore(command, gone)

    def retry_and_restore(self, command, gone):
        bigquery, expected = self.bigquery, {}
        for name in (self.table, self.wide):  # Any snapshot that is left over is now out of date.
            if name not in gone:
                bigquery.sql(f"INSERT INTO {name} VALUES (3, 'late')")
            expected[name] = ROWS if name in gone else [*ROWS, (3, "late")]
        receipt = drop(**self.arguments)
        assert len(self.what_is_gone()) == 4
        assert command("restore", receipt["path"]).status == 0
        assert {name: sorted(bigquery.rows(name)) for name in expected} == expected
        assert len(bigquery.rows(self.view)) == len(expected[self.table])


def test_losing_bigquery_at_any_request(shop, command):
    seen, requests = set(), shop.requests
    for step in itertools.chain([0, 8], itertools.count(16)):  # Its first requests only look.
        scene, last = Scene(shop, f"d{step}"), len(requests) + step
        shop.fail(lambda _, last=last: len(requests) > last, "invalid")
        with contextlib.suppress(AirflowFailException):
            drop(**scene.arguments)
            break
        scene.check(command, seen)
    assert {gone for gone, *_ in seen} == {0, 1, 2, 3}


def test_a_real_kill_just_before_and_just_after_each_change(shop, command):
    words, root = [sys.executable, "-m", "tests.drops.worker"], Path(__file__).parents[2]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    seen, pids = set(), queue.Queue()
    with subprocess.Popen(words, cwd=root, text=True, bufsize=1, **pipes) as worker:
        numbers = (int(line) for line in worker.stderr if re.fullmatch(r"-?\d+\n", line))
        # Two snapshots, three deletions and the column.
        for step, after in itertools.product(range(6), (False, True)):
            scene, count = Scene(shop, f"k{step}{after}"), itertools.count()

            def kill(request, step=step, count=count):
                if is_now := is_change(request) and next(count) == step:
                    os.kill(pids.get(timeout=60), signal.SIGKILL)
                return is_now

            shop.hang(kill, times=1, after=after)
            print(json.dumps(scene.arguments), file=worker.stdin)
            pids.put(next(numbers))
            assert next(numbers) == -signal.SIGKILL
            scene.check(command, seen)
    assert {gone for gone, *_ in seen} == {0, 1, 2, 3, 4}
