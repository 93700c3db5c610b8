"""The sentences that every form shares. They hold users' text as it came: each form escapes it in its own way."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime

from airflow_dataplex_lineage.impact.result import (
    ColumnLink,
    Consumer,
    Edge,
    Fields,
    Impact,
    SetAside,
    Trace,
    TracedLink,
    Verdict,
)
from airflow_dataplex_lineage.names import describe
from airflow_dataplex_lineage.report.model import (
    Excerpt,
    Result,
    blockers,
    certain_first,
    consumers_by_target,
    counts,
    cut,
    target_verdicts,
)
from airflow_dataplex_lineage.report.tree import Node, reached, tree

Escape = Callable[[str], str]
_NAMED = 3
_NAME_WIDTH = 200
_SENTENCE_WIDTH = 1000
_PART_NAMES = {"set_aside": "set-aside node", "drop_order": "drop step"}
KEEP_EVERY_ROW = "To keep every row, set report_path on the task, or reports in [dataplex_lineage]."
WENT_AHEAD = "The step went ahead all the same, because the guard only warns."
NOT_FETCHED = "not fetched"
_DEPENDENCIES = {"copy": "exact copy", "transform": "transformed"}


def plain(text: str) -> str:
    """Spell out whatever a terminal or a page would act on: escapes, line breaks, changes of direction."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or unicodedata.category(c) == "Zs" else ascii(c)[1:-1] for c in text)


def clip(text: str, width: int) -> str:
    """Return plain text of at most ``width`` characters."""
    text = plain(text[: width + 1])
    return text if len(text) <= width else f"{text[: width - 1]}…"


