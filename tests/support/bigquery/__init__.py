"""A stand-in for BigQuery's REST API on loopback, which runs SQL in DuckDB. Start with ``BigQueryStandIn``."""
