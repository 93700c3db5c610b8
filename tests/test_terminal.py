"""The command as a real process: odd standard streams, replies that never end, and Ctrl-C."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.delivery.events import event, stored
from tests.support.gateway import Gateway, Spoiled

COMMAND = [sys.executable, "-m", "airflow_dataplex_lineage.cli"]
IMPACT = [*COMMAND, "impact", "p.d.orders", "--evidence", "lineage"]


@pytest.fixture
def blocked(lineage_emulator):
    lineage_emulator.add_links([("p.d.orders", "p.d.订单é")])


@pytest.mark.usefixtures("blocked")
def test_a_narrow_encoding_still_gets_the_report_and_documents_stay_utf_8():
    def run(*words):
        return subprocess.run(words, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})

    text, document, tree = run(*IMPACT), run(*IMPACT, "--format", "json"), run(*COMMAND, "trace", "p.d.orders")
    assert (text.returncode, text.stderr, r"\u8ba2\u5355é" in text.stdout.decode("cp1252")) == (1, b"", True)
    assert "订单é" in json.loads(document.stdout)["consumers"][0]["name"]
    assert (tree.returncode, b"`- " in tree.stdout) == (0, True)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.usefixtures("blocked")
@pytest.mark.parametrize(
    ("redirect", "table", "status", "lines"),
    [
        (">/dev/full", "orders", 1, 1),
        (">&-", "orders", 1, 1),
        (">/dev/full", "unused", 3, 1),
        (">&- 2>&-", "orders", 1, 0),
    ],
)
def test_a_full_or_closed_output_gives_one_line_and_keeps_a_block_s_status(redirect, table, status, lines):
    words = [word.replace("orders", table) for word in IMPACT]
    done = subprocess.run(["sh", "-c", f'exec "$@" {redirect}', "sh", *words], capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (status, lines), done.stderr


@pytest.fixture
def dripping(lineage_emulator, monkeypatch):
    """The streaming search is missing, and every other reply arrives one byte at a time, for minutes."""
    lineage_emulator.faults.no_streaming = True
    endless = Spoiled(body=b" " * 10_000, drip=0.05)
    with Gateway(lineage_emulator.host, lambda verb, path: None if "Streaming" in path else endless) as gateway:
        monkeypatch.setenv("DATAPLEX_LINEAGE_EMULATOR_HOST", gateway.host)
        yield gateway


def test_the_timeout_ends_the_process(dripping):
    done = subprocess.run([*IMPACT, "--timeout", "1", "--format", "json"], capture_output=True, timeout=30)
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (3, "unknown")


def interrupt(words, ready):
    with subprocess.Popen(
        words, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        try:
            while not ready() and process.poll() is None:
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            assert (process.wait(10), process.stderr.read().count(b"Traceback")) == (130, 0)
        finally:
            process.kill()


def test_ctrl_c_ends_an_audit(dripping):
    interrupt(IMPACT, lambda: any(":searchLinks" in path for _, path, _ in dripping.seen) and not time.sleep(1))


def test_ctrl_c_ends_an_emit_and_saves_what_it_had_read(dripping, tmp_path):
    (tmp_path / "events.jsonl").write_text("\n".join(json.dumps(event(number)) for number in range(40)))
    interrupt([*COMMAND, "emit", tmp_path / "events.jsonl"], lambda: len(dripping.seen) >= 32 and not time.sleep(0.3))
    assert len(stored(os.environ["AIRFLOW__DATAPLEX_LINEAGE__SPOOL"])) == 40
