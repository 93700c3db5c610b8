"""Sources of evidence answer "who uses these names?". To add one, subclass ``EvidenceSource`` and register it."""

from airflow_dataplex_lineage.evidence.base import AuditContext, EvidenceSource

__all__ = ["AuditContext", "EvidenceSource"]
