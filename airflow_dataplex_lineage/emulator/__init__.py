"""A local Data Lineage API. Where Google documents nothing, it does whatever is hardest on a caller."""

from typing import TYPE_CHECKING

from airflow_dataplex_lineage.emulator.faults import Faults

if TYPE_CHECKING:
    from airflow_dataplex_lineage.emulator.emulator import Emulator

__all__ = ["Emulator", "Faults"]


def __getattr__(name: str) -> object:
    """Load the server on first use, since the command's ``--help`` needs only the faults."""
    if name != "Emulator":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from airflow_dataplex_lineage.emulator.emulator import Emulator

    return Emulator
