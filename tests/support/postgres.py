"""A real PostgreSQL on loopback. Tests that need it skip where there is none."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest


def find_programs():
    on_path = shutil.which("initdb")
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return Path(on_path).resolve().parent if on_path else debian[-1].parent if debian else None


@contextlib.contextmanager
def serve_postgres(programs):
    """Start a scratch server that trusts the user `postgres`, and yield its port."""
    user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *words):
            command = [programs / program, "-D", f"{folder}/data", *words]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k {folder} -c fsync=off -c max_connections=200"
        run("pg_ctl", "start", "--wait", "-l", f"{folder}/log", "-o", options)
        try:
            yield port
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


class Database:
    def __init__(self, port, name):
        self.port, self.name = port, name
        self.uri = f"postgres://postgres@127.0.0.1:{port}/{name}"

    def run(self, sql):
        """Run SQL, and return its rows if it has any."""
        import psycopg2

        with contextlib.closing(psycopg2.connect(self.uri)) as connection, connection.cursor() as cursor:
            connection.autocommit = True
            cursor.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def tables(self):
        return {name for (name,) in self.run("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")}

    def fqn(self, table, schema="public"):
        return f"postgresql:`127.0.0.1:{self.port}`.{self.name}.{schema}.{table}"


@pytest.fixture(scope="session")
def postgres_port():
    programs = find_programs()
    if not programs:
        pytest.skip("PostgreSQL is not installed")
    with serve_postgres(programs) as port:
        yield port


@pytest.fixture
def postgres(postgres_port, monkeypatch):
    """An empty database, which Airflow knows as the connection `warehouse`. Ask for it before `airflow`."""
    database = Database(postgres_port, f"shop_{uuid.uuid4().hex[:8]}")
    Database(postgres_port, "postgres").run(f"CREATE DATABASE {database.name}")
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", database.uri)
    return database
