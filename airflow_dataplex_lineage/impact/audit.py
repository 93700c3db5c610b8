"""The audit. Every entry point calls :func:`audit`, so the same step gets the same verdict whoever asks."""

from __future__ import annotations

import graphlib
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime

from airflow_dataplex_lineage import registry
from airflow_dataplex_lineage.api.threads import map_in_threads
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.evidence import AuditContext, EvidenceSource
from airflow_dataplex_lineage.findings import READER_PREFIX, Gap, Use
from airflow_dataplex_lineage.impact import rows, step_effects
from airflow_dataplex_lineage.impact.decide import Spread, decide
from airflow_dataplex_lineage.impact.own_tables import OwnTables
from airflow_dataplex_lineage.impact.owners import with_owners
from airflow_dataplex_lineage.impact.patterns import matcher
from airflow_dataplex_lineage.impact.remedies import conclude
from airflow_dataplex_lineage.impact.request import AuditRequest
from airflow_dataplex_lineage.impact.result import CERTAIN, Edge, Impact, Verdict
from airflow_dataplex_lineage.impact.rules import Rules
from airflow_dataplex_lineage.impact.scope import resolve_scope
from airflow_dataplex_lineage.impact.uses import UseGraph
from airflow_dataplex_lineage.impact.waiver_sources import load_all_waivers
from airflow_dataplex_lineage.impact.waivers import Waivers
from airflow_dataplex_lineage.names import Target, is_backup, is_container, is_scratch, shard_family
from airflow_dataplex_lineage.warehouses import Warehouses

MAX_TARGETS = 50_000
# Rounds of searching behind consumers that do not count, such as ignored tables.
_MAX_ROUNDS = 12
# Times and processes beyond the direct consumers cost a call for each name, so only a small graph gets them.
_MOST_DETAILED_NAMES = 20
# What a template makes of a parameter that is unset or switched off.
_NO_REASON = ("", "none", "null", "false", "no", "off", "0")

FindReceipts = Callable[[Collection[str]], Collection[str]]


def audit(request: AuditRequest, warehouses: Warehouses, with_receipts: FindReceipts = lambda _: ()) -> Impact:
    """Find who depends on what a step removes. Bad input raises ``InputError``; every other failure is a gap.

    :param with_receipts: Returns those of some missing tables that a safe drop removed.
    """
    if (count := len(request.targets) + len(request.audited_changes)) > MAX_TARGETS:
        raise InputError(f"One audit takes {MAX_TARGETS:,} targets, not {count:,}. Split the step.")
    if request.targets or request.audited_changes:
        warehouses.connection.settings.home()
    return _Audit(request, warehouses, with_receipts).run()


