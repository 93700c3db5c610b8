"""``dataplex-lineage demo``: the main job on this machine."""

from __future__ import annotations

import argparse
import contextlib
import signal
import tempfile
from pathlib import Path

from airflow_dataplex_lineage.cli.options import Exit
from airflow_dataplex_lineage.errors import InputError

_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument(
        "--ui", action="store_true", help="then leave Airflow running on loopback, to run the DAGs again"
    )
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
    for number in _ENDING_SIGNALS:
        signal.signal(number, _interrupt)
    with tempfile.TemporaryDirectory(prefix="dataplex-lineage-demo-") as home, Emulator() as emulator:
        demo = Demo(Path(home).resolve(), emulator)
        with contextlib.redirect_stdout(args.out), demo.running(ui=args.ui):
            demo.tell(args.report)
            if args.ui:
                with contextlib.suppress(KeyboardInterrupt):
                    demo.serve()
    return Exit.OK


def _interrupt(*_: object) -> None:
    """Unwind, so that Airflow is stopped and its folder removed. A second signal must not cut that short."""
    for number in _ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt
