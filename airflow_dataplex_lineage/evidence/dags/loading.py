"""Loads the DAGs of this Airflow environment as plain data.

The files are imported one after the other in a child process (see ``_airflow.isolation``). If one hangs or kills
the child, it is searched as text, and a new child goes on with the rest.
"""

from __future__ import annotations

import functools
import importlib
import linecache
import os
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection as Pipe
from pathlib import Path
from typing import Any, NamedTuple

import pendulum

from airflow_dataplex_lineage import scratch_airflow
from airflow_dataplex_lineage._airflow import dag_loading, dag_objects, isolation, lookups
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.evidence.dags.connections import describe_connection
from airflow_dataplex_lineage.evidence.dags.model import DagCode, Environment, Sql, TableArgument, UnreadFile
from airflow_dataplex_lineage.evidence.dags.python_values import is_users_own
from airflow_dataplex_lineage.evidence.dags.reading import read_as_text, read_dag
from airflow_dataplex_lineage.evidence.dags.templates import RunFacts

#: How long loaded DAGs are used again, if no file and no Variable has changed. Top-level code may read other things.
REUSE_SECONDS = 60
_DOING = "reading the DAGs"


class _File(NamedTuple):
    path: str
    folder: str
    bundle: str | None
    failure: str = ""
    """Why it is not to be imported again."""


class _Loaded(NamedTuple):
    environment: Environment
    folders: Sequence[str] | None
    at: float
    fingerprint: int
    answers: dict[tuple[str, str], Any]


_loading = threading.Lock()
_last: list[_Loaded] = []
_last_running: list[tuple[Mapping[str, Any], DagCode]] = []


def read_running_dag(context: Mapping[str, Any]) -> DagCode:
    """Read the DAG of the task that is running, as this run renders it. No file is imported."""
    known = _last_running[:]
    if not (known and known[0][0] is context):  # A task that drops many tables is audited many times.
        known = _last_running[:] = [(context, _read_running_dag(context))]
    return known[0][1]


def _read_running_dag(context: Mapping[str, Any]) -> DagCode:
    run = context.get("dag_run")
    now = getattr(run, "run_after", None) or pendulum.now("UTC")
    dates = [context.get(name) or now for name in ("logical_date", "data_interval_start", "data_interval_end")]
    logical, start, end = map(pendulum.instance, dates)
    facts = RunFacts(
        lambda: (logical, start, end),
        functools.cache(functools.partial(lookups.look_up, "variable")),
        dag_objects.template_macros(),
        getattr(run, "conf", None) or {},
        context.get("run_id"),
    )
    return read_dag(context["dag"], facts)


def load_dags(deadline: Deadline, folders: Sequence[str] | None = None) -> Environment:
    """Load every DAG, or raise ``ServiceError`` at the deadline.

    :param folders: Read these, and not the environment's own folder or bundles.
    """
    if os.environ.get(isolation.IN_CHILD):
        raise InputError("A DAG file runs an audit when it is imported. Move the audit into a task.")
    if not _loading.acquire(timeout=min(deadline.left(), threading.TIMEOUT_MAX)):
        raise deadline.missed(_DOING)
    try:
        if not (_last and _is_current(_last[0], folders, deadline)):
            _last[:] = [_Loader(deadline, folders).load()]
        return _last[0].environment
    finally:
        _loading.release()


def load_with_connections(seconds: float, folders: Sequence[str]) -> Environment:
    """Load DAGs for a process that cannot ask Airflow about their connections later."""
    environment = load_dags(Deadline(seconds), folders)
    parts = (part for dag in environment.dags for task in dag.tasks.values() for part in task.parts)
    names = {part.defaults.conn_id for part in parts if isinstance(part, Sql | TableArgument)}
    environment.connections = {name: info for name in names if name and (info := describe_connection(name))}
    return environment