class _Audit:
    def __init__(self, request: AuditRequest, warehouses: Warehouses, with_receipts: FindReceipts) -> None:
        self._request, self._warehouses, self._with_receipts = request, warehouses, with_receipts
        self._accepted_unknown = _reason(request.accept_unknown)
        settings = warehouses.connection.settings
        waivers = load_all_waivers(warehouses.connection)
        self._scope = scope = resolve_scope(request, warehouses)
        self._names = list(dict.fromkeys(target.name for target in scope.targets))
        self._own = OwnTables(request, scope, warehouses.connection)
        redefined = step_effects.redefined_views(request.changes)
        aliased = [one._replace(name=alias) for one in scope.targets for alias in scope.aliases.get(one.name, ())]
        context = AuditContext(
            warehouses, scope.targets + aliased, request.task, bool(redefined), self._own.made, self._own.work_tables
        )
        context.rebuild = rebuild = request.rebuild
        # A model can fail although no column goes. It then depends on the run itself.
        self._roots = scope.targets + ([Target(rebuild.origin)] if rebuild and rebuild.origin in rebuild.uses else [])
        self._gaps = [*request.gaps, *scope.gaps]
        self._left_out: dict[str, dict[str, object]] = {}
        self._sources = self._choose_sources(context)
        own_uses = [*(use for uses in redefined.values() for use in uses), *_uses_of_backups(scope.dropped)]
        self._graph = UseGraph(self._sources, own_uses, scope.aliases)
        self._waivers = Waivers(waivers, settings.project_id, context.now)
        lingering = step_effects.lingering(request.changes)
        # A DAG's own view on its table shows in lineage as that DAG's use. Only the views evidence tells them apart.
        sees_views = any(source.name == "views" for source in self._sources)
        self._rules = Rules(
            context.now,
            matcher(settings.ignore, settings.project_id),
            lambda use: next(filter(None, (source.overrides(use) for source in self._sources)), None),
            since=settings.cutoff(),
            dropped={name for name in scope.dropped if name.lower() not in lingering},
            each_alone=request.each_alone,
            redefined=redefined,
            swapped=step_effects.takes_its_place(request.changes),
            superseded=self._superseded(context.now),
            task=request.task,
            rebuild=rebuild,
            own_inputs=self._own.files | (self._own.made if sees_views else set()),
        )
        self._asked: dict[str, set[str]] = {source.name: set() for source in self._sources}
        self._checked_for_existence = set(self._names)

    def run(self) -> Impact:
        spreads = self._search([source for source in self._sources if not source.is_slow])
        slow = [source for source in self._sources if source.is_slow]
        in_use = {target: how for spread in spreads for target, how in spread.targets_in_use().items()}
        if all(in_use.get(target) == CERTAIN for target in self._scope.targets):
            self._left_out |= {source.name: {"skipped": "The verdict was already blocked."} for source in slow}
        elif slow:
            spreads = self._search(self._sources)
        self._confirm_names()
        further = {name for spread in spreads for name, edges in spread.onward.items() if edges} - set(self._names)
        if 0 < len(further) <= _MOST_DETAILED_NAMES:
            for source in self._sources:
                source.add_details(sorted(further))
            self._graph.refresh()
            spreads = self._search([source for source in self._sources if source.name not in self._left_out])
        result = self._result(spreads)
        result = result if self._request.each_alone else with_owners(result, self._warehouses)
        return conclude(result, self._request, spreads, self._scope.members, self._waivers)

    def _choose_sources(self, context: AuditContext) -> list[EvidenceSource]:
        """Return the sources that apply to some target: all such, or those that the user named."""
        named, sources = self._warehouses.connection.settings.evidence, []
        for name, entry in registry.EVIDENCE.items():
            if context.rebuild and name == context.rebuild.evidence:
                sources.append(source := entry.load()(name, context))
                source.keep(source.find([context.rebuild.origin]))
                continue
            if (named and name not in named) or not any(map(entry.covers, self._names)):
                continue
            source = entry.load()(name, context)
            if lack := source.why_unavailable():
                self._left_out[name] = {"not used": lack.reason}
                self._gaps += [lack] if named else []
            elif any(map(source.applies_to, self._names)):
                sources.append(source)
        self._gaps += [
            Gap(f"None of the chosen evidence applies to {name}.", "Add lineage to evidence.", target=name)
            for name in self._names
            if not any(source.applies_to(name) for source in sources)
        ]
        return sources

    def _search(self, sources: Sequence[EvidenceSource]) -> list[Spread]:
        """Ask the sources about the targets, and then about each consumer that does not count, until none is left."""
        undecided: Collection[str] = self._names
        spreads = None
        for _ in range(_MAX_ROUNDS):
            if not self._ask(sources, undecided) and spreads is not None:
                return spreads
            reached = self._follow(sources)
            self._note_missing(reached)
            for source in sources:
                source.prepare_overrides(use for name in reached for use in self._graph.uses_of(name))
            self._rules.absent_until = self._own.absent_until(self._graph)
            spreads = decide(self._roots, self._graph, self._rules, self._waivers)
            undecided = sorted({name for spread in spreads for name in spread.undecided()})
        reason = "The chain of consumers that were set aside is too long to follow to its end."
        self._gaps.append(Gap(reason, "Narrow ignore, or waive the first of them."))
        return spreads or []

    def _ask(self, sources: Sequence[EvidenceSource], names: Collection[str]) -> bool:
        """Ask each source, side by side, about the names that are new to it. Return whether any was."""
        names = [*names, *(alias for name in names for alias in self._scope.aliases.get(name, ()))]
        questions = []
        for source in sources:
            asked = self._asked[source.name]
            new = [name for name in names if name not in asked and not name.startswith(READER_PREFIX)]
            asked.update(new)
            if new := list(filter(source.applies_to, new)):
                questions.append((source, new))
        map_in_threads(lambda question: question[0].keep(question[0].find(question[1])), questions)
        if questions:
            self._graph.refresh()
        return bool(questions)

    def _follow(self, sources: Sequence[EvidenceSource]) -> set[str]:
        """Let each source go on from what the others found. Return all the names that the targets lead to."""
        roots = [root.name for root in self._roots]
        names, before = self._graph.reachable(roots), None
        while names != before and len(sources) > 1:
            for source in sources:
                source.keep(source.follow(names))
            self._graph.refresh()
            names, before = self._graph.reachable(roots), names
        return names

    def _note_missing(self, names: Iterable[str]) -> None:
        new = [name for name in names if name not in self._checked_for_existence and not is_scratch(name)]
        self._checked_for_existence.update(new)
        new = [name for name in new if not any(source.will_create(name) for source in self._sources)]
        for warehouse in self._warehouses if self._warehouses.may_ask else ():
            if missing := warehouse.missing(list(filter(warehouse.holds, new))):
                self._rules.missing |= missing
                self._rules.dropped_on_purpose.update(self._with_receipts(missing))

    def _superseded(self, now: datetime) -> set[str]:
        """Return the dated tables whose period is over, and whose family has a newer table that stays."""
        families = {name: family for name in self._scope.dropped if (family := shard_family(name, before=now))}
        newest = {}
        for family in set(families.values()):
            warehouse = self._warehouses.holding(family) if self._warehouses.may_ask else None
            members = warehouse.look_up([Target(family)])[family] if warehouse else None
            going = set() if self._request.each_alone else self._scope.dropped
            staying = {info.name for info in members} - going if isinstance(members, list) else set()
            newest[family] = max((name for name in staying if shard_family(name) == family), default="")
        return {name for name, family in families.items() if name < newest[family]}

    def _confirm_names(self) -> None:
        """A typo has no uses either, so a name that no warehouse has confirmed must be known to some source."""
        names = list(dict.fromkeys(self._scope.unconfirmed))
        for source in self._sources if names else ():
            if (findings := source.confirm(names)) is not None:
                source.keep(findings)
                return
        self._gaps += [
            Gap(f"Only lineage can confirm {name}.", "Add lineage to evidence.", target=name) for name in names
        ]

    def _result(self, spreads: Sequence[Spread]) -> Impact:
        scope = self._scope
        gaps = list(dict.fromkeys([*self._gaps, *(gap for source in self._sources for gap in source.gaps)]))
        notes = [*self._request.notes, *scope.notes, *(f"{target} is already gone." for target in scope.gone)]
        notes += [
            f"Only partition {target.partition} of {target.name} is affected, but the whole table was audited."
            for target in scope.targets
            if target.partition
        ]
        set_aside = rows.set_aside_of(spreads)
        edges = rows.edges_of(spreads, set_aside, self._graph, self._rules.now)
        return Impact(
            targets=scope.targets + scope.gone,
            consumers=rows.consumers_of(spreads, edges, self._rules),
            set_aside=set_aside,
            gaps=gaps,
            searched={source.name: source.searched for source in self._sources} | self._left_out,
            writers=rows.writers_of(self._names, self._graph),
            notes=notes,
            drop_order=_drop_order(scope.dropped, edges)
            if len(scope.dropped) > 1 and not self._request.each_alone
            else [],
            accepted_unknown=self._accepted_unknown,
            checked_at=self._rules.now,
            edges=edges,
            target_files=self._request.rebuild.files if self._request.rebuild else {},
            target_verdicts=self._target_verdicts(spreads, gaps),
        )

    def _target_verdicts(self, spreads: Sequence[Spread], gaps: Sequence[Gap]) -> dict[Target, Verdict]:
        in_use = {target: how for spread in spreads for target, how in spread.targets_in_use().items()}
        unseen = {gap.target if gap.target in self._names else None for gap in gaps}
        verdicts = dict.fromkeys(self._scope.gone, Verdict.CLEAR)
        for target in reversed(self._scope.targets):  # Members follow what holds them, and are judged first.
            members = {verdicts.get(target._replace(name=name)) for name in self._scope.members.get(target.name, ())}
            if in_use.get(target) == CERTAIN or Verdict.BLOCKED in members:
                verdicts[target] = Verdict.BLOCKED
            elif target in in_use or unseen & {None, target.name} or Verdict.UNKNOWN in members:
                verdicts[target] = Verdict.UNKNOWN
            else:
                verdicts[target] = Verdict.CLEAR
        return verdicts


