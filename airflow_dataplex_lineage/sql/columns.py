"""Follows each column reference in one statement back to the tables that it could come from."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from sqlglot import exp

from airflow_dataplex_lineage.names import split_table_id
from airflow_dataplex_lineage.sql.dialects import GOOGLESQL, Dialect
from airflow_dataplex_lineage.sql.model import ColumnUse
from airflow_dataplex_lineage.sql.parsing import alias_of, column_path, from_path, name_of, parse
from airflow_dataplex_lineage.sql.table_names import WrittenName, name_key, names_in_code
from airflow_dataplex_lineage.sql.tokens import Cursor
from airflow_dataplex_lineage.sql.usage import WORD, Path, Usage

if TYPE_CHECKING:
    from sqlglot.expressions import Expr as Node

Tables = frozenset[str]
_NONE: Tables = frozenset()
_STATEMENT_STARTS = ("select", "with", "from", "insert", "update", "delete", "merge", "(")
_ESCAPED_NAME = re.compile(r"`[^`\\\s]*+\\[xXuU0-7]")
# A quoted name, or a word that is neither a function's name, a parameter nor a string's prefix.
_NAME_IN_CODE = re.compile(r"`\0*+|(?<![\w@])\w++(?!\s*+\(|')")


class NotUnderstoodError(Exception):
    """The statement was not understood."""


class _Source(NamedTuple):
    """One item of a FROM clause."""

    alias: str
    tables: Tables
    """The tables whose columns show through it under their own names."""
    columns: frozenset[str] | None = None
    """All its columns, where those are known."""
    is_array: bool = False
    short_name: str = ""
    """The ``t`` of a backticked ``p.d.t`` with no alias. Its real alias is the whole path, but ``t.x`` is noted too."""


class _Scope(NamedTuple):
    sources: list[_Source]
    ctes: dict[str, _Source]
    outer: _Scope | None = None
    aliases: frozenset[str] = frozenset()
    """Names from the select list, in the clauses that can see them."""
    is_hidden: bool = False
    """Whether the sources are the neighbours of a subquery in FROM, which most engines do not let it see."""

    def hidden(self) -> _Scope:
        return self._replace(is_hidden=True)

    def all_hidden(self) -> _Scope:
        return self._replace(is_hidden=True, outer=self.outer and self.outer.all_hidden())

    def levels(self) -> Iterator[_Scope]:
        scope: _Scope | None = self
        while scope:
            yield scope
            scope = scope.outer

    def tables(self) -> Tables:
        return _NONE.union(*(source.tables for source in self.sources))


class ColumnFinder:
    """Reads one statement into a :class:`Usage`. Whatever it does not know, it takes to use every column."""

    def __init__(self, usage: Usage, resolve: Callable[[list[str]], list[str]], dialect: Dialect) -> None:
        self._usage = usage
        self._resolve = resolve
        self._dialect = dialect
        self._explained_words: Counter[str] = Counter()
        self._explained_names: Counter[tuple[str, ...]] = Counter()
        self._seen_tables: set[str] = set()
        self._has_pipes = False

    def read(self, cursor: Cursor) -> list[WrittenName]:
        """Read the statement, and return the names in its text that could be tables and are not in its tree."""
        code, text = cursor.source.code, cursor.source.text
        self._has_pipes = code.find("|>", cursor.start, cursor.end) >= 0
        sql = cursor.rest() if cursor.token in _STATEMENT_STARTS else f"SELECT (\n{cursor.rest()}\n)"
        try:
            self._expression(parse(sql, self._dialect.sqlglot_name), _Scope([], {}))
        except Exception:  # On odd input the parser raises errors that are not its own, and builds odd trees.
            raise NotUnderstoodError from None
        # The parser rewrites pipes as nested queries, in which a table's alias is lost.
        if self._has_pipes or _ESCAPED_NAME.search(sql):
            self._usage.note(self._seen_tables, (), ColumnUse.UNSURE)
        # It may also take a column for a keyword, or drop it. So each word is accounted for as often as it stands.
        names = (text[slice(*match.span())] for match in _NAME_IN_CODE.finditer(code, cursor.start, cursor.end))
        self._usage.doubtful_words.update(Counter(WORD.findall(" ".join(names).lower())) - self._explained_words)
        unexplained = []
        for name in names_in_code(cursor):
            self._explained_names[name.key] -= 1
            if self._explained_names[name.key] < 0:
                unexplained.append(name)
        return unexplained

    def _explain(self, *path: str) -> None:
        """Note that one occurrence of a name in the text has been understood."""
        self._explained_words.update(WORD.findall(" ".join(path).lower()))
        self._explained_names[name_key(*path)] += 1

    def _whole(self, tables: Iterable[str]) -> None:
        """Note that every column of these tables is used."""
        self._usage.note(tables, (), ColumnUse.STAR)

    def _expression(self, root: Node, scope: _Scope) -> None:
        stack = [root]  # A chain of a thousand ORs is a tree a thousand deep.
        while stack:
            node = stack.pop()
            if path := _path(node):
                self._reference(path, scope)
                stack += _star_modifiers(node)
            elif isinstance(node, exp.Query):
                self._use_result(node, scope)
            elif isinstance(node, exp.Insert | exp.Update | exp.Delete | exp.Merge):
                self._dml(node, scope)
            elif isinstance(node, exp.Table):  # TABLE or MODEL, as an argument.
                self._whole(self._table(node, scope.all_hidden()).tables)
            else:
                stack += self._inside(node, scope)

    def _inside(self, node: Node, scope: _Scope) -> Iterable[Node]:
        if isinstance(node, exp.Command):
            raise NotUnderstoodError
        if isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count):
            self._whole(scope.tables())
        elif isinstance(node, exp.Alias):
            self._explain(alias_of(node))
        return node.iter_expressions()

    def _use_result(self, query: Node, scope: _Scope) -> None:
        result = self._query(query, scope)
        if not isinstance(query.parent, exp.Exists):
            self._whole(result.tables)

    def _reference(self, path: Path, scope: _Scope, *, surely: bool = False) -> None:
        """Note a use of whatever a path could mean: a row, a table's column, or a column's field."""
        self._explain(*path)
        is_star = path[-1] == "*"
        path = path[:-1] if is_star else path
        sources = [source for level in scope.levels() for source in level.sources]
        named = [source for source in sources if source.alias == path[0]]
        if not named and "." in path[0]:  # No alias is spelt so. Perhaps the backticks enclose a whole path.
            path = tuple(".".join(path).split("."))
            named = [source for source in sources if source.alias == path[0]]
        named += [source for source in sources if source.short_name == path[0]]
        for index, source in enumerate(named):
            use = ColumnUse.UNSURE if index else ColumnUse.NAMED if path[1:] else ColumnUse.STAR
            self._usage.note(source.tables, path[1:], use)
        # A table's name may follow its schema and database.
        for position in () if named else range(1, min(len(path) - (not is_star), 3)):
            for source in sources:
                if path[position] in (source.alias, source.short_name):
                    self._usage.note(source.tables, path[position + 1 :], ColumnUse.UNSURE)
        self._unqualified(path, scope, in_doubt=bool(named) or path[0] in scope.aliases, surely=surely)

    def _unqualified(self, path: Path, scope: _Scope, *, in_doubt: bool, surely: bool) -> None:
        has_a_holder = False
        for level in scope.levels():
            if level.is_hidden and has_a_holder:
                continue
            holders = [s for s in level.sources if not s.is_array and (s.columns is None or path[0] in s.columns)]
            is_sure = surely or (len(holders) == 1 and not in_doubt and not has_a_holder)
            for source in holders:
                self._usage.note(source.tables, path, ColumnUse.NAMED if is_sure else ColumnUse.UNSURE)
            if surely or any(source.columns is not None for source in holders):
                return
            has_a_holder = has_a_holder or bool(holders)

    def _with(self, node: Node, scope: _Scope) -> _Scope:
        clause = node.args.get("with_")
        if not clause:
            return scope
        scope = scope._replace(ctes=dict(scope.ctes))
        if clause.args.get("recursive"):
            scope.ctes.update((self._cte_key(cte.args["alias"].this), _Source("", _NONE)) for cte in clause.expressions)
        for cte in clause.expressions:
            result = self._aliased(cte, self._query(cte.this, scope.all_hidden()))
            if clause.args.get("recursive"):  # An earlier one may have read it, unseen.
                self._whole(result.tables)
            scope.ctes[self._cte_key(cte.args["alias"].this)] = result
        return scope

    def _query(self, node: Node, outer: _Scope) -> _Source:
        """Read a query. The tables in its result are those whose columns it passes on by a star."""
        if isinstance(node, exp.Select):
            return self._select(node, self._with(node, outer))
        if isinstance(node, exp.SetOperation):
            return self._set_operation(node, self._with(node, outer))
        if isinstance(node, exp.Subquery):
            outer = self._with(node, outer)
            result = self._query(node.this, outer)
            scope = _Scope([result], outer.ctes, outer)
            self._clauses(node, scope, "this", "alias", "with", "joins", "pivots")
            if _is_ordered_by_position(node):
                self._whole(result.tables)
            return result
        self._expression(node, outer)
        return _Source("", _NONE)

    def _set_operation(self, node: Node, outer: _Scope) -> _Source:
        arms, stack = [], [node]
        while stack:  # Hundreds of arms make a deep tree too.
            arm = stack.pop()
            if isinstance(arm, exp.SetOperation) and (arm is node or not arm.args.get("with_")):
                stack += [arm.expression, arm.this]
                self._clauses(arm, _Scope([_Source("", _NONE)], outer.ctes, outer), "this", "expression", "with")
            else:
                arms.append(self._query(arm, outer))
        for result in arms:  # Columns are matched by position, and may be compared.
            self._whole(result.tables)
        return _Source("", _NONE, None if node.args.get("by_name") else arms[0].columns)

    def _select(self, node: exp.Select, outer: _Scope) -> _Source:
        scope = _Scope([], outer.ctes, outer)
        if clause := node.args.get("from_"):
            self._from(clause.this, scope)
        self._joins(node, scope)
        passed: set[str] = set()
        for item in node.expressions:
            passed |= self._select_item(item, scope)
        aliases = frozenset(alias_of(item).lower() for item in node.expressions if isinstance(item, exp.Alias))
        late = ("group", "having", "qualify", "order")
        self._clauses(node, scope, "expressions", "from", "joins", "with", *late)
        for clause in filter(None, map(node.args.get, late)):
            self._expression(clause, scope._replace(aliases=aliases))
        # Here every column counts, named or not. AS STRUCT and AS VALUE make one value of them.
        if any(map(node.args.get, ("distinct", "kind", "group", "into"))) or _is_ordered_by_position(node):
            self._whole(passed)
        is_open = node.args.get("kind") or any(item.is_star for item in node.expressions)
        columns = None if is_open else aliases | {path[-1] for path in map(_path, node.expressions) if path}
        return _Source("", frozenset(passed), columns)

    def _select_item(self, item: Node, scope: _Scope) -> Tables:
        path = ("*",) if isinstance(item, exp.Star) else _path(item)
        sources = scope.sources
        if path and path[-1] == "*" and len(path) == 2:
            sources = [source for source in sources if source.alias == path[0]]
        if not path or path[-1] != "*" or len(path) > 2 or not sources:
            self._expression(item, scope)
            return _NONE
        self._explain(*path)
        star = item if isinstance(item, exp.Star) else item.this
        own = _Scope(sources, scope.ctes)
        for excepted in star.args.get("except_") or ():
            self._reference(_path(excepted) or ("",), own)
        for replaced in star.args.get("replace") or ():
            self._reference((replaced.alias.lower(),), own)
            self._expression(replaced.this, scope)
        if star.args.get("rename"):
            self._whole(own.tables())
        return own.tables()

    def _clauses(self, node: Node, scope: _Scope, *but: str) -> None:
        for child in node.iter_expressions():
            if (child.arg_key or "").rstrip("_") not in but:
                self._expression(child, scope)

    def _joins(self, node: Node, scope: _Scope) -> None:
        for join in node.args.get("joins") or ():
            self._from(join.this, scope)
            if join.method:  # NATURAL
                self._whole(scope.tables())
            for column in join.args.get("using") or ():
                self._reference((column.name.lower(),), scope, surely=True)
            self._clauses(join, scope, "this", "using")

    def _from(self, node: Node, scope: _Scope) -> None:
        """Add a FROM item, and whatever is joined to it inside brackets, to the scope."""
        first = len(scope.sources)
        if isinstance(node, exp.Subquery) and not isinstance(node.this, exp.Select | exp.SetOperation):
            added = self._from_apart(node.this, scope)
            self._clauses(node, scope, "this", "alias", "joins", "pivots")
            if node.alias:
                scope.sources.append(self._aliased(node, _Source("", added.tables())))
        elif isinstance(node, exp.Table) or from_path(node):
            scope.sources.append(self._table(node, scope))
        elif isinstance(node, exp.Subquery):
            scope.sources.append(self._aliased(node, self._query(node, scope.hidden())))
        else:
            self._clauses(node, scope, "alias", "joins", "pivots")
            scope.sources.append(self._aliased(node, _Source("", _NONE, is_array=isinstance(node, exp.Unnest))))
        for pivot in node.args.get("pivots") or ():  # It groups by every column that it does not name.
            own = _Scope(scope.sources[first:], scope.ctes, scope.outer)
            self._whole(own.tables())
            self._expression(pivot, own)
            # A pivot ends the life of the aliases before it.
            scope.sources[first:] = [source._replace(alias="", short_name=source.alias) for source in own.sources]
            scope.sources.append(_Source(alias_of(pivot).lower(), _NONE))
        self._joins(node, scope)

    def _from_apart(self, node: Node, scope: _Scope) -> _Scope:
        """Add FROM items that cannot see the earlier ones, and return a scope of the new items alone."""
        added = _Scope([], scope.ctes, scope._replace(sources=list(scope.sources), is_hidden=True))
        self._from(node, added)
        scope.sources.extend(added.sources)
        return added

    def _table(self, node: Node, scope: _Scope, *, is_read: bool = True) -> _Source:
        """Read a table, a CTE, a table function, or a path to an array."""
        parts = from_path(node)
        if not parts:  # A table function.
            self._clauses(node, scope.hidden(), "alias", "joins", "pivots", "db", "catalog")
            return self._aliased(node, _Source("", _NONE))
        self._clauses(node, scope, "this", "expressions", "alias", "joins", "pivots", "db", "catalog")
        path = [self._spelling(part) for part in parts]
        lowered = tuple(part.lower() for part in path)
        # The parser's rewriting of pipes moves CTEs and aliases, so there a name is taken in each way.
        if len(path) == 1 and is_read and (cte := scope.ctes.get(self._cte_key(parts[0]))):
            if not self._has_pipes:
                self._explain(*path)
            return self._aliased(node, cte._replace(alias=lowered[0]))
        if len(path) > 1 and self._dialect is GOOGLESQL:
            if self._starts_with_a_visible_name(lowered, scope) and not self._has_pipes:
                self._reference(lowered, scope)
                return self._aliased(node, _Source(lowered[-1], _NONE, is_array=True))
            # It may still start with a struct column, of a table whose columns we do not know.
            self._unqualified(lowered, scope, in_doubt=True, surely=False)
            if self._has_pipes and self._starts_with_a_visible_name(lowered, scope):
                return self._aliased(node, _Source(lowered[-1], _NONE, is_array=True))
        self._explain(*path)
        tables = self._resolve(split_table_id(".".join(path)) if self._dialect is GOOGLESQL else path)
        self._seen_tables.update(tables)
        (self._usage.tables if is_read else self._usage.written).update(tables)
        short_name = lowered[-1].rpartition(".")[2] if "." in lowered[-1] else ""
        return self._aliased(node, _Source(lowered[-1], frozenset(tables), short_name=short_name))

    @staticmethod
    def _starts_with_a_visible_name(path: Path, scope: _Scope) -> bool:
        """Tell whether a path in FROM starts with an alias or a column, which GoogleSQL prefers to a dataset."""
        sources = (source for level in scope.levels() if not level.is_hidden for source in level.sources)
        return any(source.alias == path[0] or path[0] in (source.columns or ()) for source in sources)

    def _cte_key(self, identifier: Node) -> str:
        return name_of(identifier).lower() if self._dialect is GOOGLESQL else self._spelling(identifier)

    def _spelling(self, identifier: Node) -> str:
        return self._dialect.fold_name(name_of(identifier), quoted=bool(identifier.args.get("quoted")))

    def _aliased(self, node: Node, source: _Source) -> _Source:
        alias = alias_of(node)
        columns = [name_of(column) for column in node.args["alias"].columns] if node.args.get("alias") else []
        if isinstance(node, exp.Unnest) and columns and not alias:  # GoogleSQL's alias of an array's element.
            alias, columns = columns[0], []
        for name in (alias, *columns):
            self._explain(name)
        if columns:  # They rename by position.
            self._whole(source.tables)
            source = source._replace(columns=None)
        return source._replace(alias=alias.lower(), short_name="") if alias else source

    def _dml(self, node: Node, outer: _Scope) -> None:
        outer = self._with(node, outer)
        scope = _Scope([], outer.ctes, outer)
        table = node.this.this if isinstance(node.this, exp.Schema) else node.this
        if isinstance(node, exp.Delete) and not table:  # GoogleSQL lets FROM be left out.
            table = next(iter(node.args.get("tables") or ()), None)
        if not isinstance(table, exp.Table):  # DML on an array, inside an UPDATE.
            raise NotUnderstoodError
        target = self._table(table, scope, is_read=False)
        own = _Scope([target], outer.ctes)
        if isinstance(node, exp.Insert):
            self._insert(node.this.expressions if isinstance(node.this, exp.Schema) else [], own)
            if node.expression:
                self._expression(node.expression, outer)
            on_conflict = own._replace(sources=[target, target._replace(alias="excluded")])
            self._clauses(node, on_conflict, "this", "expression", "with")
            return
        self._usage.tables.update(target.tables)
        scope.sources.append(target)
        clause, using = node.args.get("from_"), node.args.get("using") or []
        for item in [clause.this] if clause else using if isinstance(using, list) else [using]:
            self._from_apart(item, scope)
        self._joins(node, scope)
        self._assign(node, own, scope)
        for when in node.args["whens"].expressions if isinstance(node, exp.Merge) else ():
            self._when(when, own, scope)
        self._clauses(node, scope, "this", "tables", "from", "using", "with", "whens", "expressions", "joins")

    def _insert(self, columns: list[Node], target: _Scope) -> None:
        if not columns:  # Values go in by position.
            self._whole(target.tables())
        for column in columns:
            self._reference((column.name.lower(),), target)

    def _assign(self, update: Node, target: _Scope, scope: _Scope) -> None:
        for assignment in update.expressions:
            if isinstance(assignment, exp.EQ):
                self._expression(assignment.this, target if _path(assignment.this) else scope)
                self._expression(assignment.expression, scope)
            else:
                self._expression(assignment, scope)

    def _when(self, when: Node, target: _Scope, scope: _Scope) -> None:
        self._clauses(when, scope, "then")
        action = when.args["then"]
        if isinstance(action, exp.Insert):
            self._insert(action.this.expressions if isinstance(action.this, exp.Tuple) else [], target)
            if not action.expression:  # INSERT ROW
                self._whole(scope.tables())
            self._clauses(action, scope, "this")
        elif isinstance(action, exp.Update):
            self._assign(action, target, scope)
            self._clauses(action, scope, "expressions")


def _path(node: Node) -> Path | None:
    parts = column_path(node)
    return tuple(name_of(part).lower() for part in parts) if parts else None


def _star_modifiers(node: Node) -> list[Node]:
    return list(node.this.iter_expressions()) if isinstance(node.this, exp.Star) else []


def _is_ordered_by_position(node: Node) -> bool:
    order = node.args.get("order")
    keys = [key.this for key in order.expressions] if order else []
    return any(key.find(exp.Column) is None or key.name.lower() == "all" for key in keys)
