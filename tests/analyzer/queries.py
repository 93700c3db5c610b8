"""Generates GoogleSQL queries in which the names of datasets, tables, CTEs, aliases and columns collide.

The generator only tries to be valid. The analyzer decides what each name means, and which queries count.
"""

import random
from typing import NamedTuple

PROJECT, DEFAULT_DATASET = "p", "d"


def _field(name, kind="INT64", *fields, repeated=False):
    return {"name": name, "type": kind, "mode": "REPEATED" if repeated else "NULLABLE", "fields": list(fields)}


_ITEMS = _field("items", "STRUCT", _field("a"), _field("qty"), repeated=True)
_SALES = _field("sales", "STRUCT", _field("k"), _field("customers", "STRUCT", _field("b"), _field("id"), repeated=True))
_S = _field("s", "STRUCT", _field("a"), _field("y"))
TABLES = {
    "d.t": [_field("id"), _field("a"), _field("b"), _field("week"), _ITEMS, _S],
    "d.sales": [_field("id"), _field("k"), _field("t"), _field("customers", "STRUCT", _field("c"), repeated=True)],
    "d.u": [_field("id"), _field("c"), _field("x", "FLOAT64"), _SALES],
    "sales.customers": [_field("id"), _field("b"), _field("email", "STRING"), _field("u")],
    "sales.items": [_field("id"), _field("qty", "NUMERIC"), _field("day", "DATE")],
    "t.items": [_field("id"), _field("a"), _field("e")],
}  # fmt: skip
_ALIASES = ("t", "u", "d", "sales", "items", "customers", "x", "s", "a", "p", "Sales")
_COLUMN_ALIASES = ("a", "b", "id", "n", "m", "t", "sales", "x")


def paths_of(table):
    """List the ways to write a table's name, each as the analyzer splits it."""
    dataset, name = table.split(".")
    paths = [[dataset, name], [PROJECT, dataset, name], [table], [f"{PROJECT}.{table}"], [PROJECT, table]]
    return paths + [[name]] * (dataset == DEFAULT_DATASET)


class _Source(NamedTuple):
    alias: str
    fields: list


