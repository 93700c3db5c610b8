"""Reversible drops in BigQuery: plan, back up, write a receipt, drop, restore. Nothing here imports Airflow."""
