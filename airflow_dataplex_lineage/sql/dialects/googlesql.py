"""GoogleSQL, the dialect of BigQuery."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.names import BigQueryName, bigquery_name, parse_target, split_table_id
from airflow_dataplex_lineage.sql.dialects.base import Dialect
from airflow_dataplex_lineage.sql.lexing import QUOTED, STRING, UNCLOSED, Span
from airflow_dataplex_lineage.sql.naming import Defaults, Name
from airflow_dataplex_lineage.sql.tokens import CannotReadError, Cursor, unescape

# Dashes belong only in a project, but a wrong guess here would name another table.
_BARE_PART = re.compile(r"\w[\w$]*+(?:-\w[\w$]*+)*+")
_SETS_A_DEFAULT = re.compile(r"@@dataset_(?:project_)?id\b")
_SYSTEM_PROCEDURES = ("abort_session", "cancel", "refresh_external_metadata_cache", "refresh_materialized_view")


class GoogleSql(Dialect):
    """Backticks may hold a whole dotted path, and a project's name may have dashes without them."""

    names = ("bigquery", "gcpbigquery", "google_cloud_platform")
    sqlglot_name = "bigquery"
    openers = r"""--|/\*|['"`#]"""
    has_scripting = True
    has_transactional_ddl = False
    requires_column_keyword = True
    has_commas_in_alter_actions = True
    table_parts = ("constraint", "primary key", "foreign key", "replica")

    def scan(self, text: str, start: int, opener: str) -> Span:
        if opener not in "'\"`":
            return super().scan(text, start, opener)
        match = _quoted(opener, opener != "`" and text.startswith(opener * 3, start)).match(text, start)
        return QUOTED if opener == "`" else STRING, match.end() if match else UNCLOSED

    def string_value(self, prefix: str, literal: str) -> str:
        body = literal[3:-3] if literal[:3] == literal[0] * 3 else literal[1:-1]
        return body if "r" in prefix else unescape(body)

    def unquote_name(self, written: str) -> str:
        return unescape(written[1:-1])

    def read_path(self, cursor: Cursor) -> list[str]:
        parts = []
        while True:
            if bare := _BARE_PART.match(cursor.source.code, cursor.start, cursor.end):
                parts.append(cursor.source.text[cursor.start : bare.end()])
                cursor.seek(bare.end())
            else:
                parts.append(cursor.identifier())
            if not cursor.accept("."):
                break
            while cursor.accept("."):
                pass
        written = re.sub(r"\.\.+", ".", ".".join(parts))
        if not (parts := split_table_id(written)):
            raise CannotReadError(f"{written[:100]!r} is not a name.")
        return parts

    def temporary_name(self, path: list[str]) -> str | None:
        return path[1] if len(path) == 2 and path[0].upper() == "_SESSION" else None

    def is_system_procedure(self, path: list[str]) -> bool:
        return path[0].lower() == "bq" and path[-1].lower() in _SYSTEM_PROCEDURES


GOOGLESQL = GoogleSql()


@functools.cache
def _quoted(quote: str, is_triple: bool) -> re.Pattern[str]:
    # A backslash hides the next character from the lexer even in a raw string.
    if is_triple:
        return re.compile(rf"{quote * 3}(?:[^{quote}\\]++|\\.|(?!{quote * 3}).)*+{quote * 3}", re.DOTALL)
    return re.compile(rf"{quote}(?:[^{quote}\\\n]++|\\.)*+{quote}", re.DOTALL)


class BigQueryScope(NamedTuple):
    """What completes a short name in GoogleSQL."""

    project: str | None
    """Runs the job, and completes ``dataset.table``."""
    dataset: str | None = None
    """Completes a bare name."""
    dataset_project: str | None = None
    """Holds ``dataset``, if ``project`` does not."""

    @classmethod
    def of(cls, project: str | None, default_dataset: str | None) -> BigQueryScope:
        """Read a project's id or number, and a default dataset given as ``dataset`` or ``project.dataset``."""
        parts = split_table_id(default_dataset) if default_dataset else []
        if default_dataset and len(parts) not in (1, 2):
            raise InputError(f"Cannot read the default dataset {default_dataset!r}. Give dataset or project.dataset.")
        return cls(None if (project or "0").isdigit() else project, *reversed(parts))  # A number completes no name.

    @property
    def dialect(self) -> Dialect:
        return GOOGLESQL

    def defaults(self) -> BigQueryDefaults:
        return BigQueryDefaults(self, self.project, bool(self.dataset))


