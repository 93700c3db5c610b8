"""Keeps every test on loopback and out of the real Airflow home."""

import atexit
import os
import runpy
import shutil
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, settings

# Airflow reads these when it is first imported, which happens while tests are collected.
for name in list(os.environ):
    if name.startswith(("AIRFLOW", "COMPOSER_", "OPENLINEAGE")):
        del os.environ[name]
_home = tempfile.mkdtemp(prefix="dataplex-lineage-tests-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)
os.environ.update(AIRFLOW_HOME=_home, AIRFLOW__CORE__LOAD_EXAMPLES="False", NO_GCE_CHECK="true")
os.environ["GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT"] = "false"  # That part of gcsfs speaks gRPC, and is chosen on import.
os.environ["FETCH_RAW_TOKEN_EXPIRY"] = "false"  # Or gcsfs asks Google about the token that an older provider gives it.


if not os.environ.get("DATAPLEX_LINEAGE_LIVE_PROJECT"):
    # Neither this process nor any Python that it starts, such as Airflow's, can look up Google's hosts.
    _loopback = Path(__file__).parent / "support" / "loopback"
    runpy.run_path(str(_loopback / "sitecustomize.py"))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(_loopback)]))
    # A look-up of default credentials now fails on this missing file, before it can probe the metadata address.
    os.environ["GOOGLE_APPLICATION_CREDENTIALS"] = os.path.join(_home, "tests-have-no-credentials.json")  # noqa: PTH118

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")

pytest_plugins = [
    "airflow_dataplex_lineage.testing",
    "tests.support.airflow",
    "tests.support.bigquery.fixtures",
    "tests.support.fixtures",
    "tests.support.mariadb",
    "tests.support.postgres",
]
