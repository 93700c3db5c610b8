"""A quick slice of the simulation. `python -m benchmarks.simulation` runs 1,000 drops."""

import pytest

from tests.simulation.running import simulate


@pytest.mark.parametrize("seed", range(4))
def test_the_guard_stops_exactly_the_drops_that_break_a_pipeline(seed):
    outcomes = simulate(seed)
    assert [one for one in outcomes if bool(one.breaks) != bool(one.stopped)] == []
    assert [one for one in outcomes if one.breaks and one.let_through_with] == []
