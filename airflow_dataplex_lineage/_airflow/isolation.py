"""A forked process in which other people's DAG files can be imported without harm to the task that asks.

The child shares no socket with its parent. It asks the parent for Variables and connections, and what its code tries
to write to Airflow is dropped or refused. It is forked, and not started afresh, because Airflow and its providers take
seconds to import.
"""

from __future__ import annotations

import _imp
import contextlib
import gc
import importlib
import logging
import multiprocessing
import os
import re
import signal
import stat
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection as Pipe
from typing import Any, NoReturn

from airflow.providers.common.compat.version_compat import AIRFLOW_V_3_0_PLUS

#: Set in the child's environment, so that an audit at the top of a DAG file does not load the DAGs again without end.
IN_CHILD = "DATAPLEX_LINEAGE_LOADING_DAGS"
_SECONDS_TO_WAIT_FOR_IMPORTS = 10
_ONLY_READS = re.compile(r"\s*(?:select|show|pragma|set|begin|savepoint|release|rollback)\b", re.IGNORECASE)

Ask = Callable[[str, str], Any]
"""Takes ``variable`` or ``connection`` and a name, and returns the parent's answer."""


@contextlib.contextmanager
def forked(work: Callable[[Pipe], None], seconds: float) -> Iterator[Pipe]:
    """Run work in a child that is cut off from this process, and yield the pipe to it.

    The child is ended with the block, and after ``seconds`` even if this process is gone by then.
    """
    ours, theirs = multiprocessing.Pipe()
    with _no_import_in_progress(), warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Python 3.12 warns of any fork beside threads.
        pid = os.fork()
    if pid == 0:
        _run_child(work, theirs, seconds)
    theirs.close()
    try:
        yield ours
    finally:
        ours.close()
        with contextlib.suppress(ProcessLookupError, ChildProcessError):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


@contextlib.contextmanager
def _no_import_in_progress() -> Iterator[None]:
    """A module that another thread is importing at the fork would stay locked, and half made, in the child."""
    in_progress = importlib._bootstrap._module_locks  # type: ignore[attr-defined]
    end = time.monotonic() + _SECONDS_TO_WAIT_FOR_IMPORTS

    def others_are_importing() -> bool:
        owners = (getattr(reference(), "owner", None) for reference in list(in_progress.values()))
        return any(owner not in (None, threading.get_ident()) for owner in owners)

    _imp.acquire_lock()
    while others_are_importing() and time.monotonic() < end:
        _imp.release_lock()
        time.sleep(0.01)
        _imp.acquire_lock()
    try:
        yield
    finally:
        _imp.release_lock()


def _run_child(work: Callable[[Pipe], None], pipe: Pipe, seconds: float) -> NoReturn:
    try:
        gc.freeze()  # The parent's objects must not be finalised here, and passing over them is quicker too.
        _cut_off(pipe.fileno())
        timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), os._exit, [1])
        timer.daemon = True
        timer.start()
        work(pipe)
    finally:
        os._exit(0)


def _cut_off(keep: int) -> None:
    """Point every inherited socket and pipe at nothing. Closing them would let a new file take the same number."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
        with contextlib.suppress(OSError):
            mode = os.fstat(number).st_mode
            if number != keep and (number <= 2 or stat.S_ISSOCK(mode) or stat.S_ISFIFO(mode)):
                os.dup2(nothing, number)
    sys.stdout = sys.stderr = os.fdopen(nothing, "w")
    sys.dont_write_bytecode = True
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGALRM):  # The task's handlers would call its on_kill().
        signal.signal(number, signal.SIG_DFL)
    logging.disable(logging.CRITICAL)
    if structlog := sys.modules.get("structlog"):  # Its writers hold locks that another thread may have had.
        structlog.configure(processors=[], logger_factory=structlog.ReturnLoggerFactory())
    warnings.simplefilter("ignore")
    os.environ[IN_CHILD] = "1"
    for name in [name for name in os.environ if name.startswith("_AIRFLOW_PARSING_CONTEXT")]:
        del os.environ[name]  # Or a factory of DAGs would make only the running one.


def make_airflow_read_only(ask: Ask) -> None:
    """In the child: have Variables and connections come from the parent, and let nothing be written."""
    backends = [_ParentAsBackend(ask)]
    for name in ("airflow.models.variable", "airflow.models.connection"):
        importlib.import_module(name).ensure_secrets_loaded = lambda *_, **__: backends  # type: ignore[attr-defined]
    variable = importlib.import_module("airflow.models.variable").Variable
    variable.set = variable.update = variable.delete = staticmethod(lambda *_, **__: None)
    if AIRFLOW_V_3_0_PLUS:
        runtime = "airflow.sdk.execution_time"
        importlib.import_module(f"{runtime}.task_runner").SUPERVISOR_COMMS = _NoSupervisor()  # type: ignore[attr-defined]
        importlib.import_module(f"{runtime}.supervisor").ensure_secrets_backend_loaded = lambda: backends  # type: ignore[attr-defined]
    settings = importlib.import_module("airflow.settings")
    if engine := getattr(settings, "engine", None):
        if registry := getattr(settings.Session, "registry", None):
            _inherited.append(registry() if registry.has() else None)
            registry.clear()
        _inherited.append(engine.pool)
        engine.dispose(close=False)
        importlib.import_module("sqlalchemy").event.listen(engine, "before_cursor_execute", _refuse_writes)


# The parent's session and pool. Were they collected, their connections would be rolled back or closed.
_inherited: list[object] = []


def _refuse_writes(connection: Any, cursor: Any, statement: str, *rest: Any) -> None:
    if not _ONLY_READS.match(statement):
        raise PermissionError(
            "The file writes to Airflow's database when it is imported, which an audit does not let it do."
        )


class _ParentAsBackend:
    """A secrets backend."""

    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    def get_variable(self, key: str, **_: Any) -> str | None:
        value: str | None = self._ask("variable", key)
        return value

    def get_connection(self, conn_id: str, **_: Any) -> Any:
        fields = self._ask("connection", conn_id)
        module = "airflow.sdk" if AIRFLOW_V_3_0_PLUS else "airflow.models.connection"
        return fields and importlib.import_module(module).Connection(conn_id=conn_id, **fields)


class _NoSupervisor:
    """Takes the place of the line to Airflow 3's supervisor. A write is dropped, and a question is refused."""

    def send(self, msg: Any = None, **_: Any) -> None:
        if type(msg).__name__.startswith("Get"):
            raise PermissionError(f"{type(msg).__name__} is not available while an audit imports DAG files.")
