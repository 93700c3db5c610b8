"""``dataplex-lineage demo``: the main job on this machine."""

from __future__ import annotations

import argparse
import contextlib
import signal
import tempfile
from pathlib import Path

from airflow_dataplex_lineage.cli.options import Exit
from airflow_dataplex_lineage.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("--ui", action="store_true", help="then leave Airflow's UI running on loopback")
    parser.add_argument("--report", type=Path, default="dataplex-lineage-demo.html", help="where to write the report")


def run(args: argparse.Namespace) -> Exit:
    """Run the demo in a scratch folder, which is removed afterwards."""
    from airflow_dataplex_lineage.demo.story import Demo
    from airflow_dataplex_lineage.emulator import Emulator

    try:
        args.report.touch()
    except OSError as error:
        raise InputError(
            f"Cannot write {args.report}: {error.strerror}. Choose another place with --report."
        ) from error
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that Airflow's processes are ended too.
    with tempfile.TemporaryDirectory(prefix="dataplex-lineage-demo-") as home, Emulator() as emulator:
        demo = Demo(Path(home), emulator)
        demo.run(args.report)
        if args.ui:
            with contextlib.suppress(KeyboardInterrupt), demo.ui() as server:
                server.wait()
    return Exit.OK
