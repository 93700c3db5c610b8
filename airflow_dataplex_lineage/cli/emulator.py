"""``dataplex-lineage emulator``: serve a local Data Lineage API until a signal stops it."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import signal
import sys
import time
from typing import Any

from airflow_dataplex_lineage.cli.options import Exit
from airflow_dataplex_lineage.emulator import Faults

_FLAGS: dict[str, dict[str, Any]] = {
    "bool": {"action": "store_true"},
    "float": {"type": float, "metavar": "NUMBER"},
    "int": {"type": int, "metavar": "N"},
    "str": {"metavar": "WORD"},
    "set[str]": {"action": "extend", "type": lambda text: text.replace(",", " ").split(), "metavar": "A,B"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=9070, help="0 picks a free one (default: %(default)s)")
    parser.add_argument("--database", default=":memory:", metavar="FILE", help="keep lineage in this SQLite file")
    group = parser.add_argument_group("faults")
    for field in dataclasses.fields(Faults):
        how = _FLAGS[str(field.type).removesuffix(" | None")]
        if field.default is True:
            how = {"action": argparse.BooleanOptionalAction}
        group.add_argument(f"--{field.name.replace('_', '-')}", default=None, help=field.metadata["help"], **how)


def run(args: argparse.Namespace) -> Exit:
    from airflow_dataplex_lineage.emulator import Emulator

    given = {field.name: getattr(args, field.name) for field in dataclasses.fields(Faults)}
    faults = Faults(**{name: value for name, value in given.items() if value is not None})
    with contextlib.suppress(KeyboardInterrupt), Emulator(args.database, args.host, args.port, faults) as emulator:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
        print(f"DATAPLEX_LINEAGE_EMULATOR_HOST={emulator.host}", flush=True, file=args.out)
        if sys.stderr.isatty():
            print("Export that variable to send lineage calls here. Ctrl-C stops the emulator.", file=sys.stderr)
        while True:
            time.sleep(0.5)  # A signal that lands on another thread is handled only when this one wakes.
    return Exit.OK
