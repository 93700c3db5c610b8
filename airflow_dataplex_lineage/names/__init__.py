"""Fully qualified names (FQNs): parse, quote, and map from OpenLineage, Assets and table ids.

Throughout the package, an FQN is a plain string.
"""

from airflow_dataplex_lineage.names.backups import is_backup
from airflow_dataplex_lineage.names.bigquery import (
    BigQueryName,
    bigquery_name,
    covers,
    is_query_result,
    is_scratch,
    is_shard,
    shard_family,
    split_table_id,
)
from airflow_dataplex_lineage.names.fields import field_path
from airflow_dataplex_lineage.names.fqn import MAX_FQN_LENGTH, PREFIXES, build_fqn, parse_fqn, quote
from airflow_dataplex_lineage.names.normalization import is_file_store, name_parts, scheme_of, split_query
from airflow_dataplex_lineage.names.openlineage import Dataset, sendable_dataset, service_fqn
from airflow_dataplex_lineage.names.readers import ReadingJob, reading_job
from airflow_dataplex_lineage.names.redaction import redact_namespace, redact_text
from airflow_dataplex_lineage.names.resources import RESOURCE_KINDS, describe, resource_fqn, tidy_title
from airflow_dataplex_lineage.names.spellings import canonical, may_be_folder, spellings, synonyms
from airflow_dataplex_lineage.names.targets import Target, is_container, parse_target, parse_targets

__all__ = [
    "MAX_FQN_LENGTH",
    "PREFIXES",
    "RESOURCE_KINDS",
    "BigQueryName",
    "Dataset",
    "ReadingJob",
    "Target",
    "bigquery_name",
    "build_fqn",
    "canonical",
    "covers",
    "describe",
    "field_path",
    "is_backup",
    "is_container",
    "is_file_store",
    "is_query_result",
    "is_scratch",
    "is_shard",
    "may_be_folder",
    "name_parts",
    "parse_fqn",
    "parse_target",
    "parse_targets",
    "quote",
    "reading_job",
    "redact_namespace",
    "redact_text",
    "resource_fqn",
    "scheme_of",
    "sendable_dataset",
    "service_fqn",
    "shard_family",
    "spellings",
    "split_query",
    "split_table_id",
    "synonyms",
    "tidy_title",
]
