"""Walks lineage, gathers evidence and decides who depends on a target.

Import the module that you need. DAG files import the result types and ``Waiver``, and must stay quick to parse.
"""
