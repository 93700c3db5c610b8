"""Renders a DAG's templates for its coming runs, with placeholders for what cannot be known yet.

Nothing of the user's is called: a macro or filter of theirs is read, as a Python task is.
"""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import jinja2
from jinja2.ext import Extension
from jinja2.sandbox import SandboxedEnvironment

from airflow_dataplex_lineage.evidence.dags.placeholders import UNKNOWN, merge_dates, sample_dates

MAX_FILE_BYTES = 5_000_000
_MAX_BRANCHES = 20

_EXPRESSION = re.compile(r"\{\{(?![-+])((?:(?!\{\{|\}\}).)*?)(?<![-+])\}\}", re.DOTALL)
_ANY_TAG = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", re.DOTALL)
_CONDITION_TAG = re.compile(r"\{%([-+]?)\s*(if|elif)\b.*?([-+]?)%\}", re.DOTALL)
_INLINE_CONDITION = re.compile(r"(?<=\s)if\s.*?(?=\selse\b|[)}]*\s*$)", re.DOTALL)
_MAY_CHOOSE = re.compile(r"\b(?:if|include|import|extends)\b")
_MAY_USE_DATE = re.compile(r"(?:\b|_)(?:ds|ts)(?:\b|_)|date|interval|now|run_after|\{%")


class RunFacts(NamedTuple):
    """What Airflow knows about a DAG's next run. Each function is called only if a template needs it."""

    interval: Callable[[], tuple[datetime, datetime, datetime]]
    """Returns its logical date, and the start and end of its data interval."""
    variable: Callable[[str], str | None]
    macros: Any
    """Airflow's own ``macros``."""
    conf: Mapping[str, Any] | None = None
    """Known only for the run that is in progress, as is ``run_id``."""
    run_id: str | None = None


class Rendered(NamedTuple):
    """A template's text."""

    text: str
    alternatives: tuple[str, ...] = ()
    """What it gives when its conditions come out otherwise, as they may on another run."""
    is_whole: bool = True
    """False if it could not be rendered. Then ``text`` has only its simple expressions filled in."""


class _Unknown(jinja2.ChainableUndefined):
    """A value that is not known yet. Whatever is done with it gives another."""

    def __str__(self) -> str:
        return UNKNOWN

    def __iter__(self) -> Iterator[Any]:
        yield self

    def __bool__(self) -> bool:
        return True

    def _same(self, *arguments: Any, **keywords: Any) -> Any:
        return self

    def __add__(self, other: Any) -> Any:
        return UNKNOWN + other if isinstance(other, str) else self

    def __radd__(self, other: Any) -> Any:
        return other + UNKNOWN if isinstance(other, str) else self

    __call__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _same
    unsafe_callable = alters_data = False  # The sandbox looks for these before a call.


class _Variables:
    """``var.value`` and ``var.json``."""

    def __init__(self, look_up: Callable[[str], str | None], convert: Callable[[str], Any]) -> None:
        self._look_up, self._convert = look_up, convert

    def get(self, key: str, default: Any = None) -> Any:
        """Return the Variable. One that is not set may be set by the time of the run, so the default is no answer."""
        value = self._look_up(str(key))
        return _Unknown() if value is None else self._convert(value)

    __getitem__ = get


def _forcing(branch: int) -> type[Extension]:
    """Return an extension that makes each condition take its first branch (0), its second, and so on."""

    class Forced(Extension):
        def preprocess(self, source: str, name: str | None, filename: str | None = None) -> str:
            position = 0

            def tag(found: re.Match[str]) -> str:
                nonlocal position
                position = 0 if found[2] == "if" else position + 1
                return f"{{%{found[1]} {found[2]} {position == branch} {found[3]}%}}"

            def inline(found: re.Match[str]) -> str:
                return "{{" + _INLINE_CONDITION.sub(f"if {branch == 0}", found[1]) + "}}"

            return _EXPRESSION.sub(inline, _CONDITION_TAG.sub(tag, source))

    return Forced


