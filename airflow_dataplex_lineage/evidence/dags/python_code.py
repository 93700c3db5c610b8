"""Follows a task's Python code without running it, to learn which texts it builds and where it sends them.

Constants, f-strings, loops over known lists and the user's own helpers are worked out. Both sides of each condition
are taken. Whatever is not understood gives an unknown value, and the texts that went into it are kept, to be searched
for names. :mod:`.python_calls` says what each call into a library means.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import inspect
import operator
import sys
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from airflow_dataplex_lineage.evidence.dags.placeholders import UNKNOWN, is_pattern
from airflow_dataplex_lineage.evidence.dags.python_calls import Calls, compute
from airflow_dataplex_lineage.evidence.dags.python_values import (
    MAX_ALTERNATIVES,
    Function,
    Instance,
    Library,
    Method,
    OneOf,
    Scope,
    alternatives,
    for_each,
    function_of,
    is_unknown,
    lift,
    one_of,
    users_module_file,
)

MAX_STEPS = 50_000
_MAX_CALL_DEPTH = 12
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mod: operator.mod,
    ast.BitOr: operator.or_,
    ast.Div: lambda folder, name: "/".join((folder, name)),  # Paths are followed as text.
}


class _TooLongError(BaseException):
    """Not an ``Exception``, so that it passes the places where a failed step gives an unknown value."""


class Follower:
    """Follows the code of one task. What it finds is gathered in ``calls``."""

    def __init__(self, calls: Calls) -> None:
        self.calls = calls
        calls.follow = self._follow_unseen
        self._steps = 0
        self._stack: list[ast.AST] = []
        self._returned: list[list[Any]] = []
        self._followed: set[ast.AST] = set()
        self._modules: dict[str, Any] = {}
        self._unused: dict[int, Any] = {}

    def call(self, function: Function, arguments: Sequence[Any] = (), keywords: Mapping[str, Any] = {}) -> Any:
        """Follow a call from outside, and return its result. No code makes it raise."""
        with self._within_limits(function.node):
            return self._call_function(function, list(arguments), dict(keywords))
        return UNKNOWN

    def run_file(self, source: str, file: str) -> None:
        """Follow a whole file and every function in it."""
        with contextlib.suppress(SyntaxError, ValueError, RecursionError):
            tree = ast.parse(source)
            with self._within_limits(tree):
                scope = Scope({"__file__": file})
                self._block(tree.body, scope)
                self.calls.keep([value for value in scope.names.values() if not isinstance(value, Instance)])

    @contextlib.contextmanager
    def _within_limits(self, node: ast.AST) -> Iterator[None]:
        try:
            yield
            while self._unused:  # A text that is assigned and never used still names what it names.
                self.calls.keep(self._unused.popitem()[1])
        except (_TooLongError, Exception):
            self.calls.give_up("its Python code is too long or too unusual to follow")
            for tree in {node, *self._followed}:
                self.calls.keep([one.value for one in ast.walk(tree) if isinstance(one, ast.Constant)])

    def _follow_unseen(self, function: Function) -> None:
        """Follow a function that is handed to other code, which may call it with anything."""
        if function.node not in self._followed:
            with self.calls.maybe():
                self.calls.keep(self._call_function(function, [], {}))

    # Statements

    def _block(self, statements: Sequence[ast.AST], scope: Scope) -> None:
        for statement in statements:
            self._value(statement, scope)

    def _branches(self, blocks: Sequence[Sequence[ast.AST]], scope: Scope) -> None:
        """Follow blocks of which any one may run. Afterwards a name may have its value from any of them."""
        before, endings = scope.names, []
        with self.calls.maybe():
            for block in blocks:
                scope.names = dict(before)
                self._block(block, scope)
                endings.append(scope.names)
        names = {name for ending in endings for name in ending}
        scope.names = {name: one_of(ending[name] for ending in endings if name in ending) for name in names}

    def _assign(self, target: ast.AST, value: Any, scope: Scope) -> None:
        if isinstance(target, ast.Name):
            scope.names[target.id] = value
            if isinstance(value, str | list | dict | OneOf):
                self._unused[id(value)] = value
        elif isinstance(target, ast.Tuple | ast.List):
            for at, item in enumerate(target.elts):
                rows = alternatives(value)
                fits = all(isinstance(row, list) and len(row) == len(target.elts) for row in rows)
                self._assign(item, one_of(row[at] for row in rows) if fits else self.calls.keep(value), scope)
        elif isinstance(target, ast.Attribute | ast.Subscript):
            owner = self._value(target.value, scope)
            key = target.attr if isinstance(target, ast.Attribute) else self._value(target.slice, scope)
            store = owner.assigned if isinstance(owner, Instance) else owner
            if isinstance(store, dict) and isinstance(key, str):
                store[key] = one_of([store[key], value]) if key in store and self.calls.is_conditional else value
            else:
                self.calls.keep(value)

    def _on_Assign(self, node: ast.Assign, scope: Scope) -> None:
        value = self._value(node.value, scope)
        for target in node.targets:
            self._assign(target, value, scope)

    def _on_AnnAssign(self, node: ast.AnnAssign | ast.NamedExpr, scope: Scope) -> Any:
        if node.value:
            self._assign(node.target, value := self._value(node.value, scope), scope)
        return value if node.value else None

    _on_NamedExpr = _on_AnnAssign

    def _on_AugAssign(self, node: ast.AugAssign, scope: Scope) -> None:
        self._assign(node.target, self._on_BinOp(ast.BinOp(node.target, node.op, node.value), scope), scope)

    def _on_Expr(self, node: ast.Expr, scope: Scope) -> None:
        if not isinstance(node.value, ast.Constant):  # A docstring is no use of what it names.
            self.calls.keep(self._value(node.value, scope))

    def _on_Return(self, node: ast.Return, scope: Scope) -> None:
        self._returned[-1].append(self._value(node.value, scope) if node.value else None)
        self.calls.may_have_returned |= self.calls.is_conditional

    def _on_Continue(self, node: ast.Continue | ast.Break, scope: Scope) -> None:
        self.calls.may_have_returned = True  # What follows may be passed over, as after an early return.

    _on_Break = _on_Continue

    def _on_Raise(self, node: ast.Raise, scope: Scope) -> None:
        raised = self._value(node.exc, scope) if node.exc else None
        if isinstance(raised, Library):  # A class, which Python calls.
            self.calls.may_skip |= raised.name.endswith("AirflowSkipException")

    def _on_If(self, node: ast.If | ast.While, scope: Scope) -> None:
        self._value(node.test, scope)
        self._branches([node.body, node.orelse], scope)

    _on_While = _on_If

    def _on_Try(self, node: ast.Try, scope: Scope) -> None:
        self._block([*node.body, *node.orelse], scope)
        self._branches([[], *(handler.body for handler in node.handlers)], scope)
        self._block(node.finalbody, scope)

    def _on_Match(self, node: ast.Match, scope: Scope) -> None:
        self.calls.keep(self._value(node.subject, scope))
        self._branches([[], *(case.body for case in node.cases)], scope)

    def _on_For(self, node: ast.For, scope: Scope) -> None:
        for item in self._items(self._value(node.iter, scope)):
            self._assign(node.target, item, scope)
            if is_unknown(item):
                self._branches([node.body, []], scope)
            else:
                self._block(node.body, scope)
        self._block(node.orelse, scope)

    def _on_With(self, node: ast.With, scope: Scope) -> None:
        for item in node.items:
            value = self._value(item.context_expr, scope)
            if item.optional_vars:
                self._assign(item.optional_vars, value, scope)
        self._block(node.body, scope)

    _on_AsyncFor, _on_AsyncWith, _on_TryStar = _on_For, _on_With, _on_Try

    def _on_FunctionDef(self, node: ast.FunctionDef, scope: Scope) -> None:
        scope.names[node.name] = function = Function(node, scope)
        self._block(node.decorator_list, scope)
        if self._stack or node.decorator_list:
            self._unused[id(function)] = function

    _on_AsyncFunctionDef = _on_FunctionDef

    def _on_ClassDef(self, node: ast.ClassDef, scope: Scope) -> None:
        self._block(node.body, body := Scope({}, scope))
        scope.names[node.name] = Instance(None, body.names, is_class=True)

    def _on_Import(self, node: ast.Import, scope: Scope) -> None:
        for alias in node.names:
            first, *rest = alias.name.split(".")
            module = self._module(alias.name)
            for name in reversed(rest) if isinstance(module, Instance) and not alias.asname else ():
                module = Instance(None, {name: module})
            is_whole = alias.asname or isinstance(module, Instance)
            scope.names[alias.asname or first] = module if is_whole else Library(first)

    def _on_ImportFrom(self, node: ast.ImportFrom, scope: Scope) -> None:
        name = node.module or ""
        if node.level:
            package = str(self._on_Name(ast.Name("__package__"), scope)).rsplit(".", node.level - 1)[0]
            name = f"{package}.{name}".strip(".")
        module = self._module(name)
        for alias in node.names:
            if alias.name == "*" and isinstance(module, Instance):
                scope.names |= module.assigned | (lift(dict(vars(module.real))) if module.real else {})
            elif users_module_file(f"{name}.{alias.name}"):
                scope.names[alias.asname or alias.name] = self._module(f"{name}.{alias.name}")
            else:
                scope.names[alias.asname or alias.name] = self._attribute(module, alias.name)

    def _module(self, name: str) -> Any:
        """Return a module. One that is not imported yet is followed, since importing it would run it."""
        if name in sys.modules:
            return lift(sys.modules[name])
        if name not in self._modules:
            self._modules[name] = Library(name)
            if file := users_module_file(name):
                package = name if file.endswith("__init__.py") else name.rpartition(".")[0]
                scope = Scope({"__file__": file, "__package__": package})
                self._modules[name] = module = Instance(None)
                unused = dict(self._unused)
                self._block(ast.parse(Path(file).read_bytes()).body, scope)
                module.assigned, self._unused = scope.names, unused  # Only what is taken from it counts.
        return self._modules[name]

    # Expressions

    def _value(self, node: ast.AST, scope: Scope) -> Any:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise _TooLongError
        if handler := getattr(self, f"_on_{type(node).__name__}", None):
            return handler(node, scope)
        return self.calls.keep([self._value(child, scope) for child in ast.iter_child_nodes(node)])

    def _try(self, work: Callable[..., Any], *values: Any) -> Any:
        try:
            return for_each(work, *values)
        except Exception:
            return self.calls.keep(list(values))

    def _on_Constant(self, node: ast.Constant, scope: Scope) -> Any:
        return node.value

    def _on_Name(self, node: ast.Name, scope: Scope) -> Any:
        try:
            value = scope.find(node.id)
        except KeyError:
            return Library(f"builtins.{node.id}") if hasattr(builtins, node.id) else UNKNOWN
        if not isinstance(value, Function):
            for one in (value, *alternatives(value)):
                self._unused.pop(id(one), None)
        return value

    def _on_JoinedStr(self, node: ast.JoinedStr, scope: Scope) -> Any:
        return self._try(lambda *pieces: "".join(pieces), *(self._value(piece, scope) for piece in node.values))

    def _on_FormattedValue(self, node: ast.FormattedValue, scope: Scope) -> Any:
        form = self._value(node.format_spec, scope) if node.format_spec else ""
        quoted = node.conversion == ord("r")
        return self._try(
            lambda value, form: compute(repr, value) if quoted else compute(format, value, form),
            self._value(node.value, scope),
            form,
        )

    def _on_BinOp(self, node: ast.BinOp, scope: Scope) -> Any:
        left, right = self._value(node.left, scope), self._value(node.right, scope)
        if isinstance(node.op, ast.Add | ast.BitOr) and type(left) is type(right) and isinstance(left, list | dict):
            return left + right if isinstance(left, list) else left | right
        return self._try(lambda left, right: compute(_OPERATORS[type(node.op)], left, right), left, right)

    def _on_UnaryOp(self, node: ast.UnaryOp, scope: Scope) -> Any:
        value = self._value(node.operand, scope)
        return self._try(operator.neg, value) if isinstance(node.op, ast.USub) else UNKNOWN

    def _on_Compare(self, node: ast.Compare, scope: Scope) -> Any:
        self._block([node.left, *node.comparators], scope)
        return UNKNOWN

    def _on_BoolOp(self, node: ast.BoolOp, scope: Scope) -> Any:
        values = [self._value(node.values[0], scope)]
        with self.calls.maybe():
            values += [self._value(one, scope) for one in node.values[1:]]
        return one_of(value for value in values if value is not None)

    def _on_IfExp(self, node: ast.IfExp, scope: Scope) -> Any:
        self._value(node.test, scope)
        with self.calls.maybe():
            return one_of([self._value(node.body, scope), self._value(node.orelse, scope)])

    def _on_List(self, node: ast.List | ast.Tuple | ast.Set, scope: Scope) -> list[Any]:
        items: list[Any] = []
        for item in node.elts:
            is_starred = isinstance(item, ast.Starred)
            value = self._value(item.value if isinstance(item, ast.Starred) else item, scope)
            items += self._items(value) if is_starred else [value]
        return items

    _on_Tuple = _on_Set = _on_List

    def _on_Dict(self, node: ast.Dict, scope: Scope) -> dict[Any, Any]:
        result: dict[Any, Any] = {}
        for key_node, value_node in zip(node.keys, node.values, strict=True):
            key, value = self._value(key_node, scope) if key_node else None, self._value(value_node, scope)
            if key_node is None and isinstance(value, dict):
                result |= value
            else:
                key = key if isinstance(key, str | int) else self.calls.keep(key)
                result[key] = one_of([result[key], value]) if key in result else value
        return result

    def _on_ListComp(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp, scope: Scope) -> list[Any]:
        return [self._value(node.elt, inner) for inner in self._rounds(node.generators, Scope({}, scope))]

    _on_SetComp = _on_GeneratorExp = _on_ListComp

    def _on_DictComp(self, node: ast.DictComp, scope: Scope) -> dict[Any, Any]:
        result: dict[Any, Any] = {}
        for inner in self._rounds(node.generators, Scope({}, scope)):
            result |= self._on_Dict(ast.Dict([node.key], [node.value]), inner)
        return result

    def _rounds(self, generators: Sequence[ast.comprehension], scope: Scope) -> Iterator[Scope]:
        if not generators:
            yield scope
            return
        for item in self._items(self._value(generators[0].iter, scope)):
            self._assign(generators[0].target, item, scope)
            self._block(generators[0].ifs, scope)
            with self.calls.maybe() if generators[0].ifs or is_unknown(item) else contextlib.nullcontext():
                yield from self._rounds(generators[1:], scope)

    def _items(self, value: Any) -> list[Any]:
        items: list[Any] = []
        for one in alternatives(value):
            items += one if isinstance(one, list | dict) and len(one) <= MAX_ALTERNATIVES else [self.calls.keep(one)]
        return items or [UNKNOWN]  # An empty list may have been filled where that was not seen.

    def _on_Subscript(self, node: ast.Subscript, scope: Scope) -> Any:
        owner = self._value(node.value, scope)
        if isinstance(part := node.slice, ast.Slice):
            ends = [end and self._value(end, scope) for end in (part.lower, part.upper, part.step)]
            return self._try(_item, owner, slice(*ends))
        key = self._value(part, scope)
        if isinstance(owner, Library) and owner.name == "os.environ":
            return self.calls.library("os.getenv", [key], {})
        return self._try(_item, owner, key)

    def _on_Lambda(self, node: ast.Lambda, scope: Scope) -> Function:
        return Function(node, scope)

    def _on_Await(self, node: ast.Await, scope: Scope) -> Any:
        return self._value(node.value, scope)

    def _on_Attribute(self, node: ast.Attribute, scope: Scope) -> Any:
        return self._try(lambda owner: self._attribute(owner, node.attr), self._value(node.value, scope))

    def _attribute(self, owner: Any, name: str) -> Any:
        if not isinstance(owner, Instance):
            return self.calls.attribute(owner, name)
        value = owner.assigned.get(name, owner)
        if value is not owner:
            is_method = isinstance(value, Function) and value.node.args.args[:1] and value.real is None
            return value.given(owner) if is_method and value.node.args.args[0].arg in ("self", "cls") else value
        real = inspect.getattr_static(owner.real, name, owner)
        if isinstance(real, types.MemberDescriptorType) or type(real).__name__ == "_tuplegetter":
            real = owner if isinstance(owner.real, type) else real.__get__(owner.real)
        on_class = not isinstance(owner.real, types.ModuleType) and name not in getattr(owner.real, "__dict__", ())
        getter = getattr(real, "fget", None) or (real.func if type(real).__name__ == "cached_property" else None)
        if function := function_of(getter or getattr(real, "__func__", real)):
            if getter:
                return self._call_function(function, [owner], {})
            is_bound = isinstance(real, classmethod) or (
                (on_class or isinstance(owner.real, type)) and not (owner.is_class or isinstance(real, staticmethod))
            )
            return function.given(owner) if is_bound else function
        if real is owner or getter or (isinstance(real, types.FunctionType) and on_class):
            return Method(owner, name)  # Inherited from a library's class.
        return owner.assigned.setdefault(name, lift(real))

    # Calls

    def _on_Call(self, node: ast.Call, scope: Scope) -> Any:
        callee = self._value(node.func, scope)
        arguments = self._on_List(ast.List(node.args), scope)
        keys = [ast.Constant(keyword.arg) if keyword.arg else None for keyword in node.keywords]
        keywords = self._on_Dict(ast.Dict(list(keys), [keyword.value for keyword in node.keywords]), scope)
        if isinstance(callee, Library) and callee.name == "builtins.super":
            return self._parent_of(scope)
        return one_of(self._call(one, arguments, keywords) for one in alternatives(callee))

    def _parent_of(self, scope: Scope) -> Any:
        """Return what ``super()`` gives: the object, seen from the class after the one that is being followed."""
        own, cls = self._on_Name(ast.Name("self"), scope), self._on_Name(ast.Name("__class__"), scope)
        if not (isinstance(own, Instance) and isinstance(cls, Instance) and isinstance(cls.real, type)):
            return UNKNOWN
        return Instance(cls.real.__mro__[1], own.assigned)

    def _call(self, callee: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if isinstance(callee, Function):
            return self._call_function(callee, arguments, keywords)
        if not isinstance(callee, Instance):
            return self.calls.call(callee, arguments, keywords)
        if not callee.is_class:
            return self._call(self._attribute(callee, "__call__"), arguments, keywords)
        made = Instance(callee.real, {**callee.assigned})
        if isinstance(start := self._attribute(made, "__init__"), Function):
            self._call_function(start, arguments, keywords)
        else:  # A dataclass, or a subclass that adds only methods.
            fields = getattr(callee.real, "__match_args__", ())
            made.assigned |= dict(zip(fields, arguments, strict=False)) | keywords
            self.calls.keep(arguments[len(fields) :])
            self._unused[id(made)] = keywords if callee.real is None else None
        return made

    def _call_function(self, function: Function, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        node = function.node
        if self._stack.count(node) > 1 or len(self._stack) > _MAX_CALL_DEPTH:
            self.calls.give_up("its Python code calls itself, or nests too many calls")
            return self.calls.keep([arguments, keywords])
        self._followed.add(node)
        scope = Scope(self._bind(function, [*function.arguments, *arguments], {**function.keywords, **keywords}))
        scope.parent = function.scope
        self._stack.append(node)
        self._returned.append([])
        returned_before = self.calls.may_have_returned
        try:
            if isinstance(node, ast.Lambda):
                return self._value(node.body, scope)
            self._block(node.body, scope)
            return one_of(self._returned[-1])
        finally:
            self.calls.may_have_returned = returned_before
            self._stack.pop()
            self._returned.pop()

    def _bind(self, function: Function, arguments: list[Any], keywords: dict[str, Any]) -> dict[str, Any]:
        signature, real = function.node.args, function.real
        ordered = [one.arg for one in (*signature.posonlyargs, *signature.args)]
        named = [one.arg for one in signature.kwonlyargs]
        if real is not None:
            defaults = lift(list(real.__defaults__ or ()))
            names = lift(real.__kwdefaults__ or {})
        else:
            defaults = [self._value(one, function.scope) for one in signature.defaults]
            pairs = zip(named, signature.kw_defaults, strict=True)
            names = {name: self._value(one, function.scope) for name, one in pairs if one}
        names = dict.fromkeys(ordered + named, UNKNOWN) | dict(zip(ordered[::-1], defaults[::-1], strict=False)) | names
        names |= {name: value for name, value in keywords.items() if name in names}
        names |= dict(zip(ordered, arguments, strict=False))
        if signature.vararg:
            names[signature.vararg.arg] = arguments[len(ordered) :]
        if signature.kwarg:
            names[signature.kwarg.arg] = {name: value for name, value in keywords.items() if name not in names}
        return dict(names)


def _item(owner: Any, key: Any) -> Any:
    if isinstance(owner, str) and is_pattern(owner):
        raise ValueError("Part of a placeholder means nothing.")
    if isinstance(owner, list | dict) and isinstance(key, str) and is_pattern(key):
        return one_of([UNKNOWN, *(owner.values() if isinstance(owner, dict) else owner)])
    return owner.get(key, UNKNOWN) if isinstance(owner, dict) else owner[key]
