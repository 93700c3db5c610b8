"""Has Google's analyzer check the statements that ``recorder`` wrote down.

    python -m tests.analyzer.statements FILE

Some tests take a table away or deny access to it, so a form of statement passes if it passes with any test's tables.
"""

import collections
import json
import re
import sys
from pathlib import Path

from tests.analyzer.googlesql import Analyzer, RejectedError

_NAMES_AND_VALUES = re.compile(r"`[^`]*`|'[^']*'|\b\d+\b")
_PART = re.compile(r"`([^`]+)`|(\w+)")


def check(analyzer, row):
    """Return why the analyzer refuses a recorded statement, or ``None``."""
    tables = {
        path: ([[quoted or bare for quoted, bare in _PART.findall(path)]], fields)
        for path, fields in row["tables"].items()
    }
    catalog = analyzer.catalog(tables)
    try:
        analyzer.analyze(row["sql"], catalog, row["parameters"])
    except RejectedError as error:
        return str(error)
    finally:
        analyzer.release(catalog)
    return None


def main(file):
    forms = collections.defaultdict(list)
    for row in map(json.loads, sorted(set(Path(file).read_text().splitlines()))):
        forms[_NAMES_AND_VALUES.sub("?", row["sql"])].append(row)
    analyzer, refused = Analyzer(), 0
    assert check(analyzer, {"sql": "SELECT missing", "tables": {}, "parameters": []}), "The analyzer accepts anything."
    for rows in forms.values():
        rows.sort(key=lambda row: -len(row["tables"]))
        if all(check(analyzer, row) for row in rows):
            refused += 1
            print(f"{check(analyzer, rows[0])}\n{rows[0]['sql']}\n")
    print(f"The analyzer accepts {len(forms) - refused} of {len(forms)} forms of statement.")
    return bool(refused or not forms)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
