"""Remake report.png from the report of the demo's stopped drop. It needs the test extra, and Chromium on PATH."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

OFFLINE = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"

if __name__ == "__main__":
    chromium = shutil.which("chromium") or sys.exit("Install Chromium, and put it on PATH as `chromium`.")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        report = Path(folder, "report.html")
        subprocess.run([sys.executable, "-m", "airflow_dataplex_lineage.cli", "demo", "--report", report], check=True)
        browser = playwright.chromium.launch(executable_path=chromium, args=[*OFFLINE.split(), "--no-first-run"])
        page = browser.new_page(viewport={"width": 1280, "height": 1200}, device_scale_factor=1.5)
        page.goto(report.as_uri())
        page.click("#rows tr:has-text('backlog')")
        bottom = page.evaluate("document.getElementById('explorer').getBoundingClientRect().bottom")
        clip = {"x": 0, "y": 0, "width": 1280, "height": bottom + 12}
        page.screenshot(path=Path(__file__).with_name("report.png"), clip=clip)
