"""The part of the guard that sees every request of a running task, and lets the harmless ones go at once.

Most tasks never get further than this module, so it imports little and makes no call to Google. Whatever may remove,
replace or create something goes on to :class:`~airflow_dataplex_lineage.guard.checker.Checker`.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import re
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_dataplex_lineage.guard import intercept
from airflow_dataplex_lineage.guard.arming import WARNING, Guard, droppers_before
from airflow_dataplex_lineage.guard.intercept import drivers
from airflow_dataplex_lineage.guard.operations import DeleteFiles, Operation, RunSql, Write
from airflow_dataplex_lineage.guard.readers.operators import declared_by

if TYPE_CHECKING:
    from airflow_dataplex_lineage.guard.checker import Checker
    from airflow_dataplex_lineage.guard.readers.rest import Request

log = logging.getLogger("airflow.task.dataplex_lineage")

#: The XCom that carries unfinished comparisons across a deferral.
PENDING_KEY = "guard_pending"
#: The XCom that lists the tables which a task has dropped on the understanding that they come back.
REBUILDS_KEY = "guard_rebuilds"

_MAX_REMEMBERED = 5_000
_MAX_REMEMBERED_LENGTH = 2_000
_MAY_RUN_A_TOOL = r"\b(?:bq|gsutil|gcloud|source)\b|\.sh\b"
_NOTHING: frozenset[str] = frozenset()
# What often stands before a bracket, and calls no function of the user's.
_NO_CALL = (",", "(", "=", " values", " in", " and", " or", " as", " from", " exists", " count", " sum", " min", " max")
_PUNCTUATION = str.maketrans(dict.fromkeys("\t\n\r\f!\"#%&'()*+,-./:;<=>?@[]^`{|}~", " "))


def _functions_named_in(text: str) -> Set[str]:
    """Return the word before each bracket, in lower case. A table's name or a keyword may be among them."""
    names = set()
    for piece in text.lower().split("(")[:-1]:
        if (piece := piece.rstrip()) and not piece.endswith(_NO_CALL):
            names.add(piece[-64:].rstrip('"').translate(_PUNCTUATION).rpartition(" ")[2])
    return names


