"""What it means when a task's Python code calls into a library.

There are four kinds of call. A pure one, such as ``str.format``, is worked out. One on a hook or client of a database
is read for its SQL and tables. A harmless one, such as ``print``, only has its texts kept. Any other could use a
table unseen, and so makes the task opaque.
"""

from __future__ import annotations

import contextlib
import json
import os
import posixpath
import re
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, date, datetime, timedelta
from types import SimpleNamespace
from typing import Any

from airflow_dataplex_lineage.evidence.dags import placeholders
from airflow_dataplex_lineage.evidence.dags.arguments import looks_like_sql, read_arguments
from airflow_dataplex_lineage.evidence.dags.model import Defaults, Part, Sql, Text, as_conditional
from airflow_dataplex_lineage.evidence.dags.placeholders import UNKNOWN
from airflow_dataplex_lineage.evidence.dags.python_values import (
    MAX_ALTERNATIVES,
    Client,
    Foreign,
    Function,
    Instance,
    Library,
    Method,
    Moment,
    OneOf,
    for_each,
    is_unknown,
    one_of,
)

_MAX_TEXT = 2_000_000
_CLIENT = re.compile(
    r"(?:BigQuery|GCS|Postgres|MySql|Sqlite|MsSql|Oracle|Snowflake|Trino|Presto|Jdbc|Odbc|DbApi|RedshiftSQL)Hook$"
    r"|BaseHook\.get_(?:hook|connection)$|google\.cloud\.(?:bigquery|storage)\.(?:client\.)?Client(?:\.from_\w+)?$"
    r"|^(?:psycopg2?|sqlite3|pymysql|MySQLdb)\.(?:\w+\.)*connect$|^sqlalchemy\..*create_engine$"
)
_HARMLESS = re.compile(
    r"(?:pendulum|dateutil|pandas|numpy|yaml|structlog|jinja2|google\.api_core|google\.cloud\.exceptions"
    r"|airflow_dataplex_lineage)\b|google\.cloud\.bigquery\.(?:\w+\.)*(?:SchemaField|\w+Parameter|TimePartitioning)$"
    r"|airflow\.(?!.*(?:Hook|Operator|Sensor|ObjectStoragePath)\b)"
)
_RUNS_OTHER_CODE = re.compile(
    r"(?:subprocess|importlib|runpy|socket|http|urllib\.request|xmlrpc|ctypes|pickle|pty)\b"
    r"|(?:os|posix)\.(?:system|popen|exec|spawn)|builtins\.(?:exec|eval|getattr|globals|__import__)$"
)
_SENDS_SQL = re.compile(
    r"run|query|query_and_wait|execute|executemany|exec_driver_sql|copy_expert|get_records|get_first"
    r"|get_(?:pandas_)?df(?:_by_chunks)?|read_sql(?:_query)?|read_gbq|run_query"
)
# The names of the positional arguments of the methods that take a table or a file.
_POSITIONS = {
    r"load_table_from_\w+": ("source_uris", "destination_table"),
    r"copy_table": ("source_tables", "destination_table"),
    r"extract_table": ("source_table", "destination_uris"),
    r"to_sql|to_gbq": ("destination_table", "con"),
    r"(?:get|delete|create|update|read_sql)_table|insert_rows\w*|list_rows|bulk_(?:load|dump)|table_exists": ("table",),
    r"insert_job": ("configuration",),
    r"download\w*|upload|delete|exists|get_size": ("bucket_name", "object_name"),
}
_GIVES_A_CLIENT = re.compile(r"get_(?:conn|client|cursor|hook|sqlalchemy_engine)|cursor|connect|begin|raw_connection")
_NEEDS_NO_TABLE = re.compile(r"commit|rollback|close|dispose|fetch\w+|get_uri|set_autocommit|__\w+__")
_NOW = re.compile(r"(?:datetime|pendulum|airflow\..*timezone)\.(?:\w+\.)*(?:now|utcnow|today)$")
_SAME_VALUE = re.compile(
    r"sqlalchemy\.(?:\w+\.)*text$|psycopg2?\.sql\.(?:SQL|Identifier)$|contextlib\.closing$|pathlib\.(?:\w+\.)?\w*Path$"
    r"|(?:os|posix)\.?path\.(?:abspath|realpath)$|builtins\.(?:list|tuple|set|sorted|reversed|iter)$|copy\.(?:deep)?copy$"
    r"|google\.cloud\.bigquery\.(?:\w+\.)*TableReference\.from_string$"
)
_BIGQUERY_CLASS = re.compile(r"google\.cloud\.bigquery\.(?:\w+\.)*(Table|SchemaField)")


