"""For each line of arguments on standard input, runs the safe drop in a fresh process that a test can kill."""

import gc
import json
import os
import sys

from tests.drops.running import drop

drop(dry_run=True, evidence="views")  # Everything is now imported, and no fork pays for that.
gc.freeze()
for line in sys.stdin:
    if not (pid := os.fork()):
        try:
            drop(**json.loads(line))
        finally:
            os._exit(0)
    print(pid, file=sys.stderr, flush=True)
    print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), file=sys.stderr, flush=True)
os._exit(0)  # Unloading Airflow takes a second.