class TaskWatcher:
    """Watches one try of one task."""

    def __init__(self, guard: Guard, task: Any) -> None:
        self.harmless: set[str] = set()
        self._guard, self._task = guard, task
        self._context: Mapping[str, Any] = {}
        self._started = time.time()
        self._has_begun = self._is_resuming = False
        self._checker: Checker | None = None
        self._appends: list[Write] = []
        self._functions: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()
        self._lock = threading.RLock()
        self._thread = threading.local()  # `is_checked` is set while a hook sends statements that were read together.
        self._stop: BaseException | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    @contextlib.contextmanager
    def watching(self, entry_point: str, context: Mapping[str, Any]) -> Iterator[None]:
        """Watch while Airflow calls one of the task's methods or callbacks."""
        self._context = context or self._context
        is_main = entry_point in ("execute", "resume_execution") and not self._has_begun
        self._has_begun |= is_main
        self._is_resuming |= entry_point == "resume_execution"
        intercept.install()
        try:
            with intercept.watch(self):
                if is_main:
                    self._begin(is_resuming=entry_point == "resume_execution")
                try:
                    yield
                except BaseException as error:
                    if is_main:
                        self._end(error)
                    raise
                if is_main:
                    self._end(None)
        finally:
            if self._checker:
                with self._converting_errors():
                    self._checker.publish()

    def _begin(self, *, is_resuming: bool) -> None:
        self._require_patches()
        if self._guard.mode == "record":
            return
        if is_resuming:  # What it declares was audited before it deferred.
            ti = self._context["ti"]
            if saved := ti.xcom_pull(task_ids=ti.task_id, key=PENDING_KEY, map_indexes=ti.map_index):
                self._check(lambda checker: checker.resume(saved))
            return
        with self._converting_errors():
            declared = [one for one in declared_by(self._task) if self._matters(one)]
            if declared or "targets" in self._guard.arguments:
                self._check(lambda checker: checker.check_operations(declared, with_targets=True))

    def _end(self, error: BaseException | None) -> None:
        is_deferring = type(error).__name__ == "TaskDeferred"
        # A task that times out or is killed must end at once.
        if self._checker and (is_deferring or isinstance(error, Exception | None)):
            with self._lock, self._converting_errors():
                if saved := self._checker.finish(is_deferring=is_deferring):
                    self._context["ti"].xcom_push(key=PENDING_KEY, value=saved)
        if is_deferring or isinstance(error, Exception | None):
            self._check_rebuilds(is_deferring=is_deferring, has_failed=error is not None)
        if error is None:
            self._require_patches()
        # A library that wraps the guard's exception in its own would have the task retried in vain.
        cause, seen = error, set()  # `raise error from error` makes a circle.
        while (
            isinstance(cause, Exception) and (cause := cause.__cause__ or cause.__context__) and id(cause) not in seen
        ):
            seen.add(id(cause))
            if cause is self._stop and not type(error).__module__.startswith("airflow."):
                raise cause

    def _check_rebuilds(self, *, is_deferring: bool, has_failed: bool) -> None:
        """Pass on the tables that this task dropped for a rebuild, and look for those that should be back by now."""
        own = list(self._checker.promises.values()) if self._checker else []
        droppers = [] if is_deferring else droppers_before(self._task) + [self._task] * (self._is_resuming and not own)
        saved = []
        try:
            for dropper in droppers:
                found = self._context["ti"].xcom_pull(task_ids=dropper.task_id, key=REBUILDS_KEY)
                saved += [(dropper, one) for one in ([found] if isinstance(found, Mapping) else found or ()) if one]
        except Exception as error:  # Each XCom backend raises its own kinds.
            log.warning("Whether the tables that earlier tasks dropped have come back was not checked: %s", error)
        if not (own or saved):
            return
        from airflow_dataplex_lineage.guard import rebuilds

        if own:
            self._context["ti"].xcom_push(key=REBUILDS_KEY, value=rebuilds.to_json(own))
        promised = [(dropper, rebuilds.from_json(document)) for dropper, document in saved]
        for dropper, promises in [] if is_deferring else [(self._task, own), *promised]:
            rebuilds.check_promises(promises, dropper, self._context, has_failed=has_failed)

    def on_failure_to_patch(self) -> None:
        self._require_patches()

    def _require_patches(self) -> None:
        if intercept.failures:
            from airflow_dataplex_lineage.errors import InputError

            with self._converting_errors():
                raise InputError(
                    f"The guard cannot protect this task. {' '.join(intercept.failures)} "
                    "Upgrade airflow-dataplex-lineage, or go back to the earlier version of that library."
                )

    def on_request(self, request: Request) -> intercept.Done:
        operations = request.operations()
        if not operations or intercept.is_internal():
            return None
        request.add_labels(self._task.dag_id, self._task.task_id)
        return None if self._is_checked() else self._on_operations(operations, request.credentials)

    def on_files(self, bucket: str, objects: Sequence[str]) -> None:
        if objects and not intercept.is_internal():
            self._on_operations([DeleteFiles(bucket, objects)])

    def on_command(self, command: str | list[str], environment: Mapping[str, str], folder: Any) -> intercept.Done:
        text = command if isinstance(command, str) else " ".join(command)
        if not re.search(_MAY_RUN_A_TOOL, text) or intercept.is_internal():
            return None
        from airflow_dataplex_lineage.guard.readers.commands import read_commands

        with self._converting_errors():
            return self._on_operations(
                read_commands(command, environment, Path(folder or "."), storage=self._guard.files)
            )
        return None

    def _on_operations(self, operations: list[Operation], credentials: Any = None) -> intercept.Done:
        self._appends += [one for one in operations if isinstance(one, Write) and one.effect == "append"]
        wanted = [one for one in operations if self._matters(one)]
        return self._check(lambda checker: checker.check_operations(wanted, credentials)) if wanted else None

    def _matters(self, operation: Operation) -> bool:
        if isinstance(operation, RunSql):
            return self.may_change(operation.text)
        if isinstance(operation, Write):
            return operation.effect != "append" and (operation.effect != "update" or self._guard.routine)
        return self._guard.files or not isinstance(operation, DeleteFiles)

    @functools.cached_property
    def may_change(self) -> Callable[[str], bool]:
        from airflow_dataplex_lineage.sql.prefilter import may_change_schema  # Many tasks send no SQL.

        return functools.partial(may_change_schema, or_rows=True) if self._guard.routine else may_change_schema

    def _is_checked(self) -> bool:
        return getattr(self._thread, "is_checked", False)

    @contextlib.contextmanager
    def on_hook_run(self, text: str, hook: Any) -> Iterator[None]:
        if self._is_checked() or not self.may_change(text) or intercept.is_internal():
            yield
            return
        done = self._check(lambda checker: checker.check_hook(text, hook))
        self._thread.is_checked = True
        try:
            yield
        finally:
            self._thread.is_checked = False
        if done:
            done()

    @contextlib.contextmanager
    def in_result_handler(self) -> Iterator[None]:
        was_checked, self._thread.is_checked = self._is_checked(), False
        try:
            yield
        finally:
            self._thread.is_checked = was_checked

    def on_statement(self, text: str, driver: str, connection: Any) -> intercept.Done:
        called: Set[str] = _NOTHING
        if self.may_change(text):
            self._functions.clear()  # It may define one.
        elif driver != "postgres" or not (called := _functions_named_in(text)):
            if len(self.harmless) < _MAX_REMEMBERED and len(text) <= _MAX_REMEMBERED_LENGTH:
                self.harmless.add(text)
            return None
        elif called.isdisjoint(self._functions_of(connection, text)):
            return None
        if self._is_checked() or intercept.is_internal():
            return None
        done = self._check(lambda checker: checker.check_statement(text, driver, connection))
        if done is None and called:
            self._functions_of(connection, text).difference_update(called)
        return done

    def _functions_of(self, connection: Any, text: str) -> set[str]:
        """Return the names of the PostgreSQL functions that may run DDL. Each connection is asked once."""
        if (names := self._functions.get(connection)) is not None:
            return names
        if self._guard.mode == "record" or self._is_checked() or intercept.is_internal():
            return set()
        self.harmless.add(drivers.FUNCTIONS_QUERY)
        with self._converting_errors():
            names = drivers.functions_that_may_run_ddl(connection, text)
        return set() if names is None else self._functions.setdefault(connection, names)

    def _check(self, work: Callable[[Checker], intercept.Done]) -> intercept.Done:
        with self._lock, self._converting_errors():
            if not self._checker:
                from airflow_dataplex_lineage.guard.checker import Checker

                self._checker = Checker(self._guard, self._task, self._context, self._started, self._appends)
            return work(self._checker)
        return None

    @contextlib.contextmanager
    def _converting_errors(self) -> Iterator[None]:
        """Under ``warn``, log an error and go on. Otherwise raise it as Airflow's, which no client retries or hides."""
        try:
            yield
        except Exception as error:
            if self._guard.mode in ("warn", "record"):
                log.log(logging.WARNING if self._guard.mode == "warn" else logging.DEBUG, WARNING, error)
                if self._guard.mode == "warn":
                    from airflow_dataplex_lineage import task_verdicts

                    task_verdicts.record_failure(error, self._context)
                return
            from airflow_dataplex_lineage import compat

            try:
                with compat.task_errors():
                    raise
            except (compat.AirflowException, compat.AirflowFailException) as stop:
                self._stop = stop
                raise
            except Exception:
                raise compat.AirflowException(f"The guard could not check this step: {error}") from error