class BigQueryDefaults(NamedTuple):
    """The default project and dataset. ``None`` is unset or unknown."""

    scope: BigQueryScope
    job_project: str | None
    may_have_dataset: bool

    def names(self, path: list[str], kind: str) -> list[Name]:
        """Return the one name that a path means."""
        size = 2 if kind in ("dataset", "database") else 3
        project, dataset, dataset_project = self.scope
        full = path
        if len(path) == 1 and size == 3:
            if not dataset:
                raise CannotReadError(f"No default dataset is known for {path[0][:100]!r}. Write dataset.name.")
            project, full = dataset_project or project, [dataset, *path]
        if len(full) == size - 1:
            if not project or project.isdigit():
                raise CannotReadError(f"No project id is known for {'.'.join(path)[:100]!r}. Set one, or write it out.")
            full = [project, *full]
        try:
            if len(full) == size and all(full):
                table = full[2] if size == 3 else None
                target = parse_target(BigQueryName(full[0], full[1], table, "routine" * (kind == "routine")).fqn)
                return [Name(target.name, target.partition, tuple(full))]
        except InputError:
            pass
        raise CannotReadError(f"{'.'.join(path)[:100]!r} is not the name of a {kind}.")

    def temporary_name(self, path: list[str]) -> tuple[str | None, bool]:
        """Return the temporary object that a path could mean, and whether it can mean nothing else."""
        if name := GOOGLESQL.temporary_name(path):
            return name, True
        return path[0] if len(path) == 1 else None, False

    def after(self, statement: Cursor) -> BigQueryDefaults:
        """Return the defaults once this statement has run."""
        if statement.token != "set":
            return self
        cursor = statement.copy()
        cursor.take()
        code = cursor.source.code
        equals = code.find("=", cursor.start, cursor.end)
        variables = _SETS_A_DEFAULT.findall(code, cursor.start, max(equals, 0))
        if not variables:
            return self
        cursor.seek(equals + 1)
        is_null = bool(cursor.accept("null"))
        value = cursor.string() if cursor.at_string() else None
        if cursor.token or len(variables) > 1:
            value, is_null = None, False
        defaults = self
        if "@@dataset_project_id" in variables:
            defaults = self._replace(scope=self.scope._replace(project=self.job_project if is_null else value))
        if "@@dataset_id" in variables:
            *project, dataset = split_table_id(value or "") or [""]
            scope = BigQueryScope(defaults.scope.project, dataset or None, ".".join(project) or None)
            defaults = BigQueryDefaults(scope, self.job_project, not is_null)
        return defaults

    def either(self, other: Defaults) -> BigQueryDefaults:
        """Return what is known where two paths meet."""
        assert isinstance(other, BigQueryDefaults)
        project = self.scope.project if self.scope.project == other.scope.project else None
        dataset = self.scope[1:] if self.scope[1:] == other.scope[1:] else (None, None)
        may_have_dataset = self.may_have_dataset or other.may_have_dataset
        return BigQueryDefaults(BigQueryScope(project, *dataset), self.job_project, may_have_dataset)

    def inside(self, routine_fqn: str) -> BigQueryDefaults:
        """Return what is known in a procedure's body: the defaults on which its caller and its home agree."""
        if (routine := bigquery_name(routine_fqn)) is None:
            return self
        project, dataset, dataset_project = self.scope
        caller = self._replace(scope=BigQueryScope(project, dataset, dataset_project or project))
        return caller.either(self._replace(scope=BigQueryScope(routine.project, routine.dataset, routine.project)))
