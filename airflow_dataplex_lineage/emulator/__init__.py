"""A local Data Lineage API. It follows Google's contract, and where that is silent, the least helpful reading."""

from airflow_dataplex_lineage.emulator.emulator import Emulator
from airflow_dataplex_lineage.emulator.faults import Faults
from airflow_dataplex_lineage.emulator.server import Request

__all__ = ["Emulator", "Faults", "Request"]
