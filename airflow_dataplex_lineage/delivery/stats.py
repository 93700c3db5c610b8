"""Counts what became of events, and keeps the first few problems."""

from __future__ import annotations

import threading
from typing import Literal

Outcome = Literal["sent", "spooled", "refused", "lost", "skipped", "invalid"]
OUTCOMES: tuple[Outcome, ...] = ("sent", "spooled", "refused", "lost", "skipped", "invalid")
_MOST_PROBLEMS = 20


class DeliveryStats:
    """A thread-safe count. An event that had to be split counts once for each part.

    ``sent``: the service has it. ``spooled``: it waits. ``refused``: it is kept apart, with the reason.
    ``lost``: it could be neither sent nor kept. ``skipped``: a dataset or job event. ``invalid``: bad input.
    """

    def __init__(self) -> None:
        self.counts: dict[Outcome, int] = dict.fromkeys(OUTCOMES, 0)
        self.problems: list[str] = []
        self._lock = threading.Lock()

    def count(self, outcome: Outcome, number: int = 1) -> None:
        """Count events."""
        with self._lock:
            self.counts[outcome] += number

    def note(self, problem: object) -> None:
        """Remember a problem, once. Only the first few are kept."""
        with self._lock:
            if len(self.problems) < _MOST_PROBLEMS and str(problem) not in self.problems:
                self.problems.append(str(problem))

    @property
    def undelivered(self) -> int:
        """How many good events the service does not have."""
        return self.counts["spooled"] + self.counts["refused"] + self.counts["lost"]

    def as_dict(self) -> dict[str, object]:
        """Return a small JSON summary."""
        return {"format": 1, **{str(key): number for key, number in self.counts.items()}, "problems": self.problems}

    def __str__(self) -> str:
        return ", ".join(f"{number:,} {outcome}" for outcome, number in self.counts.items() if number) or "0 sent"