class Renderer:
    """Renders the templates of one DAG.

    :param read_call: Given a user's function, returns a function that works out its result without running it.
    """

    def __init__(self, dag: Any, facts: RunFacts, read_call: Callable[[Any], Callable[..., Any]]) -> None:
        self._dag, self.facts, self._read_call = dag, facts, read_call
        self._folders = [str(folder) for folder in (dag.folder, *(dag.template_searchpath or ()))]
        self._is_plain = not (dag.user_defined_filters or dag.jinja_environment_kwargs)
        self._same_for_all_tasks: dict[str, str] = {}

    def render(self, source: str, names: Mapping[str, Any]) -> Rendered:
        """Render a text. ``names`` are the task's own, such as ``params``. No template makes it raise."""
        if "{{" not in source and "{%" not in source and "{#" not in source:
            return Rendered(source)
        # Compiling a whole template takes a millisecond, and most only repeat a few expressions.
        if self._is_plain and _is_simple(source):
            return Rendered(self._piecemeal(source, names))
        texts = [self._template(self._environment, source, names)]
        if _MAY_CHOOSE.search(source):
            branches = range(min(source.count("elif"), _MAX_BRANCHES) + 2)
            forced = (self._environment.overlay(extensions=[_forcing(one)], cache_size=0) for one in branches)
            texts += [self._template(environment, source, names) for environment in forced]
        if None in texts or source.count("elif") > _MAX_BRANCHES:
            text = _ANY_TAG.sub(" ", self._piecemeal(source, names))
            included = filter(None, map(self.read_file, re.findall(r"""["']([^"'\s]+\.\w+)["']""", source)))
            return Rendered(text, (source, *included, *filter(None, texts)), is_whole=False)
        first, *others = dict.fromkeys(map(str, texts))
        return Rendered(first, tuple(others))

    def read_file(self, name: str) -> str | None:
        """Return the text of a file in the DAG's folder or template search path."""
        return read_file(name, self._folders)

    @functools.cached_property
    def dates(self) -> list[dict[str, Any]]:
        """The date variables of the next run, and of two later ones."""
        return [_date_names(*row) for row in zip(*map(sample_dates, self.facts.interval()), strict=True)]

    def _piecemeal(self, source: str, names: Mapping[str, Any]) -> str:
        return _EXPRESSION.sub(lambda found: self._expression(found[1], names), source)

    def _expression(self, source: str, names: Mapping[str, Any]) -> str:
        if source in self._same_for_all_tasks:
            return self._same_for_all_tasks[source]
        try:
            text = self._for_all_dates(_compiled(source.strip()), source, names)
        except Exception:  # A template can raise anything.
            return UNKNOWN
        if not any(name in source for name in (*names, *(self._dag.user_defined_macros or ()))):
            self._same_for_all_tasks[source] = text
        return text

    def _template(self, environment: jinja2.Environment, source: str, names: Mapping[str, Any]) -> str | None:
        try:
            return self._for_all_dates(environment.from_string(source).render, source, names)
        except Exception:
            return None

    def _for_all_dates(self, render: Callable[..., Any], source: str, names: Mapping[str, Any]) -> str:
        dates = self.dates if _MAY_USE_DATE.search(source) else [{}]
        text = merge_dates([str(render({**self._names, **names, **date})) for date in dates])
        if text is None:
            raise ValueError("More than digits depends on the date.")
        return text

    @functools.cached_property
    def _names(self) -> dict[str, Any]:
        facts, dag = self.facts, self._dag
        macros = {
            name: self._read_call(value) if callable(value) else value
            for name, value in (dag.user_defined_macros or {}).items()
        }
        known = {} if facts.conf is None else {"dag_run": SimpleNamespace(conf=facts.conf), "run_id": facts.run_id}
        return {
            "dag": SimpleNamespace(dag_id=dag.dag_id),
            "macros": facts.macros,
            "var": {"value": _Variables(facts.variable, str), "json": _Variables(facts.variable, json.loads)},
            **known,
            **macros,
        }

    @functools.cached_property
    def _environment(self) -> jinja2.Environment:
        options = {"loader": jinja2.FileSystemLoader(self._folders), **(self._dag.jinja_environment_kwargs or {})}
        environment = _new_environment(options)
        filters = self._dag.user_defined_filters or {}
        environment.filters.update({name: self._read_call(function) for name, function in filters.items()})
        return environment


def read_file(name: str, folders: list[str], *, search_below: bool = False) -> str | None:
    """Return the text of a file under one of these folders. The start of its path may be wrong or unknown.

    :param search_below: Also look in the folders inside them, where the template search path is not known.
    """
    parts = [part for part in name.strip().split("/") if part not in ("", "..")]
    if search_below:
        folders = [
            *folders,
            *(str(inner) for one in folders for depth in ("*/", "*/*/") for inner in Path(one).glob(depth)),
        ]
    for start in range(len(parts)):
        for folder in folders:
            path = Path(folder, *parts[start:])
            try:
                if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES:
                    return decode(path.read_bytes())
            except (OSError, ValueError):
                continue
    return None


def decode(content: bytes) -> str:
    """Decode a file as an editor may have saved it."""
    is_utf16 = content.startswith((b"\xff\xfe", b"\xfe\xff"))
    return content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")


def _is_simple(source: str) -> bool:
    """Tell whether a template has nothing but expressions, and no condition among them."""
    pieces = _EXPRESSION.split(source)
    has_tags = any(mark in piece for piece in pieces[::2] for mark in ("{{", "{%", "{#"))
    return not has_tags and not any(map(_MAY_CHOOSE.search, pieces[1::2]))


_DATE_FORMATS = {
    "ds": "%Y-%m-%d",
    "ds_nodash": "%Y%m%d",
    "ts": "%Y-%m-%dT%H:%M:%S+00:00",
    "ts_nodash": "%Y%m%dT%H%M%S",
    "ts_nodash_with_tz": "%Y%m%dT%H%M%S+0000",
}


def _date_names(logical: datetime, start: datetime, end: datetime) -> dict[str, Any]:
    names: dict[str, Any] = {name: logical.strftime(form) for name, form in _DATE_FORMATS.items()}
    names |= {"logical_date": logical, "execution_date": logical, "data_interval_start": start}
    names |= {"data_interval_end": end, "next_execution_date": end}
    day = timedelta(days=1)
    others = {"yesterday": logical - day, "tomorrow": logical + day, "next": end, "prev": logical - (end - start)}
    for word, moment in others.items():  # Airflow 2 has these.
        names |= {f"{word}_{name}": moment.strftime(_DATE_FORMATS[name]) for name in ("ds", "ds_nodash")}
    return names


def _new_environment(options: Mapping[str, Any]) -> jinja2.Environment:
    environment = SandboxedEnvironment(**{"extensions": ["jinja2.ext.do"], **options, "undefined": _Unknown})
    for name, form in _DATE_FORMATS.items():
        environment.filters[name] = lambda moment, form=form: moment.strftime(form)
    # Here a missing value is one that is not known yet, so the default may not be what is used.
    environment.filters["default"] = environment.filters["d"] = lambda value, default="", boolean=False: (
        default if boolean and not value else value
    )
    return environment


@functools.cache
def _plain_environment() -> jinja2.Environment:
    return _new_environment({})


@functools.lru_cache(maxsize=4096)
def _compiled(expression: str) -> Callable[..., Any]:
    return _plain_environment().compile_expression(expression, undefined_to_none=False)
