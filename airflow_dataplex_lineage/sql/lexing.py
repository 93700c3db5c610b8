"""Blank out comments, strings and quoted names, so that a plain search of what is left finds only code.

sqlglot's tokenizer would cost a harmless task its import, and it gives up on a whole script at one stray quote.
"""

from __future__ import annotations

import functools
import re

# In masked text, a string, a quoted name or a template is one of these marks and then filler.
STRING, QUOTED, TEMPLATE, FILLER = "'", "`", "{", "\0"

_OPENERS = {False: r"""--|/\*|\{[{%#]|['"`#]""", True: r"""--|/\*|\{[{%#]|['"$]"""}
_CLOSERS = {"/*": "*/", "{{": "}}", "{%": "%}", "{#": "#}"}
_LINE_END = re.compile("[\r\n]")
_UNCLOSED = -1


def mask(text: str, postgres: bool) -> tuple[str, int | None]:
    """Return masked text of the same length, and where a quote or comment opens that never closes, if one does."""
    find_opener = re.compile(_OPENERS[postgres]).search
    pieces = []
    done = position = 0
    unclosed = None
    while match := find_opener(text, position):
        opener, start = match[0], match.start()
        if opener == "$" and not (opener := _dollar_quote(text, start)):
            position = start + 1
            continue
        end = _end_of(opener, text, start, postgres)
        if end == _UNCLOSED:
            unclosed, end = start, len(text)
        pieces.append(text[done:start])
        if opener in ("--", "#", "/*", "{#"):
            pieces.append(" " * (end - start))
        else:
            is_name = opener == ('"' if postgres else "`")
            mark = QUOTED if is_name else TEMPLATE if opener[0] == "{" else STRING
            pieces.append(mark.ljust(end - start, FILLER))
        done = position = end
    pieces.append(text[done:])
    return "".join(pieces), unclosed


def _dollar_quote(text: str, start: int) -> str:
    match = re.compile(r"(?<![\w$])\$(?:[^\W\d]\w*+)?\$").match(text, start)
    return match[0] if match else ""


def _end_of(opener: str, text: str, start: int, postgres: bool) -> int:
    if opener in ("--", "#"):
        line_end = _LINE_END.search(text, start)
        return line_end.start() if line_end else len(text)
    if opener == "/*" and postgres:
        return _end_of_nested_comment(text, start)
    if len(opener) > 1:
        closer = _CLOSERS.get(opener, opener)
        found = text.find(closer, start + len(opener))
        return found + len(closer) if found >= 0 else _UNCLOSED
    if postgres:
        before = text[max(start - 2, 0) : start].rjust(2)
        has_escapes = opener == "'" and before[1] in "eE" and not (before[0].isalnum() or before[0] in "_$")
        pattern = _postgres_quote(opener, has_escapes)
    else:
        pattern = _bigquery_quote(opener, opener != "`" and text.startswith(opener * 3, start))
    match = pattern.match(text, start)
    return match.end() if match else _UNCLOSED


def _end_of_nested_comment(text: str, start: int) -> int:
    depth = 0
    for match in re.compile(r"/\*|\*/").finditer(text, start):
        depth += 1 if match[0] == "/*" else -1
        if not depth:
            return match.end()
    return _UNCLOSED


# Each pattern is compiled when it is first needed, since compiling is most of what a short script costs.
@functools.cache
def _postgres_quote(quote: str, has_escapes: bool) -> re.Pattern[str]:
    if has_escapes:
        return re.compile(r"'(?:[^'\\]++|\\.|'')*+'", re.DOTALL)
    return re.compile(f"{quote}(?:[^{quote}]++|{quote * 2})*+{quote}")


@functools.cache
def _bigquery_quote(quote: str, is_triple: bool) -> re.Pattern[str]:
    # A backslash hides the next character from the lexer even in a raw string.
    if is_triple:
        return re.compile(rf"{quote * 3}(?:[^{quote}\\]++|\\.|(?!{quote * 3}).)*+{quote * 3}", re.DOTALL)
    return re.compile(rf"{quote}(?:[^{quote}\\\n]++|\\.)*+{quote}", re.DOTALL)
