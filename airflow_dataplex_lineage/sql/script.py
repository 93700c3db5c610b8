"""Walk a script, into its blocks, its dynamic SQL and the procedures that it calls."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator

from airflow_dataplex_lineage.sql.alter import read_alter, read_rename
from airflow_dataplex_lineage.sql.blocks import OPENERS, Kind, Segment, segments
from airflow_dataplex_lineage.sql.creation import read_creation
from airflow_dataplex_lineage.sql.dynamic import executed_texts
from airflow_dataplex_lineage.sql.flow import MAX_DEPTH, TooDeepError
from airflow_dataplex_lineage.sql.functions import RiskyFunctions
from airflow_dataplex_lineage.sql.lexing import TEMPLATE
from airflow_dataplex_lineage.sql.model import Script, StoredRoutine, Unreadable
from airflow_dataplex_lineage.sql.naming import Name, Scope
from airflow_dataplex_lineage.sql.prefilter import MAX_CHARACTERS, STRAY_PAIRS, fold, may_break, may_hide_a_statement
from airflow_dataplex_lineage.sql.recognition import why_not_a_script, why_not_a_statement
from airflow_dataplex_lineage.sql.statements import NON_BREAKING_READERS, read_create, read_drop, read_select_into
from airflow_dataplex_lineage.sql.tokens import HOLE, CannotReadError, Cursor, Source
from airflow_dataplex_lineage.sql.tracker import ChangeTracker

MAX_CALL_DEPTH = 10
# Procedures that each call the next twice would otherwise take exponential time.
MAX_CALLED_CHARACTERS = 2_000_000
_LEAST_COST_OF_A_CALL = 100

_STRAY = re.compile("|".join(rf"{verb}\s++(?:{'|'.join(nouns)})\b" for verb, nouns in STRAY_PAIRS.items()))
_COMPILER_OPTION = re.compile(r"#(?:variable_conflict|print_strict_params|option)[ \t]++\w++", re.IGNORECASE)
_JUMPS = ("return", "raise", "leave", "break", "continue", "iterate", "exit")
_NOT_AN_ERROR = ("debug", "log", "info", "notice", "warning")
_TRANSACTIONS = {"begin": "begin", "start": "begin", "savepoint": "begin", "commit": "commit", "end": "commit",
                 "rollback": "rollback", "abort": "rollback"}  # fmt: skip
# However such a statement goes on, it is not breaking.
_HARMLESS_STARTS = {*NON_BREAKING_READERS, "select", "from", "(", "export", "grant", "revoke", "assert", "analyze",
                    "refresh", "comment", "copy"}  # fmt: skip
_BREAKING_READERS = {"drop": read_drop, "alter": read_alter, "rename": read_rename}
_UNRENDERED = "It holds an unrendered template. Read the rendered SQL."


def find_changes(
    text: str,
    scope: Scope,
    *,
    procedure_body: Callable[[str], str | None] | None = None,
    stored_routines: Iterable[StoredRoutine] = (),
    strict: bool = True,
    takes_nothing: Callable[[str], bool] = lambda _: False,
) -> Script:
    """List what a script destroys, and the statements whose effect cannot be told. No text makes it raise.

    :param procedure_body: Given a routine's FQN, returns its SQL from BEGIN to END, or ``None`` if it has none.
    :param stored_routines: What a PostgreSQL database holds. Each is followed where the script calls it.
    :param strict: Report text that is not SQL as unreadable. Turn it off for a statement that is on its way to a
        database, which will refuse such text itself.
    :param takes_nothing: Given an FQN, tells whether ``DROP ... CASCADE`` of it can be read as a plain ``DROP``,
        because the script creates again all that depends on it.
    """
    reader = _ScriptReader(ChangeTracker(scope.defaults(), takes_nothing), procedure_body, stored_routines, strict)
    return reader.read(text)


class _ScriptReader:
    """Reads one script."""

    def __init__(
        self,
        tracker: ChangeTracker,
        procedure_body: Callable[[str], str | None] | None,
        stored_routines: Iterable[StoredRoutine],
        strict: bool,
    ) -> None:
        self._tracker = tracker
        self._dialect = tracker.flow.defaults.scope.dialect
        self._strict = strict
        self._flow = self._tracker.flow
        self._procedure_body = procedure_body
        self._unreadable: list[Unreadable] = []
        self._bodies: dict[str, list[str | None]] = {}  # Of the routines that the script defines.
        self._stored: dict[Name, list[StoredRoutine]] = {}
        self._risky_functions = RiskyFunctions()
        for routine in stored_routines:
            (name,) = self._flow.defaults.names([routine.schema, routine.name], "routine")
            self._stored.setdefault(name, []).append(routine)
            self._risky_functions.add(routine.name, name, routine.body or "")
        self._running: set[str] = set()
        self._call_depth = 0
        self._allowance = MAX_CALLED_CHARACTERS

    def read(self, text: str) -> Script:
        if len(text) > MAX_CHARACTERS:
            self._give_up(f"The script is longer than {MAX_CHARACTERS:,} characters. Split it.")
        else:
            source = Source(text, self._dialect)
            try:
                self._walk(source)
            except TooDeepError:
                note = self._give_up if may_break(text, self._dialect) else self._tracker.note_unnamed
                note(f"Blocks are nested more than {MAX_DEPTH} deep.")
            if self._strict and not self._unreadable and (reason := why_not_a_script(source)):
                self._move_to(source, source.unclosed or 0, 1)
                self._give_up(reason)
        tracker = self._tracker
        unreadable = list(dict.fromkeys(self._unreadable))
        return Script(tracker.finish(), unreadable, tracker.unnamed, tracker.created(), frozenset(tracker.may_create))

    def _give_up(self, reason: str) -> None:
        self._unreadable.append(Unreadable(self._tracker.line, reason))

    def _move_to(self, source: Source, position: int, first_line: int | None) -> None:
        if first_line is not None:
            self._tracker.line = first_line + source.line_at(position) - 1

    def _walk(self, source: Source, *, in_body: bool = False, first_line: int | None = 1) -> None:
        """Read a script. With no ``first_line``, all of it counts as being on the line of the calling statement."""
        self._tracker.trusts_creation &= "{%" not in source.text
        floor = self._flow.depth
        opened_at: list[int] = []
        remaining = segments(source, in_body=in_body)
        for segment in remaining:
            kind, cursor = segment.kind, segment.cursor
            self._move_to(source, cursor.start, first_line)
            if kind is Kind.STATEMENT:
                self._statement(cursor, in_body, first_line)
            elif kind is Kind.DEFINITION:
                self._define(cursor, remaining)
            elif kind is Kind.TEMPLATE:
                self._template(cursor)
            else:
                self._control(segment, floor, opened_at)
        while self._flow.depth > floor:
            self._flow.close()
        # The quote that is out of place may be an earlier one, so all the text is in doubt.
        if source.unclosed is not None and may_hide_a_statement(fold(source.text)):
            self._move_to(source, source.unclosed, first_line)
            self._give_up("A string, quoted name or comment is never closed, and may hide a statement.")

    def _control(self, segment: Segment, floor: int, opened_at: list[int]) -> None:
        self._refuse_strays(segment.cursor)
        self._refuse_opaque_words(segment.cursor)
        self._run_functions(segment.cursor)
        if segment.kind in OPENERS:
            self._flow.open(segment.kind, segment.label)
            opened_at.append(len(self._tracker.changes))
        elif self._flow.depth == floor or segment.kind is Kind.CONDITION:
            return
        elif segment.kind is not Kind.END:
            self._flow.next_arm(segment.kind)
        else:
            first = opened_at.pop()
            self._flow.repeat_jumps(len(self._tracker.changes))
            if self._flow.close() and self._tracker.removes_since(first):
                self._give_up("The loop changes the default dataset, so its names differ from round to round.")

    def _template(self, tag: Cursor) -> None:
        """Judge a Jinja tag that stands before a statement, and so may be one or hide one."""
        text = tag.rest()
        following = Cursor(tag.source, tag.end, len(tag.source.code)).token
        yields_text = text.startswith("{{") or "include" in text
        leads_to_a_query = following in _HARMLESS_STARTS or following.startswith(TEMPLATE)
        if following in _BREAKING_READERS or (yields_text and (self._strict or not leads_to_a_query)):
            self._give_up(_UNRENDERED)

    def _statement(self, cursor: Cursor, in_body: bool, first_line: int | None) -> None:
        whole, word, dialect = cursor.copy(), cursor.token, self._dialect
        if not whole.copy().accept("alter publication", "alter extension"):  # Their DROP TABLE only edits a list.
            self._refuse_strays(Cursor(cursor.source, cursor.after, cursor.end), in_alter=word == "alter")
        self._refuse_opaque_words(cursor)
        try:
            if word in _BREAKING_READERS:
                if cursor.has_template():
                    raise CannotReadError(_UNRENDERED)
                _BREAKING_READERS[word](cursor, self._tracker)
            elif word == "call":
                self._call(cursor)
            elif word == "execute" and (in_body or dialect.has_scripting):
                self._execute(cursor)
            elif word == "do" and dialect.has_string_bodies:
                self._do(cursor, first_line)
            else:
                self._harmless(cursor)
                if word == "select" and dialect.select_into_creates and not in_body:
                    with contextlib.suppress(CannotReadError):  # A creation that we miss leaves its drop breaking.
                        read_select_into(whole.copy(), self._tracker)
                if self._strict and not self._call_depth and (reason := why_not_a_statement(whole.copy())):
                    self._give_up(reason)
        except CannotReadError as error:
            is_template = "{{" in whole.rest() or "{%" in whole.rest()
            self._give_up(f"{word.upper()}: {_UNRENDERED if is_template else error}")
        self._flow.set_defaults(self._flow.defaults.after(whole))

    def _refuse_opaque_words(self, cursor: Cursor) -> None:
        pattern = self._dialect.opaque_words
        if pattern and (word := re.compile(rf"\b(?:{pattern})\b").search(cursor.source.code, cursor.start, cursor.end)):
            self._give_up(f"What {word[0].upper()} does cannot be told from the text. Use DROP or ALTER ... RENAME.")

    def _refuse_strays(self, cursor: Cursor, *, in_alter: bool = False) -> None:
        code = cursor.source.code
        for match in _STRAY.finditer(code, cursor.start, cursor.end):
            is_in_a_name = re.match(r"[\w.@]", code[match.start() - 1 : match.start()])
            if not is_in_a_name and not (in_alter and match[0].endswith(("column", "foreign"))):
                self._give_up(f"{' '.join(match[0].upper().split())} stands inside another statement. Add a semicolon.")
                return

    def _harmless(self, cursor: Cursor) -> None:
        word, whole = cursor.token, cursor.copy()
        if word in _JUMPS:
            cursor.take()
            label = cursor.rest().strip("`").lower() if cursor.token != "when" else ""
            if cursor.token not in _NOT_AN_ERROR:
                self._flow.jump(word, label, len(self._tracker.changes))
        elif word in _TRANSACTIONS and self._dialect.has_transactional_ddl:
            self._tracker.transaction(_TRANSACTIONS[word])
        elif word in NON_BREAKING_READERS:
            try:
                NON_BREAKING_READERS[word](cursor, self._tracker)
            except CannotReadError as error:
                if re.search(r"\{[{%]", cursor.source.text[whole.start : cursor.after + 2]):
                    raise
                self._tracker.note_unnamed(f"{word.upper()}: {error}")
        if word != "create" or not self._remember(whole.copy(), None):
            self._run_functions(whole)

    def _define(self, head: Cursor, remaining: Iterator[Segment]) -> None:
        """Pass over a procedure's body, and keep it in case the script calls it."""
        depth, text = 0, head.source.text
        segment = Segment(Kind.DEFINITION, head)
        for segment in remaining:
            depth += (segment.kind in OPENERS) - (segment.kind is Kind.END)
            if depth <= 0:
                break
        if depth or segment.kind is not Kind.END:
            if may_break(text[head.start : segment.cursor.end], self._dialect):
                self._give_up("The procedure's body is never closed, and may hide a statement.")
            return
        body = f"{text[head.end : segment.cursor.start]} END"
        self._refuse_strays(head)
        self._remember(head.copy(), body)
        with contextlib.suppress(CannotReadError):
            read_create(head, self._tracker)

    def _remember(self, head: Cursor, body: str | None) -> bool:
        """Keep the body of a routine that is being defined. Return whether this statement defines one."""
        creation = read_creation(head)
        if not creation or creation.kind != "routine":
            return False
        with contextlib.suppress(CannotReadError):
            path = head.path()
            name = self._flow.defaults.names(path, "routine")[0]
            if body is None and self._dialect.has_string_bodies:
                body = _postgres_body(head)
                self._risky_functions.add(path[-1], name, body or "")
            # PostgreSQL keeps an older routine with other arguments, so there each body may be the one that runs.
            may_keep_older = creation.if_absent or self._dialect.has_string_bodies or self._flow.last_jump >= 0
            if self._flow.depth == 1 and not may_keep_older:
                self._bodies[name.fqn] = []
            self._bodies.setdefault(name.fqn, []).append(None if body is None or HOLE in body else body)
        return True

    def _run_functions(self, cursor: Cursor) -> None:
        for name in self._risky_functions.called_in(cursor, self._flow.defaults):
            try:
                self._run_routine(name, surely=False)
            except CannotReadError as error:
                self._give_up(str(error))

    def _call(self, cursor: Cursor) -> None:
        cursor.take()
        path = cursor.path()
        if self._dialect.is_system_procedure(path):
            return
        self._run_functions(cursor)  # In its arguments.
        names = self._tracker.names(path, "routine") or self._flow.defaults.names(path, "routine")
        # Where the database has said what it holds, the other schemas of the search path have no such procedure.
        existing = [name for name in names if name in self._stored or name.fqn in self._bodies] if self._stored else []
        for name in existing or names:
            self._run_routine(name, surely=len(existing) < 2)

    def _versions_of(self, name: Name) -> list[tuple[str | None, str | None]]:
        """Return each body that a call may run, with the search path that it sets for itself."""
        defined: list[tuple[str | None, str | None]] = [(body, None) for body in self._bodies.get(name.fqn, ())]
        if defined and self._tracker.fact(name, "routine").is_built:
            return defined
        stored = [(routine.body, routine.search_path) for routine in self._stored.get(name, ())]
        return [*defined, *(stored or [(self._procedure_body(name.fqn) if self._procedure_body else None, None)])]

    def _run_routine(self, name: Name, *, surely: bool) -> None:
        fqn = name.fqn
        if fqn in self._running:
            raise CannotReadError(f"{fqn} calls itself.")
        self._spend(_LEAST_COST_OF_A_CALL)
        versions, caller = self._versions_of(name), self._flow.defaults
        for body, search_path in versions:
            if body is None:
                raise CannotReadError(f"The body of {fqn} is not available, and may hold any statement.")
            self._spend(max(len(body), _LEAST_COST_OF_A_CALL))
            entry = caller.inside(fqn)
            if search_path:
                entry = entry.after(Source(f"SET search_path TO {search_path}", self._dialect).cursor())
            self._flow.defaults = entry
            self._running.add(fqn)
            try:
                self._run(body, Kind.DEFINITION if surely and len(versions) == 1 else Kind.BRANCH, in_body=True)
            finally:
                self._running.remove(fqn)
                left = self._flow.defaults
                self._flow.defaults = caller
                self._flow.set_defaults(caller if left == entry else caller.either(left))

    def _spend(self, characters: int) -> None:
        self._allowance -= characters
        if self._allowance < 0:
            raise CannotReadError(f"The procedures that it calls come to over {MAX_CALLED_CHARACTERS:,} characters.")

    def _run(self, text: str, kind: Kind, *, in_body: bool, first_line: int | None = None) -> None:
        if self._call_depth >= MAX_CALL_DEPTH:
            raise CannotReadError(f"Calls and dynamic SQL are nested more than {MAX_CALL_DEPTH} deep.")
        if self._dialect.has_string_bodies and in_body:
            text = _COMPILER_OPTION.sub("", text)
        line = self._tracker.line
        self._call_depth += 1
        self._flow.open(kind)
        self._walk(Source(text, self._dialect), in_body=in_body, first_line=first_line)
        self._flow.close()
        self._call_depth -= 1
        self._tracker.line = line

    def _execute(self, cursor: Cursor) -> None:
        texts = executed_texts(cursor)
        if any(HOLE in text and not _is_one_harmless_statement(Source(text, self._dialect)) for text in texts):
            raise CannotReadError("The SQL is built when it runs. Write the statement out, or name its targets.")
        for text in texts:
            self._run(text, Kind.BLOCK if len(texts) == 1 else Kind.BRANCH, in_body=False)

    def _do(self, cursor: Cursor, first_line: int | None) -> None:
        cursor.take()
        cursor.accept("language plpgsql")
        line = first_line and first_line + cursor.source.line_at(cursor.start) - 1
        body = cursor.string()
        cursor.accept("language plpgsql")
        cursor.expect_end()
        self._run(body, Kind.DEFINITION, in_body=True, first_line=line)


def _postgres_body(head: Cursor) -> str | None:
    """Return the body of a routine written in SQL or PL/pgSQL that keeps its caller's search path."""
    body = None
    while head.token:
        if head.accept("as") and head.at_string():
            body = head.string()
        elif head.accept("set search_path"):
            return None
        elif head.accept("language"):
            if head.source.text[head.start : head.after].strip("'\"").lower() not in ("sql", "plpgsql"):
                return None
        else:
            head.skip()
    return body


def _is_one_harmless_statement(source: Source) -> bool:
    cursor = source.cursor()
    is_whole_word = cursor.token == "(" or not source.code.startswith(HOLE, cursor.after)
    # A comment that holds a computed part can end inside it.
    starts_literally = HOLE not in source.text[: cursor.start]
    is_alone = ";" not in source.code.rstrip().removesuffix(";") and source.unclosed is None
    return cursor.token in _HARMLESS_STARTS and is_whole_word and starts_literally and is_alone
