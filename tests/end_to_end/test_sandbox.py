"""The scratch Airflow that the demo and the tests run has no login, so it must never outlive its owner."""

import socket
import subprocess
import sys
import time

OWNER = """
import sys, time
from pathlib import Path
from airflow_dataplex_lineage.demo.sandbox import Sandbox
sandbox = Sandbox(Path(sys.argv[1]), {})
with sandbox.start(["-m", "http.server", "--bind", "127.0.0.1", str(sandbox.port)]) as server:
    sandbox.wait_for(sandbox.is_serving, "starting", [server])
    print(sandbox.port, flush=True)
    time.sleep(100)
"""


def test_a_server_stops_when_the_process_that_started_it_is_killed(tmp_path):
    with subprocess.Popen([sys.executable, "-c", OWNER, tmp_path], stdout=subprocess.PIPE) as owner:
        port = int(owner.stdout.readline())
        owner.kill()

    def is_serving():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    end = time.monotonic() + 30
    while is_serving() and time.monotonic() < end:
        time.sleep(0.05)
    assert not is_serving()
