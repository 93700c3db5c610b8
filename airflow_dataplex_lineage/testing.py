"""Pytest fixtures for testing DAGs against the emulator.

Switch them on in the top ``conftest.py``: ``pytest_plugins = ["airflow_dataplex_lineage.testing"]``.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from airflow_dataplex_lineage.emulator import Emulator
from airflow_dataplex_lineage.errors import InputError


@pytest.fixture
def lineage_emulator(monkeypatch: pytest.MonkeyPatch, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Emulator]:
    """Serve an empty emulator that records its requests, and send this test's lineage calls to it."""
    with Emulator() as emulator:
        emulator.record = True
        environment = {
            "DATAPLEX_LINEAGE_EMULATOR_HOST": emulator.host,
            "NO_GCE_CHECK": "true",
            "AIRFLOW__DATAPLEX_LINEAGE__PROJECT_ID": "test-project",
            "AIRFLOW__DATAPLEX_LINEAGE__LOCATION": "us",
            "AIRFLOW__DATAPLEX_LINEAGE__EVIDENCE": "lineage",
            "AIRFLOW__DATAPLEX_LINEAGE__STATE": str(tmp_path_factory.mktemp("state")),
            "AIRFLOW__DATAPLEX_LINEAGE__SPOOL": str(tmp_path_factory.mktemp("spool")),
        }
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        yield emulator


@pytest.fixture
def seed_links(lineage_emulator: Emulator) -> Callable[..., None]:
    """Link a chain of names, each to the next: ``seed_links("shop.raw.orders", "shop.mart.revenue")``.

    Names and keyword arguments are those of ``Emulator.add_links``.
    """

    def seed(*chain: Any, **options: Any) -> None:
        if len(chain) < 2:
            raise InputError("A chain needs two names or more, each as its own argument: seed_links(source, target).")
        lineage_emulator.add_links(itertools.pairwise(chain), **options)

    return seed
