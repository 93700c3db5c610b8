import json

import pytest

from airflow_dataplex_lineage.cli import main


@pytest.fixture
def impact(bigquery, capsys):
    """Run the command, and return its exit status and its JSON, or its text if a format is given."""

    def run(*words):
        capsys.readouterr()
        status = main(["impact", "--project", "shop", "--location", "us", "--format", "json", *map(str, words)])
        out, err = capsys.readouterr()
        return status, err if status == 2 else out if "--format" in words else json.loads(out)

    return run
