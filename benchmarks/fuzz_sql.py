"""Fuzz the SQL readers: ``python -m benchmarks.fuzz_sql [MINUTES]``. The tests run each property briefly."""

from __future__ import annotations

import json
import sys
import time
from collections import Counter
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from airflow_dataplex_lineage.sql import (
    BigQueryScope,
    Column,
    PostgresScope,
    columns_after,
    find_changes,
    may_break,
    mentions,
    read_query,
)

BIGQUERY = BigQueryScope("p", "d")
POSTGRES = PostgresScope("postgres://host:5432", "db")
_CASES = Path(__file__).parents[1] / "tests" / "sql" / "cases"
_LINES = [
    line
    for file in sorted(_CASES.glob("*.sql"))
    for line in file.read_text(encoding="utf-8").splitlines()
    if line and not line.startswith("--")
]
_PIECES = [
    *"'\"`;()[]<>.,*-#$\\\n\0{}:@İ\ufffc\ufeff\ud800",
    "'''",
    "/*",
    "*/",
    "--",
    "$$",
    "{{",
    "}}",
    "{%",
    "%}",
    "||",
]
_PIECES += [f" {word} " for word in sorted({word for line in _LINES for word in line.split() if word.isupper()})]


@st.composite
def damaged_scripts(draw: st.DrawFn) -> str:
    """Draw a few lines of the test cases, with pieces cut out and others put in."""
    text = "\n".join(draw(st.lists(st.sampled_from(_LINES), min_size=1, max_size=4)))
    for _ in range(draw(st.integers(0, 5))):
        start = draw(st.integers(0, len(text)))
        piece = draw(st.sampled_from(_PIECES) | st.text(max_size=2))
        text = text[:start] + piece + text[start + draw(st.sampled_from([0, 0, 1, 5, 20])) :]
    return text


def nothing_crashes_and_the_quick_look_agrees(text: str) -> None:
    for scope in (BIGQUERY, POSTGRES):
        script = find_changes(text, scope, strict=False)
        find_changes(text, scope)
        assert may_break(text, scope.dialect) or not (
            script.unreadable or any(change.breaking for change in script.changes)
        )
        columns_after(text, scope, lambda _: [Column("a", "INT64")])
        query = read_query(text, scope)
        for table in query.tables:
            query.use_of(table, "a.b")
            assert mentions(text, table)


def _dollar_quoted(body: str) -> str:
    tag = f"$q{len(body)}$"
    return f"{tag} {body} {tag}"


_IN_BOTH: list[Callable[[str], str]] = [
    lambda body: f"BEGIN {body} END;",
    lambda body: f"IF CASE WHEN a THEN b END THEN SELECT 'end;'; ELSE {body} END IF;",
    lambda body: f"IF (SELECT t.end FROM d.t) THEN {body} END IF;",
    lambda body: f"CASE x WHEN 1 THEN SELECT 1; WHEN 2 THEN {body} END CASE;",
    lambda body: f"LOOP {body} END LOOP;",
    lambda body: f"BEGIN SELECT 1; EXCEPTION WHEN ERROR THEN {body} END;",
    lambda body: f"-- it's\n/* ' */ {body} /* END; */",
    lambda body: f"SELECT ';', \"--\"; {body}",
]
_IN_BIGQUERY: list[Callable[[str], str]] = [
    lambda body: f"l: WHILE x DO {body} LEAVE l; END WHILE l;",
    lambda body: f"REPEAT {body} UNTIL x END REPEAT;",
    lambda body: f"FOR r IN (SELECT 1) DO {body} END FOR;",
    lambda body: f"EXECUTE IMMEDIATE {json.dumps(body)};",
    lambda body: f"EXECUTE IMMEDIATE {json.dumps(body[:7])} || {json.dumps(body[7:])};",
    lambda body: f"CREATE OR REPLACE PROCEDURE d.p() BEGIN {body} END; CALL d.p();",
    lambda body: f"# it's\nSELECT '''\n';''', r'\\''; {body}",
    lambda body: f"{{% if x %}} {body} {{% endif %}}",
]
_IN_POSTGRES: list[Callable[[str], str]] = [
    lambda body: f"<<l>> FOR r IN SELECT 1 LOOP {body} EXIT l; END LOOP l;",
    lambda body: f"DECLARE x int; BEGIN {body} END;",
    lambda body: f"EXECUTE {_dollar_quoted('DO ' + _dollar_quoted(f'BEGIN {body} END'))};",
    lambda body: f"CREATE PROCEDURE p() AS {_dollar_quoted(f'BEGIN {body} END')} LANGUAGE plpgsql; CALL p();",
    lambda body: f"SELECT '\\', E'\\'' /* /* */ ' */; {body}",
]
_DROPS = [
    "DROP TABLE d.x;",
    "drop/**/view\nif exists d.x;",
    "ALTER TABLE d.x DROP COLUMN a;",
    "ALTER TABLE d.x RENAME TO y;",
]