def number(count: int, noun: str) -> str:
    """Return ``1 gap`` or ``2,000 gaps``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def when(time: datetime) -> str:
    """Return a time for people to read."""
    return f"{time.astimezone(UTC).isoformat(' ')[:16]} UTC"  # Several times as fast as strftime.


def headline(impact: Impact) -> str:
    """Say in one line, of bounded length, what the verdict is, which consumers or gap caused it, and what to do."""
    sentence = f"{status(impact)}: {finding(impact, named=True)}."
    if impact.verdict is Verdict.UNKNOWN and impact.gaps:
        gap = impact.gaps[0]
        sentence += f" {clip(gap.reason, _SENTENCE_WIDTH)} {clip(gap.remedy, _SENTENCE_WIDTH)}"
    elif not impact.may_proceed:
        sentence += f" {next_step(impact, named=False)}"
    return sentence


def status(impact: Impact) -> str:
    """Return the word or two that a report starts with. A step that was not stopped is not called blocked."""
    return "Went ahead" if impact.went_ahead else impact.verdict.capitalize()


def finding(impact: Impact, *, named: bool = False) -> str:
    """Return what follows the verdict, such as ``2 consumers depend on X``, with their names if asked."""
    totals, targets = counts(impact), subject(impact)

    def consumers(count: int) -> str:
        if not named:
            return number(count, "consumer")
        first = certain_first(impact)[: min(count, _NAMED)]
        return f"{number(count, 'consumer')} ({_some([c.label or c.name for c in first], count)})"

    if certain := totals["certain"]:
        more = f", and {totals['possible']:,} more may" if totals["possible"] else ""
        found = f"{consumers(certain)} depend{'s' if certain == 1 else ''} on {targets}{more}"
    elif totals["possible"]:
        found = f"{consumers(totals['possible'])} may depend on {targets}"
    elif totals["gaps"]:
        found = f"the search for consumers of {targets} has {number(totals['gaps'], 'gap')}"
    else:
        waived = any(use.matched and not use.expired for use in impact.waivers)
        return f"no consumer depends on {targets}{', apart from those waived' if waived else ''}"
    clear = totals["clear_targets"]
    return f"{found}; {number(clear, 'other target')} {'is' if clear == 1 else 'are'} clear" if clear else found


def next_step(impact: Impact, *, named: bool = True) -> str:
    """Say what to do about the verdict.

    :param named: Name the consumers to start with. Turn it off after a sentence that has named them.
    """
    if impact.went_ahead:
        repair = f"Check {_to_deal_with(impact, named)}" if impact.consumers else "Close the gap"
        return f"{WENT_AHEAD} {repair}. With guard = enforce, the verdict {impact.verdict} would have stopped it."
    if impact.verdict is Verdict.CLEAR:
        warning = " Stop the recent writers first, or they will fail or bring it back." if impact.writers else ""
        return f"Go ahead.{warning}"
    if impact.verdict is Verdict.BLOCKED:
        return f"Migrate {_to_deal_with(impact, named)}, then check again. To let a consumer break, add a waiver."
    if impact.accepted_unknown:
        return f"The step goes ahead, since the risk was accepted: {clip(impact.accepted_unknown, _SENTENCE_WIDTH)}"
    if impact.gaps:
        return clip(impact.gaps[0].remedy, _SENTENCE_WIDTH)
    return f"Look at {_to_deal_with(impact, named)}. If a consumer is not affected, add a waiver and check again."


def awaited(impact: Impact) -> str:
    """Say what must change before the verdict is clear."""
    return f"{_to_deal_with(impact, True)} to stop using it" if impact.consumers else "a search with no gaps"


def _to_deal_with(impact: Impact, named: bool) -> str:
    """Name the first blockers, or else the first possible consumers, each with its owner or its indirect path."""
    if not named:
        return "it" if counts(impact)["consumers"] == 1 else "them"
    targets = {target.name for target in impact.targets}

    def described(consumer: Consumer) -> str:
        remarks = [f"reached through {clip(consumer.via, _NAME_WIDTH)}"] if consumer.via not in targets else []
        remarks += [f"ask {clip(owner, _NAME_WIDTH)}" for owner in consumer.owners[:1]]
        return clip(consumer.label or consumer.name, _NAME_WIDTH) + (f" ({'; '.join(remarks)})" if remarks else "")

    first = blockers(impact) or impact.consumers
    return _first_few(impact, [described(consumer) for consumer in first[:_NAMED]], len(first))


def confidence(impact: Impact) -> str:
    """Say which sources were searched, and whether the search had gaps."""
    sources = ", ".join(clip(source, _NAME_WIDTH) for source in impact.searched)
    searched = f"Searched {sources}" if sources else "Nothing was searched"
    if gaps := counts(impact)["gaps"]:
        return f"{searched}, with {number(gaps, 'gap')}: there may be consumers that are not shown."
    return f"{searched}, with no gaps." if sources else "No gaps."


def subject(result: Result) -> str:
    """Name the first targets. Unless an audit is clear, leave out those that are."""
    if isinstance(result, Fields):
        return clip(result.table, _NAME_WIDTH)
    targets, total = result.targets, len(result.targets)
    if isinstance(result, Impact):
        totals = counts(result)
        total = totals["targets"] - totals["clear_targets"] or totals["targets"]
        targets = list(target_verdicts(result))[:total]
    return _some([str(target) for target in targets[:_NAMED]], total) or "this step's targets"


def title(result: Trace | Fields, nodes: list[Node] | None = None) -> str:
    """Say what a trace or a field search shows. Pass its ``tree`` if you have built it."""
    narrowed = f" ({'; '.join(filters(result))})" if filters(result) else ""
    if isinstance(result, Fields):
        count = number(len({source.field for source in result.sources}), "field")
        return f"{'Origins' if result.to_origin else 'Sources'} of {count} of {subject(result)}{narrowed}"
    size = f"{number(len(reached(nodes or tree(result))), 'node')}, {number(len(result.links), 'link')}"
    return f"{result.direction.capitalize()} of {subject(result)}{narrowed}: {size}"


def filters(result: Trace | Fields) -> list[str]:
    """Return what narrowed a search, such as ``up to depth 2``."""
    listed = (details.get("filters") for details in result.searched.values())
    return [str(words) for some in listed if isinstance(some, list) for words in some]


def partial(result: Trace | Fields) -> str:
    """Warn that there may be more than is shown. Empty for a complete result."""
    return f"Partial result, with {number(len(result.gaps), 'gap')}: links may be missing." if result.gaps else ""


def left_out(impact: Impact) -> str:
    """Say what an excerpt does not show. Empty for a whole audit."""
    parts = [number(n, "more " + _PART_NAMES.get(part, part[:-1])) for part, n in cut(impact).items()]
    return f"Not shown here: {', '.join(parts)}." if parts else ""


def column_use(link: ColumnLink) -> str:
    """Return ``amount -> revenue (transformed)``."""
    text = f"{link.source} -> {link.target}" if link.target else link.source
    return f"{text} ({dependency(link.dependency)})" if link.dependency else text


def dependency(kind: str | None) -> str:
    """Return a dependency type in the words of Google's console."""
    return _DEPENDENCIES.get(kind or "", kind or "")


