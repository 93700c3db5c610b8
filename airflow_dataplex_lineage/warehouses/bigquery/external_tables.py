"""Finds the external tables that read some files in Cloud Storage."""

from __future__ import annotations

import bisect
import os
import re
from collections.abc import Collection, Iterable, Iterator

from airflow_dataplex_lineage.api.bigquery import TableInfo
from airflow_dataplex_lineage.api.google_clients import emulator_url
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.findings import Findings, Gap, Use
from airflow_dataplex_lineage.names import parse_fqn
from airflow_dataplex_lineage.storage import bucket
from airflow_dataplex_lineage.warehouses.bigquery.catalog import Catalog, each
from airflow_dataplex_lineage.warehouses.bigquery.inventory import EXTERNAL_TABLE, Defined, Definition, Inventory

# An Iceberg table is defined by one file of metadata, and reads the whole folder above that.
_ICEBERG_METADATA = re.compile(r"/metadata/[^/]*\.json$")


def find_external_tables(catalog: Catalog, inventory: Inventory, files: Collection[str]) -> Findings:
    """Search the listed projects and the billed one, in every region in which they have a dataset."""
    if os.environ.get(bucket.EMULATOR_VARIABLE) and not emulator_url():
        return Findings(searched={"not searched": "External tables: BigQuery cannot read an emulator's files."})
    projects = sorted({*catalog.settings.projects, catalog.api.project})
    regions = each(lambda project: catalog.api.dataset_locations(project, catalog.deadline), projects)
    places = [(project, region) for project, its in regions.items() if isinstance(its, set) for region in its]
    answers = inventory.of(places).values()
    definitions = (one for answer in answers if isinstance(answer, Defined) for one in answer.definitions)
    tables = [definition for definition in definitions if definition.kind == EXTERNAL_TABLE]
    urls = {"gs://" + "/".join(parse_fqn(name)[1]): name for name in files}
    # The DDL names the bucket, which saves looking up the tables on other buckets.
    buckets = {url.split("/")[2] for url in urls}
    infos = catalog.describe([table.name.fqn for table in tables if _may_read(table, buckets)])
    ordered = sorted(urls)
    uses = [
        Use(urls[url], table, "views", EXTERNAL_TABLE, is_definition=True)
        for table, info in infos.items()
        if isinstance(info, TableInfo)
        for uri in info.source_uris
        for url in _read_by(uri, ordered)
    ]
    failures = (answer for answer in (*regions.values(), *answers, *infos.values()) if isinstance(answer, ServiceError))
    searched = {"external tables in": projects, "bytes billed": catalog.api.budget.billed["views"]}
    return Findings(uses, [Gap.from_error(error) for error in failures], searched)


def _may_read(table: Definition, buckets: Iterable[str]) -> bool:
    return "://" not in table.text or any(f"gs://{name}" in table.text for name in buckets)


def _read_by(uri: str, ordered_urls: list[str]) -> Iterator[str]:
    """Yield the files that a URI takes in. A star matches anything, and a folder takes in all that is under it."""
    uri = _ICEBERG_METADATA.sub("", uri).rstrip("/")
    matches = re.compile(".*".join(map(re.escape, uri.split("*"))) + ("" if "*" in uri else "(/.*)?"), re.DOTALL)
    prefix = uri.partition("*")[0]
    start, end = bisect.bisect_left(ordered_urls, prefix), bisect.bisect_left(ordered_urls, prefix + "\U0010ffff")
    yield from filter(matches.fullmatch, ordered_urls[start:end])
