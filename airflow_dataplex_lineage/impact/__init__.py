"""The audit: it resolves the targets, gathers evidence and decides who depends on them.

Import the module that you need. DAG files import the result types and ``Waiver``, and must stay quick to parse.
"""
