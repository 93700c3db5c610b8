"""Runs the drop tasks in this process, as tries of one task run."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

from airflow_dataplex_lineage.operators import BigQuerySafeDropOperator

ORDERS, VIEW = "shop.raw.orders", "shop.raw.latest"
ROWS = [(1, "a@example.com"), (2, "b@example.com")]


def context_of(run_id="run", xcoms=None):
    xcoms = {} if xcoms is None else xcoms
    ti = SimpleNamespace(run_id=run_id, map_index=-1, xcom_push=lambda key, value: xcoms.update({key: value}))
    return {"ti": ti, "run_id": run_id}


def drop(targets=ORDERS, *, run_id="run", xcoms=None, **arguments):
    return BigQuerySafeDropOperator(task_id="drop", targets=targets, **arguments).execute(context_of(run_id, xcoms))


def stored_receipts():
    folder = Path(os.environ["AIRFLOW__DATAPLEX_LINEAGE__RECEIPTS"])
    return [json.loads(file.read_text()) for file in sorted(folder.glob("drops/*/*.json"))]


def is_change(request):
    """Tell whether a request to the stand-in changes anything."""
    changes = request.sql.startswith(("CREATE", "ALTER", "UPDATE", "DROP"))
    return changes or request.method.endswith(
        (".delete", ".patch", ".setIamPolicy", "tables.insert", "datasets.insert")
    )


def changes(bigquery, start=0, stop=None):
    return [str(request).strip() for request in bigquery.requests[start:stop] if is_change(request)]


def snapshot_of(entry):
    return entry["snapshot"].removeprefix("bigquery:")


def meanwhile(bigquery, moment, action):
    """Do something once, just before the stand-in serves the first request whose text has `moment` in it."""
    pending = [action]

    def act(request):
        if pending and moment in str(request):
            pending.pop()()
        return False

    bigquery.fail(act)
