"""Other people's DAG files are imported without harm to the process that asks."""

import importlib
import os
import socket
import sys
import textwrap
import threading
import time
import zipfile
from pathlib import Path

import pytest

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.credentials import connect
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.evidence import AuditContext
from airflow_dataplex_lineage.evidence.dags import loading
from airflow_dataplex_lineage.evidence.dags.source import DagsSource
from airflow_dataplex_lineage.names import Target
from airflow_dataplex_lineage.settings import Settings
from airflow_dataplex_lineage.warehouses import Warehouses

pytestmark = pytest.mark.airflow

HEAD = "import os, time\nfrom airflow.providers.common.compat.sdk import DAG, Variable\n"


@pytest.fixture
def write(tmp_path):
    def write_file(name, top_level="", dag_id=None):
        dag = f"dag = DAG({dag_id or repr(name)}, schedule=None)\n"
        (tmp_path / f"{name}.py").write_text(f"{HEAD}{textwrap.dedent(top_level)}\n{dag}")

    return write_file


@pytest.fixture
def load(tmp_path):
    return lambda seconds=120: loading.load_dags(Deadline(seconds), [str(tmp_path)])


def ids(environment):
    return sorted(dag.dag_id for dag in environment.dags)


def reasons(environment):
    return {Path(file.file).stem: file.reason for file in environment.unread}


def test_a_file_that_fails_or_kills_its_process_costs_only_itself(write, load, tmp_path):
    write("a_raises", "raise KeyError('password=hunter2')")
    write("b_dies", "os._exit(3)")
    write("c_exits", "raise SystemExit(1)")
    write("d_syntax", "def (")
    write("e_good")
    write("f_ignored", "os._exit(3)")
    (tmp_path / ".airflowignore").write_text("f_ignored.py\n")
    with zipfile.ZipFile(tmp_path / "g.zip", "w") as archive:
        archive.writestr("zipped.py", f"{HEAD}dag = DAG('zipped', schedule=None)")
    loaded = load()
    assert ids(loaded) == ["e_good", "zipped"]
    assert sorted(reasons(loaded)) == ["a_raises", "b_dies", "c_exits", "d_syntax"]
    assert reasons(loaded)["a_raises"] == "importing it fails with KeyError"
    assert not loaded.failures


def test_a_file_that_hangs_leaves_time_for_the_others(write, load):
    write("a_hangs", "time.sleep(600)  # p.d.orders")
    write("b_good")
    loaded = load(9)
    assert ids(loaded) == ["b_good"]
    assert "takes more than 3 s" in reasons(loaded)["a_hangs"]
    assert "p.d.orders" in loaded.unread[0].texts[0]


def test_the_deadline_ends_the_child(write, load, tmp_path):
    for name in "abcde":
        write(name, f"open({str(tmp_path / 'pids')!r}, 'a').write(f'{{os.getpid()}} '); time.sleep(600)")
    with pytest.raises(ServiceError, match="deadline of 2 s passed while reading the DAGs"):
        load(2)
    for pid in (tmp_path / "pids").read_text().split() if (tmp_path / "pids").exists() else ():
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


def test_the_child_shares_no_socket_and_no_output(write, load, capfd):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        write("noisy", f"os.write({theirs.fileno()}, b'stray'); print('stray'); os.write(2, b'stray')")
        assert ids(load()) == ["noisy"]
        theirs.sendall(b"mine")
        assert ours.recv(100) == b"mine"
    assert "stray" not in "".join(capfd.readouterr())


def test_a_factory_makes_all_its_dags_and_an_audit_in_a_file_does_not_recurse(write, load, monkeypatch):
    monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_DAG_ID", "another")
    write("factory", dag_id="os.environ.get('_AIRFLOW_PARSING_CONTEXT_DAG_ID', 'all')")
    write("audits", "from airflow_dataplex_lineage.evidence.dags.loading import *\nload_dags(Deadline(5))")
    assert ids(load()) == ["all"]


def test_dags_are_loaded_again_only_when_a_file_or_a_variable_changes(write, load, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_REGION", "eu")
    (tmp_path / "team_names.py").write_text("NAME = 'one'")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    importlib.import_module("team_names")  # As the asking task's own DAG file may have done.
    write("sales", "from team_names import NAME", dag_id="NAME + Variable.get('region')")
    try:
        first = load()
        assert ids(first) == ["oneeu"]
        assert load() is first
        monkeypatch.setenv("AIRFLOW_VAR_REGION", "us")
        assert ids(load()) == ["oneus"]
        (tmp_path / "team_names.py").write_text("NAME = 'three'")
        assert ids(load()) == ["threeus"]
    finally:
        del sys.modules["team_names"]


def test_loading_from_a_thread_waits_for_another_threads_import(write, load, tmp_path, tmp_path_factory, monkeypatch):
    library = tmp_path_factory.mktemp("library")
    (library / "slow_library.py").write_text("import time\ntime.sleep(1)\nNAME = 'whole'")
    monkeypatch.syspath_prepend(library)
    write("user", "from slow_library import NAME", dag_id="NAME")
    loaded = []
    importing = threading.Thread(target=importlib.import_module, args=["slow_library"])
    reading = threading.Thread(target=lambda: loaded.append(load()))
    importing.start()
    while "slow_library" not in sys.modules:
        time.sleep(0.001)
    reading.start()
    importing.join(), reading.join()
    assert ids(loaded[0]) == ["whole"]


def test_no_other_dag_is_loaded_for_a_work_table(write, tmp_path):
    mark, name = tmp_path / "imported", "bigquery:p.d.stage"
    write("other", f"open({str(mark)!r}, 'w').close()")

    def find(work_tables):
        with Warehouses(connect(Settings.resolve(project_id="p", dags=str(tmp_path)))) as warehouses:
            return DagsSource("dags", AuditContext(warehouses, [Target(name)], work_tables=work_tables)).find([name])

    assert (find([name]).gaps, mark.exists()) == ([], False)
    assert (find([]).searched["dags"], mark.exists()) == (1, True)
