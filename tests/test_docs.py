"""The manual's samples run, its links lead somewhere, and every example DAG loads."""

import re
import shlex
from pathlib import Path

import pytest

from airflow_dataplex_lineage.cli import COMMANDS, build_parser
from airflow_dataplex_lineage.settings import OPTIONS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(*languages):
    pattern = rf"^```(?:{'|'.join(languages)})\n(.*?)^```"
    found = ((page, re.findall(pattern, page.read_text(), re.DOTALL | re.MULTILINE)) for page in PAGES)
    return [pytest.param(text, id=f"{page.stem}-{n}") for page, texts in found for n, text in enumerate(texts)]


@pytest.mark.airflow
@pytest.mark.parametrize("sample", blocks("python"))
def test_a_python_sample_builds_tasks_or_holds_its_own_assertions(sample):
    from airflow_dataplex_lineage.compat import DAG

    defined = {"__name__": "sample"}
    with DAG("sample") as dag:
        exec(sample, defined)
    dag = defined.get("dag", dag)
    assert dag.tasks or re.search(r"^ *(assert |class |pytest_plugins)", sample, re.MULTILINE)


def test_every_command_line_in_the_manual_parses():
    lines = [line for sample in blocks("console", "sh") for line in sample.values[0].splitlines()]
    commands = [
        shlex.split(match[1], comments=True)
        for line in lines
        if (match := re.match(r"(?:\$ )?dataplex-lineage (.*)", line))
    ]
    assert len(commands) > 10
    for words in commands:
        own = words[: next((n for n, word in enumerate(words) if word in ("|", ">", "&")), None)]
        assert build_parser(own[0]).parse_args(own).run


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text())):
        target = page.parent / path if path else page
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor and target.is_file() else []
        anchors = {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
        if not target.exists() or (anchor and anchor not in anchors):
            broken.append((path, anchor))
    assert broken == []


def test_the_reference_has_every_setting_and_command():
    reference = (ROOT / "docs" / "reference.md").read_text()
    assert [key for key, option in OPTIONS.items() if option.metadata["description"] not in reference] == []
    assert [name for name in COMMANDS if f"`{name}" not in reference] == []


@pytest.mark.airflow
@pytest.mark.parametrize("file", sorted(ROOT.glob("dags_examples/*.py")), ids=lambda file: file.stem)
def test_an_example_dag_loads_and_lint_finds_nothing_unprotected(file, lineage_emulator, monkeypatch):
    """`lint` reports a file that does not import, and refuses one with no DAG."""
    from airflow_dataplex_lineage.guard import lint

    if file.stem == "demo_shop":  # It shows DAGs that only the policy protects.
        monkeypatch.setenv("AIRFLOW__DATAPLEX_LINEAGE__GUARD", "enforce")
    assert lint(file).findings == []
