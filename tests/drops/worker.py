"""For each line of arguments on standard input, runs the safe drop in a fresh process that a test can kill."""

import json
import os
import sys

import airflow_dataplex_lineage.drops.drop
import airflow_dataplex_lineage.impact.warehouse
import airflow_dataplex_lineage.task_audit  # noqa: F401 - Imported once here, and not in every fork.
from tests.drops.running import drop

for line in sys.stdin:
    if not (pid := os.fork()):
        try:
            drop(**json.loads(line))
        finally:
            os._exit(0)
    print(pid, file=sys.stderr, flush=True)
    print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), file=sys.stderr, flush=True)
