"""Reads an audit back from its JSON. It is a module of its own because importing pydantic takes a tenth of a second."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.impact.result import Impact, Verdict
from airflow_dataplex_lineage.names import Target
from airflow_dataplex_lineage.report.documents import FORMAT
from airflow_dataplex_lineage.report.model import Excerpt, counts

_WHOLE, _EXCERPT = TypeAdapter(Impact), TypeAdapter(Excerpt)


def impact_from_json(document: Mapping[str, Any]) -> Impact:
    """Read what ``to_json``, ``summary`` or ``stored`` made of an audit, in this release or an earlier one.

    :raises InputError: If it is something else, or in a newer format.
    """
    try:
        if document["format"] > FORMAT:
            raise InputError(
                f"This report has format {document['format']}, and this release reads format {FORMAT}. "
                "Upgrade airflow-dataplex-lineage to read it."
            )
        rows = document["targets"]
        fields = {
            **document,
            "targets": [{key: row[key] for key in Target._fields if key in row} for row in rows],
            "totals": counts(Impact([])) | document["counts"],
        }
        impact = (_EXCERPT if document["cut"] else _WHOLE).validate_python(fields)
        own = ((target, row.get("verdict")) for target, row in zip(impact.targets, rows, strict=True))
        impact.target_verdicts.update((target, Verdict(verdict)) for target, verdict in own if verdict)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"This is not an impact report ({_cause(error)}). Make one with `dataplex-lineage impact --format json`."
        ) from error
    return impact


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    return f"it has no {error}" if isinstance(error, KeyError) else str(error)
