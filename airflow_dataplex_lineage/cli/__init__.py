"""The ``dataplex-lineage`` command. Only the chosen subcommand's module is imported, so it starts fast."""

from __future__ import annotations

import argparse
import gc
import importlib
import logging
import os
import sys
from collections.abc import Sequence

from airflow_dataplex_lineage import __version__
from airflow_dataplex_lineage.cli.options import Exit
from airflow_dataplex_lineage.errors import DataplexLineageError, InputError

# Each has a module of its name in this package, with `add_arguments(parser)` and `run(args) -> Exit`.
COMMANDS = {
    "demo": "Run the main job on this machine, with no Google account.",
    "emulator": "Serve a local Data Lineage API.",
    "doctor": "Check settings, credentials, permissions and the spool.",
    "emit": "Send OpenLineage events from files.",
    "replay": "Send what the spool holds.",
    "impact": "Find who depends on a table or column, and give a verdict.",
    "trace": "Show lineage as a tree, a list or a graph.",
    "fields": "Show the source fields of each field of a table.",
    "changes": "Show what SQL scripts destroy, offline.",
    "lint": "Find destructive tasks that no check protects.",
    "import-fields": "Publish field links from a table.",
    "restore": "Undo a safe drop from its receipt.",
}
_EPILOG = "Exit status: 0 clear or done; 1 blocked or findings; 2 bad input; 3 unknown, or events left in the spool."


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    args = build_parser(words[0] if words else "").parse_args(words)
    gc.set_threshold(50_000)  # A large graph is millions of small objects, and almost none is garbage.
    logging.basicConfig(format="%(message)s", stream=sys.stderr)
    try:
        status: int = args.run(args)
        sys.stdout.flush()
    except DataplexLineageError as error:
        print(f"dataplex-lineage: {error}", file=sys.stderr)
        return Exit.BAD_INPUT if isinstance(error, InputError) else Exit.UNKNOWN
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader has gone, as `head` does. Python would complain again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception:  # Python's own status for a crash is 1, which here means "blocked".
        logging.exception("dataplex-lineage: an unexpected error stopped the command.")
        return Exit.UNKNOWN
    return status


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
