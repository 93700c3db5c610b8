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
from typing import Any, NamedTuple

from airflow_dataplex_lineage.impact.result import Consumer, Edge, Fields, Impact, SetAside, TracedLink
from airflow_dataplex_lineage.names import describe
from airflow_dataplex_lineage.report import wording
from airflow_dataplex_lineage.report.model import Result, counts
from airflow_dataplex_lineage.report.tree import Node, flows_outwards, tree
from airflow_dataplex_lineage.report.wording import plain

_OPEN_ENTRIES = 5
_CONSUMER_FACTS = ("kind", "label", "note", "owners", "pattern", "location")


class TaskBanner(NamedTuple):
    """Says which task a page in Airflow is about. A page that has one reloads itself when its version changes."""

    names: list[tuple[str, str]]
    """Pairs such as ``("DAG", "nightly")``."""
    version: str
    alert: str = ""

    @property
    def digest(self) -> str:
        """What the page expects back when it asks for its own address with ``poll`` added."""
        return hashlib.sha256(self.version.encode()).hexdigest()


def page(result: Result, full_report: str | None = None, banner: TaskBanner | None = None) -> str:
    """Write the page.

    :param full_report: Where the whole audit is, if ``result`` is an excerpt.
    """
    nodes = tree(result)
    if isinstance(result, Impact):
        title = f"{wording.status(result)}: {wording.subject(result)}"
        targets = _card("Targets", wording.target_lines(result, _code), "targets")
        parts = [_verdict(result), _left_out(result, full_report), targets]
    else:
        title = wording.title(result, nodes)
        whole = "Filtered" if wording.filters(result) else "Complete"
        tone, badge = ("unknown", "Partial") if result.gaps else ("neutral", whole)
        parts = [header(tone, badge, title, f"<p>{wording.partial(result)}</p>" if result.gaps else "")]
    gaps = [f'{_text(gap.reason)}<span class="remedy"><b>Remedy</b> {_text(gap.remedy)}</span>' for gap in result.gaps]
    parts.append(_card("Gaps", gaps, "gaps"))
    script = ""
    if any(node.children for node in nodes) or (isinstance(result, Fields) and nodes):
        data = {"outwards": flows_outwards(result), "nodes": _node_data(nodes, result)}
        # With no "<" in it, nothing in the data can end its element.
        encoded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
        parts += [_static("explorer.html"), f'<script type="application/json" id="data">{encoded}</script>']
        script = "".join(map(_static, ("names.js", "graph.js", "explorer.js")))
    parts.append(f'<div class="cards">{"".join(_cards(result))}</div>')
    return document(title, "\n".join(filter(None, parts)), script, banner)


def notice(heading: str, explanation: str, banner: TaskBanner | None = None) -> str:
    """Write a page that stands in for a report."""
    return document(heading, header("neutral", "Impact", heading, f"<p>{_text(explanation)}</p>"), "", banner)


def document(title: str, body: str, script: str, banner: TaskBanner | None) -> str:
    """Wrap a body in a page whose policy allows only its own style and script."""
    style = _static("page.css")
    if banner:
        body, script = _banner(banner) + body, script + _static("follow.js")
    policy = f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; base-uri 'none'"
    policy += "; connect-src 'self'" if banner else ""
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        f"<title>{_text(title)}</title>\n<style>{style}</style>\n</head>\n"
        f"<body>\n<main>\n{body}\n</main>\n<script>{script}</script>\n</body>\n</html>\n"
    )


def _banner(banner: TaskBanner) -> str:
    names = "".join(f"<li>{label} <b>{_text(value)}</b></li>" for label, value in banner.names)
    offline = "This page cannot reach Airflow, or you were signed out, so it may be out of date. Reload it."
    return (
        f'<ul id="task" data-version="{banner.digest}">{names}</ul>'
        f'<p id="offline" class="card alert" role="alert" hidden>{offline}</p>'
        + (f'<p id="alert" class="card alert">{_text(banner.alert)}</p>' if banner.alert else "")
    )


def header(tone: str, badge: str, heading: str, rest: str) -> str:
    """Write the top of a page. Only ``heading`` is escaped here."""
    lead = f'<div class="lead"><b class="badge">{badge}</b><h1>{_text(heading)}</h1></div>'
    return f'<header class="{tone}">{lead}{rest}</header>'


def _verdict(impact: Impact) -> str:
    totals = counts(impact)
    labels = {"direct": "direct", "certain": "certain", "possible": "possible", "set_aside": "set aside"}
    figures = "".join(f"<li><b>{totals[key]:,}</b> {label}</li>" for key, label in labels.items() if totals[key])
    checked = f" Checked {wording.when(impact.checked_at)}." if impact.checked_at else ""
    finding = wording.finding(impact)
    return header(
        impact.verdict,
        wording.status(impact),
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
    """Describe each name once, after its parent. Each further edge that leads to it is listed under ``also``."""
    places: dict[Node, int] = {}
    data: list[dict[str, Any]] = []
    verdicts, root = wording.own_verdicts(result), "field" if isinstance(result, Fields) else "target"
    for node in nodes:
        facts = _edge_facts(node)
        if node.parent:
            facts["parent"] = places[node.parent]
        if node.first:
            if node.parent:
                data[places[node.first]].setdefault("also", []).append(_without_blanks(facts))
            continue
        places[node] = len(data)
        kind, label = describe(node.name)
        facts.update(name=node.name, column=node.column, depth=node.depth, status="node")
        if kind:
            facts.update(kind=kind, label=label)
        if not node.depth:
            facts.update(status=root, verdict=verdicts.get(node.name))
        facts.update(_node_facts(node))
        data.append(_without_blanks(facts))
    return data


def _node_facts(node: Node) -> dict[str, Any]:
    found = node.found
    if isinstance(found, SetAside):
        return {"status": "set aside", "note": found.reason}
    if not isinstance(found, Consumer):
        return {}
    facts = {fact: value for fact in _CONSUMER_FACTS if (value := getattr(found, fact))}
    return facts | {"status": found.certainty}


def _edge_facts(node: Node) -> dict[str, Any]:
    """Describe the edge from a node's parent."""
    found = node.found
    if found is None or isinstance(found, SetAside):
        return {}
    facts: dict[str, Any] = {"seen": found.last_seen and wording.when(found.last_seen), "processes": found.processes}
    if isinstance(found, Edge):
        facts["aside"] = found.certainty is None
    else:
        facts["unfetched"] = wording.lacks_process(found)
    if isinstance(found, TracedLink):
        facts["columns"] = [end.column for end in (node.parent, node) if end and end.column]
        facts["dependencies"] = [wording.dependency(found.dependency)] if found.dependency else []
        return facts
    facts["evidence"] = found.evidence
    if links := found.columns:
        facts["uses"] = [wording.column_use(link) for link in links]
        facts["columns"] = [name for link in links for name in (link.source, link.target) if name]
        facts["dependencies"] = [wording.dependency(link.dependency) for link in links if link.dependency]
    return facts


def _without_blanks(facts: dict[str, Any]) -> dict[str, Any]:
    """Drop what is empty, to keep the page small, and spell out control characters."""
    return {
        key: plain(value) if isinstance(value, str) else value if isinstance(value, int) else list(map(plain, value))
        for key, value in facts.items()
        if value or type(value) is int
    }


def _static(name: str) -> str:
    return (resources.files(__package__) / "static" / name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _text(text: str) -> str:
    return html.escape(plain(text))


def _code(text: str) -> str:
    return f"<code>{_text(text)}</code>"
