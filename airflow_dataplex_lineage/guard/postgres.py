"""Adds what a PostgreSQL script destroys to its step, and what the database itself knows of it."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterable
from datetime import date
from typing import Any

from airflow_dataplex_lineage import sql, task_audit
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.guard.acts import joined
from airflow_dataplex_lineage.guard.pg_catalog import Catalog
from airflow_dataplex_lineage.guard.pg_session import Session
from airflow_dataplex_lineage.guard.step import ANY_POSTGRES, Step
from airflow_dataplex_lineage.impact.result import Gap
from airflow_dataplex_lineage.impact.search import gap_from
from airflow_dataplex_lineage.impact.waivers import Waiver
from airflow_dataplex_lineage.names import Target


def add_script(step: Step, text: str, hook: Any) -> None:
    """Add a script, with its tables named as the OpenLineage provider names them for this hook's connection."""
    concerned = (step.has_targets and not step.lineage_only) or step.concerns(text, ANY_POSTGRES)
    if not (concerned or step.may_call_function(text)):
        return
    with contextlib.closing(Session(hook, step.settings.audit_timeout)) as session:
        if concerned or _names_a_routine(step, text, session):
            _add(step, text, hook, session)


def _add(step: Step, text: str, hook: Any, session: Session) -> None:
    from airflow.providers.openlineage.sqlparser import SQLParser

    info = hook.get_openlineage_database_info(hook.connection)
    namespace = SQLParser.create_namespace(info)
    namespace = (step.settings.namespace_aliases or {}).get(namespace, namespace)
    scope, catalog = sql.PostgresScope(namespace, info.database or hook.connection.login or "postgres"), None
    try:
        database, path = session.defaults()
        scope = sql.PostgresScope(namespace, info.database or database, path[0] if path else "public")
        if len(path) > 1:  # A bare name may mean a table in any of them.
            schemas = ", ".join('"' + schema.replace('"', '""') + '"' for schema in path)
            text = f"SET search_path TO {schemas}; {text}"
        catalog = None if step.lineage_only else Catalog(session, scope)
        script = _read(text, scope, catalog) if catalog else sql.find_changes(text, scope)
    except ServiceError as error:
        step.request.gaps.append(gap_from(error))
        script = sql.find_changes(text, scope)
    routine = step.guard.routine
    step.request.add_changes(script.changes, script.unreadable + (script.unnamed if routine else []), routine=routine)
    step.waivers += _swaps(script)
    if catalog:
        try:
            _add_generated_columns(step, script, catalog)
            for change in step.replacements(script):
                _compare(step, change, session, catalog)
            if step.request.targets:
                step.request.created.update(script.created, _created_upstream(step, scope))
                _confirm(step, catalog)
        except ServiceError as error:
            step.request.gaps.append(gap_from(error))


def _names_a_routine(step: Step, text: str, session: Session) -> bool:
    lower = text.lower()
    try:
        return any(routine.name.lower() in lower for routine in session.routines)
    except ServiceError as error:
        step.request.gaps.append(gap_from(error))
        return False


def _read(text: str, scope: sql.PostgresScope, catalog: Catalog) -> sql.Script:
    """``DROP ... CASCADE`` and then ``CREATE`` is a plain replacement when all that depends on the table comes back."""
    find = functools.partial(sql.find_changes, scope=scope, stored_routines=catalog.routines)
    script = find(text)
    cascades = {change.target: (at, change.kind) for at, change in enumerate(script.changes) if change.cascade}
    if not cascades or any(kind not in ("table", "view", "materialized view") for _, kind in cascades.values()):
        return script
    for name, (at, _) in cascades.items():
        taken = catalog.reads([name, *(catalog.members(name) or ())])
        if any(script.created.get(read.consumer, 0) <= at for read in taken):
            return script
    plain = find(re.sub(r"(?i)\scascade(?=\s*(?:;|$))", " ", text))
    return plain if plain.unreadable == script.unreadable else script


def _add_generated_columns(step: Step, script: sql.Script, catalog: Catalog) -> None:
    for change in script.changes:
        if change.column and change.breaking and change.effect == "drop":
            step.add_removed(
                Target(change.target, made) for made in catalog.generated_from(change.target, change.column)
            )


def _created_upstream(step: Step, scope: sql.PostgresScope) -> set[str]:
    """PostgreSQL keeps no creation time, so the sign of a staging table is that an earlier task's SQL creates it."""

    def place(task: Any) -> list[object]:
        return [getattr(task, name, None) or None for name in ("conn_id", "database", "hook_params")]

    scripts = task_audit.rendered_upstream(step.context, ["sql"], lambda task: place(task) == place(step.task))
    return {name for script in scripts for name in sql.find_changes(joined(script), scope).created}


def _swaps(script: sql.Script) -> Iterable[Waiver]:
    """A rename leaves a link from the new table to the one whose place it took, which must not stop the next swap."""
    renamed = {change.target for change in script.changes if change.effect == "rename" and not change.column}
    for change in script.changes if renamed else ():
        if change.effect == "replace" and change.kind == "table" and change.query and change.scope:
            for source in sql.read_query(change.query, change.scope).tables & renamed:
                yield Waiver(change.target, "The renamed table takes its place in this step.", date.max, source)


def _compare(step: Step, change: sql.Change, session: Session, catalog: Catalog) -> None:
    if before := catalog.columns(change.target):
        schema = change.scope.schema if isinstance(change.scope, sql.PostgresScope) else None
        if change.query and (after := session.columns_of(change.query, schema)) is not None:
            step.add_vanishing(change.target, before, after)
        else:
            step.note_not_compared(change.target, "they are not known until the script runs")


def _confirm(step: Step, catalog: Catalog) -> None:
    """Say which targets exist, what they hold and which views read them."""
    request = step.request
    targets = []
    for target in request.targets:
        exists = catalog.exists(target.name)
        if exists:
            target = target._replace(name=catalog.real_name(target.name))
        if exists and target.column and not catalog.has_column(target.name, target.column):
            if target.may_be_gone:
                request.notes.append(f"{target} is already gone.")
                continue
            request.gaps.append(Gap(f"{target.name} has no column {target.column}.", "Check the column's name."))
        targets.append(target)
        if exists is not None:
            request.exists[target.name] = exists
        if exists and (members := catalog.members(target.name)) is not None:
            request.members[target.name] = members
    request.targets = targets
    names = [target.name for target in targets]
    names += [member for name in names for member in request.members.get(name, ())]
    # A staging table is there to be read, perhaps by a procedure that this DAG calls.
    possible = catalog.possible_reads(name for name in names if name not in request.created)
    request.reads += possible + catalog.reads([*names, *(read.consumer for read in possible)])
    request.has_vanished = catalog.has_vanished
    # That a table exists does not show that lineage records its readers under this name.
    if tables := [
        name for name in dict.fromkeys(names) if catalog.is_whole_table(name) and name not in request.created
    ]:
        request.witnesses = list(dict.fromkeys([*tables[:20], *catalog.busiest_tables()]))
    request.gaps += [
        Gap(
            f"The OpenLineage provider may leave out reads of {name}, as of any materialized view or name in capitals.",
            "Look for its readers yourself, then set accept_unknown=.",
        )
        for name in filter(catalog.escapes_lineage, tables)
    ]
