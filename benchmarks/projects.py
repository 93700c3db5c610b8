"""One edit to a large dbt project. Set PARRANT to that tool's program to time it on the same files.

The manifests are generated in the shape that dbt writes. BigQuery is the stand-in of the tests, in this process.
"""

from __future__ import annotations

import json
import os
import resource
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.harness import COMMAND, Finished, Row, duration, emulator_process, print_table, run_process
from tests.support.bigquery.stand_in import BigQueryStandIn

SOURCES = 20
COLUMNS = {"id": "INT64", "customer": "INT64", "amount": "INT64", "status": "STRING", "note": "STRING", "day": "DATE"}
STAGING = (
    "with source as (select * from {0})\nselect id, customer, {amount} lower(status) as status, note, day from source"
)
JOINED = """with a as (select * from {0}), b as (select * from {1} where status != 'void')
select a.id, b.customer, a.amount + coalesce(b.amount, 0) as amount,
  case when a.status = b.status then a.status else 'mixed' end as status, a.note, greatest(a.day, b.day) as day
from a left join b on a.id = b.id"""


def write_project(folder: Path, models: int, dataset: str, edited: int | None = None) -> Path:
    """Write a manifest and a catalog of five layers, in which each model joins two of the layer before."""
    width, nodes = models // 5, {}
    sources = {f"source.shop.raw.t{n}": _node("source", f"t{n}", "raw") for n in range(SOURCES)}
    for number in range(models):
        inputs = [f"source.shop.raw.t{number % SOURCES}"]
        if number >= width:
            inputs = [
                f"model.shop.m{number - width}",
                f"model.shop.m{(number // width - 1) * width + (number + 7) % width}",
            ]
        relations = [(nodes.get(name) or sources[name])["relation_name"] for name in inputs]
        text = JOINED if inputs[1:] else STAGING.replace("{amount}", "" if number == edited else "amount,")
        node = nodes[f"model.shop.m{number}"] = _node("model", f"m{number}", dataset)
        node |= {
            "raw_code": text,
            "compiled_code": text.format(*relations),
            "depends_on": {"nodes": inputs, "macros": []},
        }
        node["checksum"] = {"name": "none", "checksum": text}
    metadata = {"dbt_schema_version": "https://schemas.getdbt.com/dbt/manifest/v12.json", "dbt_version": "1.12.8"}
    metadata |= {"adapter_type": "bigquery", "project_name": "shop"}
    folder.mkdir()
    (folder / "manifest.json").write_text(json.dumps({"metadata": metadata, "nodes": nodes, "sources": sources}))
    columns = {name: {"name": name, "type": kind, "index": n} for n, (name, kind) in enumerate(COLUMNS.items())}
    catalog = {
        part: {
            name: {
                "unique_id": name,
                "columns": columns,
                "metadata": {key: node[key] for key in ("name", "schema", "database")},
            }
            for name, node in entries.items()
        }
        for part, entries in (("nodes", nodes), ("sources", sources))
    }
    if edited is not None:  # The peer learns of a removed column only from a catalog made after the change was built.
        catalog["nodes"][f"model.shop.m{edited}"]["columns"] = {k: v for k, v in columns.items() if k != "amount"}
    (folder / "catalog.json").write_text(json.dumps(catalog))
    return folder / "manifest.json"


def _node(kind: str, name: str, dataset: str) -> dict[str, Any]:
    config = {"enabled": True, "materialized": "table", "on_schema_change": "ignore", "tags": [], "meta": {}}
    config |= {"pre-hook": [], "post-hook": [], "contract": {"enforced": False}, "docs": {"show": True}}
    return {
        "resource_type": kind,
        "name": name,
        "alias": name,
        "identifier": name,
        "source_name": "raw",
        "database": "shop",
        "schema": dataset,
        "relation_name": f"`shop`.`{dataset}`.`{name}`",
        "unique_id": f"{kind}.shop.{'raw.' * (kind == 'source')}{name}",
        "package_name": "shop",
        "language": "sql",
        "original_file_path": f"models/{name}.sql",
        "config": config,
        "columns": {},
    }


def _timed(*words: object) -> tuple[Finished, str]:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = run_process(*map(str, words))
    return done, f"{done}; {duration(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)} of CPU"


def rows(sizes: list[int]) -> Iterator[Row]:
    with emulator_process(), BigQueryStandIn() as bigquery:
        os.environ.update(bigquery.environment)
        for number in range(SOURCES):
            bigquery.table(f"shop.raw.t{number}", ", ".join(map(" ".join, COLUMNS.items())))
        bigquery.table("shop.analytics.m3", ", ".join(map(" ".join, COLUMNS.items())))
        for models in sizes:
            with tempfile.TemporaryDirectory() as folder:
                base = write_project(Path(folder, "base"), models, "analytics")
                for target, dataset in (("production's", "analytics"), ("a CI target's", "pr_42")):
                    new = write_project(Path(folder, dataset), models, dataset, edited=3)
                    options = ("--project", "shop", "--location", "us", "--format", "json")
                    done, ours = _timed(*COMMAND, "impact", "--dbt", new, "--base", base, *options)
                    assert len(json.loads(done.output)["consumers"]) == 2, done.output
                    peer = _parrant(new, base) if models <= 1000 and dataset == "analytics" else ""
                    yield Row("`impact --dbt --base`", f"One edit in {models:,} models, {target} names", ours, peer)


def _parrant(new: Path, base: Path) -> str:
    if not (program := os.environ.get("PARRANT")):
        return ""
    files = ("--manifest", new, "--catalog", new.with_name("catalog.json"), "--base-manifest", base)
    done, cost = _timed(program, "impact", *files, "--format", "json")
    assert done.status == 0 and "m203" in done.output, done.output[:2000]
    return f"Parrant: {cost}"


if __name__ == "__main__":
    print_table(rows([int(size) for size in sys.argv[1:]] or [1000, 10_000]))