class _TableId(str):
    """What ``bigquery.Table(id, schema)`` stands for: its id, which also carries the schema to ``create_table``."""

    fields: list[dict[str, Any]] | None = None


def _rest_fields(schema: Any) -> list[dict[str, Any]] | None:
    """Return a list of ``SchemaField`` as the REST API has it, or ``None`` unless every field is known."""
    if not isinstance(schema, list | tuple):
        return None
    found = []
    for field in (item.real if isinstance(item, Foreign) else item for item in schema):
        texts = [getattr(field, name, None) for name in ("name", "field_type", "mode")]
        inner = _rest_fields(getattr(field, "fields", None))
        if inner is None or not all(isinstance(text, str) and not placeholders.is_pattern(text) for text in texts):
            return None
        found.append(dict(zip(("name", "type", "mode"), texts, strict=True)) | {"fields": inner})
    return found


def _short_range(*bounds: int) -> list[int]:
    if len(range(*bounds)) > MAX_ALTERNATIVES:
        raise ValueError("The range is too long to follow.")
    return list(range(*bounds))


_PURE: dict[str, Callable[..., Any]] = {
    "builtins.str": str,
    "builtins.int": int,
    "builtins.range": _short_range,
    "datetime.timedelta": timedelta,
    "pendulum.duration": timedelta,
    "textwrap.dedent": textwrap.dedent,
    **{
        f"{module}.{name}": getattr(posixpath, name)
        for module in ("os.path", "posixpath")
        for name in ("join", "dirname")
    },
}


