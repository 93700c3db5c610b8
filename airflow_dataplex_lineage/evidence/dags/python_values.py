"""The values that Python code is followed with, and how real objects become them without running any code.

Text, numbers, lists and dictionaries stand for themselves. An unknown value is the text :data:`UNKNOWN`, so that it
leaves a placeholder in any name that is built from it.
"""

from __future__ import annotations

import ast
import contextlib
import enum
import functools
import importlib.machinery
import inspect
import itertools
import linecache
import math
import sys
import sysconfig
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import PurePath
from typing import Any

from airflow_dataplex_lineage.evidence.dags.model import Defaults
from airflow_dataplex_lineage.evidence.dags.placeholders import UNKNOWN

MAX_ALTERNATIVES = 256
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclass(eq=False)
class OneOf:
    """Any of several values, as after an ``if``."""

    values: list[Any]


@dataclass(eq=False)
class Moment:
    """A date that moves with the run: its values for each of the sample dates."""

    values: tuple[Any, ...]


@dataclass(eq=False)
class Library:
    """A module, class or function that is not the user's own, by its dotted name."""

    name: str


@dataclass(eq=False)
class Foreign:
    """An object of a class that is not the user's own, such as a hook or a logger made at the top of a file."""

    real: Any


@dataclass(eq=False)
class Client:
    """A hook, client, connection or cursor of a database or of Cloud Storage."""

    defaults: Defaults


@dataclass(eq=False)
class Method:
    """An attribute that is only understood when it is called."""

    owner: Any
    name: str


@dataclass(eq=False)
class Function:
    """A function of the user's own."""

    node: FunctionNode
    scope: Scope
    arguments: tuple[Any, ...] = ()
    keywords: Mapping[str, Any] = field(default_factory=dict)
    """With ``arguments``, what is already given, as ``self`` is to a method."""
    real: Any = None
    """The function itself, if it has been imported. It knows its defaults."""

    def given(self, /, *arguments: Any, **keywords: Any) -> Function:
        """Return the function with more of its arguments filled in."""
        return Function(self.node, self.scope, (*self.arguments, *arguments), {**self.keywords, **keywords}, self.real)


@dataclass(eq=False)
class Instance:
    """An object, class or module of the user's own."""

    real: Any
    """The object itself or, if it is made in the code that is being followed, its class. May be ``None``."""
    assigned: dict[str, Any] = field(default_factory=dict)
    is_class: bool = False


@dataclass(eq=False)
class Scope:
    """The names that some code can see."""

    names: dict[str, Any]
    parent: Scope | None = None
    real: Mapping[str, Any] = field(default_factory=dict)
    """The globals or closure of an imported function."""

    def find(self, name: str) -> Any:
        """Return a name's value, or raise ``KeyError``."""
        if name in self.names:
            return self.names[name]
        if name in self.real:
            return self.names.setdefault(name, lift(self.real[name]))
        if self.parent is None:
            raise KeyError(name)
        return self.parent.find(name)


def is_unknown(value: Any) -> bool:
    """Tell whether nothing is known of a value."""
    return isinstance(value, str) and value == UNKNOWN


def alternatives(value: Any) -> list[Any]:
    """List what a value may be."""
    return value.values if isinstance(value, OneOf) else [value]


def one_of(values: Iterable[Any]) -> Any:
    """Return a value that may be any of these."""
    flat = (one for value in values for one in alternatives(value))
    distinct = list({one if isinstance(one, str) else id(one): one for one in flat}.values())
    return OneOf(distinct) if len(distinct) > 1 else distinct[0] if distinct else UNKNOWN


def for_each(work: Callable[..., Any], *values: Any) -> Any:
    """Do some work for each combination of what the values may be. Raise ``ValueError`` if there are too many."""
    choices = [alternatives(value) for value in values]
    if math.prod(map(len, choices)) > MAX_ALTERNATIVES:
        raise ValueError("There are too many combinations.")
    return one_of(work(*row) for row in itertools.product(*choices))


def is_users_own(file: object) -> bool:
    """Tell whether a source file is the user's own, and not Python's, an installed package's or this provider's."""
    if not isinstance(file, str) or file.startswith((*_INSTALLED, "<")):
        return False
    return not any(folder in file for folder in ("site-packages", "dist-packages", "/airflow_dataplex_lineage/"))


