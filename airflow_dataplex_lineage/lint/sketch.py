"""What a task destroys or checks, as far as that can be told before it is rendered and with no connection."""

from __future__ import annotations

import contextlib
import fnmatch
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from airflow_dataplex_lineage import compat, sql
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.guard.acts import Files, Names, Script, Write, listed, reader_of, rest_fields
from airflow_dataplex_lineage.guard.attach import is_mapped
from airflow_dataplex_lineage.guard.bigquery import scope_of
from airflow_dataplex_lineage.guard.step import ANY_BIGQUERY, ANY_POSTGRES, UNKNOWN
from airflow_dataplex_lineage.names import Target, is_container, parse_fqn, parse_target

_EXPRESSION = re.compile(r"\{\{.*?\}\}", re.DOTALL)
_INCLUDE = re.compile(r"""\{%[-+]?\s*include\s+["']([^"']+)["']\s*[-+]?%\}""")
_HOLE = re.compile(r"hole\d+of_a_template")
_WHOLE_STATEMENT = re.compile(rf"(?:^|;)(?:\s|--[^\n]*+)*+{_HOLE.pattern}")
_MAX_EXPANSIONS = 1024
_MAX_INCLUDE_DEPTH = 10


class Name(NamedTuple):
    """A name that is compared from its end, since its beginning may be known only to a connection."""

    parts: tuple[str, ...]
    """A container ends in ``*``."""
    column: str | None = None


@dataclass
class Sketch:
    """What was found in one task."""

    names: list[Name] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    """Why statements that may be breaking cannot be read."""
    undecided: list[str] = field(default_factory=list)
    """What is not known until the task runs."""
    scripts: set[str] = field(default_factory=set)
    by_connection: bool = False
    """Whether a connection decides the dialect of its SQL."""


class Sketcher:
    """Reads tasks. Each template expression becomes a word, a "hole", which is the same for the same expression."""

    def __init__(self) -> None:
        self._holes: dict[str, str] = {}

    def destroyed_by(self, task: Any) -> Sketch:
        """Return the breaking changes of a plain or mapped task."""
        sketch = Sketch()
        if reader := reader_of(task):
            with _noting_failure(sketch):
                for one in _instances(task):
                    for act in reader(one):
                        self._add_act(sketch, one, act)
        return sketch

    def checked_by(self, task: Any) -> Sketch:
        """Return what a check or an impact sensor audits."""
        sketch = Sketch()
        with _noting_failure(sketch):
            for one in _instances(task):
                columns = [self._fill(column) for column in listed(one.column)]
                for name in map(self._target, listed(one.targets)):
                    sketch.names += [name._replace(column=column) for column in columns] or [name]
                job = {"defaultDataset": {"datasetId": self._fill(one.default_dataset or UNKNOWN)}}
                for text in listed(one.sql):
                    self._add_script(sketch, one, str(text), [scope_of(job, UNKNOWN)], routine=True)
        return sketch

    def show(self, text: str) -> str:
        """Put the template expressions back."""
        expressions = {hole: expression for expression, hole in self._holes.items()}
        return _HOLE.sub(lambda match: expressions.get(match[0], match[0]), text)

    def describe(self, name: Name) -> str:
        """Write a name for a message."""
        text = ".".join(name.parts)
        return self.show(f"column {name.column} of {text}" if name.column else text)

    def _fill(self, value: object) -> str:
        def hole(match: re.Match[str]) -> str:
            expression = f"{{{{ {' '.join(match[0][2:-2].strip('-+').split())} }}}}"
            return self._holes.setdefault(expression, f"hole{len(self._holes)}of_a_template")

        return _EXPRESSION.sub(hole, str(value))  # An XComArg prints as an expression.

    def _add_act(self, sketch: Sketch, task: Any, act: Script | Write | Files | Names) -> None:
        if isinstance(act, Script):
            sketch.by_connection |= act.job is None
            scopes: list[sql.Scope] = [ANY_POSTGRES, ANY_BIGQUERY]
            if act.job is not None:
                default = {key: self._fill(value) for key, value in rest_fields(act.job.get("defaultDataset")).items()}
                project = self._fill(getattr(task, "project_id", None) or UNKNOWN)
                scopes = [scope_of({"defaultDataset": default or {"datasetId": UNKNOWN}}, project)]
            self._add_script(sketch, task, act.text, scopes, routine=False)
        elif isinstance(act, Files):
            paths = [*map(self._fill, act.objects), *(f"{self._fill(prefix)}*" for prefix in act.prefixes)]
            sketch.names += [Name((self._fill(act.bucket), path)) for path in paths]
        elif isinstance(act, Names):
            sketch.names += map(self._target, listed(act.targets))
        elif act.effect in ("drop", "expire"):
            sketch.names.append(self._reference(act.reference, getattr(task, "project_id", None)))

    def _reference(self, reference: Any, project: str | None) -> Name:
        if not isinstance(reference, Mapping):
            return _dotted(self._fill(reference))
        parts = rest_fields(reference)
        path = parts.get("projectId") or project, parts["datasetId"], parts.get("tableId") or parts.get("routineId")
        return _dotted(".".join(self._fill(part) for part in (*path[:2], path[2] or "*") if part))

    def _target(self, value: Any) -> Name:
        if isinstance(value, Mapping):
            value = {key: self._fill(item) for key, item in value.items() if item is not None}
        elif isinstance(value, str | compat.XComArg):
            value = self._fill(value)
        try:
            return _name(parse_target(value, project=UNKNOWN))
        except InputError:
            if not (isinstance(value, str) and _HOLE.search(value)):
                raise
            return _dotted(value)  # A hole may stand for several parts.

    def _add_script(self, sketch: Sketch, task: Any, text: str, scopes: list[sql.Scope], *, routine: bool) -> None:
        text = "\n;".join(self._fill(_with_files(task, part)) for part in text.split("\n;"))
        sketch.scripts.add(text)
        if _WHOLE_STATEMENT.search(text):
            sketch.undecided.append("its SQL is not known until it is rendered")
        if not (routine or sql.may_break(text)):
            return
        # What a condition or a loop holds may run, so it is read as if it did.
        code = re.sub(r"\{%.*?%\}|\{#.*?#\}", " ", text, flags=re.DOTALL)
        script = min((sql.find_changes(code, scope) for scope in scopes), key=lambda one: len(one.unreadable))
        found = (change for change in script.changes if change.breaking or routine)
        sketch.names += [_name(Target(change.target, change.column)) for change in found]
        reasons = [
            f"line {part.line} of its SQL cannot be read ({part.reason.rstrip('.')})" for part in script.unreadable
        ]
        if _HOLE.search(text) or code != text:  # It may read well once it is rendered.
            sketch.undecided += reasons
        else:
            sketch.unreadable += reasons


