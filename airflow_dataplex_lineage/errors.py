"""The errors this package raises on purpose. Every message names the cause and the remedy."""

from __future__ import annotations

from collections.abc import Iterable


class DataplexLineageError(Exception):
    """The root of our errors."""


class InputError(DataplexLineageError, ValueError):
    """A name, setting or file is wrong. Trying again cannot help."""


class ServiceError(DataplexLineageError):
    """A call to Google failed.

    :ivar status: The HTTP status, or ``None`` when no answer came.
    :ivar reason: Google's ``ErrorInfo.reason``, such as ``SERVICE_DISABLED``, or empty.
    :ivar transient: Whether the same call may succeed later with nothing changed.
    :ivar retry_after: The seconds that the server asked us to wait before calling again, or 0.
    """

    def __init__(
        self,
        cause: str,
        remedy: str = "",
        *,
        status: int | None = None,
        reason: str = "",
        transient: bool = False,
        retry_after: float = 0.0,
    ) -> None:
        super().__init__(f"{cause} {remedy}".strip())
        self.cause = cause
        self.remedy = remedy
        self.status = status
        self.reason = reason
        self.transient = transient
        self.retry_after = retry_after


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known word, or lists them all when none is near."""
    import difflib  # Only needed once something is wrong.

    choices = sorted(known)
    completions = [choice for choice in choices if choice.startswith(f"{word.lower()}_")]  # `project` is `project_id`.
    nearest = completions or difflib.get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(choices)}."
