import pytest

from airflow_dataplex_lineage.api.client import LineageApi
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.settings import Settings


@pytest.fixture
def api(lineage_emulator):
    return LineageApi(ApiSession(Settings.resolve()))


@pytest.fixture
def import_fields(lineage_emulator, command, tmp_path):
    """Run the command on a file of this content."""

    def run(content, *options):
        file = tmp_path / "fields.csv"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return command("import-fields", file, *options)

    return run