def compute(work: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Do a pure operation on plain values. With a moving date among them, it is done for each sample date."""
    values = [*arguments, *keywords.values()]
    if not all(_is_plain(value) or isinstance(value, Moment) for value in values):
        raise ValueError("An argument is not known.")
    results = []
    for at in range(max((len(value.values) for value in values if isinstance(value, Moment)), default=1)):
        row = [value.values[at] if isinstance(value, Moment) else value for value in values]
        results.append(work(*row[: len(arguments)], **dict(zip(keywords, row[len(arguments) :], strict=True))))
    if isinstance(results[0], str):
        return (placeholders.merge_dates(results) if len(results[0]) <= _MAX_TEXT else None) or (
            UNKNOWN if results[0] else ""
        )
    return Moment(tuple(results)) if len(results) > 1 else results[0]


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | dict):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, str | int | float | timedelta | date)


class Calls:
    """Gathers what one task's calls name.

    :param read_file: Returns the text of a file beside the DAG, or ``None``.
    :param variable: Returns an Airflow Variable, or ``None``.
    :param context: What ``get_current_context()`` gives.
    """

    def __init__(
        self,
        read_file: Callable[[str], str | None],
        variable: Callable[[str], str | None],
        context: Callable[[], Mapping[str, Any]] = dict,
    ) -> None:
        self.parts: list[Part] = []
        self.opaque = ""
        self.may_have_returned = False
        self.may_skip = False
        self.follow: Callable[[Function], None] = lambda function: None
        self._read_file, self._variable, self._context = read_file, variable, context
        self._conditions = 0
        self._kept: dict[int, Any] = {}

    @property
    def is_conditional(self) -> bool:
        """Whether the code that is being followed may be passed over."""
        return self._conditions > 0 or self.may_have_returned

    @contextlib.contextmanager
    def maybe(self) -> Iterator[None]:
        """Mark the code that is followed in this block as conditional."""
        self._conditions += 1
        try:
            yield
        finally:
            self._conditions -= 1

    def give_up(self, reason: str) -> None:
        """Record that the task could use a table unseen."""
        self.opaque = self.opaque or reason

    def keep(self, value: Any) -> str:
        """Keep the texts in a value whose fate is not followed, and return the unknown value that comes of it."""
        if isinstance(value, str):
            if value.strip() and not is_unknown(value):
                self.parts.append(Text(value))
        elif id(value) not in self._kept:
            self._kept[id(value)] = value
            if isinstance(value, Function):
                self.follow(value)
            for inner in _contents(value):
                self.keep(inner)
        return UNKNOWN

    def attribute(self, owner: Any, name: str) -> Any:
        """Return an attribute of anything but the user's own objects."""
        if isinstance(owner, Library):
            is_constant = name.isupper() and owner.name.startswith("google.cloud.bigquery")
            return name if is_constant else Library(f"{owner.name}.{name}")
        if isinstance(owner, Moment | date) and name in ("year", "month", "day", "hour"):
            return compute(lambda moment: getattr(moment, name), owner)
        if isinstance(owner, Foreign) and isinstance(value := getattr(owner.real, "__dict__", {}).get(name), str):
            return value
        if isinstance(owner, str) and not is_unknown(owner) and name in ("parent", "value"):  # Of a path or an enum.
            return posixpath.dirname(owner) if name == "parent" else owner
        return Method(owner, name)

    def call(self, callee: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        """Return the result of calling anything but the user's own code."""
        try:
            return for_each(
                lambda *row: self._call(
                    callee, list(row[: len(arguments)]), dict(zip(keywords, row[len(arguments) :], strict=True))
                ),
                *arguments,
                *keywords.values(),
            )
        except Exception:
            self.give_up("a call in its Python code cannot be followed")
            return self.keep([callee, arguments, keywords])

    def _call(self, callee: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if isinstance(callee, Library):
            return self.library(callee.name, arguments, keywords)
        if not isinstance(callee, Method):
            raise TypeError("What is called is not known.")
        owner, name = callee.owner, callee.name
        if client := _client_in(owner):
            return self._on_client(client, name, arguments, keywords)
        if isinstance(owner, Foreign):
            return self.library(
                f"{type(owner.real).__module__}.{type(owner.real).__name__}.{name}", arguments, keywords
            )
        if isinstance(owner, list | dict):
            return self._on_container(owner, name, arguments, keywords)
        if isinstance(owner, str | Moment | date) and not is_unknown(owner):
            return self._on_plain(owner, name, arguments, keywords)
        if isinstance(owner, Instance) and name == "__init__":
            owner.assigned |= keywords
            return None
        if not self._read_data_call(None, name, arguments, keywords):
            if isinstance(owner, Instance) and not name.startswith(("xcom_", "render_", "execute", "poke")):
                self.give_up(f"its Python code calls {name}(), which is not read")
            self.keep([owner if isinstance(owner, Method) else None, arguments, keywords])
        return UNKNOWN

    def library(self, name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        """Return the result of calling a library's function or class."""
        self.may_skip |= name.endswith("AirflowSkipException")
        if _CLIENT.search(name):
            return Client(_defaults_of(name, arguments, keywords))
        with contextlib.suppress(Exception):  # With arguments that are not known, it is an ordinary call.
            return self._known_result(name, arguments, keywords)
        last = name.rpartition(".")[2]
        if name.startswith("pandas") and self._read_data_call(None, last, arguments[last == "to_gbq" :], keywords):
            return UNKNOWN
        is_standard = name.partition(".")[0] in sys.stdlib_module_names
        if _RUNS_OTHER_CODE.match(name) or not (is_standard or _HARMLESS.match(name)):
            self.give_up(f"its Python code calls {name}")
        return self.keep([arguments, keywords])

    def _known_result(self, name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        """Work out a call that has no effect. Raise if this is not one."""
        if name.endswith("get_current_context"):
            return dict(self._context())
        if _NOW.match(name):
            return Moment(placeholders.sample_dates(datetime.now(UTC)))
        if name.endswith("JobConfig") or (name == "builtins.dict" and not arguments):
            return dict(keywords)
        if name.endswith(("Variable.get", "os.getenv", "os.environ.get")):
            key, *default = [*arguments, *(value for word, value in keywords.items() if word != "deserialize_json")]
            value = self._variable(key) if name.endswith("Variable.get") else os.environ.get(key)
            if value is not None and keywords.get("deserialize_json"):
                return json.loads(value)
            return one_of([UNKNOWN, *filter(None, default)]) if value is None else value
        first = arguments[0] if arguments else None
        if _SAME_VALUE.match(name) and len(arguments) == 1:
            return first
        if bigquery_class := _BIGQUERY_CLASS.fullmatch(name):
            return self._bigquery_object(bigquery_class[1], arguments, keywords)
        if name in ("builtins.open", "io.open", "_io.open"):
            return Instance(None, {"read": Method(first, "read_text")})
        if name == "functools.partial" and isinstance(first, Function):
            return first.given(*arguments[1:], **keywords)
        if name in ("builtins.enumerate", "builtins.zip") and all(isinstance(one, list) for one in arguments):
            return [list(row) for row in (enumerate(*arguments) if "enum" in name else zip(*arguments, strict=False))]
        if name.endswith(("datetime.strptime", "fromisoformat", "pendulum.parse")) and isinstance(first, str):
            text = placeholders.for_next_run(first)
            moment = datetime.strptime(text, *arguments[1:]) if arguments[1:] else datetime.fromisoformat(text)  # noqa: DTZ007
            return moment if text == first else Moment(placeholders.sample_dates(moment))
        return compute(_PURE[name], *arguments, **keywords)

    def _bigquery_object(self, name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if name == "SchemaField":
            self.keep([arguments, keywords])
            given = dict(zip(("name", "field_type", "mode"), arguments, strict=False)) | keywords
            return Foreign(SimpleNamespace(**{"mode": "NULLABLE", "fields": []} | given))
        given = dict(zip(("table_ref", "schema"), arguments, strict=False)) | keywords
        if not isinstance(table := given["table_ref"], str) or is_unknown(table):
            return table
        table = _TableId(table)
        table.fields = _rest_fields(given.get("schema"))
        return table

    def _on_plain(self, owner: Any, name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if isinstance(owner, str) and name in ("read_text", "open", "resolve", "absolute", "joinpath"):  # A path.
            if name == "open":
                return self.library("builtins.open", [owner], {})
            if name != "read_text":
                return "/".join([owner, *arguments])
            return self._read_file(owner) or self.keep(owner)
        if name in ("format", "join", "replace"):  # A value that is not known leaves a placeholder.
            arguments = [self._as_text(value) for value in arguments]
            keywords = {key: self._as_text(value) for key, value in keywords.items()}
        try:
            return compute(
                lambda one, /, *rest, **named: getattr(one, name)(*rest, **named), owner, *arguments, **keywords
            )
        except Exception:
            return self.keep([owner, arguments, keywords])

    def _as_text(self, value: Any) -> Any:
        if isinstance(value, list):
            return [item if _is_plain(item) else self.keep(item) for item in value]
        return value if _is_plain(value) or isinstance(value, Moment) else self.keep(value)

    def _on_container(self, owner: Any, name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if isinstance(owner, dict) and name in ("items", "keys", "values"):
            return [list(item) if name == "items" else item for item in getattr(owner, name)()]
        if isinstance(owner, dict) and name in ("get", "pop") and isinstance(key := arguments[0], str | int):
            if isinstance(key, str) and placeholders.is_pattern(key):
                return one_of([UNKNOWN, *owner.values(), *arguments[1:]])
            return owner[key] if key in owner else one_of([UNKNOWN, *filter(None, arguments[1:])])
        if name == "copy":
            return owner.copy()
        if isinstance(owner, list) and name in ("append", "add", "extend"):
            owner += arguments[0] if name == "extend" and isinstance(arguments[0], list) else arguments
            return None
        if isinstance(owner, dict) and name == "update" and all(isinstance(one, dict) for one in arguments):
            for key, value in [pair for one in (*arguments, keywords) for pair in one.items()]:
                owner[key] = one_of([owner[key], value]) if key in owner else value
            return None
        return self.keep([owner, arguments, keywords])

    def _on_client(self, client: Client, name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if _GIVES_A_CLIENT.fullmatch(name):
            project = keywords.get("project_id")
            return Client(client.defaults._replace(database=project)) if isinstance(project, str) else client
        if not (_NEEDS_NO_TABLE.fullmatch(name) or self._read_data_call(client, name, arguments, keywords)):
            self.give_up(f"its Python code calls {name}() on a hook or client")
            self.keep([arguments, keywords])
        return UNKNOWN

    def _read_data_call(self, client: Client | None, name: str, arguments: list[Any], keywords: dict[str, Any]) -> bool:
        """Read a call that sends SQL or names a table or a file. Return whether it is one."""
        sends_sql = _SENDS_SQL.fullmatch(name)
        positions = next((names for method, names in _POSITIONS.items() if re.fullmatch(method, name)), None)
        if not (sends_sql or positions):
            return False
        client = client or next(filter(None, map(_client_in, [*arguments, *keywords.values()])), None)
        defaults = client.defaults if client else Defaults(is_bigquery="gbq" in name)
        given = dict(zip(positions or ("sql",), arguments, strict=False)) | keywords
        for configuration in [value for value in [*arguments, keywords.get("job_config")] if isinstance(value, dict)]:
            given |= {} if positions == ("configuration",) else configuration
        if "destination" in given:
            given["destination_table"] = given.pop("destination")
        if name in ("to_sql", "to_gbq"):
            given = {"if_exists": "fail", "destination_table": given.pop("name", None), **given}
        given.pop("job_config", None)
        if isinstance(table := given.get("table"), _TableId):
            given |= {"table": str(table)} | ({"schema_fields": table.fields} if name == "create_table" else {})
        parts = read_arguments(self._plain(given), name.replace("to_", ""), defaults)
        named = [part for part in parts if not isinstance(part, Text)]
        # A method of this name on something else, such as `frame.query("a > 1")`, may be no database's.
        is_sure = client or positions or all(looks_like_sql(part.text) for part in named if isinstance(part, Sql))
        if not (named and is_sure):
            self.give_up(f"what its Python code gives to {name}() is not known")
        parts = parts if is_sure else [Text(part[0]) for part in parts]
        self.parts += map(as_conditional, parts) if self.is_conditional else parts
        self.keep(arguments[len(positions or ("sql",)) :])
        return True

    def _plain(self, value: Any) -> Any:
        """Return a value as an operator's argument would be, with a list for alternatives."""
        if isinstance(value, dict):
            return {key: self._plain(item) for key, item in value.items()}
        if isinstance(value, list | OneOf):
            return [self._plain(item) for item in _contents(value)]
        return value if _is_plain(value) else self.keep(value)


def _contents(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, Instance):
        real = {} if isinstance(value.real, type | type(sys)) else getattr(value.real, "__dict__", {})
        own = value.real if isinstance(value.real, tuple) else real.values()
        return [*value.assigned.values(), *(item for item in own if isinstance(item, str | list | dict))]
    if isinstance(value, Method):
        return [] if isinstance(value.owner, Instance) else [value.owner]
    if isinstance(value, Foreign):  # Such as an Asset, or a `TableReference`.
        return [item for item in (getattr(value.real, "uri", None),) if isinstance(item, str)]
    return value.values if isinstance(value, OneOf) else value if isinstance(value, list) else []


def _client_in(value: Any) -> Client | None:
    """Return the client that a value is. A hook may be made at the top of a file, or be of the user's own class."""
    if isinstance(value, Client):
        return value
    if not isinstance(value, Foreign | Instance):
        return None
    is_class = isinstance(value.real, type)
    attributes = ({} if is_class else getattr(value.real, "__dict__", {})) | getattr(value, "assigned", {})
    for cls in (value.real if is_class else type(value.real)).__mro__:
        if _CLIENT.search(name := f"{cls.__module__}.{cls.__name__}"):
            return Client(_defaults_of(name, [], attributes))
    return None


def _defaults_of(name: str, arguments: list[Any], keywords: Mapping[str, Any]) -> Defaults:
    given = {key: value for key, value in keywords.items() if isinstance(value, str)}
    first = arguments[0] if arguments and isinstance(arguments[0], str) else None
    conn_id = next((value for key, value in given.items() if key.endswith("conn_id")), first)
    if name.endswith(("BigQueryHook", "GCSHook")):
        return Defaults(conn_id or "google_cloud_default", True, given.get("project_id"))
    if name.startswith("google."):
        return Defaults(None, True, given.get("project") or first)
    if "Hook" not in name:
        return Defaults()
    default = f"{name.rpartition('.')[2].removesuffix('Hook').lower()}_default"
    return Defaults(
        conn_id or (None if arguments or "BaseHook" in name else default),
        False,
        given.get("database") or given.get("schema"),
    )
