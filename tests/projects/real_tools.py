"""Runs real dbt and Dataform against the stand-in, with their telemetry off. `.ci/release projects` installs them."""

import contextlib
import json
import os
import shutil
import subprocess

import pytest

DBT_PYTHON, DATAFORM_MODULES = os.environ.get("DBT_PYTHON"), os.environ.get("DATAFORM_MODULES")
needs_dbt = pytest.mark.skipif(not DBT_PYTHON, reason="DBT_PYTHON names no Python that has dbt")
needs_dataform = pytest.mark.skipif(not DATAFORM_MODULES, reason="DATAFORM_MODULES names no node_modules folder")

# dbt takes seconds to import, so one process runs every command.
_SERVE = """
import json, sys
from dbt.cli.main import dbtRunner
for line in sys.stdin:
    done = dbtRunner().invoke(json.loads(line))
    failed = [r.node for r in getattr(done.result, "results", ()) if r.status == "error"]
    print("ANSWER", json.dumps([str(done.exception or ""), [node.alias for node in failed]]), flush=True)
"""


def write_files(folder, files):
    shutil.rmtree(folder, ignore_errors=True)
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


@contextlib.contextmanager
def dbt_process():
    """Yield a function that runs a dbt command in a project's folder, and returns the nodes that failed."""
    environment = os.environ | {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([DBT_PYTHON, "-c", _SERVE], env=environment, **pipes) as process:

        def run(folder, url, *words, target="prod"):
            common = {"type": "bigquery", "method": "oauth-secrets", "token": "made-up", "api_endpoint": url}
            common |= {"threads": 1, "job_retries": 0}
            outputs = {
                "prod": common | {"project": "shop", "dataset": "analytics"},
                "ci": common | {"project": "shop-ci", "dataset": "pr_42"},
            }
            (folder / "profiles.yml").write_text(json.dumps({"shop": {"target": target, "outputs": outputs}}))
            places = ["--project-dir", str(folder), "--profiles-dir", str(folder), "--log-level-file", "none"]
            print(json.dumps([*words, *places]), file=process.stdin, flush=True)
            for line in process.stdout:
                if line.startswith("ANSWER "):
                    error, failed = json.loads(line.removeprefix("ANSWER "))
                    assert not error
                    return set(failed)
                print(line, end="")
            raise AssertionError("dbt has ended.")

        yield run


def compile_dataform(folder, files, *options):
    """Compile a project, and return the file that holds its graph."""
    write_files(folder, files | {"package.json": '{"dependencies": {"@dataform/core": "*"}}'})
    shutil.copytree(f"{DATAFORM_MODULES}/@dataform/core", folder / "node_modules/@dataform/core")  # It follows no link.
    command = [f"{DATAFORM_MODULES}/.bin/dataform", "compile", "--json", *options]
    with (folder / "graph.json").open("w") as graph:
        subprocess.run(command, cwd=folder, stdout=graph, check=False, env=os.environ | {"DO_NOT_TRACK": "1"})
    return folder / "graph.json"
