import pytest
from hypothesis import given, settings

from benchmarks.fuzz_sql import PROPERTIES


@pytest.mark.parametrize("check", PROPERTIES, ids=lambda check: check.__name__)
def test_property(check):
    @settings(max_examples=150)
    @given(PROPERTIES[check])
    def holds(value):
        check(value)

    holds()
