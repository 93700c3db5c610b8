"""Reports and XComs that release 0.1 wrote still open whole."""

import json
from pathlib import Path

import pytest

from airflow_dataplex_lineage import report
from airflow_dataplex_lineage.errors import InputError

FILES = sorted((Path(__file__).parent / "format_1").iterdir())


def holds(new, old):
    """Tell whether every value of the old JSON is in the new, which may have gained fields."""
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_nothing_is_lost_and_every_form_can_be_written(file):
    old = json.loads(file.read_text())
    impact = report.impact_from_json(old)
    sentences = ("headline", "next_step", "message", "report")
    assert holds(report.to_json(impact), {key: value for key, value in old.items() if key not in sentences})
    assert {impact.verdict_of(target) for target in impact.targets} == {old["verdict"]}
    for form in report.FORMATS["impact"]:
        output = report.render(impact, form)
        assert all(row["name"] in output for row in old["consumers"] + old["set_aside"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"consumers": [{"name": "a"}]}, "consumers.0.depth"),
        ({"checked_at": "soon"}, "checked_at"),
        ({"targets": 3}, ""),
    ],
)
def test_a_damaged_report_is_refused_with_the_place(change, cause):
    with pytest.raises(InputError, match=f"not an impact report .{cause}"):
        report.impact_from_json(json.loads(FILES[0].read_text()) | change)
