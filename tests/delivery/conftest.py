import logging
import os
from pathlib import Path

import pytest

from tests.support.gcs import gcs  # noqa: F401
from tests.support.tokens import tokens  # noqa: F401


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An Airflow home of this test's own, since the default spool is in it."""
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def spool(lineage_emulator):
    return Path(os.environ["AIRFLOW__DATAPLEX_LINEAGE__SPOOL"])


@pytest.fixture
def managed(lineage_emulator, gcs, monkeypatch):  # noqa: F811
    """Managed Airflow's environment, with nothing configured."""
    for key in ("PROJECT_ID", "LOCATION", "SPOOL", "STATE"):
        monkeypatch.delenv(f"AIRFLOW__DATAPLEX_LINEAGE__{key}")
    variables = {"COMPOSER_ENVIRONMENT": "prod", "COMPOSER_LOCATION": "europe-west1", "COMPOSER_VERSION": "3"}
    for key, value in (variables | {"GCP_PROJECT": "managed", "GCS_BUCKET": "test-bucket"}).items():
        monkeypatch.setenv(key, value)
    return gcs


@pytest.fixture
def logs():
    """What the transport logs, as (level, message). Airflow replaces the root handlers, pytest's among them."""
    lines = []
    handler, logger = logging.Handler(), logging.getLogger("airflow_dataplex_lineage")
    handler.emit = lambda record: lines.append((record.levelname, handler.format(record)))
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    yield lines
    logger.removeHandler(handler)
    logger.setLevel(level)
