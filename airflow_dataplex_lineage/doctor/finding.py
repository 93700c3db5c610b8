"""The result of one check."""

from __future__ import annotations

from typing import NamedTuple

from airflow_dataplex_lineage.errors import ServiceError

OK, WARNING, FAILED = "ok", "warning", "failed"


class Finding(NamedTuple):
    """What was checked, how it went, and the fix if it did not go well."""

    check: str
    status: str
    detail: str
    fix: str = ""

    @classmethod
    def of(cls, check: str, error: ServiceError, status: str = FAILED) -> Finding:
        """Describe a failed call."""
        return cls(check, status, error.cause, error.remedy)

    def __str__(self) -> str:
        line = f"{self.status if self.status == OK else self.status.upper():8}{self.check}: {self.detail}"
        return f"{line}\n{'':8}Fix: {self.fix}" if self.fix else line
