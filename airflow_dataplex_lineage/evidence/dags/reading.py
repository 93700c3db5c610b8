"""Turns a DAG object into plain data."""

from __future__ import annotations

import contextlib
import functools
import linecache
import re
import types
import zipfile
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import unquote

from airflow_dataplex_lineage._airflow import dag_objects
from airflow_dataplex_lineage.evidence.dags import placeholders
from airflow_dataplex_lineage.evidence.dags.arguments import read_arguments, strings_in
from airflow_dataplex_lineage.evidence.dags.model import (
    Action,
    DagCode,
    Part,
    Sql,
    TaskCode,
    Text,
    UnreadFile,
    Uri,
    as_conditional,
)
from airflow_dataplex_lineage.evidence.dags.placeholders import UNKNOWN
from airflow_dataplex_lineage.evidence.dags.python_calls import Calls
from airflow_dataplex_lineage.evidence.dags.python_code import Follower
from airflow_dataplex_lineage.evidence.dags.python_values import (
    Function,
    Instance,
    Moment,
    function_of,
    is_users_class,
    lift,
)
from airflow_dataplex_lineage.evidence.dags.templates import MAX_FILE_BYTES, Renderer, RunFacts, decode, read_file

_OUR_PACKAGE = "airflow_dataplex_lineage."
# The modules whose operators use no table but those in their arguments, and run no code but `python_callable`.
_TRANSPARENT = re.compile(
    r"airflow\.(?:models|sdk|decorators|operators|sensors|providers\.(?:standard|smtp|slack))\b"
    r"|airflow\.providers\.(?:common\.sql|postgres|mysql|sqlite|microsoft\.mssql|oracle|snowflake|trino|jdbc)\."
    r"|airflow\.providers\.google\.cloud\.\w+\.(?:\w+_to_)?(?:bigquery|gcs)(?:_to_\w+)?$"
)
_SCRIPT_ARGUMENTS = ("bash_command", "transform_script")
_HARMLESS_SHELL = re.compile(r"""(?:(?:echo|sleep|date|true|exit)\b(?:[^;&|\n`$<>]|\$(?!\())*+|[\s;]|&&)*+""")
_CODE_FILE = re.compile(r"[\w./-]+\.(?:sql|sh|py|ya?ml|json)\b")
_ENTRY_POINTS = ("pre_execute", "execute", "poke", "execute_complete", "post_execute")
_MAX_DEPTH = 12


def read_dag(dag: Any, run: RunFacts) -> DagCode:
    """Read every task of a DAG. A task that cannot be read is marked as opaque."""
    reader = _DagReader(dag, run)
    code = DagCode(dag.dag_id, str(dag.fileloc), recurs=dag_objects.recurs(dag))
    code.params = tuple(strings_in(list(dag.params.dump().values())))
    for task in dag.tasks:
        code.tasks[task.task_id] = reader.read_task(task)
    if parts := [part for asset in dag_objects.schedule_assets(dag) for part in _asset(asset, Action.SCHEDULED)]:
        owners = tuple(sorted({owner for task in code.tasks.values() for owner in task.owners}))
        code.tasks[""] = TaskCode("", _find_line(code.file, dag.dag_id), owners, parts=parts)
    return code


def read_as_text(file: str, reason: str, folder: str, variable: Callable[[str], str | None]) -> UnreadFile:
    """Gather the texts of a file that cannot be imported: its source, the names that it builds, and its SQL files."""
    sources = []
    with contextlib.suppress(OSError, zipfile.BadZipFile):
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                small = (one for one in archive.infolist() if one.file_size <= MAX_FILE_BYTES)
                sources = [decode(archive.read(one)) for one in small if _CODE_FILE.search(one.filename)]
        else:
            sources = [decode(Path(file).read_bytes())]
    beside = functools.partial(read_file, folders=[str(Path(file).parent), folder], search_below=True)
    calls = Calls(beside, variable)
    for source in sources:
        Follower(calls).run_file(source, file)
    texts = [*sources, *(part[0] for part in calls.parts)]
    texts += filter(None, map(beside, {name for text in texts for name in _CODE_FILE.findall(text)}))
    templates = [re.sub(r"\{\{.*?\}\}", UNKNOWN, text) for text in texts if "{{" in text]
    return UnreadFile(file, reason, tuple(dict.fromkeys([*texts, *templates])))


