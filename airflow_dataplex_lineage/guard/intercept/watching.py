"""The watcher that the patches report to. There is one for the whole process, so that a task's threads are seen too."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from airflow_dataplex_lineage.guard.readers.rest import Request

#: What to call once the request or statement has succeeded, if anything.
Done = Callable[[], None] | None

_PACKAGE = __name__.partition(".")[0]
_PATCHES = __name__.rpartition(".")[0]


class Watcher(Protocol):
    """Each method raises to keep the request from being sent."""

    harmless: set[str]
    """Statements that need not be shown again."""

    def may_change(self, text: str) -> bool:
        """Tell quickly whether some SQL needs a closer look."""

    def on_request(self, request: Request) -> Done:
        """See an HTTP request with Google credentials that is not a GET. It may change the body."""

    def on_statement(self, text: str, driver: str, connection: Any) -> Done:
        """See a statement for a DB-API connection. ``driver`` is ``postgres``, ``mysql`` or ``sqlite``."""

    def on_hook_run(self, text: str, hook: Any) -> contextlib.AbstractContextManager[None]:
        """See all the statements of one ``DbApiHook.run`` as a script. They are sent inside the returned context."""

    def in_result_handler(self) -> contextlib.AbstractContextManager[None]:
        """Return a context, inside such a call, in which each statement is read by itself again."""

    def on_files(self, bucket: str, objects: Sequence[str]) -> None:
        """See a list of objects that are about to be deleted one by one."""

    def on_command(self, command: str | list[str], environment: Mapping[str, str], folder: Any) -> Done:
        """See a shell script, or a program with its arguments."""

    def on_failure_to_patch(self) -> None:
        """Learn that a library which was just imported is not watched."""


watcher: Watcher | None = None


@contextlib.contextmanager
def watch(new: Watcher) -> Iterator[None]:
    """Set the watcher for a while."""
    global watcher
    earlier, watcher = watcher, new
    try:
        yield
    finally:
        watcher = earlier


def wrap(owner: Any, name: str) -> Callable[[Callable[[Any], Any]], None]:
    """Replace ``owner.name``. The decorated function takes the original, and returns what stands in for it."""

    def replace(make: Callable[[Any], Any]) -> None:
        original = getattr(owner, name)
        setattr(owner, name, functools.wraps(original)(make(original)))

    return replace


def is_internal() -> bool:
    """Tell from the call stack whether this package, or Airflow for its own database, is sending the request."""
    airflow_engine = getattr(sys.modules.get("airflow.settings"), "engine", None)
    frame: Any = sys._getframe(1)
    while frame and not frame.f_globals.get("__name__", "").startswith(_PATCHES):  # The watcher's own frames.
        frame = frame.f_back
    while frame:
        module = frame.f_globals.get("__name__") or ""
        if module == f"{_PACKAGE}.guard.arming":  # It called the task, so the frames above it say nothing.
            return False
        if module.startswith(f"{_PACKAGE}.") and not module.startswith(_PATCHES):
            return True
        if module == "sqlalchemy.engine.base" and airflow_engine is getattr(frame.f_locals.get("self"), "engine", 0):
            return True
        frame = frame.f_back
    return False
