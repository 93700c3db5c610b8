"""A real MariaDB on loopback. Tests that need it skip where there is none."""

import contextlib
import getpass
import shutil
import socket
import subprocess
import time
import uuid

import pytest


class Database:
    def __init__(self, port, name):
        self.port, self.name = port, name
        self.uri = f"mysql://root@127.0.0.1:{port}/{name}"

    def run(self, *statements):
        """Run each statement, and return the rows of the last."""
        import pymysql

        connection = pymysql.connect(host="127.0.0.1", port=self.port, user="root", database=self.name, autocommit=True)
        with connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall())

    def fqn(self, table):
        return f"mysql:`127.0.0.1:{self.port}`.{self.name}.{table}"


@pytest.fixture(scope="session")
def mariadb_port(tmp_path_factory):
    pytest.importorskip("airflow.providers.mysql")
    server = shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")
    if not server:
        pytest.skip("MariaDB is not installed")
    folder = tmp_path_factory.mktemp("mariadb")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}", "--innodb-log-file-size=4M"]
    install = ["mariadb-install-db", *options, "--auth-root-authentication-method=normal", "--skip-test-db"]
    subprocess.run(install, check=True, capture_output=True)
    serve = [server, *options, "--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket"]
    with subprocess.Popen(serve, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        try:
            yield port
        finally:
            process.kill()


@pytest.fixture
def mariadb(mariadb_port, monkeypatch):
    """An empty database, which Airflow knows as the connection `mariadb`. Ask for it before `airflow`."""
    database = Database(mariadb_port, f"shop_{uuid.uuid4().hex[:8]}")
    Database(mariadb_port, "mysql").run(f"CREATE DATABASE {database.name}")
    monkeypatch.setenv("AIRFLOW_CONN_MARIADB", database.uri)
    return database