def _reason(accept_unknown: object) -> str | None:
    if str(accept_unknown).strip().lower() in _NO_REASON:
        return None
    if not isinstance(accept_unknown, str):
        raise InputError("accept_unknown takes your reason for going ahead, as text. Leave it out to stop on unknown.")
    return accept_unknown


def _uses_of_backups(names: Iterable[str]) -> list[Use]:
    """A safe drop's backup is needed by the restore that may yet be asked for. BigQuery removes it when it expires."""
    process = "A restore needs this backup until it expires."
    return [
        Use(name, f"{READER_PREFIX}safe-drop/restore", "views", "restore", is_definition=True, processes=(process,))
        for name in names
        if is_backup(name)
    ]


def _drop_order(dropped: Collection[str], edges: Iterable[Edge]) -> list[str]:
    """Return an order in which each table goes before what it reads, and a dataset after its tables."""
    readers: dict[str, list[str]] = {name: [] for name in sorted(dropped)}
    for edge in edges:
        if edge.source in readers and edge.consumer in readers:
            readers[edge.source].append(edge.consumer)
    while True:
        try:
            return sorted(graphlib.TopologicalSorter(readers).static_order(), key=is_container)
        except graphlib.CycleError as cycle:  # Tables that feed each other can go in any order.
            reader, table = cycle.args[1][:2]
            readers[table].remove(reader)
