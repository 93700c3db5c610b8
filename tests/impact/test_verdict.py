"""The rules of the verdict on lineage evidence, through the command."""

import json
import socket
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from airflow_dataplex_lineage.settings.sources import TRANSPORT_CLASS

NOW = datetime.now(UTC).replace(microsecond=0)


def test_a_table_in_use_is_blocked_and_says_who_and_when(service, seed_links, impact):
    seed_links("p.d.t", "p.d.a", "p.d.b", when=NOW, process="airflow:daily")
    result = impact("p.d.t")
    assert result["verdict"] == "blocked"
    direct, further = result["consumers"]
    assert (direct["via"], direct["depth"], direct["evidence"]) == ("bigquery:p.d.t", 1, ["lineage"])
    assert (direct["last_seen"], direct["processes"]) == (f"{NOW:%Y-%m-%dT%H:%M:%SZ}", ["airflow:daily"])
    assert (further["via"], further["depth"], further["certainty"]) == ("bigquery:p.d.a", 2, "certain")


def test_a_known_table_with_no_consumer_is_clear(service, seed_links, impact):
    seed_links("p.d.source", "p.d.t")
    assert impact("p.d.t")["verdict"] == "clear"


@pytest.mark.parametrize("target", ["p.d.ordres", "p.d.Orders", "gs://b/in/typo.csv", "p.d.ordres_2"])
def test_a_mistyped_name_is_unknown(service, seed_links, impact, target):
    seed_links("p.d.source", "p.d.orders")
    seed_links("p.d.source", "gs://b/in")
    result = impact("p.d.orders", target)
    assert result["verdict"] == "unknown"
    assert "Nothing knows" in result["gaps"][0]["reason"]


def test_a_denied_search_is_unknown_and_names_the_role(service, seed_links, impact):
    seed_links("p.d.source", "p.d.t")
    service.faults.denied_methods = {"SearchLinks", "SearchLineageStreaming"}
    (gap,) = impact("p.d.t")["gaps"]
    assert "roles/datalineage.viewer" in gap["remedy"]
    assert not gap["transient"]


