"""Makes the disk under one folder slow, stalled or full, by wrapping Python's file operations."""

import builtins
import contextlib
import errno
import os
import threading

import pytest

_OPERATIONS = ("open", "stat", "scandir", "mkdir", "rmdir", "replace", "link", "unlink", "utime")
DISKS = {"healthy": {}, "slow": {"delay": 0.01}, "stalled": {"delay": None}, "full": {"full": True}}


@contextlib.contextmanager
def faulty_disk(folder, *, delay=0.0, full=False, one_at_a_time=False):
    """Each operation takes `delay` seconds. With `None` it waits until the block ends, and then fails."""
    ended, turn = threading.Event(), threading.Lock() if one_at_a_time else contextlib.nullcontext()

    def wrap(name, real):
        def operation(path, *arguments, **options):
            if str(path).startswith(str(folder)):
                with turn:
                    if ended.wait(delay):
                        raise OSError(errno.EIO, "Input/output error")
                if full and (name == "mkdir" or (name == "open" and arguments[:1] == ("xb",))):
                    raise OSError(errno.ENOSPC, "No space left on device")
            return real(path, *arguments, **options)

        return operation

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in [(builtins, "open"), *((os, name) for name in _OPERATIONS)]:
            patch.setattr(owner, name, wrap(name, getattr(owner, name)))
        try:
            yield
        finally:
            ended.set()
