"""How subcommands print their results."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING, TextIO

from airflow_dataplex_lineage import report

if TYPE_CHECKING:
    from airflow_dataplex_lineage.report.model import Result


def add_format_option(parser: argparse.ArgumentParser, kind: str, *more: str) -> None:
    """Add ``--format``, with the forms of an ``impact``, a ``trace`` or ``fields``."""
    parser.add_argument(
        "--format",
        choices=[*report.FORMATS[kind], *more],
        default="text",
        type=str.lower,
        help="form of the output (text)",
    )


def show(result: Result, args: argparse.Namespace) -> None:
    """Print a result, in colour on a terminal. A warning that the form has no place for goes to standard error."""
    from airflow_dataplex_lineage.report.forms import TEXT_FORMS

    if args.format in TEXT_FORMS and args.out.isatty():
        _show_in_colour(result, args.format, args.out)
    else:
        args.out.write(report.render(result, args.format))
    if warning := report.caveat(result, args.format):
        print(warning, file=sys.stderr)


def github_annotation(level: str, file: str, line: int, title: str, message: str) -> str:
    """Return the line that makes GitHub mark a place in a pull request. No text can start a command of its own."""
    from airflow_dataplex_lineage.report.wording import plain

    place = file.translate({ord(mark): f"%{ord(mark):X}" for mark in "%:,"})
    return plain(f"::{level} file={place},line={line},title={title}::{message.replace('%', '%25')}")


def _show_in_colour(result: Result, form: str, out: TextIO) -> None:
    from rich.console import Console
    from rich.segment import Segment, Segments
    from rich.style import Style

    from airflow_dataplex_lineage.report.text import lines

    # Segments are neither read as markup nor wrapped, so a name can be copied whole.
    pieces = (Segment(text, Style.parse(style)) for line in lines(result, form) for text, style in (*line, ("\n", "")))
    Console(file=out).print(Segments(pieces), crop=False, end="")
