"""Steers an emulator that runs in another process."""

import json
import os
import urllib.request


def control(path, body=None):
    url = f"http://{os.environ['DATAPLEX_LINEAGE_EMULATOR_HOST']}/emulator/{path}"
    with urllib.request.urlopen(url, None if body is None else json.dumps(body).encode()) as answer:
        return json.load(answer)