def is_users_class(cls: type) -> bool:
    """Tell whether a class is defined in the user's own code."""
    module = sys.modules.get(cls.__module__)
    if module is None:  # A DAG file that was run without being registered as a module.
        return True
    return is_users_own(getattr(module, "__file__", None)) or cls.__module__ == "__main__"


def lift(value: Any, depth: int = 0) -> Any:
    """Return what stands for a real object. Containers are copied, so that following code changes nothing."""
    if isinstance(value, enum.Enum) and not isinstance(value, str):
        return Instance(None, {"value": lift(value.value), "name": value.name})
    if value is None or isinstance(value, str | int | float | timedelta | date):
        return value
    if isinstance(value, PurePath):
        return str(value)
    if depth < 12 and isinstance(value, dict | types.MappingProxyType):
        return {key: lift(item, depth + 1) for key, item in value.items()}
    if depth < 12 and isinstance(value, list | tuple | set | frozenset) and not hasattr(value, "_fields"):
        return [lift(item, depth + 1) for item in value]
    return _lift_code(value)


def _lift_code(value: Any) -> Any:
    if isinstance(value, types.ModuleType):
        place = vars(value).get("__file__") or next(iter(vars(value).get("__path__") or ()), None)
        return Instance(value) if is_users_own(place) else Library(value.__name__)
    if isinstance(value, type):
        own = is_users_class(value)
        return Instance(value, is_class=True) if own else Library(f"{value.__module__}.{value.__name__}")
    if function := function_of(value):
        return function
    if is_users_class(type(value)):
        return Instance(value)
    if isinstance(value, types.FunctionType | types.BuiltinFunctionType | types.MethodType):
        return Library(f"{value.__module__}.{value.__qualname__}")
    return Foreign(value)


def function_of(value: Any, *, installed_too: bool = False) -> Function | None:
    """Return what stands for a function, method or partial of the user's own, if its source can be read."""
    if isinstance(value, types.MethodType):
        value = functools.partial(value.__func__, value.__self__)
    if isinstance(value, functools.partial):
        inner = function_of(value.func, installed_too=installed_too)
        return inner and inner.given(*map(lift, value.args), **lift(value.keywords))
    if not isinstance(value, types.FunctionType) or not (installed_too or is_users_own(value.__code__.co_filename)):
        # A decorator from a library, such as `@task` or `@retry`, keeps the function that it wraps.
        inner = inspect.getattr_static(value, "__wrapped__", None) or inspect.getattr_static(value, "function", None)
        return function_of(inner) if isinstance(inner, types.FunctionType) else None
    code = value.__code__
    tree = _parse(tuple(linecache.getlines(code.co_filename, value.__globals__)))
    found = list(_functions_at(tree, code.co_firstlineno, code.co_name))
    if not found:
        return None
    closure = {}
    for name, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It is empty.
            closure[name] = cell.cell_contents
    scope = Scope({}, Scope({}, real=value.__globals__), closure)
    if len(found) == 1:
        return Function(found[0], scope, real=value)
    # Several lambdas on one line cannot be told apart, so all are read.
    body = ast.Tuple([node.body for node in found if isinstance(node, ast.Lambda)], ast.Load())
    return Function(ast.Lambda(found[0].args, body), scope)


@functools.lru_cache(maxsize=64)
def _parse(lines: tuple[str, ...]) -> ast.AST:
    with contextlib.suppress(SyntaxError, ValueError):
        return ast.parse("".join(lines))
    return ast.Pass()


def _functions_at(parent: ast.AST, line: int, name: str) -> Iterator[FunctionNode]:
    """Yield the functions of this name that start at this line, decorators included."""
    for node in ast.iter_child_nodes(parent):
        first = min(getattr(one, "lineno", line) for one in (node, *getattr(node, "decorator_list", ())))
        if first <= line <= getattr(node, "end_lineno", line):
            if isinstance(node, FunctionNode) and first == line and getattr(node, "name", "<lambda>") == name:
                yield node
            yield from _functions_at(node, line, name)


def users_module_file(name: str) -> str | None:
    """Return the file of a module of the user's own, without importing it or its packages."""
    path: list[str] | None = None
    spec = None
    for part in name.split("."):
        spec = importlib.machinery.PathFinder.find_spec(part, path)
        if spec is None:
            return None
        places = spec.submodule_search_locations
        # The locations of a namespace package can be listed only once its parent is imported.
        path = list(getattr(places, "_path", places) or ())
    return spec.origin if spec and is_users_own(spec.origin) else None
