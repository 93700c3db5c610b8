"""Finds the queries in a script or a definition, and gathers the tables and columns that they read."""

from __future__ import annotations

import contextlib
import re

from airflow_dataplex_lineage.sql.blocks import Kind, Segment, segments
from airflow_dataplex_lineage.sql.columns import ColumnFinder, NotUnderstoodError
from airflow_dataplex_lineage.sql.creation import read_creation, read_definition
from airflow_dataplex_lineage.sql.dynamic import executed_texts
from airflow_dataplex_lineage.sql.model import Query
from airflow_dataplex_lineage.sql.naming import Scope
from airflow_dataplex_lineage.sql.parsing import MAX_QUERY_CHARACTERS
from airflow_dataplex_lineage.sql.table_names import names_in_code, names_in_string
from airflow_dataplex_lineage.sql.tokens import HOLE, CannotReadError, Cursor, Source
from airflow_dataplex_lineage.sql.usage import Usage

_MAX_DYNAMIC_DEPTH = 5

_PART = r"(?:`\0*+|\w++)"
_CALL = re.compile(rf"(?<![\w.`\0])(?:(\w++)\s++)?((?:\w++-){{0,8}})({_PART}(?:\s*+\.\s*+{_PART}){{0,3}}+)\s*+\(")
# After these words, a name and a bracket are a table and its columns.
_BEFORE_A_TABLE = {"into", "insert", "table", "view", "exists", "function", "procedure", "references", "model"}
_BUILT_IN = {"safe", "net", "ml", "ai", "keys", "aead", "hll_count", "kll_quantiles", "obj", "bq", "pg_catalog"}
_READS_NOTHING = {"begin", "commit", "rollback", "leave", "break", "continue", "iterate", "grant", "revoke", "use"}


def read_query(text: str, scope: Scope) -> Query:
    """Parse a query, a view's or routine's body or DDL, or a script, to learn what it reads. No text makes it raise."""
    return QueryReader(scope).read(text)


