"""Runs one function over many items at once, for work that mostly waits on a network or a disk."""

from __future__ import annotations

import contextvars
import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def map_in_threads(work: Callable[[T], R], items: Iterable[T], workers: int = 8) -> list[R]:
    """Return ``[work(item) for item in items]``, with up to ``workers`` calls running at a time.

    After a call raises, no new one starts; the error is raised once the running ones have ended. Unlike with a
    ``ThreadPoolExecutor``, Ctrl-C or a task's timeout returns at once, and the process can exit. Each thread sees the
    caller's context variables, in which Airflow keeps a task's logging state.
    """
    todo = deque(enumerate(items))
    if len(todo) < 2 or workers < 2:
        return [work(item) for _, item in todo]
    results: dict[int, R] = {}
    errors: list[BaseException] = []

    def take_items() -> None:
        while not errors:
            try:
                index, item = todo.popleft()
            except IndexError:
                return
            try:
                results[index] = work(item)
            except BaseException as error:
                errors.append(error)

    threads = [
        threading.Thread(
            target=contextvars.copy_context().run, args=(take_items,), name="dataplex-lineage", daemon=True
        )
        for _ in range(min(workers, len(todo)))
    ]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        todo.clear()
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(results))]
