"""Imported only inside a task."""

QUERY = "SELECT id FROM p.d.late_import"
UNRELATED = "SELECT id FROM p.d.late_unused"
raise_if_run = 1 / 0