class Generator:
    def __init__(self, seed):
        self._random = random.Random(seed)

    def statement(self):
        return self._query(self._pick(1, 1, 2, 2, 3), [], {})[0]

    def _pick(self, *options):
        return self._random.choice(options)

    def _chance(self, share):
        return self._random.random() < share

    def _query(self, depth, outer, ctes):
        """Return a query and its fields."""
        prefix = ""
        if depth and self._chance(0.3):
            ctes, parts = dict(ctes), []
            for name in self._random.sample(_ALIASES[:7], self._pick(1, 1, 2)):
                text, ctes[name] = self._query(depth - 1, [], ctes)
                parts.append(f"{name} AS ({text})")
            prefix = f"WITH {self._pick(*[''] * 9, 'RECURSIVE ')}{', '.join(parts)} "
        text, fields = (self._pipe if self._chance(0.1) else self._select)(depth, outer, ctes)
        if self._chance(0.08):
            operator = self._pick("UNION ALL", "UNION ALL", "UNION ALL BY NAME", "EXCEPT DISTINCT")
            other = text if self._chance(0.6) else self._select(0, outer, ctes)[0]
            text = f"({text}) {operator} ({other}){self._pick('', '', ' ORDER BY 1')}"
        return prefix + text, fields

    def _from(self, depth, outer, ctes):
        text, source = self._item(depth, outer, [], ctes)
        sources = [source]
        for _ in range(self._pick(0, 0, 1, 1, 2)):
            text += self._join(depth, outer, sources, ctes)
        return text, sources

    def _join(self, depth, outer, sources, ctes):
        if self._chance(0.06):
            inner, added = self._from(0, outer, ctes)
            if " JOIN " in inner and ", " not in inner:
                sources += added
                return f" JOIN ({inner}) ON TRUE"
        item, source = self._item(depth, outer, sources, ctes)
        shared = {f["name"] for s in sources for f in s.fields} & {f["name"] for f in source.fields}
        sources.append(source)
        return self._pick(
            f", {item}",
            f" CROSS JOIN {item}",
            f" {self._pick('LEFT', 'INNER', 'FULL')} JOIN {item} ON {self._value(0, outer, sources, ctes)} = 1",
            *(f" LEFT JOIN {item} USING ({name})" for name in sorted(shared)[:1]),
        )

    def _item(self, depth, outer, left, ctes):
        arrays = [found for found in self._paths([*outer, *left]) if found[1]["mode"] == "REPEATED"]
        form = self._pick(
            "table", "table", *["cte"] * 3 * bool(ctes), *["query"] * bool(depth), *["array"] * bool(arrays)
        )
        alias, suffix = "", ""
        if form == "query":
            text, fields = self._query(depth - 1, outer, ctes)
            text = f"({text})"
        elif form == "cte":
            text = alias = self._pick(*ctes)
            fields = ctes[text]
        elif form == "array":
            text, field = self._pick(*arrays)
            alias, fields, suffix = field["name"], field["fields"], self._pick("", "", "", " WITH OFFSET AS o")
            text = self._pick(text, text, f"UNNEST({text})")
        else:
            table = self._pick(*TABLES)
            path = self._pick(*paths_of(table), table.split("."), table.split("."))
            text = ".".join(f"`{part}`" if "." in part or self._chance(0.15) else part for part in path)
            alias, fields = f"`{path[-1]}`" if "." in path[-1] else path[-1], TABLES[table]
        if self._chance(0.5) or any(alias.lower() == source.alias.lower() for source in left):
            alias = self._pick(*_ALIASES, "`p.d.t`", "`sales.customers`")
            text += f"{self._pick(' AS ', ' ')}{alias}"
        return text + suffix, _Source(alias, fields)

    def _paths(self, sources):
        """List the ways to name each column and field."""
        names = [field["name"] for source in sources for field in source.fields]
        found = []
        for source in sources:
            for field in source.fields:
                starts = [f"{source.alias}.{field['name']}"] * bool(source.alias)
                starts += [field["name"]] * (names.count(field["name"]) == 1)
                for start in starts:
                    found.append((start, field))
                    if field["mode"] != "REPEATED":
                        found += [(f"{start}.{inner['name']}", inner) for inner in field["fields"]]
        return found

    def _column(self, sources):
        numbers = [text for text, field in self._paths(sources) if field["type"] in ("INT64", "FLOAT64", "NUMERIC")]
        text = self._pick(*numbers or ["1"])
        return self._pick(
            *[text] * 6, text.upper(), text if "`" in text or text == "1" else f"`{text.replace('.', '`.`')}`"
        )

    def _value(self, depth, outer, sources, ctes):
        visible = [*outer, *sources] if self._chance(0.5) else sources
        column, row = self._column(visible), self._pick(*visible).alias or "1"
        if depth and self._chance(0.3):
            inner = self._query(depth - 1, [*outer, *sources], ctes)[0]
            clause, own = self._from(0, [*outer, *sources], ctes)
            return self._pick(
                f"IF(EXISTS({inner}), 1, 0)",
                f"(SELECT COUNT(*) FROM ({inner}))",
                f"(SELECT MAX({self._column([*visible, *own])}) FROM {clause})",
                f"IF({column} IN (SELECT {self._column(own)} FROM {clause}), 1, 0)",
                f"ARRAY_LENGTH(ARRAY(SELECT AS STRUCT * FROM {clause}))",
            )
        arrays = [(text, f) for text, f in self._paths(visible) if f["mode"] == "REPEATED" and f["fields"]]
        return self._pick(
            *[column] * 6,
            f"{column} + {self._column(visible)}",
            f"COALESCE({column}, {self._column(visible)}, 0)",
            f"CASE WHEN {column} > 0 THEN 1.5 ELSE {self._column(visible)} END",
            f"LENGTH(TO_JSON_STRING({row}))",
            f"STRUCT({column} AS a, 1 AS b).a",
            f"[{column}][OFFSET(0)]",
            f"EXTRACT(WEEK FROM DATE_ADD(CURRENT_DATE, INTERVAL {column} DAY))",
            f"({row}).{column.rpartition('.')[2]}",
            *(f"{text}[SAFE_OFFSET(0)].{field['fields'][0]['name']}" for text, field in arrays[:1]),
        )

    def _select_list(self, depth, outer, sources, ctes):
        items, fields = [], []
        for _ in range(self._pick(1, 1, 2)):
            source, name = self._pick(*sources), self._pick(*_COLUMN_ALIASES)
            star, passed = self._pick(
                ("*", [field for each in sources for field in each.fields]),
                (f"{source.alias}.*" if source.alias else "*", source.fields),
                *[(f"{text}.*", f["fields"]) for text, f in self._paths(sources) if f["fields"]][:1],
            )
            first = passed[0]["name"] if passed else "id"
            text, field = self._pick(*self._paths(sources) or [("1", _field("n"))])
            item, given = self._pick(
                (star, passed),
                (star, passed),
                (f"{star} EXCEPT ({first})", [each for each in passed if each["name"] != first]),
                (f"{star} REPLACE ({self._column(sources)} AS {first})", passed),
                (text, [field]),
                (f"{text} AS {name}", [field | {"name": name}]),
                *[(f"{self._value(depth, outer, sources, ctes)} AS {name}", [_field(name)])] * 3,
                (f"{source.alias or 1} AS {name}", [_field(name, "STRUCT", *source.fields)]),
                (source.alias or "1", [_field(source.alias, "STRUCT", *source.fields)]),
                (f"SUM({self._column(sources)}) OVER (ORDER BY {self._column(sources)}) AS {name}", [_field(name)]),
            )
            items.append(item)
            fields += given
        return ", ".join(items), fields

    def _select(self, depth, outer, ctes):
        clause, sources = self._from(depth, outer, ctes)
        items, fields = self._select_list(depth, outer, sources, ctes)
        late = self._column([*sources, _Source("", fields)])
        tail = f" WHERE {self._value(depth, outer, sources, ctes)} > 0" if self._chance(0.4) else ""
        tail += self._pick(
            *[""] * 8,
            " GROUP BY ALL",
            f" ORDER BY {late} LIMIT 5",
            " ORDER BY 1 LIMIT 5",
            f" QUALIFY RANK() OVER (ORDER BY {late}) = 1",
        )
        return f"SELECT {self._pick(*[''] * 14, 'DISTINCT ', 'AS STRUCT ')}{items} FROM {clause}{tail}", fields

    def _pipe(self, depth, outer, ctes):
        clause, sources = self._from(depth, outer, ctes)
        text = f"FROM {clause}"
        for _ in range(self._pick(1, 2, 3)):
            operator = self._pick("WHERE", "EXTEND", "SELECT", "AS", "JOIN", "AGGREGATE", "ORDER BY")
            value = self._value(depth, outer, sources, ctes)
            if operator == "SELECT":
                argument, fields = self._select_list(depth, outer, sources, ctes)
                sources = [_Source("", fields)]
            elif operator == "AS":
                argument = self._pick(*_ALIASES)
                sources = [_Source(argument, [field for source in sources for field in source.fields])]
            elif operator == "JOIN":
                item, source = self._item(depth, outer, sources, ctes)
                argument, sources = f"{item} ON TRUE", [*sources, source]
            elif operator == "AGGREGATE":
                argument, sources = f"SUM({value}) AS n", [_Source("", [_field("n")])]
            else:
                argument = value + {"WHERE": " > 0", "EXTEND": " AS z", "ORDER BY": ""}[operator]
            text += f" |> {operator} {argument}"
        return text, [field for source in sources for field in source.fields]
