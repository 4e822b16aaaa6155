"""Gives the engine what many tasks have in common: functions, modules, shared values and the results of futures."""

from __future__ import annotations

import concurrent.futures
import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import BuiltinFunctionType, CodeType, FunctionType
from typing import Any, NoReturn

from . import _pickling
from ._code import Snapshot, names_in
from ._digest import digest
from ._errors import BlockyardError
from ._link import Link, to_json
from ._modules import Modules
from ._pickling import Reference
from ._shared import Shared

_MOST_FUNCTIONS = 64
_MOST_FUNCTION_BYTES = 2**26


@dataclass
class Pickled:
    data: bytes
    references: list[Reference]
    # One for each reference.
    uses: list[Shared[object]]


@dataclass
class _Sent:
    shared: Shared[object]
    # By the version of the modules.
    digests: dict[int, str] = field(default_factory=dict)


@dataclass
class Function:
    """A function as it was at one moment."""

    name: str
    # Tells apart the functions of one name.
    origin: str
    pickled: Pickled
    sent: _Sent
    snapshot: Snapshot
    # The last that was made for it, and what of.
    form: tuple[object, object, bytes] = (None, None, b"")


class Values:
    def __init__(self, link: Link, most_bytes: int, is_resumable: bool) -> None:
        self._link = link
        self._most_bytes = most_bytes
        self._is_resumable = is_resumable
        self._ids = itertools.count(1)
        self._lock = threading.RLock()
        self._modules = Modules()
        self._sent_modules: tuple[int, Shared[object]] | None = None
        self._unchanged: weakref.WeakKeyDictionary[object, Function] = weakref.WeakKeyDictionary()
        # By their pickles, oldest first.
        self._sent: dict[bytes, _Sent] = {}
        # Each lasts as long as a task needs it.
        self.results: weakref.WeakValueDictionary[object, Shared[object]] = weakref.WeakValueDictionary()

    def share(self, value: object) -> Shared[Any]:
        shared = self._new()
        self.supply(shared, value)
        return shared

    def supply(self, shared: Shared[object], value: object, data: bytes | None = None) -> None:
        data = data or self.checked(_pickling.dumps(value, _refuse_reference, self._on_code), "The shared value")
        shared._supply(data, digest=self.digest(value, Pickled(data, [], [])) if self._is_resumable else None)

    def pickle(self, value: object, what: str) -> Pickled:
        found: dict[Reference, Shared[object]] = {}

        def name_of(reference: Reference) -> str:
            return str(found.setdefault(reference, self._shared_for(reference))._id)

        data = self.checked(_pickling.dumps(value, name_of, self._on_code), what)
        return Pickled(data, list(found), list(found.values()))

    def checked(self, data: bytes, what: str) -> bytes:
        if len(data) <= self._most_bytes:
            return data
        problem = f"{what} would take {len(data) >> 20} MiB, and the limit is {self._most_bytes >> 20} MiB"
        raise BlockyardError(f"{problem}. Pass a file's path instead", code="PAYLOAD_TOO_LARGE")

    def function(self, fn: Callable[..., object], named_after: object = None) -> Function:
        may_last = isinstance(fn, (FunctionType, BuiltinFunctionType, type))
        known = self._unchanged.get(fn) if may_last else None
        if known and known.snapshot.holds(fn):
            return known
        if not callable(fn):
            remedy = "Pass the function and then its arguments, as in submit(fn, a, b). For a command, use `run`"
            raise TypeError(f"'{type(fn).__name__}' object is not callable. {remedy}")
        snapshot = Snapshot(fn)
        name, origin = _name_of(named_after or fn)
        pickled = self.pickle(fn, f"{name}, with the variables that it uses,")
        with self._lock:
            function = Function(name, origin, pickled, self._send_function(pickled.data), snapshot)
        if may_last and snapshot.is_complete:
            self._unchanged[fn] = function
        elif known:
            self._unchanged.pop(fn, None)
        return function

    def modules(self) -> Shared[object]:
        sent = self._sent_modules
        if sent and sent[0] == self._modules.version and self._modules.is_current():
            return sent[1]
        with self._lock:
            self._modules.refresh()
            if not self._sent_modules or self._sent_modules[0] != self._modules.version:
                shared = self._new()
                shared._supply(to_json([source._asdict() for source in self._modules.all()]), modules=True)
                self._sent_modules = self._modules.version, shared
            return self._sent_modules[1]

    def digest(self, value: object, pickled: Pickled) -> str:
        self.modules()
        return digest(value, pickled.data, self._modules, pickled.references)

    def digest_of_function(self, fn: object, function: Function) -> str:
        digests, version = function.sent.digests, self._modules.version
        return digests.get(version) or digests.setdefault(version, self.digest(fn, function.pickled))

    def _new(self) -> Shared[object]:
        return Shared(self._link, next(self._ids))

    def _on_code(self, code: CodeType) -> None:
        if imported := names_in(code, "IMPORT_NAME"):
            with self._lock:
                self._modules.add(filter(None, imported))

    def _send_function(self, data: bytes) -> _Sent:
        sent = self._sent.pop(data, None)
        if not sent:
            sent = _Sent(self._new())
            sent.shared._supply(data)
            while len(self._sent) >= _MOST_FUNCTIONS or sum(map(len, self._sent)) > _MOST_FUNCTION_BYTES:
                del self._sent[next(iter(self._sent))]
        self._sent[data] = sent
        return sent

    def _shared_for(self, reference: Reference) -> Shared[object]:
        if isinstance(reference, Shared):
            if reference._link is not self._link:
                raise ValueError("This value was shared by another pool. Share it with this one")
            return reference
        with self._lock:
            if shared := self.results.get(reference):
                return shared
            shared = self.results[reference] = self._new()
        # A future keeps its callbacks for good, so this one must not keep the value.
        reference.add_done_callback(functools.partial(self._on_done, weakref.ref(shared)))
        return shared

    def _on_done(self, wanted: Callable[[], Shared[object] | None], future: concurrent.futures.Future[object]) -> None:
        shared = wanted()
        if not shared or shared._is_supplied:
            return
        if future.cancelled():
            return shared._supply(b"", cancelled=True)
        error = future.exception()
        if error is None:
            try:
                return self.supply(shared, future.result())
            except Exception as unsendable:
                error = unsendable
        shared._error = error
        shared._supply(b"", failed=type(error).__name__)


def _refuse_reference(reference: Reference) -> NoReturn:
    raise TypeError("A shared value cannot hold a future or another shared value. Pass each to the task by itself")


def _name_of(fn: object) -> Sequence[str]:
    while isinstance(fn, functools.partial):
        fn = fn.func
    name = str(getattr(fn, "__name__", type(fn).__name__))
    code = getattr(fn, "__code__", None)
    return name.strip("<>") or "function", f"{code.co_filename}:{code.co_firstlineno}" if code else ""