def own_verdicts(result: Result) -> dict[str, str]:
    """Return ``blocked`` or ``a: blocked, b: clear`` for each table of an audit that has several targets."""
    words: dict[str, list[str]] = {}
    if isinstance(result, Impact) and counts(result)["targets"] > 1:
        for target, verdict in target_verdicts(result).items():
            words.setdefault(target.name, []).append(f"{target.column}: {verdict}" if target.column else verdict.value)
    return {name: ", ".join(verdicts) for name, verdicts in words.items()}


def remarks(node: Node) -> list[str]:
    """Return the few words that stand beside a node."""
    found = node.found
    if found is None:
        return []
    if isinstance(found, SetAside):
        return [f"set aside: {found.reason}"]
    seen = f"last seen {when(found.last_seen)}" if found.last_seen else ""
    if isinstance(found, TracedLink):
        words = [describe(node.name)[0], dependency(found.dependency), seen]
    elif isinstance(found, Edge):
        counts_as_consumer = node.first and isinstance(node.first.found, Consumer)
        words = [(counts_as_consumer and found.certainty) or "set aside", " + ".join(found.evidence), seen]
    else:
        words = [found.certainty, found.kind, " + ".join(found.evidence), seen]
    return [word for word in words if word]


def lacks_process(found: Consumer | TracedLink) -> bool:
    """Tell whether a row is a bare table whose process was not fetched. A view or a task needs no process."""
    return not found.processes and not (isinstance(found, Consumer) and (found.kind or found.location))


def unfetched_note(result: Result) -> str:
    """Say how many rows lack their process, and how to see it. Empty if none does."""
    rows, noun = (result.consumers, "consumer") if isinstance(result, Impact) else (result.links, "link")
    if not (count := sum(map(lacks_process, rows))):
        return ""
    return f"The process was {NOT_FETCHED} for {number(count, noun)}. To see one, trace the table that it reads."


def target_lines(impact: Impact, name: Escape) -> list[str]:
    """Give each target's verdict and first consumers, if there are several targets. ``name`` escapes a name."""
    if counts(impact)["targets"] < 2:
        return []
    verdicts, lines = target_verdicts(impact), []
    for target, consumers in consumers_by_target(impact).items():
        used_by = _first_few(impact, [name(c.name) for c in consumers[:_NAMED]], len(consumers))
        lines.append(f"{name(str(target))}: {verdicts[target]}" + (f", used by {used_by}" if used_by else ""))
    return lines


def sections(result: Result, name: Escape, prose: Escape) -> Iterator[tuple[str, list[str]]]:
    """Yield the heading and entries of each list that follows the graph, escaped by ``name`` and ``prose``."""
    lists = {"Gaps": [prose(f"{gap.reason} Remedy: {gap.remedy}") for gap in result.gaps]}
    if isinstance(result, Impact):
        lists["Waivers"] = [
            name(use.consumer)
            + prose(f": {use.reason} ({'EXPIRED' if use.expired else 'expires'} {when(use.expires)}; ")
            + f"matches {_first_few(result, list(map(name, use.matched[:_NAMED])), len(use.matched))})"
            for use in result.waivers
        ]
        lists["Recent writers"] = [
            f"{name(writer.who)} {'wrote' if writer.jobs else 'writes'} {name(writer.target)}"
            + (f" in {number(writer.jobs, 'job')}" if writer.jobs else "")
            + (f", last at {when(writer.last_seen)}" if writer.last_seen else "")
            for writer in result.writers
        ]
        lists["Drop order"] = [name(step) for step in result.drop_order]
    notes = [*(result.notes if isinstance(result, Impact) else ()), unfetched_note(result)]
    lists["Notes"] = [prose(note) for note in notes if note]
    lists["Searched"] = [prose(searched_line(source, details)) for source, details in result.searched.items()]
    return ((heading, entries) for heading, entries in lists.items() if entries)


def searched_line(source: str, details: dict[str, object]) -> str:
    """Say what one source of evidence looked at."""

    def shown(value: object) -> str:
        return (", ".join(map(str, value)) or "none") if isinstance(value, list | tuple) else str(value)

    listed = "; ".join(f"{key.replace('_', ' ')} {shown(value)}" for key, value in details.items())
    return f"{source}: {listed}" if listed else source


def _some(names: Sequence[str], total: int) -> str:
    listed = ", ".join(clip(name, _NAME_WIDTH) for name in names)
    return f"{listed} and {total - len(names):,} more" if total > len(names) else listed


def _first_few(impact: Impact, shown: list[str], total: int) -> str:
    """Join the first entries of a list. An excerpt has cut its lists, so it cannot say how many more there are."""
    if total <= len(shown):
        return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
    return f"{', '.join(shown)} and {'others' if isinstance(impact, Excerpt) else f'{total - len(shown):,} more'}"