@st.composite
def nested_drops(draw: st.DrawFn) -> tuple[str, bool]:
    """Draw a drop of ``d.x`` inside any nesting, and whether it is PostgreSQL. Some end in an open quote."""
    postgres = draw(st.booleans())
    text = draw(st.sampled_from(_DROPS))
    for wrap in draw(st.lists(st.sampled_from(_IN_BOTH + (_IN_POSTGRES if postgres else _IN_BIGQUERY)), max_size=14)):
        text = wrap(text) if len(text) < 20_000 else text
    if postgres:
        text = f"DO {_dollar_quoted(f'BEGIN {text} END')};"
    return text + draw(st.sampled_from(["", "", " SELECT 'open", " /* open"])), postgres


def a_nested_drop_is_never_missed(drawn: tuple[str, bool]) -> None:
    text, postgres = drawn
    script = find_changes(text, POSTGRES if postgres else BIGQUERY)
    assert may_break(text)
    assert script.unreadable or any(change.breaking and change.target.endswith(".d.x") for change in script.changes)


# A program is a list of (verb, *arguments), which can be both written as SQL and run on a set of names.
Program = list[tuple]
_NAMES = "abc"
_SIMPLE = {
    "drop": "DROP TABLE d.{0}",
    "drop if": "DROP TABLE IF EXISTS d.{0}",
    "create": "CREATE TABLE d.{0} (x INT64)",
    "create if": "CREATE TABLE IF NOT EXISTS d.{0} (x INT64)",
    "rename": "ALTER TABLE d.{0} RENAME TO {1}",
    "return": "RETURN",
    "leave": "LEAVE l",
}
_BLOCKS = {"if": "IF x THEN {0} ELSE {1} END IF", "while": "l: WHILE x DO {0} END WHILE", "block": "l: BEGIN {0} END"}
programs = st.recursive(
    st.lists(st.tuples(st.sampled_from(list(_SIMPLE)), st.sampled_from(_NAMES), st.sampled_from(_NAMES)), max_size=4),
    lambda inner: st.lists(inner | st.tuples(st.sampled_from(list(_BLOCKS)), inner, inner).map(lambda b: [b])).map(
        lambda parts: [step for part in parts for step in part]
    ),
    max_leaves=8,
)


def _sql(program: Program) -> str:
    return " ".join(
        (_SIMPLE[verb].format(*rest) if verb in _SIMPLE else _BLOCKS[verb].format(*map(_sql, rest))) + ";"
        for verb, *rest in program
    )


State = tuple[frozenset[str], str]  # The names that exist, and the jump that is under way.


def _run(program: Program, states: set[State]) -> set[State]:
    """Follow every path on which no statement fails."""
    for step in program:
        states = {after for names, jump in states for after in ([(names, jump)] if jump else _step(names, *step))}
    return states


def _step(names: frozenset[str], verb: str, first: object, second: object) -> set[State]:
    here = {(names, "")}
    if verb == "if":
        return _run(first, here) | _run(second, here)
    if verb in _BLOCKS:
        ends = _run(first, here)
        if verb == "while":
            ends |= here | _run(first, ends)
        return {(after, "" if jump == "leave" else jump) for after, jump in ends}
    if verb in ("return", "leave"):
        return {(names, verb)}
    fails = {"drop": first not in names, "create": first in names, "rename": first not in names or second in names}
    after = names | {first} if verb.startswith("create") else names - {first}
    return set() if fails.get(verb) else {(after | {second} if verb == "rename" else after, "")}


def a_name_that_goes_on_some_path_is_breaking(program: Program) -> None:
    text = _sql(program)
    reported = {change.target[-1] for change in find_changes(text, BIGQUERY).changes if change.breaking}
    # A name that is dropped, made again and renamed over another is taken for the script's own working table.
    exempt = {name for name in _NAMES if f"CREATE TABLE d.{name} " in text and f"d.{name} RENAME" in text}
    for bits in range(2 ** len(_NAMES)):
        before = frozenset(name for bit, name in enumerate(_NAMES) if bits >> bit & 1)
        for after, _ in _run(program, {(before, "")}):
            assert before - after <= reported | exempt, text


PROPERTIES = {
    nothing_crashes_and_the_quick_look_agrees: damaged_scripts(),
    a_nested_drop_is_never_missed: nested_drops(),
    a_name_that_goes_on_some_path_is_breaking: programs,
}


def main(minutes: float) -> None:
    """Try each property in turn until the time is up. An input that takes ten seconds counts as a hang."""
    started = time.monotonic()
    tried: Counter[str] = Counter()
    options = settings(
        max_examples=1000, deadline=timedelta(seconds=10), database=None, suppress_health_check=list(HealthCheck)
    )

    def fuzz(check: Callable[..., None]) -> None:
        @options
        @given(PROPERTIES[check])
        def counted(value: object) -> None:
            tried[check.__name__] += 1
            check(value)

        counted()

    try:
        while time.monotonic() - started < minutes * 60:
            for check in PROPERTIES:
                fuzz(check)
    finally:
        print(f"{time.monotonic() - started:.0f} s ({time.process_time():.0f} s of CPU): {dict(tried)}")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 10)
