"""A result as one HTML file that needs no network.

The verdict, the next step and the gaps are written here, so they show where scripts do not run. The script draws the
graph and the list from JSON, a screenful at a time.
"""

from __future__ import annotations

import base64
import hashlib
import html
import json
from collections.abc import Iterator
from importlib import resources
from typing import Any

from airflow_dataplex_lineage.impact.result import Consumer, Fields, Impact, SetAside, TracedLink
from airflow_dataplex_lineage.names import describe
from airflow_dataplex_lineage.report import wording
from airflow_dataplex_lineage.report.model import Node, Result, counts, flows_outwards, tree
from airflow_dataplex_lineage.report.wording import plain

_OPEN_ENTRIES = 5


def page(result: Result, full_report: str | None = None) -> str:
    """Write the page.

    :param full_report: Where the whole audit is, if ``result`` is an excerpt.
    """
    nodes = tree(result)
    if isinstance(result, Impact):
        title = f"{result.verdict.capitalize()}: {wording.subject(result)}"
        parts = [_verdict(result), _left_out(result, full_report)]
    else:
        title = wording.title(result, nodes)
        tone, badge = ("unknown", "Partial") if result.gaps else ("neutral", "Complete")
        parts = [_header(tone, badge, title, f"<p>{wording.partial(result)}</p>" if result.gaps else "")]
    gaps = [f'{_text(gap.reason)}<span class="remedy"><b>Remedy</b> {_text(gap.remedy)}</span>' for gap in result.gaps]
    parts.append(_card("Gaps", gaps, "gaps"))
    script = ""
    if any(node.children for node in nodes) or (isinstance(result, Fields) and nodes):
        data = {"outwards": flows_outwards(result), "nodes": _node_data(nodes, result)}
        # With no "<" in it, nothing in the data can end its element.
        encoded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
        parts += [_static("explorer.html"), f'<script type="application/json" id="data">{encoded}</script>']
        script = _static("graph.js") + _static("explorer.js")
    parts.append(f'<div class="cards">{"".join(_cards(result))}</div>')
    return _document(title, "\n".join(filter(None, parts)), script)


def notice(heading: str, explanation: str) -> str:
    """Write a page that stands in for a report."""
    return _document(heading, _header("neutral", "Impact", heading, f"<p>{_text(explanation)}</p>"), "")


def _document(title: str, body: str, script: str) -> str:
    style = _static("page.css")
    policy = f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; base-uri 'none'"
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        f"<title>{_text(title)}</title>\n<style>{style}</style>\n</head>\n"
        f"<body>\n<main>\n{body}\n</main>\n<script>{script}</script>\n</body>\n</html>\n"
    )


def _header(tone: str, badge: str, heading: str, rest: str) -> str:
    lead = f'<div class="lead"><b class="badge">{badge}</b><h1>{_text(heading)}</h1></div>'
    return f'<header class="{tone}">{lead}{rest}</header>'


def _verdict(impact: Impact) -> str:
    totals = counts(impact)
    labels = {"direct": "direct", "certain": "certain", "possible": "possible", "set_aside": "set aside"}
    figures = "".join(f"<li><b>{totals[key]:,}</b> {label}</li>" for key, label in labels.items() if totals[key])
    checked = f" Checked {wording.when(impact.checked_at)}." if impact.checked_at else ""
    finding = wording.finding(impact)
    return _header(
        impact.verdict,
        impact.verdict.capitalize(),
        finding[0].upper() + finding[1:],
        f'<p class="next"><b>Next</b> {_text(wording.next_step(impact))}</p>'
        f'<div class="basis"><ul>{figures}</ul><p>{_text(wording.confidence(impact))}{checked}</p></div>',
    )


def _left_out(impact: Impact, full_report: str | None) -> str:
    if not (missing := wording.left_out(impact)):
        return ""
    where = f"The full report is at {_code(full_report)}." if full_report else wording.KEEP_EVERY_ROW
    return f'<p class="card cut">{missing} {where}</p>'


def _cards(result: Result) -> Iterator[str]:
    if isinstance(result, Impact):
        yield _card("Set aside", [f"{_code(node.name)}: {_text(node.reason)}" for node in result.set_aside])
    yield from (_card(*section) for section in wording.sections(result, _code, _text) if section[0] != "Gaps")


def _card(heading: str, entries: list[str], kind: str = "") -> str:
    def listed(some: list[str]) -> str:
        return f"<ul>{''.join(f'<li>{entry}</li>' for entry in some)}</ul>"

    if not entries:
        return ""
    rest = entries[_OPEN_ENTRIES:]
    folded = f"<details><summary>{len(rest):,} more</summary>{listed(rest)}</details>" if rest else ""
    return f'<section class="card {kind}"><h2>{heading}</h2>{listed(entries[:_OPEN_ENTRIES])}{folded}</section>'


def _node_data(nodes: list[Node], result: Result) -> list[dict[str, Any]]:
    """Describe each node once, after its parent. A node that is reached again gains a parent under ``also``."""
    places: dict[Node, int] = {}
    data: list[dict[str, Any]] = []
    for node in nodes:
        if not node.first:
            places[node] = len(data)
            status = "node" if node.depth else "field" if isinstance(result, Fields) else "target"
            data.append({"name": plain(node.name), "depth": node.depth, "status": status})
            if (resource := describe(node.name))[0]:
                data[-1]["kind"], data[-1]["label"] = map(plain, resource)
        entry = data[places[node.first or node]]
        if node.parent and node.first:
            entry.setdefault("also", []).append(places[node.parent])
        elif node.parent:
            entry["parent"] = places[node.parent]
        for key, value in _facts(node).items():
            if value and isinstance(value, list):
                entry.setdefault(key, []).extend(map(plain, value))
            elif value:
                # Of several times, the latest: they sort as text.
                entry[key] = max(value, entry.get(key, "")) if key == "seen" else plain(value)
    return data


def _facts(node: Node) -> dict[str, Any]:
    found = node.found
    if found is None:
        return {"column": node.column}
    if isinstance(found, SetAside):
        return {"status": "set aside", "note": found.reason}
    seen = wording.when(found.last_seen) if isinstance(found, Consumer | TracedLink) and found.last_seen else None
    if isinstance(found, Consumer):
        return {
            "status": found.certainty,
            "seen": seen,
            "kind": found.kind,
            "label": found.label,
            "note": found.note,
            "evidence": list(found.evidence),
            "processes": list(found.processes),
            "uses": [wording.column_use(link) for link in found.columns],
            "columns": [name for link in found.columns for name in (link.source, link.target) if name],
            "dependencies": [wording.dependency(link.dependency) for link in found.columns if link.dependency],
        }
    return {
        "column": node.column,
        "seen": seen,
        "columns": [end.column for end in (node.parent, node) if end and end.column],
        "dependencies": [wording.dependency(found.dependency)] if found.dependency else [],
    }


def _static(name: str) -> str:
    return (resources.files(__package__) / "static" / name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _text(text: str) -> str:
    return html.escape(plain(text))


def _code(text: str) -> str:
    return f"<code>{_text(text)}</code>"
