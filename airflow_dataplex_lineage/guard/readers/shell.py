"""Split a shell script into simple commands, and expand as much of each word as can be known without running it.

This is not a whole shell. A value that cannot be known, such as a command's output, becomes a ``HOLE``, and the
reader of that command decides whether it matters.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from airflow_dataplex_lineage.sql.tokens import HOLE

MAX_FILE_BYTES = 2_000_000
_MAX_DEPTH = 20
_MAX_VALUES = 1_000

_SKIPPED = re.compile(r"(?:[ \t\r]|\\\r?\n|#.*)*+")
_OPERATOR = re.compile(r"\d?(?:<<<|<<-?|[<>]&|>>|[<>](?!\())|&>>?|&&|\|\||;;|[;&|()\n]")
_PLAIN = re.compile(r"""[^\s;&|()<>'"`$\\]++""")
_VARIABLE = re.compile(r"\$(?:(\w++)|\{(\w++)(?::?([-=?])([^${}]*+))?\}|\{[^}]*+\}|[@*#?$!-])")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+)(\+?)=(.*)", re.DOTALL)
_BRACES = re.compile(r"\{([^{},]*+(?:,[^{},]*+)++)\}")
# Marks the white space of an unquoted variable, at which the shell splits a word.
_SPLIT = "\x1f"
_OPENING = ("if", "while", "until", "for", "case", "{")
_CLOSING = ("fi", "done", "esac", "}")
_SHELLS = ("bash", "sh", "zsh", "dash", "ksh")
#: Programs that run the rest of their arguments as a command.
_WRAPPERS = ("sudo", "env", "time", "timeout", "nohup", "nice", "command", "exec", "xargs", "parallel", "stdbuf")


@dataclass
class Command:
    """One program that the script may run."""

    words: list[str]
    stdin: str
    """``HOLE`` if it is not known."""
    variables: Mapping[str, str]
    folder: Path | None
    is_certain: bool
    """Whether it runs whenever all that comes before it succeeds."""

    @property
    def program(self) -> str:
        return self.words[0].rpartition("/")[2]


def commands(script: str | list[str], environment: Mapping[str, str], folder: Path | None) -> list[Command]:
    """List the commands of a script, or those behind one argument list, with each loop over known values unrolled."""
    shell = _Shell(environment, folder)
    if isinstance(script, str):
        shell.run(script)
    else:
        shell.execute(script, HOLE)
    return shell.commands


def read_file(name: str, folder: Path | None) -> str:
    """Return the text of a file that a command names, or ``HOLE``."""
    if HOLE in name or not (folder or name.startswith("/")):
        return HOLE
    path = Path(folder or "", name)
    try:
        is_small = path.is_file() and path.stat().st_size <= MAX_FILE_BYTES
        return path.read_text(encoding="utf-8-sig") if is_small else HOLE
    except (OSError, ValueError):
        return HOLE


class _Text:
    """A position in a script."""

    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0
        self.after_heredocs: int | None = None

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.at):
            self.at = match.end()
        return match

    def take_until(self, closer: str) -> str:
        taken = self.text[self.at :].partition(closer)[0]
        self.at += len(taken) + len(closer)
        return taken

    def take_heredoc(self, delimiter: str) -> str:
        """Return the lines after this one, up to the delimiter. They are passed over when this line ends."""
        start = self.after_heredocs or self.text.find("\n", self.at) + 1 or len(self.text)
        end = re.compile(rf"^\s*{re.escape(delimiter)}\s*?$\n?|\Z", re.MULTILINE).search(self.text, start)
        assert end is not None
        self.after_heredocs = end.end()
        return self.text[start : end.start()]

    @property
    def next(self) -> str:
        return self.text[self.at : self.at + 1]


