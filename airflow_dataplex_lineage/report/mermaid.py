"""Results as a Mermaid flowchart, in which data flows from left to right."""

from __future__ import annotations

import re

from airflow_dataplex_lineage.impact.result import CERTAIN, Consumer, Edge, Impact, SetAside
from airflow_dataplex_lineage.report import wording
from airflow_dataplex_lineage.report.model import Result
from airflow_dataplex_lineage.report.tree import Node, flows_outwards, tree

# Each match is written as Mermaid's numeric entity.
_UNSAFE = re.compile(
    r"""[^\w .,:/()@=+-]                               # syntax and markup
    | (?<![^\W_])_ | ^[\d+-]                           # Markdown's emphasis and lists
    | (?<=\bfa): | (?<=\bfa[bklrs]):                   # icons
    | d(?=irection\s) | s(?=tyle.*:) | c(?=lassDef)    # keywords that Mermaid acts on even inside quotes
    """,
    re.VERBOSE,
)
_STYLES = {
    "target": "fill:#1f2937,stroke:#1f2937,color:#fff",
    "certain": "fill:#fee2e2,stroke:#b91c1c,color:#111",
    "possible": "fill:#fef3c7,stroke:#b45309,color:#111",
    "aside": "fill:#f3f4f6,stroke:#6b7280,color:#444,stroke-dasharray:4",
}


def flowchart(result: Result) -> str:
    """Draw every node and link, beside notes that give the verdict and the gaps."""
    nodes = tree(result)
    if isinstance(result, Impact):
        notes = [wording.headline(result)]
    else:
        notes = [wording.partial(result), "; ".join(wording.filters(result))]
    notes += [f"Gap: {gap.reason} {gap.remedy}" for gap in result.gaps]
    lines = ["flowchart LR", *(f'  note{index}>"{_label(note)}"]' for index, note in enumerate(notes) if note)]
    downstream, verdicts = flows_outwards(result), wording.own_verdicts(result)
    ids: dict[str, str] = {}
    for node in nodes:
        if (name := str(node.first or node)) not in ids:
            ids[name] = f"n{len(ids)}"
            label = "<br>".join(map(_label, filter(None, [name, verdicts.get(node.name), *_about(node)])))
            lines.append(f'  {ids[name]}["{label}"]{_class(node)}')
        if node.parent:
            near, far = ids[str(node.parent)], ids[name]
            lines.append(f"  {near} {_arrow(node)} {far}" if downstream else f"  {far} {_arrow(node)} {near}")
    lines += [f"  classDef {name} {style}" for name, style in _STYLES.items()]
    return "\n".join(lines) + "\n"


def _about(node: Node) -> list[str]:
    found = node.found
    return [found.location, found.pattern, ", ".join(found.owners)] if isinstance(found, Consumer) else []


def _class(node: Node) -> str:
    if isinstance(node.found, Consumer):
        return ":::certain" if node.found.certainty == CERTAIN else ":::possible"
    return ":::aside" if isinstance(node.found, SetAside) else "" if node.depth else ":::target"


def _arrow(node: Node) -> str:
    if kind := getattr(node.found, "dependency", None):
        return f'-->|"{_label(wording.dependency(kind))}"|'
    if isinstance(node.found, Edge):
        return "-->" if node.found.certainty == CERTAIN else "-.->"
    return "-.->" if _class(node) in (":::possible", ":::aside") else "-->"


def _label(text: str) -> str:
    return _UNSAFE.sub(lambda match: f"#{ord(match[0])};", wording.plain(text))
