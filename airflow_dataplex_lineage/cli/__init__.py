"""The ``dataplex-lineage`` command. Only the chosen subcommand's module is imported, so it starts fast."""

from __future__ import annotations

import argparse
import contextlib
import gc
import importlib
import logging
import os
import signal
import sys
import threading
from collections.abc import Sequence

from airflow_dataplex_lineage import __version__
from airflow_dataplex_lineage._airflow.config import allow_database_lookups
from airflow_dataplex_lineage.cli.options import Exit
from airflow_dataplex_lineage.cli.streams import ForgivingStream
from airflow_dataplex_lineage.errors import DataplexLineageError, InputError

# Each has a module of its name in this package, with `add_arguments(parser)` and `run(args) -> Exit`.
# `run` writes its result to `args.out`.
COMMANDS = {
    "demo": "Run the main job on this machine, with no Google account.",
    "emulator": "Serve a local Data Lineage API.",
    "doctor": "Check settings, credentials, permissions and the spool.",
    "emit": "Send OpenLineage events from files.",
    "replay": "Send what the spool holds.",
    "impact": "Find who depends on a table or column, and give a verdict.",
    "unused": "Give a verdict for every table of some datasets or projects.",
    "verdicts": "Sum up what the guard decided, or would have stopped, across all DAGs.",
    "trace": "Show lineage as a tree, a list or a graph.",
    "fields": "Show the source fields of each field of a table.",
    "changes": "Show what SQL scripts destroy, offline.",
    "lint": "Find destructive tasks that no check protects.",
    "import-fields": "Publish field links from a table.",
    "restore": "Undo a safe drop from its receipt.",
}
_EPILOG = "Exit status: 0 clear or done; 1 blocked or findings; 2 bad input; 3 unknown, or events left in the spool."
_INTERRUPTED, _BROKEN_PIPE = 130, 141
_FOR_PEOPLE = ("text", "tree", "links")
_CLEAN_UP_SECONDS = 1.5
# These have servers to stop or a probe to delete, and must not be cut short while they do.
_SLOW_TO_STOP = ("demo", "emulator", "doctor")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return its exit status. Without ``argv``, it is the process's own command line."""
    words = list(sys.argv[1:] if argv is None else argv)
    interruptible = argv is None and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if interruptible and words and words[0] not in _SLOW_TO_STOP:
        signal.signal(signal.SIGINT, _interrupt)
    if argv is None and words[:1] != ["demo"]:  # The demo's Airflow would inherit it.
        allow_database_lookups()
    out, err = ForgivingStream(sys.stdout), ForgivingStream(sys.stderr)
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            args = build_parser(words[0] if words else "").parse_args(words)
            if getattr(args, "format", "text") not in _FOR_PEOPLE and not out.isatty():
                out.use_encoding("utf-8")  # JSON, HTML and the like are UTF-8 whatever the locale.
            args.out = out
            with contextlib.redirect_stdout(err):  # Airflow logs to standard output, which is for the result alone.
                status = _run(args)
        finally:
            out.flush()
        if isinstance(out.failure, BrokenPipeError):  # The reader has gone, as `head` does.
            return _BROKEN_PIPE
        if out.failure:
            print(f"dataplex-lineage: Cannot write to standard output: {out.failure.strerror}.", file=sys.stderr)
            return status or Exit.UNKNOWN
    return status


def _run(args: argparse.Namespace) -> int:
    gc.set_threshold(50_000)  # A large graph is millions of small objects, and almost none is garbage.
    logging.basicConfig(format="%(message)s", stream=sys.stderr)
    try:
        status: int = args.run(args)
    except DataplexLineageError as error:
        print(f"dataplex-lineage: {error}", file=sys.stderr)
        return Exit.BAD_INPUT if isinstance(error, InputError) else Exit.UNKNOWN
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception:  # Python's own status for a crash is 1, which here means "blocked".
        logging.exception("dataplex-lineage: an unexpected error stopped the command.")
        return Exit.UNKNOWN
    return status


def _interrupt(number: int, frame: object) -> None:
    """On Ctrl-C, allow a moment to clean up, then exit even if a thread still waits for an answer."""
    timer = threading.Timer(_CLEAN_UP_SECONDS, os._exit, [_INTERRUPTED])
    timer.daemon = True
    timer.start()
    raise KeyboardInterrupt


def build_parser(chosen: str) -> argparse.ArgumentParser:
    """Return the parser, with the options of the chosen subcommand alone."""
    parser = argparse.ArgumentParser(prog="dataplex-lineage", epilog=_EPILOG)
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, epilog=_EPILOG)
        if name == chosen:
            module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser
