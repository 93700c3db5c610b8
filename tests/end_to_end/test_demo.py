"""The demo, as a new user runs it."""

import subprocess
import sys


def test_the_demo_blocks_two_drops_allows_one_and_writes_a_report(tmp_path):
    command = [sys.executable, "-m", "airflow_dataplex_lineage.cli", "demo"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for line in ("orders is still there", "revenue is still there", "checkouts_old_copy was dropped"):
        assert line in done.stdout
    assert len(done.stderr.splitlines()) < 10, "only progress, and none of Airflow's log"
    assert "shop/forecast" in (tmp_path / "dataplex-lineage-demo.html").read_text()
