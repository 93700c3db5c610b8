"""Publishes lineage that nothing else reports: custom steps, and field links from BI and ETL tools."""
