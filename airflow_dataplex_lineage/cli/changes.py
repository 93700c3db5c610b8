"""``dataplex-lineage changes``: what SQL scripts destroy, told offline."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage.cli.options import Exit, read_script, settings_from
from airflow_dataplex_lineage.cli.output import github_annotation
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.sql.dialects import DIALECTS

Row = dict[str, Any]
_PORTS = {"postgres": 5432, "mysql": 3306}
_SUFFIXES = (".sql", ".ddl", ".bqsql", ".pgsql")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a script, a folder of .sql files, or - for input")
    parser.add_argument("--format", choices=_FORMATS, default="text", type=str.lower, help="form of the output (text)")
    parser.add_argument("--dialect", choices=[dialect.name for dialect in DIALECTS], help="default: as --database says")
    parser.add_argument("--project", dest="project_id", metavar="PROJECT", help="the project that runs the job")
    parser.add_argument("--dataset", "--schema", help="completes bare names: [project.]dataset, or a schema")
    parser.add_argument("--database", metavar="URL", help="names the tables, as in postgres://host[:port]/database")


def run(args: argparse.Namespace) -> Exit:
    scope = _scope(args)
    found: dict[str, list[Row]] = {"changes": [], "unreadable": [], "unnamed": []}
    for file in _files(args.files):
        script = sql.find_changes(read_script(file), scope)
        for key, rows in found.items():
            rows += ({"file": file, **entry._asdict()} for entry in getattr(script, key))
    for change in found["changes"]:
        del change["scope"], change["query"]
        change["expires_at"] = change["expires_at"] and change["expires_at"].isoformat()
    for line in _FORMATS[args.format](found):
        print(line, file=args.out)
    if any(change["breaking"] for change in found["changes"]):
        return Exit.FINDINGS
    return Exit.UNKNOWN if found["unreadable"] else Exit.OK


def _scope(args: argparse.Namespace) -> sql.Scope:
    if args.database and args.dialect == "bigquery":
        raise InputError("--database is for other databases. For BigQuery, give --project and --dataset.")
    if args.database or args.dialect not in (None, "bigquery"):
        return _database_scope(args)
    return sql.BigQueryScope.of(settings_from(args).project_id, args.dataset)


def _database_scope(args: argparse.Namespace) -> sql.Scope:
    """Name tables as the OpenLineage provider would for a connection with this URL."""
    try:
        url = urlsplit(args.database or "")
        port = url.port
    except ValueError:
        url, port = urlsplit(""), None
    scheme, database = url.scheme.partition("+")[0], unquote(url.path.strip("/"))
    dialect = sql.dialect_named(args.dialect or scheme)
    if dialect.name == "sqlite" and database:
        return sql.GenericScope(f"sqlite://{unquote(url.path)}", None, args.dataset or "main", dialect)
    if not (url.hostname and database):
        raise InputError("A database's tables are named by their server. Give --database postgres://host/database.")
    scheme, port = (dialect.name, port or _PORTS[dialect.name]) if dialect.name in _PORTS else (scheme, port)
    namespace = f"{scheme}://{url.hostname}" + (f":{port}" if port else "")
    namespace = (settings_from(args).namespace_aliases or {}).get(namespace, namespace)
    if dialect.name == "postgres":
        return sql.PostgresScope(namespace, database, args.dataset or "public")
    if dialect.name == "mysql":
        return sql.GenericScope(namespace, None, args.dataset or database, dialect)
    return sql.GenericScope(namespace, database, args.dataset, dialect)


def _files(arguments: list[str]) -> list[str]:
    files = []
    for argument in arguments:
        if argument == "-" or not Path(argument).is_dir():
            files.append(argument)
            continue
        inside = [
            str(path) for path in Path(argument).rglob("*") if path.suffix.lower() in _SUFFIXES and not path.is_dir()
        ]
        if not inside:
            raise InputError(f"{argument!r} holds no {', '.join(_SUFFIXES)} file. Name the files themselves.")
        files += sorted(inside)
    return list(dict.fromkeys(files))


def _findings(found: dict[str, list[Row]]) -> list[tuple[str, int, str, str]]:
    """Return each finding's file, line, level and description, in the order of the files."""
    findings = []
    for change in found["changes"]:
        what = f"{change['kind']} {change['target']}{change['partition'] or ''}"
        what = f"column {change['column']} of {what}" if change["column"] else what
        effect = change["effect"] + (" on" if " " in change["effect"] else "")
        description = f"{effect} {what}{', with all that depends on it' * change['cascade']}"
        findings.append((change["file"], change["line"], "breaking" if change["breaking"] else "routine", description))
    findings += [(row["file"], row["line"], "unreadable", row["reason"]) for row in found["unreadable"]]
    findings += [(row["file"], row["line"], "routine", row["reason"]) for row in found["unnamed"]]
    return sorted(findings, key=lambda finding: finding[:2])


def _text(found: dict[str, list[Row]]) -> Iterator[str]:
    from airflow_dataplex_lineage.report.wording import plain

    findings = _findings(found)
    for file, line, level, description in findings:
        yield plain(f"{file}:{line}: {level}: {description}")
    levels = [finding[2] for finding in findings]
    yield ", ".join(f"{levels.count(level):,} {level}" for level in ("breaking", "unreadable", "routine"))


def _json(found: dict[str, list[Row]]) -> Iterator[str]:
    yield json.dumps({"format": 1, **found}, indent=2)


def _github(found: dict[str, list[Row]]) -> Iterator[str]:
    commands = {"breaking": "error", "unreadable": "warning"}
    for file, line, level, description in _findings(found):
        if level in commands:
            yield github_annotation(commands[level], file, line, level, description)


_FORMATS = {"text": _text, "json": _json, "github": _github}
