"""The trigger behind both sensors."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent


class DataplexWaitTrigger(BaseTrigger):
    """Repeat a sensor's check until it passes or time is up, then wake the task, which looks once more itself.

    :param arguments: The sensor's arguments as JSON. They hold a connection id, never credentials.
    :param end_time: Seconds since the epoch. It is absolute, since a trigger can be restarted.
    :param poke_interval: Seconds between checks.
    :param max_wait: If above ``poke_interval``, the pause doubles until it reaches this.
    """

    def __init__(self, arguments: dict[str, Any], end_time: float, poke_interval: float, max_wait: float = 0) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.arguments = arguments
        self.end_time = end_time
        self.poke_interval = poke_interval
        self.max_wait = max_wait

    def serialize(self) -> tuple[str, dict[str, Any]]:
        """Return what rebuilds this trigger."""
        kept = {key: getattr(self, key) for key in ("arguments", "end_time", "poke_interval", "max_wait")}
        return f"{__name__}.{type(self).__name__}", kept

    async def run(self) -> AsyncIterator[TriggerEvent]:
        """Wait first, as the task has only just looked."""
        pause = self.poke_interval
        while (left := self.end_time - time.time()) > pause:
            await asyncio.sleep(pause)
            if await asyncio.to_thread(self._is_ready):
                break
            pause = max(pause, min(pause * 2, self.max_wait))
        else:
            await asyncio.sleep(max(0.0, left))
        yield TriggerEvent({"woken_at": time.time()})

    def _is_ready(self) -> bool:
        from airflow_dataplex_lineage import waiting  # Imports are slow too, so they also stay off the event loop.

        status = waiting.check(self.arguments, {})
        self.log.info("%s", status.message)
        return status.ready
