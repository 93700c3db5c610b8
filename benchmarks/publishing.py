"""Publishing field links: ``import-fields`` against a loop over Google's client, with one event for each link."""

from __future__ import annotations

import csv
import json
import os
import tempfile
import urllib.request
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from airflow_dataplex_lineage.api.client import LineageApi
from airflow_dataplex_lineage.api.session import EMULATOR_VARIABLE, ApiSession
from airflow_dataplex_lineage.publishing.process import ProcessInfo
from airflow_dataplex_lineage.publishing.publish import publish
from airflow_dataplex_lineage.publishing.reading import read_file
from airflow_dataplex_lineage.publishing.rows import links_from_rows
from airflow_dataplex_lineage.settings import Settings
from benchmarks.harness import COMMAND, Row, duration, emulator_process, print_table, run_process, timed

FIELDS_PER_TABLE = 20
PEER_SAMPLE = 1000
DAY = 86_400
# The write quota of the location `us`. The client paces itself only against Google, unless it is told a quota.
OPTIONS = ("--project", "shop", "--location", "us", "--requests-per-minute", "6000")


def measure() -> Iterator[Row]:
    for size in (1000, 100_000):
        with emulator_process(), tempfile.TemporaryDirectory() as folder:
            _control("faults", {"quota": True})
            yield from _measure(_write(Path(folder) / "fields.csv", size), size)


def _measure(file: Path, size: int) -> Iterator[Row]:
    what = f"{size:,} field links"
    first = run_process(*COMMAND, "import-fields", str(file), *OPTIONS)
    assert first.status == 0, first.output
    stats, stored = _control("stats"), _stored()
    assert stored == size + size // FIELDS_PER_TABLE
    calls = f"{sum(stats['calls'].values()):,} calls, {stats['statuses'].get('429', 0)} over quota"

    again = run_process(*COMMAND, "import-fields", str(file), *OPTIONS)
    assert again.status == 0, again.output
    added = _stored() - stored

    api = LineageApi(ApiSession(Settings.resolve(project_id="shop", location="us")))
    _control("advance", {"seconds": 29 * DAY})
    # The command would take its run from today's date, and only the emulator's clock has moved.
    links = links_from_rows(read_file(file), api.connection.settings, file.name)
    publish(api, ProcessInfo(f"Field lineage from {file.name}", run="day 29"), links)
    _control("advance", {"seconds": 6 * DAY})
    found = _stored()

    seconds = _one_event_each(api) * size / PEER_SAMPLE
    peer = f"{duration(seconds)}, {size:,} calls" + f" (from the first {PEER_SAMPLE:,})" * (size > PEER_SAMPLE)
    yield Row("`import-fields`", what, f"{first}, {calls}", f"an event for each link: {peer}")
    yield Row("`import-fields`, a second time", what, f"{again}, {added:,} links added")
    yield Row("Published again on day 29", what, f"{found:,} of {stored:,} links found on day 35")


def _write(file: Path, size: int) -> Path:
    with file.open("w", newline="", encoding="utf-8") as output:
        writer = csv.writer(output)
        writer.writerow(["source", "source_field", "target", "target_field", "dependency", "kind"])
        for number in range(size):
            table = number // FIELDS_PER_TABLE
            source = f"shop.mart.table_{table}"
            writer.writerow([source, f"column_{number}", f"销售看板 {table}", f"指标 {number}", "transform", "card"])
    return file


def _one_event_each(api: LineageApi) -> float:
    client, now = api.get_client(), datetime.now(UTC)
    process = client.create_process(parent=api.parent(), process={"display_name": "loop"})
    run = client.create_run(parent=process.name, run={"start_time": now, "state": "COMPLETED"})

    def send() -> None:
        for number in range(PEER_SAMPLE):
            ends = {
                end: {"fully_qualified_name": f"custom:{end}", "field": [str(number)]} for end in ("source", "target")
            }
            client.create_lineage_event(parent=run.name, lineage_event={"start_time": now, "links": [ends]})

    return timed(send)[0]


def _stored() -> int:
    return sum(map(len, _control("links").values()))


def _control(name: str, body: object = None) -> Any:
    url = f"http://{os.environ[EMULATOR_VARIABLE]}/emulator/{name}"
    with urllib.request.urlopen(url, body and json.dumps(body).encode()) as answer:
        return json.load(answer)


if __name__ == "__main__":
    print_table(measure())
