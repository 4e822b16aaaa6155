"""What a function refers to, and whether that has changed."""

from __future__ import annotations

import dis
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from ._pickling import ATOMS
from ._shared import Shared

MISSING = object()
_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_LOADS = (*_GLOBAL_LOADS, *_ATTRIBUTE_LOADS, "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


@lru_cache(maxsize=4096)
def names_in(code: CodeType, *operations: str) -> tuple[str, ...]:
    steps = (step for inner in nested(code) for step in dis.get_instructions(inner))
    return tuple(dict.fromkeys(step.argval for step in steps if step.opname in operations))


def globals_in(code: CodeType) -> tuple[str, ...]:
    return names_in(code, *_GLOBAL_LOADS, "STORE_GLOBAL", "DELETE_GLOBAL")


@lru_cache(maxsize=4096)
def used_whole(code: CodeType) -> frozenset[str]:
    """The names whose values it uses for more than an attribute that it spells out, as in `getattr(model, name)`."""
    steps = [step for inner in nested(code) for step in dis.get_instructions(inner) if step.opname != "EXTENDED_ARG"]
    return frozenset(
        step.argval
        for step, after in zip(steps, steps[1:])
        if step.opname in _LOADS and (after.opname not in _ATTRIBUTE_LOADS or after.argval == "__dict__")
    )


def contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def is_sent_by_name(thing: object) -> bool:
    """Whether a node imports it, so that its pickle is only its name."""
    is_module = isinstance(thing, ModuleType)
    module = getattr(thing, "__name__" if is_module else "__module__", None)
    if not isinstance(module, str) or module == "__main__":
        return False
    if any(f"{module}.".startswith(f"{other}.") for other in cloudpickle.list_registry_pickle_by_value()):
        return False
    found: object = sys.modules.get(module)
    for part in () if is_module else getattr(thing, "__qualname__", "").split("."):
        found = getattr(found, part, None)
    return found is thing


class Snapshot:
    """Tells quickly that a function would pickle as it did. Pickling it anew costs more than the rest of a task."""

    def __init__(self, function: object) -> None:
        # The function itself is None here, so that its snapshot does not keep it alive.
        self._functions: dict[FunctionType | None, tuple[object, ...]] = {}
        self._globals: list[tuple[Callable[[str, object], object], str, object]] = []
        self._cells: list[tuple[CellType, object]] = []
        # False if it refers to something that can change in place, such as a list or an array.
        self.is_complete = self._add(function)
        if isinstance(function, FunctionType) and function in self._functions:
            self._functions[None] = self._functions.pop(function)

    def holds(self, itself: Any) -> bool:
        for other, (code, defaults, keywords) in self._functions.items():
            function = other or itself
            if function.__code__ is not code or function.__defaults__ is not defaults or function.__dict__:
                return False
            if function.__kwdefaults__ is not keywords:
                return False
        for look_up, name, value in self._globals:
            if look_up(name, MISSING) is not value:
                return False
        return not self._cells or all(contents(cell) is value for cell, value in self._cells)

    def _add(self, value: object) -> bool:
        if type(value) in ATOMS or value is MISSING or isinstance(value, Shared):
            return True
        if type(value) is tuple or type(value) is frozenset:
            return all(map(self._add, value))
        if isinstance(value, (FunctionType, BuiltinFunctionType, ModuleType, type)) and is_sent_by_name(value):
            return True
        return isinstance(value, FunctionType) and (value in self._functions or self._add_function(value))

    def _add_function(self, function: FunctionType) -> bool:
        keywords = function.__kwdefaults__
        self._functions[function] = (function.__code__, function.__defaults__, keywords)
        used = [(function.__globals__, name) for name in globals_in(function.__code__)]
        used += [(keywords, name) for name in keywords] if keywords else []
        variables = [(scope.get, name, scope.get(name, MISSING)) for scope, name in used]
        cells = [(cell, contents(cell)) for cell in function.__closure__ or ()]
        self._globals += variables
        self._cells += cells
        values = [function.__defaults__, *(entry[-1] for entry in (*variables, *cells))]
        return not function.__dict__ and all(map(self._add, values))
