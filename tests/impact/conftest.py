import pytest


@pytest.fixture(params=["streaming", "paged"])
def service(request, lineage_emulator):
    """The emulator with and without the streaming search, which must give the same results."""
    lineage_emulator.faults.no_streaming = request.param == "paged"
    return lineage_emulator


@pytest.fixture
def impact(command):
    """Run `impact`, check that its exit status follows its verdict, and return its JSON with two handy indexes."""

    def run(*words):
        done = command("impact", *words, "--format", "json")
        assert done.out, done.err
        result = done.json
        assert done.status == {"clear": 0, "blocked": 1, "unknown": 3}[result["verdict"]]
        result["found"] = {row["name"].removeprefix("bigquery:p.d."): row for row in result["consumers"]}
        result["aside"] = {row["name"].removeprefix("bigquery:p.d."): row["reason"] for row in result["set_aside"]}
        return result

    return run