class _Shell:
    """Each word is a list of the values that it may have, since a variable set in a loop or a branch has several."""

    def __init__(self, environment: Mapping[str, str], folder: Path | None) -> None:
        self.commands: list[Command] = []
        self._variables = {name: [value] for name, value in environment.items()}
        self._folder = folder
        self._written: set[str] = set()  # Files whose present content the script replaces.
        self._blocks = 0
        self._is_conditional = False
        self._depth = 0

    def run(self, script: str) -> None:
        self._list(_Text(script))

    def _list(self, text: _Text, *, until_bracket: bool = False) -> str:
        """Read commands up to the end, or to the bracket that closes a ``$(``. Return their output, if it is known."""
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise RecursionError("The script nests too deeply.")
        outputs, piped, brackets = [], HOLE, 0
        while text.next:
            words, stdin, operator = self._simple_command(text)
            printed = self._run(words, piped if stdin is None else stdin)
            piped = printed if operator == "|" or (operator == "\n" and not words) else HOLE
            outputs += [printed] if words and operator != "|" else []
            if words:
                self._is_conditional = operator == "||" or (operator == "&&" and words[0][0] in ("[", "[[", "test"))
            brackets += (operator == "(") - (operator == ")")
            if until_bracket and brackets < 0:
                break
        self._depth -= 1
        return "".join(outputs).rstrip("\n")

    def _simple_command(self, text: _Text) -> tuple[list[list[str]], str | None, str]:
        words: list[list[str]] = []
        stdin = None
        while text.take(_SKIPPED) and text.next:
            match = text.take(_OPERATOR)
            if not match:
                words.append(self._word(text))
                continue
            operator = match[0].lstrip("0123456789")
            if not ("<" in operator or ">" in operator):
                if operator == "\n" and text.after_heredocs:
                    text.at, text.after_heredocs = text.after_heredocs, None
                return words, stdin, operator
            text.take(_SKIPPED)
            is_quoted = text.next in "'\"\\"
            target = _only(self._word(text)).replace(_SPLIT, " ")
            if operator in ("<<", "<<-"):
                body = text.take_heredoc(target)
                stdin = body if is_quoted else _only(self._quoted(_Text(body), ""))
            elif operator.startswith("<"):
                stdin = target if operator == "<<<" else self._read(target)
            else:
                self._written.add(target)
        return words, stdin, ""

    def _word(self, text: _Text) -> list[str]:
        pieces: list[list[str]] = []
        while (character := text.next) and (character not in " \t\r\n;&|()<>" or not pieces):
            if plain := text.take(_PLAIN):
                pieces.append(_expand_braces(plain[0]))
                continue
            if character in "$`":
                pieces.append([re.sub(r"\s+", _SPLIT, value) for value in self._expansion(text)])
                continue
            text.at += 1
            if character == "'":
                pieces.append([text.take_until("'")])
            elif character == '"':
                pieces.append(self._quoted(text, '"'))
            elif character == "\\":
                pieces.append([text.next.strip("\n")])
                text.at += 1
            else:  # The `<` of a process substitution, or odd white space.
                pieces.append([HOLE])
        return _joined(pieces)

    def _quoted(self, text: _Text, closer: str) -> list[str]:
        pieces = []
        plain = re.compile(rf"[^$`\\{closer}]++|\\(?![$`\\\n{closer}])")
        while text.next and text.next != closer:
            if match := text.take(plain):
                pieces.append([match[0]])
            elif text.next == "\\":
                pieces.append([text.text[text.at + 1].strip("\n")])
                text.at += 2
            else:
                pieces.append(self._expansion(text))
        text.at += 1
        return _joined(pieces)

    def _expansion(self, text: _Text) -> list[str]:
        if match := text.take(_VARIABLE):
            values = self._variables.get(match[1] or match[2] or "")
            has_default = match[3] in ("-", "=")
            return values or [match[4] if has_default else HOLE]
        if text.text.startswith("$(", text.at):
            text.at += 2
            return [self._list(text, until_bracket=True)]
        character = text.next
        text.at += 1
        return [self._list(_Text(text.take_until("`")))] if character == "`" else [character]

    def _read(self, name: str) -> str:
        return HOLE if name in self._written else read_file(name, self._folder)

    def _set(self, name: str, values: list[str]) -> None:
        earlier = self._variables.get(name, []) if self._blocks or self._is_conditional else []
        self._variables[name] = list(dict.fromkeys([*earlier, *(value.replace(_SPLIT, " ") for value in values)]))

    def _run(self, words: list[list[str]], stdin: str) -> str:
        """Follow one command's keywords and assignments, and then run what is left. Return what it prints."""
        while words and (keyword := words[0][0]) in (*_OPENING, *_CLOSING, "then", "else", "elif", "do", "!"):
            self._blocks = max(0, self._blocks + (keyword in _OPENING) - (keyword in _CLOSING))
            if keyword == "for" and len(words) > 1:
                items = [item for word in words[3:] for value in word for item in value.split(_SPLIT) if item]
                self._variables[words[1][0]] = [HOLE if "*" in item else item for item in items] or [HOLE]
            words = [] if keyword in ("for", "case") else words[1:]
        if words and words[0][0] in ("export", "local", "readonly", "declare"):
            words = [word for word in words if "=" in word[0]]
        while words and (match := _ASSIGNMENT.fullmatch(words[0][0])):
            values = [value.partition("=")[2] for value in words.pop(0)]
            # In a loop, a value that is built from itself differs in each round. `x=(` starts an array.
            self._set(match[1], [HOLE] if match[2] or not match[3] else values)
        outputs = [self.execute(list(_split(line)), stdin) for line in _combinations(words)] if words else [""]
        return _only(outputs)

    def execute(self, words: list[str], stdin: str) -> str:
        """Note one command whose words are expanded, and follow it if it runs others. Return what it prints."""
        if not words:
            return ""
        program, arguments = words[0].rpartition("/")[2], words[1:]
        if program in _WRAPPERS:
            return self._wrapped(program, arguments, stdin)
        if program == "echo":
            return " ".join(itertools.dropwhile(lambda word: word in ("-n", "-e"), arguments)) + "\n"
        if program == "cat":
            return "".join(map(self._read, arguments)) if arguments else stdin
        if program == "cd":
            is_known = len(arguments) == 1 and HOLE not in arguments[0] and (self._folder or arguments[0][:1] == "/")
            self._folder = Path(self._folder or "", arguments[0]) if is_known else None
        elif program in ("read", "getopts", "mapfile"):
            self._variables |= {name: [HOLE] for name in arguments}
        elif script := self._script_of(program, words, stdin):
            self.run(script)
        else:
            variables = {name: _only(values) for name, values in self._variables.items()}
            is_certain = not (self._blocks or self._is_conditional)
            self.commands.append(Command(words, stdin, variables, self._folder, is_certain))
        return HOLE

    def _wrapped(self, program: str, arguments: list[str], stdin: str) -> str:
        """Run the command after a wrapper's own options. ``xargs`` adds arguments that are not known."""
        if program in ("xargs", "parallel"):
            marks = [word[2:] or after for word, after in itertools.pairwise(arguments) if word.startswith("-I")]
            mark = marks[0] if marks else "{}"
            filled = [word.replace(mark, HOLE) for word in arguments]
            arguments = filled if filled != arguments else [*arguments, HOLE]
        for index, word in enumerate(arguments):
            if match := _ASSIGNMENT.fullmatch(word):
                self._set(match[1], [match[3]])
            elif word.rpartition("/")[2] in (*_SHELLS, *_WRAPPERS, "bq", "gsutil", "gcloud") or word.endswith(".sh"):
                return self.execute(arguments[index:], stdin)
        return HOLE

    def _script_of(self, program: str, words: list[str], stdin: str) -> str | None:
        if program == "eval":
            return " ".join(words[1:])
        if program.endswith(".sh"):
            return self._read(words[0])
        if program not in (*_SHELLS, "source", "."):
            return None
        for before, word in itertools.pairwise(words):
            if not word.startswith("-") and not re.fullmatch(r"-\w*o", before):
                return word if any(re.fullmatch(r"-\w*c\w*", option) for option in words[1:]) else self._read(word)
        return stdin


def _only(values: list[str]) -> str:
    return values[0] if len(values) == 1 else HOLE


def _expand_braces(text: str) -> list[str]:
    return _joined([part.split(",") if index % 2 else [part] for index, part in enumerate(_BRACES.split(text))])


def _combinations(pieces: list[list[str]]) -> list[tuple[str, ...]]:
    """Return each way to pick one value of every piece. Past the limit, a piece with several values is not known."""
    found = list(itertools.islice(itertools.product(*pieces), _MAX_VALUES + 1))
    return found if len(found) <= _MAX_VALUES else [tuple(map(_only, pieces))]


def _joined(pieces: list[list[str]]) -> list[str]:
    return [value if len(value) <= MAX_FILE_BYTES else HOLE for value in map("".join, _combinations(pieces))]


def _split(words: tuple[str, ...]) -> Iterator[str]:
    for word in words:
        yield from filter(None, word.split(_SPLIT)) if _SPLIT in word else [word]
