"""Answers "what can we drop?" for whole datasets and projects. Nothing here imports Airflow."""