def covers(checked: Name, destroyed: Name) -> bool | None:
    """Tell whether an audit of one name takes in the other. ``None``: only rendering them could tell."""
    answer: bool | None = True
    if checked.column and checked.column.lower() != (destroyed.column or "").lower():
        if not (destroyed.column and _HOLE.search(checked.column + destroyed.column)):
            return False
        answer = None
    for ours, theirs in zip(reversed(checked.parts), reversed(destroyed.parts), strict=False):
        if ours == theirs or ("*" in ours and fnmatch.fnmatchcase(theirs, ours.replace("[", "[[]"))):
            continue
        left, right = _HOLE.split(ours), _HOLE.split(theirs)
        if len(left) == len(right) == 1 or not (
            _nested(left[0], right[0]) and _nested(left[-1][::-1], right[-1][::-1])
        ):
            return False
        if not (left[0] and right[0]):  # The hole may hold dots, so the parts before it no longer line up.
            return None
        answer = None
    return answer


def _nested(one: str, other: str) -> bool:
    return one.startswith(other.rstrip("*")) or other.startswith(one.rstrip("*"))


def _dotted(text: str) -> Name:
    return Name(tuple(re.split(r"[.:/]+", text.replace("`", ""))))


def _name(target: Target) -> Name:
    prefix, parts = parse_fqn(target.name)
    if prefix == "custom":
        parts = list(_dotted(parts[0]).parts)
    elif is_container(target.name) and "*" not in parts[-1]:
        parts = [*parts[:-1], f"{parts[-1]}*"] if parts[-1].endswith("/") or "sharded" in prefix else [*parts, "*"]
    known = itertools.takewhile(lambda part: UNKNOWN not in part, reversed(parts))
    return Name(tuple(known)[::-1], target.column)


def _with_files(task: Any, text: str) -> str:
    """Put the content of a ``.sql`` file in place of its name, or of its ``include``."""

    def source(name: str) -> str:
        environment = task.get_template_env()
        return str(environment.loader.get_source(environment, name)[0])

    if text.endswith(tuple(task.template_ext)) and "\n" not in text:
        text = source(text)
    for _ in range(_MAX_INCLUDE_DEPTH):
        text = _INCLUDE.sub(lambda match: source(match[1]), text)
    return re.sub(r"\{%[-+]?\s*include\b(.*?)%\}", r"{{\1}}", text)


def _instances(task: Any) -> Iterator[Any]:
    """Yield the operators that a mapped task expands into. One stands for all that come from an XCom."""
    if not is_mapped(task):
        yield task
        return
    given = task.expand_input.value
    if isinstance(given, Mapping):
        choices = (values if isinstance(values, list | tuple) else [str(values)] for values in given.values())
        given = (dict(zip(task.expand_input.value, row, strict=True)) for row in itertools.product(*choices))
    elif not isinstance(given, list | tuple):
        raise InputError("its arguments come from an XCom")
    for number, arguments in enumerate(given):
        if number == _MAX_EXPANSIONS:
            raise InputError(f"only the first {_MAX_EXPANSIONS:,} of its expansions were read")
        yield task.unmap(arguments)


@contextlib.contextmanager
def _noting_failure(sketch: Sketch) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Users' operators and readers are run here on values that are not rendered yet.
        reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        sketch.undecided.append(f"it cannot be read before it runs ({reason.rstrip('.')})")
