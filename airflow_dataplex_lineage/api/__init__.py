"""Talks to Google: deadlines, retries, paging, pacing and errors.

Import the module that you need. A task's fork pays for every import, so nothing is gathered here.
"""
