"""Options and exit statuses that several subcommands share."""

from __future__ import annotations

import argparse
import enum
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.registry import EVIDENCE

if TYPE_CHECKING:
    from airflow_dataplex_lineage.api.session import ApiSession
    from airflow_dataplex_lineage.settings import Settings


class Exit(enum.IntEnum):
    """The command's exit statuses."""

    OK = 0
    FINDINGS = 1
    BAD_INPUT = 2
    UNKNOWN = 3


def add_audit_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that say which evidence an audit reads, and what counts."""
    parser.add_argument("--evidence", help=f"any of {','.join(EVIDENCE)} (default: all that apply)")
    parser.add_argument("--dags", action="append", metavar="FOLDER", help="DAGs to read (default: Airflow's own)")
    parser.add_argument("--ignore", action="append", metavar="GLOB", help="whole names that are no consumers")
    parser.add_argument("--waivers", action="append", metavar="FILE", help="YAML file of waivers, or its gs:// URL")
    parser.add_argument("--manifests", action="append", metavar="FILE", help="compiled dbt or Dataform project")
    parser.add_argument("--since", help="set aside use older than a date, or than an age such as 14d")
    parser.add_argument("--projects", help="projects whose views and jobs are searched, with commas between")
    parser.add_argument("--timeout", dest="audit_timeout", metavar="SECONDS", help="give up after this long")


def add_service_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that say which project and location to talk to, and as whom."""
    group = parser.add_argument_group("service (defaults come from Airflow's [dataplex_lineage] section)")
    group.add_argument("--project", dest="project_id", metavar="PROJECT", help="project id or number")
    group.add_argument("--location", action="append", help="such as us or europe-west1; repeat it for searches")
    group.add_argument("--spool", help="folder or gs:// URL that holds unsent events")
    group.add_argument("--gcp-conn-id", help="Airflow connection to use in place of default credentials")
    group.add_argument("--impersonation-chain", action="append", metavar="ACCOUNT", help="account to act as")
    group.add_argument("--endpoint", help="'regional', or a host that serves the API")


def settings_from(args: argparse.Namespace, **more: Any) -> Settings:
    """Resolve the settings, taking as an argument every option that has the name of one."""
    from airflow_dataplex_lineage.settings import OPTIONS, Settings

    return Settings.resolve(**({key: value for key, value in vars(args).items() if key in OPTIONS} | more))


def connection_from(args: argparse.Namespace, **more: Any) -> ApiSession:
    """Connect as the options say."""
    from airflow_dataplex_lineage.credentials import connect

    return connect(settings_from(args, **more))


def read_script(file: str) -> str:
    """Read SQL from a UTF-8 file, or from standard input for ``-``."""
    from airflow_dataplex_lineage.sql.prefilter import MAX_CHARACTERS

    try:
        with sys.stdin.buffer if file == "-" else Path(file).open("rb") as stream:
            data = stream.read(MAX_CHARACTERS + 1)
        if len(data) > MAX_CHARACTERS:
            raise InputError(f"{file!r} is larger than {MAX_CHARACTERS:,} bytes. Split it.")
        text = data.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {file!r}: {error.strerror}.") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:  # UTF-16 without a byte order mark is valid UTF-8, and would seem to hold no statement.
        raise InputError(f"{file!r} is not UTF-8 text. Save it as UTF-8.")
    return text
