"""Patches for the ways in which a task starts a program. ``BashOperator`` and ``@task.bash`` use the first."""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from airflow_dataplex_lineage.guard.intercept import watching
from airflow_dataplex_lineage.guard.intercept.watching import wrap


def patch_subprocess(module: ModuleType) -> None:
    """Watch ``Popen``, and so ``run``, ``call``, ``check_output`` and ``os.popen``."""

    @wrap(module.Popen, "__init__")
    def _(original: Any) -> Any:
        def start(process: Any, *args: Any, **kwargs: Any) -> None:
            done = None
            if watcher := watching.watcher:
                bound = inspect.signature(original).bind(process, *args, **kwargs)
                given = bound.arguments
                if isinstance(given["args"], Iterator):  # It can be read only once.
                    given["args"] = list(given["args"])
                    args, kwargs = bound.args[1:], bound.kwargs
                command, environment = given["args"], given.get("env")
                words = [command] if isinstance(command, str | bytes | os.PathLike) else command
                if words and isinstance(words, list | tuple):
                    texts = list(map(os.fsdecode, words))
                    environment = os.environ if environment is None else environment
                    done = watcher.on_command(texts[0] if given.get("shell") else texts, environment, given.get("cwd"))
            original(process, *args, **kwargs)
            if done:
                done()

        return start


def patch_os(module: ModuleType) -> None:
    """Watch ``os.system``."""

    @wrap(module, "system")
    def _(original: Any) -> Any:
        def system(command: Any) -> Any:
            if watching.watcher and (done := watching.watcher.on_command(os.fsdecode(command), os.environ, None)):
                done()
            return original(command)

        return system
