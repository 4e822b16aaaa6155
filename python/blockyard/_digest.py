"""Digests that stay the same from one run of a program to the next, to tell whether a keyed task has changed.

A pickle does not: it holds line numbers, the order of sets, random ids of classes, and which objects were one.
"""

from __future__ import annotations

import copyreg
import hashlib
import marshal
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import NamedTuple

from ._code import MISSING, contents, globals_in, is_sent_by_name, names_in, nested, used_whole
from ._modules import Modules
from ._pickling import ATOMS, REFERENCE_TYPES, Reference

# Later versions record which strings are interned.
_MARSHAL_VERSION = 2
_CODE_FIELDS = ("code", "consts", "names", "varnames", "freevars", "exceptiontable", "argcount", "kwonlyargcount")
_BOOKKEEPING = re.compile(r"__(module|doc|firstlineno|slotnames|dict|weakref|annotat\w+)__|_abc_impl")
_READERS_OF_GLOBALS = frozenset({"globals", "eval", "exec"})
_IMPORTERS = frozenset({"import_module", "__import__"})


class _ModuleName(NamedTuple):
    """Stands for a module of which only some attributes count."""

    name: str


def digest(value: object, pickled: bytes, modules: Modules, references: Sequence[Reference] = ()) -> str:
    """A reference counts by its position. The engine adds the digest of its value, once there is one."""
    try:
        return _Walk(modules, references).of(value).hex()
    except RecursionError:
        return hashlib.sha256(pickled).hexdigest()


class _Walk:
    def __init__(self, modules: Modules, references: Sequence[Reference]) -> None:
        self._modules = modules
        self._positions = {id(reference): position for position, reference in enumerate(references)}
        # Each object is kept, so that no other gets its id.
        self._seen: dict[int, tuple[object, bytes]] = {}
        self._depth = 0

    def of(self, value: object) -> bytes:
        if _is_flat(value):
            return hashlib.sha256(marshal.dumps(value, _MARSHAL_VERSION)).digest()  # type: ignore[arg-type]
        if id(value) not in self._seen:
            self._seen[id(value)] = value, f"cycle {self._depth}".encode()
            self._depth += 1
            parts = [self.of(part) for part in self._parts(value)]
            self._depth -= 1
            self._seen[id(value)] = value, hashlib.sha256(b"".join([b"parts", *parts])).digest()
        return self._seen[id(value)][1]

    def _parts(self, value: object) -> Iterable[object]:
        if type(value) is list or type(value) is tuple:
            return type(value).__name__, *value
        if type(value) is dict or type(value) is MappingProxyType:
            return "dict", list(value), list(value.values())
        if isinstance(value, (set, frozenset)):
            return type(value), sorted(map(self.of, value)), getattr(value, "__dict__", None)
        if isinstance(value, memoryview):
            return "memoryview", value.tobytes()
        if isinstance(value, REFERENCE_TYPES):
            return "reference", self._positions.get(id(value))
        if isinstance(value, CodeType):
            return "code", *(getattr(value, f"co_{field}", None) for field in _CODE_FIELDS)
        if isinstance(value, (staticmethod, classmethod)):
            return type(value), value.__func__
        if isinstance(value, property):
            return "property", value.fget, value.fset, value.fdel
        if isinstance(value, cached_property):
            return "cached_property", value.func
        if isinstance(value, _ModuleName):
            return "module", value.name
        if isinstance(value, ModuleType):
            is_own = self._modules.is_own(value.__name__)
            return ("module", value.__name__, _variables_in(vars(value))) if is_own else ("module", value.__name__)
        if not isinstance(value, (FunctionType, type)):
            return _reduced(value)
        if not self._modules.is_own(value.__module__) and (is_sent_by_name(value) or value.__module__ == "builtins"):
            return "installed", value.__module__, value.__qualname__
        if isinstance(value, type):
            members = {name: member for name, member in vars(value).items() if not _BOOKKEEPING.fullmatch(name)}
            return "class", value.__qualname__, value.__bases__, members
        return self._function(value)

    def _function(self, function: FunctionType) -> Iterable[object]:
        code = function.__code__
        variables = [(name, function.__globals__.get(name, MISSING)) for name in globals_in(code)]
        variables += zip(code.co_freevars, map(contents, function.__closure__ or ()))
        # Of the program's own modules, what the code may take from them counts too.
        attributes = sorted({name for inner in nested(code) for name in inner.co_names})
        entered = set()
        used = []
        for name, one in variables:
            is_own = isinstance(one, ModuleType) and self._modules.is_own(one.__name__)
            if is_own and one not in entered:
                entered.add(one)
                variables += [(attribute, vars(one)[attribute]) for attribute in attributes if attribute in vars(one)]
            used.append(_ModuleName(one.__name__) if is_own and name not in used_whole(code) else one)
        if self._modules.is_own(function.__module__) and _READERS_OF_GLOBALS.intersection(globals_in(code)):
            used.append(_variables_in(function.__globals__))
        sources = self._modules.reached_from(self._imported_by(function, attributes))
        if edited := self._modules.edited.values():
            reached = self._modules.reached_from([function.__module__, *sorted(one.__name__ for one in entered)])
            sources += [source for source in reached if source in edited]
        return "function", code, function.__defaults__, function.__kwdefaults__, vars(function), used, sources

    def _imported_by(self, function: FunctionType, attributes: Sequence[str]) -> Iterable[str]:
        """What it may import as it runs, which this program may never have imported."""
        if _IMPORTERS.intersection(attributes):
            return sorted(self._modules.sources)
        top = str(function.__module__).partition(".")[0]
        siblings = self._modules.sources.get(top, {})
        # The name in a relative import has lost its dots.
        names = names_in(function.__code__, "IMPORT_NAME")
        relative = [top for name in names if not name or any(one.endswith(f".{name}") for one in siblings)]
        return *names, *relative


def _variables_in(scope: dict[str, object]) -> dict[str, object]:
    return {name: scope[name] for name in sorted(scope) if not name.startswith("__")}


def _is_flat(value: object) -> bool:
    if type(value) is list or type(value) is tuple:
        return ATOMS.issuperset(map(type, value))
    return type(value) in ATOMS


def _reduced(value: object) -> Iterable[object]:
    reducer = copyreg.dispatch_table.get(type(value))
    try:
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:
        # A lock or an open file, say. Such a thing is never sent: a node's copy of the module makes its own.
        return "opaque", type(value), list(value) if isinstance(value, _DICT_VIEWS) else None
    if isinstance(reduced, str):
        return "named", type(value), reduced, getattr(value, "__wrapped__", None)
    return "object", *reduced[:3], *(list(items or ()) for items in reduced[3:5])


_EMPTY: dict[None, None] = {}
_DICT_VIEWS = (type(_EMPTY.keys()), type(_EMPTY.values()), type(_EMPTY.items()))
