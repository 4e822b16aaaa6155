"""Pickles values for the nodes, with references in place of shared values and futures."""

from __future__ import annotations

import concurrent.futures
import io
import marshal
import pickle
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any, Union

import cloudpickle

from ._shared import Shared

PROTOCOL = 5
ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})

Reference = Union[Shared[Any], concurrent.futures.Future[Any]]
REFERENCE_TYPES = (Shared, concurrent.futures.Future)
# The classes that have been pickled here.
_sent_classes: weakref.WeakSet[type] = weakref.WeakSet()


def value(name: str) -> object:
    """A reference is pickled as a call of this. Workers have their own, which gives the value."""
    raise pickle.UnpicklingError(f"The shared value {name} can only be read by a task")


value.__module__ = "_blockyard_shared"
_stand_in = types.ModuleType(value.__module__)
vars(_stand_in)["value"] = value
IS_WORKER = sys.modules.setdefault(value.__module__, _stand_in) is not _stand_in


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    name_of: Callable[[Reference], str]
    on_code: Callable[[types.CodeType], None]

    def reducer_override(self, obj: object) -> object:
        if isinstance(obj, REFERENCE_TYPES):
            return value, (self.name_of(obj),)
        # cloudpickle drops the file's name, which a traceback needs. The nodes have this version of Python.
        if isinstance(obj, types.CodeType):
            return marshal.loads, (marshal.dumps(obj),)
        reduced: object = super().reducer_override(obj)
        if reduced is not NotImplemented and isinstance(obj, type):
            _sent_classes.add(obj)
        elif reduced is not NotImplemented and isinstance(obj, types.FunctionType):
            self.on_code(obj.__code__)
        return reduced


def dumps(obj: object, name_of: Callable[[Reference], str], on_code: Callable[[types.CodeType], None]) -> bytes:
    """`on_code` is told of each function that is sent as code, and not by its name."""
    file = io.BytesIO()
    pickler = _Pickler(file, PROTOCOL)
    pickler.name_of, pickler.on_code = name_of, on_code
    pickler.dump(obj)
    return file.getvalue()


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> object:
        found = super().find_class(module, name)
        if name != "_class_setstate" or not module.startswith("cloudpickle"):
            return found
        # cloudpickle would give the program's own class the methods that came back, which see stale globals.
        return lambda cls, state: cls if cls in _sent_classes else found(cls, state)


def loads(data: bytes) -> object:
    return _Unpickler(io.BytesIO(data)).load() if b"_class_setstate" in data else pickle.loads(data)
