"""The API's messages, with their documented limits."""

from __future__ import annotations

import re
from typing import Any

from airflow_dataplex_lineage import names
from airflow_dataplex_lineage.emulator.wire import (
    ApiError,
    Json,
    count,
    enum,
    flag,
    message,
    open_object,
    repeated,
    require,
    struct,
    text,
    timestamp,
)
from airflow_dataplex_lineage.errors import InputError

LINKS_PER_EVENT = 100
DISPLAY_NAME_LENGTH = 200


def _numbered(words: str) -> dict[str, int]:
    return {name: number for number, name in enumerate(words.split())}


RUN_STATES = _numbered("UNKNOWN STARTED COMPLETED FAILED ABORTED")
SOURCE_TYPES = _numbered(
    "SOURCE_TYPE_UNSPECIFIED CUSTOM BIGQUERY DATA_FUSION COMPOSER LOOKER_STUDIO DATAPROC VERTEX_AI DATAFLOW LOOKER_CORE"
)
DEPENDENCY_TYPES = {"DEPENDENCY_TYPE_UNSPECIFIED": 0, "EXACT_COPY": 1, "OTHER": 3}


def location(value: Any) -> str:
    """Check only the form of a location id, since Google's list of locations grows."""
    require(re.fullmatch(r"[a-z][a-z0-9-]{0,62}", text(value)), f"{value[:100]!r} is not a lower-case location id.")
    return str(value)


def project(value: Any) -> str:
    pattern = r"([a-z0-9.-]{1,100}:)?[a-z0-9][a-z0-9_-]{0,62}"
    require(re.fullmatch(pattern, text(value)), f"{value[:100]!r} is not a project id or number.")
    return str(value)


def _searched_fqn(value: Any) -> str:
    if len(text(value)) > names.MAX_FQN_LENGTH:
        raise ApiError(f"A fully qualified name has at most {names.MAX_FQN_LENGTH} characters.")
    if "\0" in value:
        raise ApiError("A fully qualified name cannot hold a NUL character.")
    return str(value)


def stored_fqn(value: Any) -> str:
    try:
        names.parse_fqn(_searched_fqn(value))
    except InputError as error:
        raise ApiError(f"Unrecognized FQN. {error}") from None
    return str(value)


def _field_name(value: Any) -> str:
    require(0 < len(text(value)) <= 500, "A field name has 1 to 500 characters.")
    return str(value)


def display_name(value: Any) -> str:
    """Check a display name. A slash passes, as the service has been seen to refuse one only on update."""
    require(
        len(text(value)) <= DISPLAY_NAME_LENGTH and re.fullmatch(r"[\w :&./-]*", value),
        f"A display name has at most {DISPLAY_NAME_LENGTH} letters, digits, spaces and characters of _-:&.",
    )
    return str(value)


def _attributes(value: Any) -> Json:
    require(len(struct(value)) <= 100, "At most 100 attributes are allowed.")
    return struct(value)


def _request_id(value: Any) -> str:
    require(len(text(value)) <= 36 and value.isascii(), "A request id has at most 36 ASCII characters.")
    return str(value)


def check_origin(origin: Json, project_id: str, location_id: str) -> None:
    """Check that an origin other than ``CUSTOM`` names a resource in the project and location of the call."""
    if origin.get("sourceType", "CUSTOM") in ("CUSTOM", "SOURCE_TYPE_UNSPECIFIED"):
        return
    match = re.search(r"(?:^|/)projects/([^/]+)/(?:locations|regions)/([^/]+)", origin.get("name", ""))
    # Nothing here can tell whether a project's number and an id belong together.
    same_project = match and (match[1] == project_id or match[1].isdigit() != project_id.isdigit())
    require(
        match and same_project and match[2] == location_id,
        f"origin.name must be a resource in projects/{project_id}/locations/{location_id}.",
    )


_FIELD = repeated(_field_name, 20)
_STORED_ENTITY = message("fully_qualified_name", fully_qualified_name=stored_fqn, field=_FIELD)
_ENTITY = message("fully_qualified_name", fully_qualified_name=_searched_fqn, field=_FIELD)
_ENTITIES = message("entities", entities=repeated(_ENTITY, 20))
_EVENT_LINK = message(
    "source",
    "target",
    source=_STORED_ENTITY,
    target=_STORED_ENTITY,
    dependency_info=message(dependency_type=enum(DEPENDENCY_TYPES)),
)

QUERY = open_object(requestId=_request_id, allowMissing=flag, pageSize=count, pageToken=text)
PROCESS = message(
    name=text,
    display_name=display_name,
    attributes=_attributes,
    origin=message(source_type=enum(SOURCE_TYPES), name=text),
)
RUN = message(
    "start_time",
    name=text,
    display_name=display_name,
    attributes=_attributes,
    start_time=timestamp,
    end_time=timestamp,
    state=enum(RUN_STATES),
)
LINEAGE_EVENT = message(
    "start_time", name=text, links=repeated(_EVENT_LINK, LINKS_PER_EVENT), start_time=timestamp, end_time=timestamp
)
SEARCH_LINKS = message(
    parent=text, source=_ENTITY, target=_ENTITY, sources=_ENTITIES, targets=_ENTITIES, page_size=count, page_token=text
)
SEARCH_LINK_PROCESSES = message("links", parent=text, links=repeated(text, 100), page_size=count, page_token=text)
SEARCH_STREAMING = message(
    "locations",
    "root_criteria",
    "direction",
    parent=text,
    locations=repeated(location),
    root_criteria=message("entities", entities=_ENTITIES),
    direction=enum(_numbered("SEARCH_DIRECTION_UNSPECIFIED DOWNSTREAM UPSTREAM")),
    filters=message(
        dependency_types=repeated(enum(DEPENDENCY_TYPES)),
        entity_set=enum(_numbered("ENTITY_SET_UNSPECIFIED ENTITIES")),
        time_range=message(start_time=timestamp, end_time=timestamp),
        projects=repeated(text),
    ),
    limits=message(max_depth=count, max_results=count, max_process_per_link=count),
)
