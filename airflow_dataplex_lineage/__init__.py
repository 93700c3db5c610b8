"""Send Airflow lineage to Google's Data Lineage API, and stop a DROP of anything still in use."""

# Airflow imports this during provider discovery, so it must import nothing.
__version__ = "0.2.0"
