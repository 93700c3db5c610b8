"""Keeps a standard stream that is closed, full or in a narrow encoding from crashing a command."""

from __future__ import annotations

import codecs
import contextlib
import errno
import io
import os
from pathlib import Path
from typing import Any, TextIO

_ERRORS = "dataplex-lineage"
_IN_ASCII = str.maketrans({"│": "|", "├": "+", "└": "`", "─": "-", "…": "..."})


def _replace(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return error.object[error.start : error.end].translate(_IN_ASCII).encode("unicode_escape").decode(), error.end


codecs.register_error(_ERRORS, _replace)


class ForgivingStream:
    """Wraps standard output or error. A failed write is remembered, so the command still reaches its exit status.

    :ivar failure: The first failure. Nothing is written after it.
    """

    def __init__(self, stream: TextIO | None) -> None:
        self.failure: OSError | None = None
        self._is_closed = stream is None
        self._stream = stream or Path(os.devnull).open("w", encoding="utf-8")  # noqa: SIM115 - lasts until exit
        self.use_encoding(None)

    def use_encoding(self, encoding: str | None) -> None:
        """Change the encoding, or keep it. A character that it lacks is written in ASCII, or as an escape."""
        if isinstance(self._stream, io.TextIOWrapper):
            self._stream.reconfigure(encoding=encoding, errors=_ERRORS)

    def write(self, text: str) -> int:
        if self._is_closed:
            self.failure = OSError(errno.EBADF, "It is closed")
        self._try(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._try(self._stream.flush)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _try(self, operation: Any, *arguments: str) -> None:
        try:
            if not self.failure:
                operation(*arguments)
        except OSError as error:
            self.failure = error
            # Python flushes the stream again on exit, and would complain and change the exit status.
            with contextlib.suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
