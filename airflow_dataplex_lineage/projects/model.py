"""A compiled project, in the same terms for dbt and Dataform."""

from __future__ import annotations

import enum
import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.findings import READER_PREFIX
from airflow_dataplex_lineage.names import BigQueryName, bigquery_name

# Finds `dataset`.`table` in each of its spellings, and much else besides. A parse then decides.
_DATASET_AND_TABLE = re.compile(r"(?<!\w)(\w++)`?\s*+\.\s*+`?(?=(\w*+)(\*)?)")
_FIRST_WORD = re.compile(r"\w*")


class Place(NamedTuple):
    """Where a table is."""

    project: str
    dataset: str
    table: str


class OnSchemaChange(enum.Enum):
    """What a run does to an existing table when its query's columns are no longer the table's."""

    REPLACE = enum.auto()
    IGNORE = enum.auto()  # New columns are left out, and a missing one fails the run.
    FAIL = enum.auto()
    APPEND = enum.auto()  # New columns are added, and a missing one stays unfilled.
    SYNC = enum.auto()


@dataclass(frozen=True, eq=False)
class Node:
    """One thing in a project."""

    id: str
    """The same in every compilation of the project, whatever the target."""
    kind: str
    """``model``, ``snapshot``, ``seed``, ``source``, ``test``, ``assertion``, ``exposure`` or ``operation``."""
    short_name: str
    place: Place | None = None
    configured_place: tuple[str | None, str | None, str | None] = (None, None, None)
    """The project, dataset and table that its own configuration asks for, before a target changes them."""
    query: str | None = None
    scripts: tuple[str, ...] = ()
    """Hooks and operations, which run beside the query."""
    unrendered_hooks: str = ""
    """The text of hooks that still hold Jinja. dbt renders them only when it runs them."""
    depends_on: tuple[str, ...] = ()
    is_view: bool = False
    on_schema_change: OnSchemaChange = OnSchemaChange.REPLACE
    is_compiled: bool = True
    is_disabled: bool = False
    looks_up_columns: bool = False
    """Whether compiling it asks the warehouse for a table's columns, as ``dbt_utils.star`` does."""
    runs_other_queries: bool = False
    """Whether its macros send SQL that the compiled project does not show."""
    required_columns: tuple[str, ...] = ()
    """Columns that its configuration names, such as its unique key."""
    contract: tuple[str, ...] | None = None
    """The only columns that it may have, if a contract is enforced."""
    added_columns: tuple[sql.Column, ...] = ()
    """Columns that do not come from the query: all those of a seed, and the tool's own in a snapshot."""
    checksum: str = ""
    """Of its source file and, if it looks up columns, of the macros and ephemeral models that it uses."""
    file: str = ""
    source_text: str = ""
    owners: tuple[str, ...] = ()

    @functools.cached_property
    def table(self) -> str | None:
        """The FQN of the table that it builds or, for a source, stands for."""
        return BigQueryName(*self.place).fqn if self.place else None

    @property
    def builds_table(self) -> bool:
        return bool(self.place) and not self.is_disabled and self.kind not in ("source", "test", "assertion")

    def location(self, word: str = "") -> str:
        """Return ``file:line``, at the first line that holds a word if there is one."""
        found = re.search(rf"\b{re.escape(word)}\b", self.source_text, re.IGNORECASE) if word else None
        line = self.source_text.count("\n", 0, found.start()) + 1 if found else 1
        return f"{self.file}:{line}" if self.file else ""


