"""A report of a service that is down says so in plain words."""

import socket

from airflow_dataplex_lineage.cli import main


def test_a_refused_connection_is_a_gap_without_the_text_of_a_python_error(monkeypatch, capsys):
    with socket.socket() as stopped:  # Bound but not listening, so it refuses.
        stopped.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{stopped.getsockname()[1]}"
        monkeypatch.setenv("DATAPLEX_LINEAGE_EMULATOR_HOST", host)
        monkeypatch.setenv("AIRFLOW__DATAPLEX_LINEAGE__AUDIT_TIMEOUT", "2")
        main(["trace", "shop.raw.orders", "--project", "shop", "--location", "us"])
    output = capsys.readouterr().out
    assert f"{host} cannot be reached (Connection refused)." in output
    assert "HTTPConnection" not in output
