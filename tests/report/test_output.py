"""What the commands print."""

import argparse
import contextlib
import os
import pty
import re
import subprocess
import sys

import pytest

from airflow_dataplex_lineage import report
from airflow_dataplex_lineage.cli import output
from tests.report.samples import DENIED, saying, shop, trace_of


def arguments(kind, *words):
    parser = argparse.ArgumentParser()
    output.add_format_option(parser, kind)
    return parser.parse_args(words, argparse.Namespace(out=sys.stdout))


def test_piped_output_is_plain_text_by_default(capsys):
    output.show(shop(), arguments("impact"))
    assert capsys.readouterr() == (report.render(shop(), "text"), "")


def test_a_terminal_gets_the_same_text_in_colour_and_reads_no_markup_in_a_name(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    impact = saying("[red]:smile:\x1b[2J")[0]
    reader, writer = pty.openpty()
    with os.fdopen(writer, "w", encoding="utf-8") as terminal, contextlib.redirect_stdout(terminal):
        output.show(impact, arguments("impact"))
    shown = b""
    with contextlib.suppress(OSError):  # How a terminal reports its end.
        while chunk := os.read(reader, 4096):
            shown += chunk
    os.close(reader)
    assert shown.startswith(b"\x1b[")
    assert re.sub(r"\x1b\[[\d;]*m|\r", "", shown.decode()) == report.render(impact, "text")


def test_a_partial_list_warns_on_standard_error(capsys):
    output.show(trace_of(shop(), [DENIED]), arguments("trace", "--format", "LIST"))
    printed = capsys.readouterr()
    assert printed.out.split() == sorted(consumer.name for consumer in shop().consumers)
    assert "Partial result" in printed.err
    assert DENIED.remedy in printed.err


def test_an_audit_does_not_offer_the_forms_of_a_trace():
    with pytest.raises(SystemExit):
        arguments("impact", "--format", "nested")


def test_help_loads_no_renderer():
    code = "import sys, airflow_dataplex_lineage.cli.output; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not [name for name in loaded if name.startswith(("rich", "airflow_dataplex_lineage.report."))]