def _is_current(loaded: _Loaded, folders: Sequence[str] | None, deadline: Deadline) -> bool:
    def is_unchanged() -> bool:
        answers = loaded.answers.items()
        return _fingerprint(loaded.environment.folders) == loaded.fingerprint and all(
            lookups.look_up(*question) == answer for question, answer in answers if question[0] != "next_due"
        )

    is_recent = loaded.folders == folders and time.monotonic() - loaded.at < REUSE_SECONDS
    return is_recent and not loaded.environment.failures and deadline.run(is_unchanged, _DOING)


def _fingerprint(folders: Sequence[str]) -> int:
    """Sum up the name, time and size of every file, since a DAG may read any of them."""
    total = 0
    for folder in folders:
        for parent, inner, names in os.walk(folder) if Path(folder).is_dir() else [("", [], [folder])]:
            inner[:] = [name for name in inner if name not in ("__pycache__", ".git")]
            for path in (Path(parent, name) for name in names):
                status = path.stat() if path.exists() else None
                total += hash((path, status and (status.st_mtime_ns, status.st_size)))
    return total


class _Loader:
    """The parent's side: it starts children, answers their questions and gathers what they read."""

    def __init__(self, deadline: Deadline, folders: Sequence[str] | None) -> None:
        self._deadline, self._folders = deadline, folders
        self._environment = Environment()
        self._answers: dict[tuple[str, str], Any] = {}
        self._waiting: list[_File] | None = None
        self._fingerprint = 0
        # One slow file must leave time for the others.
        self._seconds_per_file = deadline.left() / 3

    def load(self) -> _Loaded:
        while self._waiting is None or self._waiting:
            with isolation.forked(
                lambda pipe: _Child(pipe, self._folders).run(self._waiting), self._deadline.left()
            ) as pipe:
                failure = self._serve(pipe)
            if not self._deadline.left() and self._waiting != []:
                raise self._deadline.missed(_DOING)
            if failure and self._waiting is None:
                raise ServiceError(
                    f"The DAG files cannot be listed: {failure}.", "Check Airflow's DAG folder or bundles."
                )
            if failure and self._waiting:
                self._give_up_on_file(self._waiting, failure)
        return _Loaded(self._environment, self._folders, time.monotonic(), self._fingerprint, self._answers)

    def _give_up_on_file(self, waiting: list[_File], failure: str) -> None:
        if waiting[-1].failure:
            self._environment.failures.append(f"{waiting.pop().path} cannot be read even as text: {failure}.")
        else:
            waiting[-1] = waiting[-1]._replace(failure=failure)

    def _serve(self, pipe: Pipe) -> str:
        """Listen to one child. Return why it stopped early, if it did."""
        limit = self._deadline
        while self._waiting is None or self._waiting:
            try:
                if not pipe.poll(min(limit.left(), 86400)):
                    return f"importing it takes more than {self._seconds_per_file:.0f} s"
                kind, *content = pipe.recv()
                if kind == "question":
                    pipe.send(self._answer(*content))
                    continue
            except (EOFError, OSError):
                return "importing it ends the process"
            if kind == "error":
                return str(content[0])
            if kind == "files":
                self._waiting, self._environment.folders, self._environment.failures, self._fingerprint = content
            elif kind == "read" and self._waiting:
                self._waiting.pop()
                self._environment.dags += content[0]
                self._environment.unread += content[1]
            limit = self._deadline.within(self._seconds_per_file)
        return ""

    def _answer(self, kind: str, name: str) -> Any:
        if (kind, name) not in self._answers:
            self._answers[kind, name] = self._deadline.run(lambda: lookups.look_up(kind, name), _DOING)
        return self._answers[kind, name]


