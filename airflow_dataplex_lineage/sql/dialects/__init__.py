"""The SQL dialects. To add one, write a module here with a :class:`Dialect` subclass and list it in ``DIALECTS``."""

from airflow_dataplex_lineage.sql.dialects.base import Dialect
from airflow_dataplex_lineage.sql.dialects.googlesql import GOOGLESQL
from airflow_dataplex_lineage.sql.dialects.mysql import MYSQL
from airflow_dataplex_lineage.sql.dialects.postgres import POSTGRES
from airflow_dataplex_lineage.sql.dialects.sqlite import SQLITE
from airflow_dataplex_lineage.sql.dialects.standard import STANDARD, VARIANTS

__all__ = ["DIALECTS", "GOOGLESQL", "MYSQL", "POSTGRES", "SQLITE", "STANDARD", "Dialect", "dialect_named"]

DIALECTS: tuple[Dialect, ...] = (GOOGLESQL, POSTGRES, MYSQL, SQLITE, STANDARD)


def dialect_named(name: str) -> Dialect:
    """Return the dialect for a SQLAlchemy dialect name or an Airflow connection type. Any other gets standard SQL."""
    return next((dialect for dialect in (*DIALECTS, *VARIANTS) if name.lower() in dialect.names), STANDARD)
