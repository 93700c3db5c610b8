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
from airflow_dataplex_lineage.guard.arming import is_mapped
from airflow_dataplex_lineage.guard.operations import DeleteFiles, Opaque, Operation, RemoveTargets, RunSql, Write
from airflow_dataplex_lineage.guard.readers.commands import read_commands
from airflow_dataplex_lineage.guard.readers.operators import listed
from airflow_dataplex_lineage.guard.readers.rest import default_dataset_of, rest_fields
from airflow_dataplex_lineage.lint.operators import RunShell, reader_of
from airflow_dataplex_lineage.names import Target, is_container, parse_fqn, parse_target

#: Stands for a part of a name that only the connection knows.
UNKNOWN = "not_known_yet"
_ANY_DATABASE: list[sql.Scope] = [
    sql.PostgresScope(f"postgres://{UNKNOWN}", UNKNOWN, UNKNOWN),
    sql.BigQueryScope(UNKNOWN, UNKNOWN),
    sql.GenericScope(f"mysql://{UNKNOWN}", None, UNKNOWN, sql.dialect_named("mysql")),
    sql.GenericScope(f"db2://{UNKNOWN}", UNKNOWN, UNKNOWN, sql.dialect_named("standard")),
]
_EXPRESSION = re.compile(r"\{\{.*?\}\}", re.DOTALL)
_STATEMENT_TAG = re.compile(r"\{%.*?%\}|\{#.*?#\}", re.DOTALL)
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
class TaskAnalysis:
    """What was found in one task."""

    names: list[Name] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    """Why statements that may be breaking cannot be read."""
    undecided: list[str] = field(default_factory=list)
    """What is not known until the task runs."""
    scripts: set[str] = field(default_factory=set)
    deletes_files: bool = False


class TaskAnalyzer:
    """Reads tasks. Each template expression becomes a word, a "hole", which is the same for the same expression."""

    def __init__(self) -> None:
        self._holes: dict[str, str] = {}

    def destroyed_by(self, task: Any) -> TaskAnalysis:
        """Return the breaking changes of a plain or mapped task."""
        analysis = TaskAnalysis()
        if reader := reader_of(task):
            with _noting_failure(analysis):
                for one in _instances(task):
                    for operation in reader(one):
                        self._add(analysis, one, operation)
        return analysis

    def checked_by(self, task: Any) -> TaskAnalysis:
        """Return what a check or an impact sensor audits."""
        analysis = TaskAnalysis()
        with _noting_failure(analysis):
            for one in _instances(task):
                columns = [self._fill(column) for column in listed(one.column)]
                for name in map(self._target, listed(one.targets)):
                    analysis.names += [name._replace(column=column) for column in columns] or [name]
                scopes = _ANY_DATABASE
                if not getattr(one, "conn_id", None):
                    scopes = [sql.BigQueryScope.of(UNKNOWN, self._fill(one.default_dataset or UNKNOWN))]
                for text in listed(one.sql):
                    self._add_script(analysis, one, str(text), scopes, routine=True)
        return analysis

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

    def _add(self, analysis: TaskAnalysis, task: Any, operation: Operation) -> None:
        project = operation.project or getattr(task, "project_id", None)
        if isinstance(operation, RunSql):
            scopes = _ANY_DATABASE
            if operation.job is not None:
                defaults = default_dataset_of(operation.job, project)
                scopes = [sql.BigQueryScope.of(*(self._fill(part or UNKNOWN) for part in defaults))]
            self._add_script(analysis, task, operation.text, scopes, routine=False)
        elif isinstance(operation, RunShell):
            script = _STATEMENT_TAG.sub(" ", self._fill(_with_files(task, operation.text)))
            variables = {name: self._fill(value) for name, value in dict(task.env or {}).items()}
            for inner in read_commands(script, variables, None, storage=True):
                self._add(analysis, task, inner)
        elif isinstance(operation, DeleteFiles):
            paths = [*map(self._fill, operation.objects), *(f"{self._fill(one)}*" for one in operation.prefixes)]
            analysis.names += [Name((self._fill(operation.bucket), path)) for path in paths]
            analysis.deletes_files = True
        elif isinstance(operation, RemoveTargets):
            analysis.names += map(self._target, listed(operation.targets))
        elif isinstance(operation, Opaque):
            analysis.undecided.append(operation.reason[0].lower() + operation.reason[1:].rstrip("."))
        elif (
            isinstance(operation, Write)
            and operation.effect in ("drop", "expire")
            and "$" not in str(operation.reference)
        ):
            analysis.names.append(self._reference(operation.reference, project))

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

    def _add_script(
        self, analysis: TaskAnalysis, task: Any, text: str, scopes: list[sql.Scope], *, routine: bool
    ) -> None:
        text = "\n;".join(self._fill(_with_files(task, part)) for part in text.split("\n;"))
        analysis.scripts.add(text)
        if _WHOLE_STATEMENT.search(text):
            analysis.undecided.append("its SQL is not known until it is rendered")
        if not (routine or sql.may_break(text)):
            return
        # What a condition or a loop holds may run, so it is read as if it did.
        code = _STATEMENT_TAG.sub(" ", text)
        script = min(
            (sql.find_changes(code, scope, strict=False) for scope in scopes), key=lambda one: len(one.unreadable)
        )
        found = (change for change in script.changes if change.breaking or routine)
        analysis.names += [_name(Target(change.target, change.column)) for change in found]
        reasons = [
            f"line {part.line} of its SQL cannot be read ({part.reason.rstrip('.')})" for part in script.unreadable
        ]
        if _HOLE.search(text) or code != text:  # It may read well once it is rendered.
            analysis.undecided += reasons
        else:
            analysis.unreadable += reasons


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
def _noting_failure(analysis: TaskAnalysis) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Users' operators and readers are run here on values that are not rendered yet.
        reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        analysis.undecided.append(f"it cannot be read before it runs ({reason.rstrip('.')})")
