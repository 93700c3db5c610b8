"""Glue to Airflow, and every use of a private Airflow name."""
