"""Compares ``read_query`` and ``infer_columns`` with Google's analyzer on generated queries.

    python -m tests.analyzer.differential [QUERIES] [FIRST SEED]

A column is in use if the resolved query computes with it or returns it, or if the query is refused without it.
"""

import collections
import functools
import itertools
import re
import sys

from airflow_dataplex_lineage.sql import BigQueryScope, ColumnUse, mentions, read_query
from tests.analyzer.column_types import column_faults, function_faults
from tests.analyzer.googlesql import Analyzer, RejectedError, columns_of, nodes, unwrap
from tests.analyzer.queries import DEFAULT_DATASET, PROJECT, TABLES, Generator, paths_of

SCOPE = BigQueryScope(PROJECT, DEFAULT_DATASET)


def fqn(table):
    return f"bigquery:{PROJECT}.{table}"


def field_paths(fields):
    for field in fields:
        yield (field["name"],)
        yield from ((field["name"], *path) for path in field_paths(field["fields"]))


def without(fields, path):
    return [
        field | {"fields": without(field["fields"], path[1:])} if field["name"] == path[0] else field
        for field in fields
        if (field["name"],) != path
    ]


def resolved_uses(statement):
    """Return the tables that a resolved query scans, and ``(table, path)`` for each column whose value it takes."""
    tables, origins, used, definitions = set(), {}, set(), {}
    for node, parents in nodes(statement):
        kind = node.DESCRIPTOR.name.removeprefix("Resolved").removesuffix("Proto")
        taken = ()
        if kind == "TableScan":
            tables.add(node.table.name)
            origins |= {column.column_id: (node.table.name, column.name) for column in columns_of(node)}
        elif kind == "WithEntry":  # The analyzer gives each CTE of a statement a name of its own.
            definitions[node.with_query_name] = columns_of(node.with_subquery)
        elif kind == "WithRefScan":
            pairs = zip(columns_of(node), definitions[node.with_query_name], strict=True)
            origins |= {column.column_id: source.column_id for column, source in pairs}
        elif kind == "ColumnRef" and not any(node is ref for ref in getattr(parents[-1], "parameter_list", ())):
            is_field = parents[-1].DESCRIPTOR.name == "ResolvedGetStructFieldProto"
            fields = node.column.type.struct_type.field
            used.add((node.column.column_id, (fields[parents[-1].field_idx].field_name,) if is_field else ()))
        elif kind == "OutputColumn":
            taken = [node.column]
        elif kind == "SetOperationItem":
            taken = node.output_column_list
        elif kind == "SubqueryExpr" and node.subquery_type != 2:  # EXISTS takes no value.
            taken = columns_of(unwrap(node.subquery))
        used.update((column.column_id, ()) for column in taken)
    found = set()
    for origin, fields in used:
        while isinstance(origin, int):
            origin = origins.get(origin)
        if origin:
            found.add((origin[0], (origin[1], *fields)))
    return tables, found


class Comparison:
    def __init__(self):
        self.analyzer = Analyzer()
        self.counts = collections.Counter()

    @functools.cache  # noqa: B019
    def catalog(self, table=None, path=None):
        """Return the catalogue, less one column if one is given."""
        tables = TABLES | ({table: without(TABLES[table], path)} if table else {})
        return self.analyzer.catalog({name: (paths_of(name), fields) for name, fields in tables.items()})

    def resolve(self, sql, *missing):
        try:
            return self.analyzer.analyze(sql, self.catalog(*missing))
        except RejectedError:
            return None

    def faults(self, sql, statement):
        """Yield what the analyzer resolves and we call unused."""
        query, words = read_query(sql, SCOPE), set(re.findall(r"\w+", sql.lower()))
        tables, used = resolved_uses(statement)
        self.counts.update({"not fully parsed": not query.parsed, "tables": len(tables)})
        self.counts["tables that only we see"] += len(query.tables - set(map(fqn, tables)))
        for table in sorted(tables):
            if fqn(table) not in query.tables and (query.parsed or not mentions(sql, fqn(table))):
                yield f"the table {table} is missed"
            for path in field_paths(TABLES[table]):
                self.counts["columns"] += 1
                if query.use_of(fqn(table), ".".join(path)) is not ColumnUse.UNUSED:
                    continue
                self.counts["columns called unused"] += 1
                is_taken = any(name == table and other[: len(path)] == path[: len(other)] for name, other in used)
                if is_taken or (path[-1] in words and not self.resolve(sql, table, path)):
                    yield f"{table}.{'.'.join(path)} is called unused"


def main(wanted=20_000, first_seed=0):
    comparison = Comparison()
    counts = comparison.counts
    for fault in function_faults(comparison.analyzer, SCOPE, counts):
        counts["wrong"] += 1
        print(fault)
    for seed in itertools.count(first_seed):
        sql = Generator(seed).statement()
        if not (statement := comparison.resolve(sql)):
            counts["refused by the analyzer"] += 1
            continue
        counts["queries"] += 1
        if faults := [*comparison.faults(sql, statement), *column_faults(sql, statement, SCOPE, TABLES, counts)]:
            counts["wrong"] += 1
            print(f"Seed {seed}: {'; '.join(faults[:3])}: {sql}")
        if counts["queries"] == wanted:
            break
    print(*(f"{name}: {count:,}" for name, count in counts.items()), sep="\n")
    return bool(counts["wrong"])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