class _Child:
    """The child's side."""

    def __init__(self, pipe: Pipe, folders: Sequence[str] | None) -> None:
        self._pipe, self._folders = pipe, folders
        self._talking = threading.Lock()
        self._answers: dict[tuple[str, str], Any] = {}
        self._missed: list[str] = []
        self._intervals: dict[object, Any] = {}
        self._folder = ""

    def run(self, waiting: list[_File] | None) -> None:
        try:
            isolation.make_airflow_read_only(self._ask_for_import)
            linecache.clearcache()
            if waiting is None:
                waiting = self._list_files()
            dag_loading.new_bag(".")  # Airflow's own imports are not part of the first file's time.
            self._pipe.send(("ready",))
            with dag_objects.recording_places():
                for file in reversed(waiting):
                    self._pipe.send(("read", *self._read(file)))
        except BaseException as error:
            self._pipe.send(("error", f"{type(error).__name__}: {error}"[:300]))

    def _ask(self, kind: str, name: str) -> Any:
        with self._talking:
            if (kind, name) not in self._answers:
                self._pipe.send(("question", kind, name))
                self._answers[kind, name] = self._pipe.recv()
            return self._answers[kind, name]

    def _ask_for_import(self, kind: str, name: str) -> Any:
        answer = self._ask(kind, name)
        if answer is None and os.environ.get(scratch_airflow.IN_SCRATCH):
            self._missed.append(f"the {kind.title()} {name}")
        return answer

    def _list_files(self) -> list[_File]:
        files, folders, failures = [], [], []
        for bundle, locate in (
            [(None, one.__str__) for one in self._folders] if self._folders else dag_loading.bundles()
        ):
            try:
                folders.append(folder := str(locate()))
                root = folder if Path(folder).is_dir() else str(Path(folder).parent)
                files += [_File(path, root, bundle) for path in dag_loading.dag_files(folder, bundle)]
            except Exception as error:
                failures.append(
                    f"The DAGs of {bundle or folders[-1]} cannot be fetched: {type(error).__name__}: {error}"
                )
        self._pipe.send(("files", files[::-1], folders, failures, _fingerprint(folders)))
        return files[::-1]

    def _read(self, file: _File) -> tuple[list[DagCode], list[UnreadFile]]:
        self._enter_folder(file.folder)
        self._missed.clear()
        dags, failure = [], file.failure
        if not failure:
            found, errors = dag_loading.import_file(file.path, file.folder, file.bundle)
            # An error's text may hold a secret, and goes into reports.
            failure = next((f"importing it fails with {_kind_of(text)}" for text in errors), "")
            failure = failure or next((f"it needs {name}, which is not set here" for name in self._missed), "")
            dags = [read_dag(dag, self._facts(dag)) for dag in found]
        if not failure:
            return dags, []
        for task in (task for dag in dags for task in dag.tasks.values()):
            task.opaque = task.opaque or failure
        return dags, [read_as_text(file.path, failure, file.folder, functools.partial(self._ask, "variable"))]

    def _facts(self, dag: Any) -> RunFacts:
        def interval() -> Any:
            next_due = self._ask("next_due", dag.dag_id) if dag.catchup else None
            key = dag_objects.describe_schedule(dag), next_due
            if key not in self._intervals:
                self._intervals[key] = dag_objects.next_interval(dag, next_due)
            return self._intervals[key]

        return RunFacts(interval, functools.partial(self._ask, "variable"), dag_objects.template_macros())

    def _enter_folder(self, folder: str) -> None:
        """Have imports find this folder's modules as they are now, and not another bundle's of the same name."""
        if folder == self._folder:
            return
        self._folder = folder
        names = {path.stem for path in Path(folder).iterdir()}
        for name, module in list(sys.modules.items()):
            place = vars(module).get("__file__") if name.partition(".")[0] in names else False
            if (place is None and hasattr(module, "__path__") and "." in name) or is_users_own(place):
                del sys.modules[name]
        installed = [at for at, entry in enumerate(sys.path) if not is_users_own(entry)]
        sys.path.insert(max(installed, default=-1) + 1, folder)
        importlib.invalidate_caches()


def _kind_of(error: str) -> str:
    """Return the class of the last exception in a traceback."""
    heads = (line.partition(":")[0] for line in reversed(str(error).splitlines()))
    return next((head.rpartition(".")[2] for head in heads if head.replace(".", "").isidentifier()), "an error")