def test_a_dead_endpoint_is_unknown_and_worth_a_retry(lineage_emulator, impact, monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("DATAPLEX_LINEAGE_EMULATOR_HOST", f"127.0.0.1:{unused.getsockname()[1]}")
        result = impact("p.d.t", "--timeout", "1")
    assert result["verdict"] == "unknown"
    assert all(gap["transient"] for gap in result["gaps"])


def test_a_certain_consumer_blocks_whatever_else_is_missing(service, seed_links, impact):
    seed_links("p.d.t", "p.d.a")
    service.faults.unreachable_locations = {"eu"}
    result = impact("p.d.t", "--location", "us", "--location", "eu")
    assert result["verdict"] == "blocked"
    assert "eu" in result["gaps"][0]["reason"]


def test_the_location_that_the_transport_writes_to_is_searched_too(service, seed_links, impact, monkeypatch):
    monkeypatch.setenv("AIRFLOW__OPENLINEAGE__TRANSPORT", json.dumps({"type": TRANSPORT_CLASS, "location": "us-east1"}))
    seed_links("p.d.t", "gs://b/t.csv", location="us-east1")
    seed_links("gs://b/t.csv", "p.d.back", location="us")
    result = impact("p.d.t")
    assert result["found"]["back"]["depth"] == 2
    assert result["searched"]["lineage"]["locations"] == ["us", "us-east1"]


def test_a_declared_project_that_we_may_not_read_is_a_gap(service, seed_links, impact):
    seed_links("p.d.source", "p.d.t")
    seed_links("p.d.t", "p.d.hidden", project="finance")
    service.faults.denied_projects = {"finance"}
    assert "finance" in impact("p.d.t", "--projects", "finance")["gaps"][0]["remedy"]


def test_neighbours_of_any_system_are_reported(service, impact):
    others = ["gcs:b.`x.csv`", "bigquery:sharded:p.d.out_", "bigquery:p.d.a", "looker:look:i.f.1", "custom:a b"]
    service.add_links(("p.d.t", other) for other in others)
    assert {row["name"] for row in impact("p.d.t")["consumers"]} == set(others)


@pytest.mark.parametrize("read_as", ["p.d.events_*", "p.d.events_2026*", "sharded:p.d.events_", "sharded:p.d.events"])
def test_a_shard_is_searched_under_every_spelling(service, seed_links, impact, read_as):
    seed_links(f"bigquery:{read_as}", "p.d.a")
    assert list(impact("p.d.events_20260101")["found"]) == ["a"]


def test_tables_that_only_look_alike_are_not_merged(service, seed_links, impact):
    seed_links("p.d.source", "p.d.events_20260101")
    for other in ("events_20260102", "events", "events_2025*", "events_intraday_*"):
        seed_links(f"bigquery:p.d.{other}", "p.d.a")
    assert impact("p.d.events_20260101")["verdict"] == "clear"


def test_a_partition_is_audited_as_its_table(service, seed_links, impact):
    seed_links("p.d.t", "bigquery:p.d.a$20260101")
    seed_links("p.d.a", "p.d.b")
    seed_links("bigquery:p.d.t$20260101", "p.d.c")
    result = impact("p.d.t$20260101")
    assert set(result["found"]) == {"a", "b", "c"}
    assert "Only partition $20260101" in result["notes"][0]


def test_a_file_is_in_use_if_its_folder_is_read(service, seed_links, impact):
    seed_links("gs://b/in", "p.d.a")
    assert list(impact("gs://b/in/day/1.csv")["found"]) == ["a"]


@pytest.mark.parametrize("pattern", ["orders_*.csv.gz", "orders*.gz", "orders_2027-*", "*.csv.gz"])
def test_a_file_is_in_use_if_a_wildcard_reads_it(service, seed_links, impact, pattern):
    seed_links(f"gs://b/in/{pattern}", "p.d.a")
    assert list(impact("gs://b/in/orders_2027-01-01.csv.gz")["found"]) == ["a"]


@pytest.mark.parametrize("store", ["gs://b", "s3://b", "hdfs://namenode:8020", "file://host"])
def test_a_folder_that_is_named_like_a_file_is_in_use_if_its_files_are_read(
    lineage_emulator, seed_links, impact, store
):
    seed_links("p.d.source", f"{store}/out/orders.csv")
    assert impact(f"{store}/out/orders.csv")["verdict"] == "clear"
    seed_links(f"{store}/out/orders.csv/*.csv", "p.d.a")
    assert list(impact(f"{store}/out/orders.csv")["found"]) == ["a"]


@pytest.mark.parametrize(
    "folder", ["gs://b/day", "s3://b/v=1.x", "hdfs://namenode:8020/sales.db", "gs://b/v1.2", "gs://b/orders.parquet"]
)
def test_a_folder_without_its_slash_is_not_cleared(lineage_emulator, seed_links, impact, folder):
    seed_links("p.d.source", folder)
    seed_links(f"{folder}/part-0.csv", "p.d.a")
    result = impact(folder)
    assert (result["verdict"], "may be a folder" in result["gaps"][0]["reason"]) == ("unknown", True)


@pytest.mark.parametrize("target", ["bigquery:p.d", "p.d.events_*", "gs://b/in/"])
def test_a_container_that_cannot_be_listed_is_unknown(lineage_emulator, seed_links, impact, target):
    seed_links("p.x.source", target)
    assert "could not be listed" in impact(target)["gaps"][0]["reason"]


def test_a_table_does_not_block_itself(service, seed_links, impact):
    seed_links("p.d.t", "p.d.t")
    seed_links("p.d.t", "p.d.t__dbt_tmp", "p.d.t")
    assert impact("p.d.t")["verdict"] == "clear"
    seed_links("p.d.t", "p.d.a", "p.d.b", "p.d.t")
    assert set(impact("p.d.t")["found"]) == {"a", "b"}


def test_scratch_tables_are_walked_through_but_a_dead_end_counts(service, seed_links, impact):
    seed_links("p.d.t", "p._script1.x", "p.d.m__dbt_tmp", "p.d.m")
    seed_links("p.d.t", "p._anon.result")
    result = impact("p.d.t")
    assert set(result["found"]) == {"m", "bigquery:p._anon.result"}
    assert set(result["aside"]) == {"m__dbt_tmp", "bigquery:p._script1.x"}


def test_ignore_matches_whole_names_and_hides_nothing_behind_them(service, seed_links, impact):
    seed_links("p.d.t", "p.d.tmp", "p.d.real")
    seed_links("p.d.t", "p.d.tmp_revenue")
    result = impact("p.d.t", "--ignore", "p.d.tmp", "--ignore", "revenue")
    assert set(result["found"]) == {"real", "tmp_revenue"}
    assert "ignore" in result["aside"]["tmp"]
    assert impact("p.d.t", "--ignore", "bigquery:p.d.*")["verdict"] == "clear"


def test_tables_dropped_together_do_not_block_each_other_and_get_an_order(service, seed_links, impact):
    seed_links("p.d.a", "p.d.b", "p.d.c")
    result = impact("p.d.a", "p.d.b", "p.d.c")
    assert result["verdict"] == "clear"
    assert result["aside"] == dict.fromkeys("bc", "dropped in the same step")
    assert result["drop_order"] == [f"bigquery:p.d.{table}" for table in "cba"]


def test_a_table_that_the_script_only_empties_still_blocks(service, seed_links, impact, tmp_path):
    seed_links("p.d.a", "p.d.b")
    (script := tmp_path / "x.sql").write_text("DROP TABLE p.d.a; TRUNCATE TABLE p.d.b")
    assert list(impact("--sql", script)["found"]) == ["b"]


def test_unreadable_sql_is_unknown_and_harmless_sql_is_clear(lineage_emulator, impact, tmp_path):
    (script := tmp_path / "x.sql").write_text("SELECT 1;\nEXECUTE IMMEDIATE statement")
    assert "line 2" in impact("--sql", script)["gaps"][0]["reason"]
    script.write_text("SELECT 1")
    assert impact("--sql", script)["verdict"] == "clear"
    assert not lineage_emulator.calls


def test_nothing_to_audit_is_an_error(lineage_emulator, command):
    assert command("impact").status == 2


def test_since_sets_old_links_aside_in_view(service, seed_links, impact):
    old = NOW - timedelta(days=20)
    seed_links("p.d.t", "p.d.migrated", when=old)
    seed_links("p.d.migrated", "p.d.busy")
    assert impact("p.d.t")["verdict"] == "blocked"
    result = impact("p.d.t", "--since", "7d")
    assert result["verdict"] == "clear"
    assert result["aside"].keys() == {"migrated", "busy"}

    seed_links("p.d.t", "p.d.a", "p.d.b")
    seed_links("p.d.b", "p.d.stale", when=old)
    result = impact("p.d.t", "--since", "7d")
    assert (set(result["found"]), "stale" in result["aside"]) == ({"a", "b"}, True)


def test_a_link_waiting_in_the_spool_counts(service, seed_links, impact, command, tmp_path):
    seed_links("p.d.source", "p.d.t")
    seed_links("p.d.a", "p.d.b")
    event = {"eventType": "COMPLETE", "eventTime": NOW.isoformat(), "job": {"namespace": "n", "name": "j"}}
    event |= {"run": {"runId": str(uuid.uuid4())}, "inputs": [{"namespace": "bigquery", "name": "p.d.t"}]}
    (file := tmp_path / "e.json").write_text(
        json.dumps(event | {"outputs": [{"namespace": "bigquery", "name": "p.d.a"}]})
    )
    service.faults.denied_methods = {"ProcessOpenLineageRunEvent"}
    assert command("emit", file).status == 3
    assert set(impact("p.d.t")["found"]) == {"a", "b"}


def test_evidence_that_cannot_speak_for_a_target_is_a_gap(lineage_emulator, impact):
    assert "None of the chosen" in impact("s3://b/x.csv", "--evidence", "views")["gaps"][0]["reason"]


def test_accepting_unknown_is_shown_and_never_passes_blocked(lineage_emulator, seed_links, command):
    accepted = command("impact", "p.d.t", "--accept-unknown", "made by hand")
    assert (accepted.status, "made by hand" in accepted.out) == (0, True)
    seed_links("p.d.t", "p.d.a")
    assert command("impact", "p.d.t", "--accept-unknown", "made by hand").status == 1


def test_the_recorded_events_give_the_recorded_consumers(service, shared_data, command, impact):
    assert command("emit", shared_data / "dataplex-recorded" / "events").status == 0
    result = impact("mock-project.test.upload", "--evidence", "lineage")
    assert [(row["name"], row["depth"]) for row in result["consumers"]] == [
        ("bigquery:mock-project.test.upload_cp", 1),
        ("gcs:mock-bucket.`result.csv`", 2),
    ]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_sql_in_another_encoding_is_refused_and_never_read_as_harmless(lineage_emulator, command, tmp_path, encoding):
    (script := tmp_path / "x.sql").write_text("DROP TABLE p.d.t", encoding)
    done = command("impact", "--sql", script)
    assert (done.status, "UTF-8" in done.err) == (2, True)
