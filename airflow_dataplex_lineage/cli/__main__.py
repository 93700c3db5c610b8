"""Lets ``python -m airflow_dataplex_lineage.cli`` stand in for the command."""

import sys

from airflow_dataplex_lineage.cli import main

sys.exit(main())
