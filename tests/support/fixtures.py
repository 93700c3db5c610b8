"""Fixtures that several test folders share."""

import json
from pathlib import Path
from typing import NamedTuple

import pytest

from airflow_dataplex_lineage.cli import main


class Finished(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def command(capsys):
    """Run `dataplex-lineage` in this process."""

    def run(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        return Finished(status, *capsys.readouterr())

    return run


@pytest.fixture
def shared_data():
    """The folder of public test data, which is not part of the project."""
    folder = Path(__file__).parents[3] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public test data is not here")
    return folder