class QueryReader:
    """Reads one text."""

    def __init__(self, scope: Scope) -> None:
        self._dialect = scope.dialect
        self._defaults = scope.defaults()
        self._usage = Usage()
        self._temporary: set[str] = set()
        self._depth = 0  # Of blocks.
        self._understood: list[range] = []  # The parts of the current statement whose names are accounted for.

    def read(self, text: str) -> Query:
        if len(text) > MAX_QUERY_CHARACTERS:
            self._usage.parsed = False
        else:
            self._script(text, 0)
        return self._usage.as_query()

    def _script(self, text: str, nesting: int) -> None:
        source = Source(text, self._dialect)
        if source.unclosed is not None or nesting > _MAX_DYNAMIC_DEPTH:
            self._usage.parsed = False
            return
        whole = Cursor(source, 0, len(text))
        # A function's body is one expression, and may begin as a script's CASE does.
        is_expression = whole.token == "case" and ";" not in source.code
        for segment in [Segment(Kind.STATEMENT, whole)] if is_expression else segments(source):
            statement, self._understood = segment.cursor.copy(), []
            try:
                self._find_routines(segment.cursor)
                if segment.kind is Kind.STATEMENT:
                    self._statement(segment.cursor, nesting)
                else:
                    self._control(segment)
            except (CannotReadError, NotUnderstoodError):
                self._usage.parsed = False
            else:
                self._note_other_names(statement)

    def _note_other_names(self, statement: Cursor) -> None:
        """Note the names that no reader took, as in ``REFERENCES d.t`` or ``CALL d.archive('d.t')``."""
        if not any(statement.start in span and statement.end <= span.stop for span in self._understood):
            for name in names_in_code(statement):
                if not any(name.cursor.start in span for span in self._understood):
                    self._note_unexplained(name.path())
        is_call = statement.token == "call"
        if is_call or "regclass" in statement.source.code[statement.start : statement.end]:
            while statement.token:
                if not statement.at_string():
                    statement.take()
                    continue
                for path in names_in_string(statement.string()):
                    self._note_unexplained(list(map(self._dialect.fold_name, path)))

    def _note_unexplained(self, path: list[str]) -> bool:
        """Note a name whose purpose is not known, and tell whether it could be a table's."""
        try:
            names = [name.fqn for name in self._defaults.names(path, "table")]
        except CannotReadError:
            return False
        self._usage.unexplained.update(names)
        return True

    def _take_path(self, cursor: Cursor) -> list[str]:
        start, path = cursor.start, cursor.path()
        self._understood.append(range(start, cursor.start))
        return path

    def _control(self, segment: Segment) -> None:
        cursor = segment.cursor
        self._depth += (segment.kind in (Kind.LOOP, Kind.BRANCH, Kind.BLOCK)) - (segment.kind is Kind.END)
        if segment.kind is Kind.TEMPLATE:
            raise NotUnderstoodError
        if segment.kind is not Kind.DEFINITION:
            self._subqueries(cursor)

    def _statement(self, cursor: Cursor, nesting: int) -> None:
        word = cursor.token
        after = self._defaults.after(cursor)
        if word == "create":
            self._create(cursor)
        elif word == "execute":
            self._subqueries(cursor.copy())
            understood = self._understood
            for text in executed_texts(cursor):
                self._usage.parsed &= HOLE not in text
                self._script(text, nesting + 1)
            self._understood = understood
        elif word == "export":
            self._export(cursor)
        elif word in ("declare", "set", "assert", "call", "return", "raise"):
            self._subqueries(cursor)
        elif cursor.accept("truncate table"):
            self._usage.written.update(self._resolve(self._take_path(cursor)))
        elif word in ("alter", "load"):
            self._usage.doubt(cursor.rest())
        elif word == "drop":
            self._understood.append(range(cursor.start, cursor.end))
            if cursor.accept("drop table if exists", "drop table"):
                self._temporary.discard(cursor.path()[-1])
        elif word not in _READS_NOTHING:
            self._parse(cursor)
        if after != self._defaults:  # Inside a block it may or may not have run.
            self._defaults = self._defaults.either(after) if self._depth else after

    def _create(self, cursor: Cursor) -> None:
        creation = read_creation(cursor)
        if creation is None:  # An index or a row policy, which names a table and columns in a form of its own.
            raise NotUnderstoodError
        path = self._take_path(cursor)
        if creation.kind == "routine":
            self._routine(cursor)
        elif creation.kind == "property graph":
            raise NotUnderstoodError
        else:
            _, body, model = read_definition(cursor)
            if model:
                self._usage.read_whole(self._resolve(self._take_path(model)))
            elif body:
                self._parse(body)
        if creation.is_temporary and creation.kind == "table":
            self._temporary.add(path[-1])

    def _routine(self, cursor: Cursor) -> None:
        cursor.skip_to("as")
        if self._dialect.has_string_bodies:
            raise NotUnderstoodError
        if cursor.accept("as") and not cursor.at_string():  # A string is JavaScript or Python.
            self._parse(cursor.group() if cursor.token == "(" and _ends_in_options(cursor) else cursor)

    def _export(self, cursor: Cursor) -> None:
        if cursor.accept("export model"):
            self._usage.read_whole(self._resolve(self._take_path(cursor)))
        else:
            cursor.skip_to("as")
            cursor.expect("as")
            self._parse(cursor)

    def _subqueries(self, cursor: Cursor) -> None:
        """Read an expression of the scripting language, where only a query in brackets can reach a table."""
        while cursor.token:
            if cursor.accept("("):
                if cursor.token in ("select", "with", "from"):
                    self._parse(cursor.skip_to(")"))
            elif cursor.token in ("select", "table"):
                raise NotUnderstoodError
            else:
                cursor.take()

    def _parse(self, cursor: Cursor) -> None:
        if cursor.has_template():
            raise NotUnderstoodError
        self._understood.append(range(cursor.start, cursor.end))
        for name in ColumnFinder(self._usage, self._resolve, self._dialect).read(cursor):
            if self._note_unexplained(name.path()):
                self._usage.parsed = False

    def _resolve(self, path: list[str]) -> list[str]:
        name, surely = self._defaults.temporary_name(path)
        if surely or name in self._temporary or "information_schema" in ".".join(path).lower().split("."):
            return []
        try:
            return [name.fqn for name in self._defaults.names(path, "table")]
        except CannotReadError:  # It could be any table of that name.
            self._usage.parsed = False
            return []

    def _find_routines(self, cursor: Cursor) -> None:
        for match in _CALL.finditer(cursor.source.code, cursor.start, cursor.end):
            before, dashed, name = match.groups()
            if before in _BEFORE_A_TABLE or not ("." in name or "`" in name or before == "call"):
                continue
            # In an expression, `a-b.c.f()` may be a subtraction.
            is_whole = dashed and before in ("from", "join", "call")
            for start in {match.start(2), match.start(2 if is_whole else 3)}:
                with contextlib.suppress(CannotReadError):
                    path = Cursor(cursor.source, start, match.end(3)).path()
                    path = path[1:] if path[0].lower() == "safe" else path
                    if path and (len(path) == 3 or path[0].lower() not in _BUILT_IN):
                        self._usage.routines.update(name.fqn for name in self._defaults.names(path, "routine"))


def _ends_in_options(cursor: Cursor) -> bool:
    ahead = cursor.copy()
    ahead.skip()
    return ahead.token == "options"
