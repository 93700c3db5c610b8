"""The one retry loop. Google's client has no default retry and no default timeout."""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from typing import TypeVar

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.pacing import Pacer
from airflow_dataplex_lineage.errors import ServiceError

T = TypeVar("T")

#: Seconds for one call with its retries. It outlasts the minute over which quota is counted.
CALL_TIMEOUT = 75.0
_ATTEMPT_TIMEOUT = 30.0
_MOST_FAILURES = 8
# Forks inherit the state of the shared generator, and would then retry in step.
_jitter = random.SystemRandom()


def with_retries(attempt: Callable[[float], T], deadline: Deadline, pacer: Pacer, doing: str = "calling Google") -> T:
    """Call ``attempt(timeout)`` until it works, fails for good, has failed too often or runs out of time.

    :param doing: Completes "the deadline passed while ...".
    """
    failures = 0
    last_error = None
    while True:
        try:
            pacer.wait(deadline)
        except ServiceError as late:
            raise last_error or late from None
        if not deadline.left():
            raise last_error or deadline.missed(doing)
        try:
            result = attempt(max(0.001, min(_ATTEMPT_TIMEOUT, deadline.left())))
        except ServiceError as error:
            last_error = error
            if error.status == 429:  # No failure: the pacer decides when to go on.
                pacer.throttled(error.retry_after)
                if deadline.retries:
                    continue
            failures += 1
            pause = error.retry_after + _jitter.uniform(0, min(2.0, 0.025 * 2**failures))
            if not (error.transient and deadline.retries) or failures == _MOST_FAILURES or pause >= deadline.left():
                raise
            time.sleep(pause)
        else:
            pacer.accepted()
            return result