class _DagReader:
    def __init__(self, dag: Any, run: RunFacts) -> None:
        self._dag = dag
        self._renderer = Renderer(dag, run, self._read_macro)
        self._code = TaskCode("")
        self._names: dict[str, Any] = {}
        self._variant = self._variants = 0

    def read_task(self, task: Any) -> TaskCode:
        place = dag_objects.place_of(task)
        location = f"{place[0]}:{place[1]}" if place else _find_line(str(self._dag.fileloc), task.task_id)
        owners = tuple(name for name in map(str.strip, str(task.owner).split(",")) if name not in ("", "airflow"))
        code = self._code = TaskCode(task.task_id, location, owners, tuple(task.upstream_task_ids))
        code.needs_all_upstream = task.trigger_rule == "all_success"
        code.may_be_skipped, code.may_skip_others = dag_objects.may_be_skipped(task), dag_objects.may_skip_others(task)
        try:
            for cls, arguments in dag_objects.expansions(task, UNKNOWN):
                self._read_operator(task, cls, arguments)
            for function in filter(None, map(function_of, dag_objects.callbacks(task))):
                code.parts += [Text(part[0]) for part in self._follow(function, [self._context()], {}).parts]
        except Exception as error:  # Users' operators are built and inspected here.
            self._give_up(f"it cannot be read ({type(error).__name__})")
        for assets, action in ((task.inlets, Action.READS), (task.outlets, Action.WRITES)):
            code.parts += [part for asset in assets or () for part in _asset(self._plain(asset), action)]
        code.parts = _without_repeats([*code.parts, *self._named_files()])
        return code

    def _give_up(self, reason: str) -> None:
        self._code.opaque = self._code.opaque or reason

    def _read_operator(self, task: Any, cls: type, raw: dict[str, Any]) -> None:
        stock = next(base for base in cls.__mro__ if not is_users_class(base))
        if stock.__module__.startswith(_OUR_PACKAGE):  # A check or a safe drop names a table without needing it.
            self._code.only_checks = "Impact" in stock.__name__
            return
        if not _TRANSPARENT.match(stock.__module__):
            self._give_up(f"what {stock.__name__} runs is not read")
        self._names = {"params": self._params(task, raw.pop("params", None)), "task": {"task_id": task.task_id}}
        callable_ = raw.pop("python_callable", None)
        extensions = tuple(getattr(cls, "template_ext", None) or ())
        self._variant = self._variants = 0
        while self._variant <= self._variants:  # One round for each way in which the templates' conditions can go.
            arguments = {key: self._plain(value, extensions) for key, value in raw.items()}
            parts = self._read_arguments(cls, stock, raw, arguments, callable_)
            self._code.parts += map(as_conditional, parts) if self._variants else parts
            self._variant += 1
        self._variant = 0

    def _read_arguments(
        self, cls: type, stock: type, raw: dict[str, Any], arguments: dict[str, Any], callable_: Any
    ) -> list[Part]:
        parts: list[Part] = []
        if callable_ is not None:
            parts += self._read_callable(callable_, stock, raw, arguments)
        for key in _SCRIPT_ARGUMENTS:
            if key in arguments and not _HARMLESS_SHELL.fullmatch(" ".join(strings_in(arguments[key])) or "?"):
                self._give_up("what its command runs is not read")
        methods = [getattr(cls, name, None) for name in _ENTRY_POINTS] if cls is not stock else []
        own_code = list(filter(None, map(function_of, methods)))
        for method in own_code:
            calls = self._follow(method, [Instance(cls, self._as_values(raw, arguments)), self._context()], {})
            parts += calls.parts
            self._give_up(calls.opaque)
        is_base = stock.__name__.startswith("Base")
        if is_base and own_code and not self._code.opaque:  # Its own code has shown what the arguments are for.
            return parts
        return [*read_arguments(arguments, cls.__name__ if is_base else stock.__name__), *parts]

    def _read_callable(self, callable_: Any, stock: type, raw: dict[str, Any], arguments: dict[str, Any]) -> list[Part]:
        function = function_of(callable_, installed_too=True)
        if function is None and isinstance(found := lift(callable_), Instance):
            function = function_of(getattr(type(found.real), "__call__", None))  # noqa: B004
            function = function and function.given(found)
        if function is None:
            self._give_up("the source of its Python function cannot be read")
            return []
        values = self._as_values(raw, arguments)
        given = values.get("op_args"), values.get("op_kwargs")
        keywords = {**self._context(), "templates_dict": values.get("templates_dict")}
        keywords |= given[1] if isinstance(given[1], dict) else {}
        calls = self._follow(function, given[0] if isinstance(given[0], list) else [], keywords)
        self._give_up(calls.opaque)
        if not calls.opaque:  # The code has shown what its arguments are for.
            for key in ("op_args", "op_kwargs", "templates_dict"):
                arguments.pop(key, None)
        if "sql" in stock.__name__.lower():  # The function of a `@task.sql` returns the SQL.
            arguments["sql"] = [self._plain(part.text) for part in calls.parts if isinstance(part, Text)] or UNKNOWN
            return [part for part in calls.parts if not isinstance(part, Text)]
        return calls.parts

    def _as_values(self, raw: Mapping[str, Any], rendered: Mapping[str, Any]) -> dict[str, Any]:
        """Return rendered arguments for Python code, with the user's own objects and functions kept as they are."""

        def merge(real: Any, plain: Any) -> Any:
            if isinstance(real, Mapping) and isinstance(plain, dict):
                return {key: merge(real.get(key), item) for key, item in plain.items()}
            if isinstance(real, list | tuple) and isinstance(plain, list) and len(real) == len(plain):
                return list(map(merge, real, plain))
            return plain if isinstance(plain, str | list) else lift(real)

        return {"params": self._names["params"], **merge(raw, dict(rendered))}

    def _follow(self, function: Function, arguments: list[Any], keywords: Mapping[str, Any]) -> Calls:
        calls = Calls(self._renderer.read_file, self._renderer.facts.variable, self._context)
        calls.keep(Follower(calls).call(function, arguments, keywords))
        self._code.may_be_skipped |= calls.may_skip
        return calls

    def _read_macro(self, macro: Any) -> Callable[..., Any]:
        def result(*arguments: Any, **keywords: Any) -> Any:
            calls = Calls(self._renderer.read_file, self._renderer.facts.variable)
            given = [_from_template(value) for value in arguments]
            named = {key: _from_template(value) for key, value in keywords.items()}
            found = lift(macro)
            value = Follower(calls).call(found, given, named) if isinstance(found, Function) else None
            if value is None or not isinstance(value, str | int | list | dict | date):
                value = calls.keep([value, given, named])
            self._code.parts += calls.parts
            return value

        return result

    def _context(self) -> dict[str, Any]:
        """Return what a task's context is known to hold."""
        dates = self._renderer.dates
        context: dict[str, Any] = {"params": self._names.get("params", {})}
        for name, first in dates[0].items():
            values = [one[name] for one in dates]
            context[name] = Moment(tuple(values)) if isinstance(first, datetime) else placeholders.merge_dates(values)
        return context

    def _params(self, task: Any, own: Any) -> dict[str, Any]:
        params: dict[str, Any] = {}
        for given in (self._dag.params, task.params, own):
            params |= given.dump() if hasattr(given, "dump") else given if isinstance(given, Mapping) else {}
        known = {key: value for key, value in params.items() if value not in (None, "")}
        return dict(lift(known | dict(self._renderer.facts.conf or {})))

    def _plain(self, value: Any, extensions: tuple[str, ...] = (), depth: int = 0) -> Any:
        """Render an argument into text, numbers, lists and dictionaries."""
        if isinstance(value, str):
            return self._render(value, extensions)
        if value is None or isinstance(value, int | float | date) or depth > _MAX_DEPTH:
            return value if depth <= _MAX_DEPTH else UNKNOWN
        if isinstance(value, Mapping):
            return {key: self._plain(item, extensions, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            return [self._plain(item, extensions, depth + 1) for item in value]
        if isinstance(value, PurePath) or hasattr(type(value), "protocol"):  # A path, local or in object storage.
            return self._render(re.sub(r"(?<=://)[^/]*@", "", str(value)), ())
        if hasattr(type(value), "resolve"):  # An XCom, a DAG's parameter, or a text marked as no template.
            known = getattr(value, "__dict__", {})
            known = known.get("value", self._names.get("params", {}).get(known.get("_name")))
            return UNKNOWN if known is None else known
        if isinstance(value, type | types.ModuleType) or callable(value):
            return None
        return self._plain(_fields_of(value), extensions, depth + 3)

    def _render(self, text: str, extensions: tuple[str, ...]) -> Any:
        if extensions and text.endswith(extensions) and "\n" not in text:
            name = self._renderer.render(text, self._names).text
            content = self._renderer.read_file(name)
            if content is None and " " not in name and not name.endswith(".json"):
                self._give_up(f"its file {name} is not found")
            text = text if content is None else content
        rendered = self._renderer.render(text, self._names)
        if not rendered.is_whole:
            self._give_up("one of its templates cannot be rendered ahead")
            self._code.parts += map(Text, rendered.alternatives)
            return rendered.text
        self._variants = max(self._variants, len(rendered.alternatives))
        texts = (rendered.text, *rendered.alternatives)
        return texts[min(self._variant, len(texts) - 1)]

    def _named_files(self) -> Iterator[Part]:
        """Yield the text of each script or SQL file beside the DAG that the task names, as in ``psql -f x.sql``."""
        texts = [part.text for part in self._code.parts if isinstance(part, Text | Sql) and len(part.text) < 5000]
        for name in {name for text in texts for name in _CODE_FILE.findall(text)}:
            if (content := self._renderer.read_file(name)) and not str(self._dag.fileloc).endswith(name):
                yield Text(self._renderer.render(content, self._names).text)


def _without_repeats(parts: list[Part]) -> list[Part]:
    """Keep the first and the last of equal parts. What is done first and last to a table is all that matters."""
    last = {part: at for at, part in enumerate(parts)}
    first = {part: at for at, part in reversed(list(enumerate(parts)))}
    return [part for at, part in enumerate(parts) if at in (first[part], last[part])]


def _from_template(value: Any) -> Any:
    return value if isinstance(value, str | int | float | date | list | dict) else UNKNOWN


def _fields_of(value: Any) -> dict[str, Any]:
    """Return the attributes of an object such as a pod's container, an Asset or a table reference."""
    with contextlib.suppress(Exception):
        if hasattr(type(value), "to_api_repr"):  # BigQuery's own classes.
            return dict(value.to_api_repr())
        if hasattr(type(value), "pb"):  # A message of Google's other clients.
            return dict(type(value).to_dict(value))
    names = [field.name for field in getattr(type(value), "__attrs_attrs__", ())] or [*getattr(value, "__dict__", ())]
    is_machinery = re.search(r"Hook|Client|Logg|Operator|DAG|TaskGroup|Configuration", type(value).__name__)
    return {} if is_machinery else {name.lstrip("_"): getattr(value, name, None) for name in names}


def _asset(asset: Any, action: Action) -> Iterator[Part]:
    """Read an Asset, an OpenLineage dataset or one of Airflow's older lineage entities."""
    fields = asset if isinstance(asset, dict) else _fields_of(asset)
    text = {key: value for key, value in fields.items() if isinstance(value, str) and value}
    uri = text.get("uri") or text.get("url")
    if "namespace" in text and "name" in text:
        namespace = text["namespace"].rstrip("/")
        uri = f"{namespace}{'/' if '://' in namespace else '://'}{text['name'].lstrip('/')}"
    elif {"project_id", "dataset_id", "table_id"} <= text.keys():
        uri = "bigquery://{project_id}/{dataset_id}/{table_id}".format(**text)
    elif {"database", "name"} <= text.keys():
        text = {"name": f"{text['database']}.{text['name']}"}
    for name in filter(None, dict.fromkeys([uri, text.get("name") if not uri or "uri" in text else None])):
        yield Uri(unquote(name), action, declared=True) if "://" in name else Text(name)


def _find_line(file: str, name: str) -> str:
    """Return ``file:line`` for the first line that quotes, defines or assigns a name."""
    word = re.escape(name.rpartition(".")[2])
    pattern = re.compile(rf"""["']{word}["']|\bdef {word}\b|\b{word}\s*=""")
    return f"{file}:{next((at for at, line in enumerate(linecache.getlines(file), 1) if pattern.search(line)), 1)}"