@dataclass(eq=False)
class Project:
    """The nodes of one compiled project, by id."""

    tool: str
    """``dbt`` or ``dataform``."""
    name: str
    file: str
    nodes: dict[str, Node]
    digest: int = 0
    """Of the file's content."""
    is_renamed: bool = False
    """Whether it was compiled for another target, and has since been given production's names."""
    _queries: dict[Node, sql.Query] = field(default_factory=dict, init=False)

    @functools.cached_property
    def builders(self) -> dict[str, Node]:
        """The node that builds each table."""
        return {str(node.table): node for node in self.nodes.values() if node.builds_table}

    @functools.cached_property
    def running(self) -> list[Node]:
        """The nodes that take part in a run."""
        return [node for node in self.nodes.values() if node.kind != "source" and not node.is_disabled]

    def is_same_as(self, other: Project) -> bool:
        """Tell whether another file is a compilation of this project. Names repeat, so most nodes must match too."""
        shared = len(self.nodes.keys() & other.nodes.keys())
        is_namesake = (self.tool, self.name) == (other.tool, other.name)
        return is_namesake and 2 * shared > min(len(self.nodes), len(other.nodes))

    def consumer_name(self, node: Node) -> str:
        """Return what a report calls a node: its table, or a ``reader:`` name that ends in its own."""
        if node.builds_table:
            return str(node.table)
        return f"{READER_PREFIX}{self.tool}.{node.kind}/{self.name}/{node.short_name}"

    def describe(self, node: Node) -> str:
        return f"{'dbt' if self.tool == 'dbt' else 'Dataform'} {node.kind} {node.short_name}"

    def require_compiled(self, *kinds: str) -> None:
        """Raise ``InputError`` if a node of these kinds has no compiled SQL."""
        wanted = [node for node in self.running if node.kind in kinds]
        if missing := [node.short_name for node in wanted if not node.is_compiled]:
            cause = "was only parsed, so it holds no compiled SQL"
            if any(node.query for node in self.running):
                cause = (
                    f"is only partly compiled: it has no SQL for {len(missing):,} of its nodes, such as {missing[0]}"
                )
            raise InputError(f"{self.file} {cause}. Run `dbt compile` with no --select, and check that it succeeds.")

    def scope_of(self, node: Node) -> sql.BigQueryScope:
        """Return what completes a name that a node writes without a project."""
        return sql.BigQueryScope(node.place.project if node.place else self._usual_project)

    @functools.cached_property
    def _usual_project(self) -> str | None:
        return next((node.place.project for node in self.builders.values() if node.place), None)

    def read(self, node: Node) -> sql.Query:
        """Parse a node's query and scripts together."""
        if node not in self._queries:
            self._queries[node] = sql.read_query(text_of(node), self.scope_of(node))
        return self._queries[node]

    def hooks_may_use(self, node: Node, table: str) -> bool:
        """Tell whether a hook that cannot be read names a table, or the model that builds it."""
        builder = self.builders.get(table)
        words = sql.identifiers(node.unrendered_hooks)
        return sql.mentions(words, table) or bool(builder and builder.short_name.lower() in words)

    def declared_inputs(self, node: Node) -> list[str]:
        """Return the tables that a node depends on through ``ref`` and ``source``."""
        return [table for name in node.depends_on if name in self.nodes and (table := self.nodes[name].table)]

    def possible_readers(self, table: str) -> list[Node]:
        """Return, without a parse, the nodes that depend on a table or whose SQL may name it."""
        name = bigquery_name(table)
        if not name or not name.table:
            return []
        dataset, word = name.dataset.lower(), _first_word(name.table)
        keys = (table, (dataset, word), *((dataset, f"{word[:end]}*") for end in range(len(word) + 1)))
        return list({node: None for key in keys for node in self._readers.get(key, ())})

    @functools.cached_property
    def _readers(self) -> dict[object, list[Node]]:
        readers: dict[object, list[Node]] = defaultdict(list)
        for node in self.running:
            for key in {*self.declared_inputs(node), *_named_tables(node)}:
                readers[key].append(node)
        return readers

    def in_run_order(self) -> list[Node]:
        """Return the running nodes, each after those that it depends on or whose table it names."""
        builders = defaultdict(list)
        for node in self.builders.values():
            builders[node.place and (node.place.dataset.lower(), _first_word(node.place.table))].append(node)

        def inputs(node: Node) -> Iterator[Node]:
            yield from (self.nodes[name] for name in node.depends_on if name in self.nodes)
            yield from (builder for key in _named_tables(node) for builder in builders.get(key, ()))

        # A name in a comment can close a cycle, which graphlib would refuse.
        ordered, seen = [], set()
        stack: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(self.running))]
        while stack:
            if following := next((node for node in stack[-1][1] if node not in seen), None):
                seen.add(following)
                stack.append((following, inputs(following)))
            elif (done := stack.pop()[0]) and done.kind != "source" and not done.is_disabled:
                ordered.append(done)
        return ordered


def text_of(node: Node) -> str:
    """Return all of a node's SQL as one script."""
    return "\n;\n".join(filter(None, (*node.scripts, node.query)))


def _first_word(table: str) -> str:
    return "".join(_FIRST_WORD.findall(table.lower())[:1])


def _named_tables(node: Node) -> list[tuple[str, str]]:
    return [
        (dataset, table + star)
        for dataset, table, star in _DATASET_AND_TABLE.findall(f"{text_of(node)} {node.unrendered_hooks}".lower())
    ]
