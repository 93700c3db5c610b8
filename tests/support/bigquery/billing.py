"""What a query bills. Job history is billed as a table that is partitioned by day: whole columns of whole days."""

import re
from datetime import datetime

from tests.support.bigquery.information_schema import JOB_COLUMNS

MINIMUM = 10 * 2**20
_JOBS_VIEW = re.compile(r"`?([\w.:-]+)`?\.`?region-([\w-]+)`?\.INFORMATION_SCHEMA\.(JOBS\w*)")
_TABLE_BYTES = "6 + strlen({0}.project_id) + strlen({0}.dataset_id) + strlen({0}.table_id)"
# The sizes that BigQuery documents: a string is 2 bytes and its UTF-8, a timestamp 8, a boolean 1, and NULL nothing.
_BYTES = {
    name: {"TIMESTAMPTZ": f"if({name} IS NULL, 0, 8)", "BOOLEAN": "1"}.get(kind, f"2 + strlen({name})")
    for name, kind in JOB_COLUMNS.items()
} | {
    "error_result": "4 + strlen(error_result.reason) + strlen(error_result.message)",
    "destination_table": _TABLE_BYTES.format("destination_table"),
    "referenced_tables": f"list_sum([{_TABLE_BYTES.format('t')} FOR t IN referenced_tables])",
    "labels": "list_sum([4 + strlen(l.key) + strlen(l.value) FOR l IN labels])",
}


class Billing:
    def __init__(self, engine):
        self._engine = engine
        #: How far BigQuery's estimate, which is what maximumBytesBilled is compared with, is above the real scan.
        self.overestimate = 1
        #: The bytes that each query has scanned, before the minimum is applied.
        self.scanned = []
        self._last = None, 0

    @property
    def billed(self):
        """The bytes billed for all queries so far."""
        return sum(max(MINIMUM, count) for count in self.scanned)

    def estimate(self, query):
        return max(MINIMUM, self._scan(query) * self.overestimate)

    def charge(self, query):
        self.scanned.append(self._scan(query))
        return max(MINIMUM, self.scanned[-1])

    def _scan(self, query):
        if self._last[0] is not query:
            self._last = query, self._measure(query)
        return self._last[1]

    def _measure(self, query):
        return sum(
            self._measure_view(query, view) for view in {v[0]: v for v in _JOBS_VIEW.finditer(query["query"])}.values()
        )

    def _measure_view(self, query, view):
        sql = query["query"]
        where = f"location = '{view[2]}'" + (
            "" if view[3].endswith("ORGANIZATION") else f" AND project_id = '{view[1]}'"
        )
        columns = [name for name in JOB_COLUMNS if re.search(rf"\b{name}\b|SELECT \*", sql)]
        columns = [name for name in columns if name != "query" or not view[3].endswith("ORGANIZATION")]
        sizes = " + ".join(f"coalesce(sum({_BYTES[name]}), 0)" for name in columns) or "0"
        self._engine.information_schema.write_jobs()
        total = f"SELECT {sizes} FROM job_history WHERE {where} AND ({_days(query)})"
        return int(self._engine.db.execute(total).fetchone()[0])


def _days(query):
    """Return the condition for the days that a query cannot skip. Only ranges of two parameters prune days."""
    values = {given["name"]: given["parameterValue"].get("value") for given in query.get("queryParameters", [])}
    ranges = []
    for pair in set(re.findall(r"creation_time >= @(\w+)(?: AND \S*creation_time < @(\w+))?", query["query"])):
        first, end = (datetime.fromisoformat(values[name]) if name else None for name in pair)
        upper = f" AND date_trunc('day', creation_time) < TIMESTAMPTZ '{end}'" if end else ""
        ranges.append(f"(creation_time >= date_trunc('day', TIMESTAMPTZ '{first}'){upper})")
    return " OR ".join(ranges) or "true"
