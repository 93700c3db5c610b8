"""Reads the Data Lineage API: follows table and column links from some names to everything that they lead to."""
