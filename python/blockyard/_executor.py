from __future__ import annotations

import collections
import concurrent.futures
import itertools
import os
import pickle
import queue
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import TracebackType
from typing import Any, NoReturn, TypeVar, Union

from ._errors import BlockyardError
from ._future import CommandResult, Future
from ._link import CALL, COMMAND, FORM, frame, to_json
from ._pickling import ATOMS, IS_WORKER, PROTOCOL
from ._session import Session, SshPrompt
from ._shared import Shared
from ._values import Function, Pickled

T = TypeVar("T")
PathLike = Union[str, "os.PathLike[str]"]

# `map` asks the engine whether to read on whenever it has sent this much.
_BYTES_BETWEEN_ASKING = 2**24


class _Owner:
    """What a pool and its copies with other options have in common. Once it is dropped, the pool shuts down."""


class Executor(concurrent.futures.Executor):
    """Runs functions and commands, renting blocks as the work needs them. With no `executors`, on this machine."""

    def __init__(
        self,
        executors: Mapping[str, Mapping[str, object]] | PathLike | None = None,
        *,
        limits: Mapping[str, int] | None = None,
        run_dir: PathLike | None = None,
        fresh: bool | None = None,
        work_dir: PathLike | None = None,
        lease: str | float | None = None,
        heartbeat_timeout: str | float | None = None,
        init: str | None = None,
        python: PathLike | None = None,
        ssh_prompt: SshPrompt | None = None,
    ) -> None:
        # A module that makes a pool as it is imported would make one on each worker, and so on without end.
        if IS_WORKER:
            remedy = 'Make the pool under `if __name__ == "__main__":`, or in a file that no task imports'
            raise BlockyardError(f"An Executor was made on a worker. {remedy}", code="INVALID_TASK")
        settings = _given(executors=executors, limits=limits, run_dir=run_dir, fresh=fresh, work_dir=work_dir)
        self._session = Session(settings | _given(lease=lease, heartbeat_timeout=heartbeat_timeout), ssh_prompt)
        self._owner = _Owner()
        weakref.finalize(self._owner, self._session.close).atexit = False
        self._key: str | Callable[..., str] | None = None
        self._options: dict[str, object] = {}
        self._options = self.options(init=init, python=python)._options

    def options(
        self,
        *,
        resources: Mapping[str, object] | None = None,
        executor: str | Sequence[str] | None = None,
        uses: Mapping[str, int] | None = None,
        priority: float | None = None,
        retries: int | None = None,
        checkpoint: bool | Mapping[str, object] | None = None,
        key: str | Callable[..., str] | None = None,
        **others: object,
    ) -> Executor:
        """The same pool, giving these options to the tasks that are submitted through it."""
        added = _given(resources=resources, executor=executor, uses=uses, priority=priority, retries=retries, **others)
        added |= _given(checkpoint=checkpoint)
        if not (key is None or callable(key) or (isinstance(key, str) and key)):
            problem = f"A key is text, or a function from a task's arguments to text, and not {key!r}"
            raise BlockyardError(problem, code="INVALID_TASK")
        other = object.__new__(type(self))
        vars(other).update(vars(self), _key=self._key if key is None else key)
        if added:
            other._options = self._session.ask({"do": "check", "options": self._options | added})
        return other

    def submit(self, fn: Callable[..., T], /, *args: object, **kwargs: object) -> Future[T]:
        """Calls `fn(*args, **kwargs)` on a worker. Futures and shared values among them arrive as their values."""
        future: Future[T] = self._new_future()
        try:
            function = self._session.values.function(fn)
        except Exception as error:
            self._session.fail(future, error)
        else:
            self._call(future, fn, function, args, kwargs)
        return future

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[T]:
        """As `map`, in order. All is submitted at once, or with `buffersize` only that many tasks ahead of the loop."""
        if chunksize < 1 or (buffersize is not None and buffersize < 1):
            raise ValueError("chunksize and buffersize must be at least 1")
        if isinstance(self._key, str) or "stdout" in self._options or "stderr" in self._options:
            problem = "The tasks of a map cannot share one key or output file"
            raise BlockyardError(f"{problem}. Give `key` a function of the items, or use `submit`", code="INVALID_TASK")
        self._check_open()
        deadline = None if timeout is None else time.monotonic() + timeout
        resources = self._options.get("resources")
        # A key, or a list of one value per rank, is that of one item.
        is_chunked = chunksize > 1 and not self._key and not (isinstance(resources, dict) and "processes" in resources)
        items: Iterator[tuple[object, ...]] = zip(*iterables)
        called: Callable[..., object] = _chunked(fn) if is_chunked else fn
        if is_chunked:
            singly = items
            items = iter(lambda: tuple(itertools.islice(singly, chunksize)), ())
        futures = self._submit_each(called, self._session.values.function(called, fn), items, deadline)
        results = _results(self._session, futures, buffersize, deadline)
        next(results)
        return itertools.chain.from_iterable(results) if is_chunked else results

    def run(self, command: str | Sequence[PathLike], *, check: bool = True) -> Future[CommandResult]:
        """Text runs in bash with `-euo pipefail`, and a list with no shell. With `check`, it must exit with 0."""
        future: Future[CommandResult] = self._new_future()
        key = self._key(command) if callable(self._key) else self._key
        details = to_json({"command": command, "check": check, "key": key, "options": self._options})
        self._session.add(future, b"", frame(COMMAND, future._id, details))
        return future

    def share(self, value: T) -> Shared[T]:
        """Copies the value now, to be sent to each node once. A task that is given the handle gets the value."""
        self._check_open()
        return self._session.values.share(value)

    def status(self) -> dict[str, Any]:
        """The counts of `tasks`, why they wait, the `executors`, the `blocks` and the `node_hours` used."""
        return self._session.status()

    def upload(self, *paths: PathLike, executor: str | None = None) -> dict[str, int]:
        """Copies what is new or changed to the SSH hosts. Gives how many `files` and `bytes`, and how many `unchanged`.

        Without paths, it copies what `ssh.upload` names. With no SSH host, it does nothing.
        """
        return self._transfer("upload", paths, executor)

    def download(self, *paths: PathLike, executor: str | None = None) -> dict[str, int]:
        """The way back. Without paths, it copies what `ssh.download` names."""
        return self._transfer("download", paths, executor)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False, stop_running: bool = False) -> None:
        """Releases every block once the tasks have ended. `stop_running` cancels them all, even those that run."""
        self._session.close("all" if stop_running else "waiting" if cancel_futures else None)
        if wait:
            self._session.join()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        why = f"{kind.__name__} has ended the pool's `with` block" if kind else None
        self._session.finish(why, isinstance(error, KeyboardInterrupt))

    def __reduce__(self) -> NoReturn:
        raise TypeError("A pool cannot be sent to a task. Return what the task has found, and submit more from here")

    def _transfer(self, way: str, paths: Sequence[PathLike], executor: str | None) -> dict[str, int]:
        self._check_open()
        transfer = next(self._session.ids)
        try:
            return dict(self._session.ask({"do": way, "transfer": transfer, "paths": paths, "executor": executor}))
        except KeyboardInterrupt:
            self._session.tell({"do": "stop_transfer", "transfer": transfer})
            raise

    def _check_open(self) -> None:
        if self._session.refusal:
            raise self._session.refusal()

    def _new_future(self) -> Future[Any]:
        self._check_open()
        future: Future[Any] = Future()
        future._session = self._session
        future._id = next(self._session.ids)
        return future

    def _submit_each(
        self,
        fn: Callable[..., object],
        function: Function,
        items: Iterable[tuple[object, ...]],
        deadline: float | None,
    ) -> Iterator[Future[Any]]:
        size = 0
        for args in items:
            future = self._new_future()
            size += self._call(future, fn, function, args, {})
            yield future
            if size >= _BYTES_BETWEEN_ASKING:
                size = 0
                try:
                    self._session.ask({"do": "room"}, timeout=_left(deadline))
                except queue.Empty:
                    raise concurrent.futures.TimeoutError from None

    def _call(
        self, future: Future[Any], fn: object, function: Function, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> int:
        """Gives the size of what it has sent."""
        values = self._session.values
        uses, details = function.pickled.uses, b""
        try:
            if not kwargs and ATOMS.issuperset(map(type, args)):
                data, pickled = values.checked(pickle.dumps((args, None), PROTOCOL), "The arguments"), None
            else:
                pickled = values.pickle((args, kwargs), "The arguments")
                data, uses = pickled.data, uses + pickled.uses
            modules = values.modules()
            if uses or self._key:
                future._uses = uses
                more: dict[str, object] = {"uses": [used._id for used in uses]}
                if self._key:
                    more["key"] = self._key(*args, **kwargs) if callable(self._key) else self._key
                    arguments = values.digest((args, kwargs), pickled or Pickled(data, [], []))
                    more["digest"] = values.digest_of_function(fn, function) + arguments
                details = to_json(more)
        except Exception as error:
            self._session.fail(future, error)
            return 0
        options, sent_modules, form = function.form
        if options is not self._options or sent_modules is not modules:
            named = {"name": function.name, "origin": function.origin, "options": self._options}
            form = frame(FORM, 0, to_json({**named, "function": function.sent.shared._id, "modules": modules._id}))
            function.form = self._options, modules, form
        self._session.add(future, form, frame(CALL, future._id, details, data))
        return len(data)


def _given(**settings: object) -> dict[str, object]:
    return {name: value for name, value in settings.items() if value is not None}


def _left(deadline: float | None) -> float | None:
    return None if deadline is None else max(0, deadline - time.monotonic())


def _chunked(fn: Callable[..., object]) -> Callable[..., object]:
    return lambda *chunk: [fn(*args) for args in chunk]


def _results(
    session: Session, futures: Iterator[Future[Any]], ahead: int | None, deadline: float | None
) -> Iterator[Any]:
    """Yields None once it has submitted what it should, and then the results."""
    submitted: collections.deque[Future[Any]] = collections.deque()
    cancels_rest = True
    try:
        submitted.extend(itertools.islice(futures, ahead))
        # The tasks of a map that nobody loops over still run.
        cancels_rest = False
        yield None
        cancels_rest = True
        while submitted:
            if ahead and not session.refusal:
                submitted.extend(itertools.islice(futures, 1))
            ready = [submitted[0].result(_left(deadline))]
            submitted.popleft()
            yield ready.pop()
        # Only a pool that has shut down leaves any, and it says so.
        next(futures, None)
    finally:
        if cancels_rest and submitted:
            session.abandon(submitted)
