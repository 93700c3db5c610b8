"""The pacer, against simulated quotas on a simulated clock."""

import heapq
import random
from collections import deque

import pytest

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.pacing import Pacer, documented_quota
from airflow_dataplex_lineage.errors import ServiceError

LATENCY = 0.03


def sliding_window(limit):
    recent = deque()

    def admit(now):
        while recent and recent[0] <= now - 60:
            recent.popleft()
        return len(recent) < limit and not recent.append(now)

    return admit


def calendar_minute(limit):
    used = {}

    def admit(now):
        used[now // 60] = used.get(now // 60, 0) + 1
        return used[now // 60] <= limit

    return admit


def bucket(limit, burst_seconds):
    rate = limit / 60
    level, then = rate * burst_seconds, 0.0

    def admit(now):
        nonlocal level, then
        level, then = min(rate * burst_seconds, level + (now - then) * rate), now
        admitted = level >= 1
        level -= admitted
        return admitted

    return admit


def simulate(admit, seconds, *, known=None, threads=32):
    """Return how many calls were accepted, and how many were refused."""
    now, noise, counts = 0.0, random.Random(1), {True: 0, False: 0}
    pacer = Pacer(known, clock=lambda: now)
    queue = [(0.0, thread, None) for thread in range(threads)]
    while now < seconds:
        now, thread, answer = heapq.heappop(queue)
        if answer is not None:
            counts[answer] += 1
            (pacer.accepted if answer else pacer.throttled)()
        if delay := pacer.take_turn():
            heapq.heappush(queue, (now + min(delay, 0.25) + noise.uniform(1e-4, 2e-3), thread, None))
        else:
            heapq.heappush(queue, (now + LATENCY * noise.uniform(0.7, 1.3), thread, admit(now)))
    return counts[True], counts[False]


QUOTAS = {
    "sliding window": sliding_window,
    "calendar minute": calendar_minute,
    "deep bucket": lambda limit: bucket(limit, 60),
    "shallow bucket": lambda limit: bucket(limit, 2),
}


@pytest.mark.parametrize("threads", [1, 32])
@pytest.mark.parametrize("known", [None, 2000])
@pytest.mark.parametrize("kind", QUOTAS)
def test_an_unknown_or_smaller_quota_is_used_up_with_few_refusals(kind, known, threads):
    accepted, refused = simulate(QUOTAS[kind](600), 239, known=known, threads=threads)
    assert accepted >= 0.85 * 4 * 600
    assert refused <= 0.3 * accepted


@pytest.mark.parametrize("kind", ["sliding window", "calendar minute", "deep bucket"])
def test_a_known_quota_is_never_exceeded(kind):
    assert simulate(QUOTAS[kind](1000), 179, known=1000) == (3 * 900, 0)


@pytest.mark.parametrize("share", [0.05, 0.2, 0.3, 0.4])
def test_random_refusals_do_not_bring_the_pace_down(share):
    chance = random.Random(2)
    accepted, _ = simulate(lambda now: chance.random() > share, 20, threads=8)
    assert accepted >= 0.6 * (1 - share) * 20 * 8 / LATENCY


def test_full_speed_returns_once_the_quota_is_lifted():
    tight = bucket(300, 2)
    accepted, _ = simulate(lambda now: now > 30 or tight(now), 90, threads=8)
    assert accepted >= 0.5 * 60 * 8 / LATENCY


def test_a_turn_that_cannot_come_in_time_is_a_quota_error():
    pacer = Pacer(1)
    pacer.wait(Deadline(5))
    with pytest.raises(ServiceError, match="requests_per_minute") as caught:
        pacer.wait(Deadline(5))
    assert (caught.value.status, caught.value.transient) == (429, True)


def test_a_multi_region_has_half_the_quota():
    assert (documented_quota("events", "us"), documented_quota("events", "us-central1")) == (1000, 2000)
