"""What Airflow learns about this provider during discovery. Nothing here may import Airflow or Google."""

from __future__ import annotations

from typing import Any

from airflow_dataplex_lineage import __version__
from airflow_dataplex_lineage.settings import OPTIONS
from airflow_dataplex_lineage.settings.sources import SECTION

_INTEGRATION = "Google Dataplex Lineage"


def get_provider_info() -> dict[str, Any]:
    """Describe the provider, in a form that is valid on Airflow 2.11 and 3."""

    def modules(name: str) -> list[dict[str, Any]]:
        return [{"integration-name": _INTEGRATION, "python-modules": [f"{__package__}.{name}"]}]

    # Airflow copies defaults into a new airflow.cfg. Blank ones let a later release improve them.
    options = {
        name: {
            "description": option.metadata["description"],
            "version_added": option.metadata["added"],
            "type": "string",
            "example": option.metadata["example"],
            "default": "",
        }
        for name, option in OPTIONS.items()
    }
    return {
        "package-name": "airflow-dataplex-lineage",
        "name": "Dataplex Lineage",
        "description": "Sends lineage to Google's Data Lineage API, and stops a DROP of anything still in use.",
        "versions": [__version__],
        "integrations": [{"integration-name": _INTEGRATION, "tags": ["gcp"]}],
        **{role: modules(role) for role in ("hooks", "operators", "sensors", "triggers")},
        "extra-links": [f"{__package__}.links.{name}" for name in ("ImpactReportLink", "ConsoleLink")],
        "config": {SECTION: {"description": "Lineage delivery, impact audits and the guard.", "options": options}},
    }
