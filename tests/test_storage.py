"""A folder and a bucket keep the same promises."""

import os
import threading

import pytest

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.threads import map_in_threads
from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.storage import open_parent, open_storage
from tests.delivery.events import connection
from tests.support import gcs as gcs_support

gcs = gcs_support.gcs


def soon():
    return Deadline(30)


@pytest.fixture(params=["folder", "bucket"])
def storage(request, tmp_path):
    if request.param == "bucket":
        request.getfixturevalue("gcs").page_size = 2
    where = tmp_path / "new" / "state" if request.param == "folder" else "gs://test-bucket/a b/"
    return open_storage(where, connection(), setting="state")


def test_a_file_is_written_replaced_read_and_deleted(storage):
    assert storage.read("a/b/c d.json", soon()) is None
    for data in (b"one", b"", b"two"):
        storage.write("a/b/c d.json", data, soon())
        storage.flush("a/b/c d.json", soon())
        assert storage.read("a/b/c d.json", soon()) == data
    for _ in range(2):
        storage.delete("a/b/c d.json", soon())
    assert list(storage.list("", soon())) == []


def test_a_listing_takes_any_prefix_and_is_in_order_of_name(storage):
    names = ["a-1", "a/x/1", "a/y", "ab", "b/1"]
    for name in reversed(names):
        storage.write(name, name.encode(), soon())
    for prefix in ("", "a", "a/", "a/x", "b/1", "c/"):
        listed = [(file.name, file.size) for file in storage.list(prefix, soon())]
        assert listed == [(name, len(name)) for name in names if name.startswith(prefix)]


def test_of_many_creators_exactly_one_wins(storage):
    won = map_in_threads(lambda number: storage.create("locks/scan", b"%d" % number, soon()), range(16), 16)
    assert won.count(True) == 1
    assert storage.read("locks/scan", soon()) == b"%d" % won.index(True)
    assert [file.name for file in storage.list("", soon())] == ["locks/scan"]


def test_a_missing_bucket_is_not_taken_for_a_missing_file(gcs):
    with pytest.raises(ServiceError, match="Check that the bucket exists"):
        open_storage("gs://typo/x", connection(), setting="state").read("a", soon())


def test_a_stalled_disk_ends_at_the_deadline(tmp_path, monkeypatch):
    released = threading.Event()
    with monkeypatch.context() as patch, pytest.raises(ServiceError, match="waiting for the disk"):
        patch.setattr(os, "scandir", lambda path: released.wait())
        list(open_storage(tmp_path, connection(), setting="state").list("", Deadline(0.1)))
    released.set()


@pytest.mark.parametrize("file", ["report.html", "out/report.html"])
def test_one_file_is_reached_through_its_parent(tmp_path, monkeypatch, file):
    monkeypatch.chdir(tmp_path)
    folder, name = open_parent(file, connection(), setting="report", private=False)
    folder.write(name, b"page", soon())
    (tmp_path / "usual").touch()
    assert (tmp_path / file).stat().st_mode == (tmp_path / "usual").stat().st_mode


@pytest.mark.parametrize("where", ["s3://bucket/x", "gs://", "gs:///x"])
def test_other_urls_are_refused(where):
    with pytest.raises(InputError, match="gs://my-bucket/state"):
        open_storage(where, connection(), setting="state")


def test_regional_endpoints_cover_every_service():
    assert connection().service_url("storage", "us") == "https://storage.googleapis.com"
    assert connection(endpoint="regional").service_url("storage", "EU") == "https://storage.eu.rep.googleapis.com"


def test_the_thread_map_keeps_the_order_and_starts_nothing_after_a_failure():
    assert map_in_threads(lambda number: number * 2, range(50)) == list(range(0, 100, 2))
    started = []

    def fail(number):
        started.append(number)
        raise KeyError(number)

    with pytest.raises(KeyError):
        map_in_threads(fail, range(1000), 4)
    assert len(started) <= 4
