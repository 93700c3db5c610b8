"""Prepares, spools, sends and replays events.

Import the module that you need. A task's fork pays for every import, so nothing is gathered here.
"""
