"""Tells whether a name in DAG code can be the name under audit."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from typing import NamedTuple

from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.evidence.dags import placeholders
from airflow_dataplex_lineage.evidence.dags.model import Uri
from airflow_dataplex_lineage.evidence.dags.placeholders import UNKNOWN, Match
from airflow_dataplex_lineage.evidence.dags.references import BIGQUERY, FILE_SYSTEMS, Name, Reference
from airflow_dataplex_lineage.names import is_container, parse_fqn, parse_target

_KINDS = {"postgresql": "postgres", "sqlserver": "mssql"}
_CUSTOM_TABLE = re.compile(r"(\w+)://.*/([^/]+)")


class Wanted(NamedTuple):
    """A name under audit, in the terms of :class:`Name`."""

    fqn: str
    system: str
    parts: tuple[str, ...]
    """For a dataset, a schema, a folder or a wildcard, the last part ends in a star."""
    is_in_home_project: bool = False
    """Whether it is in the project that a task most likely means when it names none."""

    @classmethod
    def of(cls, fqn: str, home_project: str | None = None) -> Wanted:
        """Read a canonical FQN."""
        try:
            prefix, parts = parse_fqn(fqn)
        except InputError:
            return cls(fqn, "other", (fqn,))
        system = prefix.partition(":")[0]
        if system == "custom":
            found = _CUSTOM_TABLE.fullmatch(parts[0])
            system, parts = (found[1], found[2].split(".")) if found else ("other", parts)
        elif system not in (BIGQUERY, *FILE_SYSTEMS):
            parts = parts[1:] or parts  # The first is the server.
        if is_container(fqn) and "*" not in parts[-1]:
            is_family = prefix == "bigquery:sharded" or parts[-1].endswith("/")
            parts = [*parts[:-1], f"{parts[-1]}*"] if is_family else [*parts, "*"]
        return cls(fqn, _KINDS.get(system, system), tuple(parts), system == BIGQUERY and parts[0] == home_project)

    @property
    def is_file(self) -> bool:
        """Whether it is in object storage."""
        return self.system in FILE_SYSTEMS

    @property
    def is_dataset(self) -> bool:
        """Whether it is a whole dataset, schema or bucket, which a task needs in order to create anything in it."""
        return self.parts[-1] == "*"

    @property
    def key(self) -> str:
        """The part that code which uses it must spell, in lower case. It may end in a star."""
        return self.parts[0 if self.is_file else -2 if self.is_dataset else -1].lower()


#: Given a name on a SQL connection whose table and database fit, tells whether its server and schema do too.
#: ``None`` means that it cannot be told.
Reaches = Callable[[Name, Wanted], bool | None]


def match(reference: Reference, wanted: Wanted, reaches: Reaches) -> Match | None:
    """Return how a reference fits a name, or ``None`` if it cannot be that name."""
    name = reference.name
    if isinstance(reference.part, Uri):
        with contextlib.suppress(InputError):
            if parse_target(reference.part.uri).name == wanted.fqn:
                return Match()
    if wanted.is_file or name.system in FILE_SYSTEMS:
        return _match_file(name, wanted) if name.system == wanted.system else None
    if name.system and _KINDS.get(name.system, name.system) != wanted.system:
        return None
    if len(name.parts) == 1 and (wanted.system == BIGQUERY or wanted.parts[-2:-1] not in [("public",), ("main",)]):
        return None  # A bare word in a text says too little, unless the table is where bare names point by default.
    found = _match_table(name, wanted)
    if found is None or wanted.system == BIGQUERY:
        return found
    answer = reaches(name, wanted) if name.system else None
    if answer is None and name.schema_is_assumed and name.parts[-2:-1] != wanted.parts[-2:-1] and not name.system:
        return None
    return None if answer is False else found._replace(guessed=found.guessed or answer is None)


def _match_table(name: Name, wanted: Wanted) -> Match | None:
    ours, theirs = [part.lower() for part in name.parts], [part.lower() for part in wanted.parts]
    if wanted.is_dataset and (len(ours) < 2 or placeholders.could_be_anything(ours[-2])):
        return None
    if not wanted.is_dataset and placeholders.could_be_anything(ours[-1]):
        return None
    found = _match_last(ours[-1], theirs[-1])
    if wanted.is_in_home_project and ours[:-2] == [UNKNOWN] and (name.system or name.conn_id):
        ours[0] = theirs[0]
    if name.schema_is_assumed and wanted.system == BIGQUERY:
        ours[-2] = UNKNOWN
    elif name.schema_is_assumed:
        ours[-2:-1] = theirs[-2:-1]
    for at in range(2, min(len(ours), len(theirs)) + 1):
        # What is not known may hold dots of its own, and then the parts before it do not line up.
        if found is None or (ours[1 - at].startswith(UNKNOWN) and not wanted.is_dataset):
            break
        part = placeholders.match(ours[-at], theirs[-at])
        # A project with a domain is split at its dot when it is only mentioned.
        part = part or (Match() if theirs[-at].endswith(f":{ours[-at]}") else None)
        found = part and Match(found.guessed or part.guessed, found.later or part.later, found.wildcard)
    return found


def _match_last(ours: str, theirs: str) -> Match | None:
    if "*" not in theirs:
        return placeholders.match(ours, theirs)
    start, their_start = placeholders.fixed_start(ours), placeholders.fixed_start(theirs)
    if placeholders.is_pattern(ours) and their_start.startswith(start):
        return placeholders.match(ours, their_start) or Match(guessed=True)
    return Match() if placeholders.match(theirs, ours) else None


def _match_file(name: Name, wanted: Wanted) -> Match | None:
    bucket, path = placeholders.match(name.parts[0], wanted.parts[0]), name.parts[1]
    if bucket is None or (wanted.is_dataset and bucket.guessed):
        return None
    if wanted.is_dataset:
        return bucket
    if not path or placeholders.could_be_anything(path) or (bucket.guessed and path == "*"):
        return None
    # A path with no slash at its end may still be a folder.
    found = _match_last(path, wanted.parts[-1]) or _match_last(f"{path.rstrip('/')}/*", wanted.parts[-1])
    return found and found._replace(guessed=found.guessed or bucket.guessed)
