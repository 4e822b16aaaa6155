"""One engine, from its start to its end: the requests that await an answer, and the tasks that await a result."""

from __future__ import annotations

import atexit
import concurrent.futures
import contextlib
import getpass
import itertools
import json
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterable
from queue import SimpleQueue
from typing import Any

from ._errors import BlockyardError, EngineLost, RemoteTraceback
from ._future import CommandResult, Future
from ._link import REQUEST, RESULT, Frame, Link, frame, to_json
from ._pickling import loads
from ._values import Values

Message = dict[str, Any]
SshPrompt = Callable[[str], "str | None"]

# A wait that the program did not ask for says so after this long.
_QUIET_SECONDS = 2
_log = logging.getLogger("blockyard")
_live: set[Session] = set()


class Session:
    def __init__(self, options: Message, ssh_prompt: SshPrompt | None) -> None:
        request: Message = {"do": "start", "options": options, "python": sys.executable}
        request["version"] = f"{sys.version_info.major}.{sys.version_info.minor}"
        request["canAsk"] = bool(ssh_prompt) or "ipykernel" in sys.modules or os.isatty(0) or os.isatty(2)
        to_json(request)
        self.link = Link()
        self.ids = itertools.count(1)
        self.pending: dict[int, Future[Any]] = {}
        self.unseen_failures: dict[int, str] = {}
        # Makes the error for whoever submits now.
        self.refusal: Callable[[], Exception] | None = None
        self._ssh_prompt = ssh_prompt
        self._waiting: dict[int, SimpleQueue[Message]] = {}
        self._arrived: SimpleQueue[list[Frame] | None] = SimpleQueue()
        self._starting: SimpleQueue[Message] | None = SimpleQueue()
        # Why there will be no more answers.
        self._gone: str | None = None
        self._closed: Message | None = None
        self._is_ours = True
        self._is_cancelled = False
        self._ended = threading.Event()
        # Callbacks run on the second thread, and may ask what only the first can answer.
        self._deliverer = threading.Thread(target=self._deliver_all, name="blockyard-results", daemon=True)
        threading.Thread(target=self._read, name="blockyard-reader", daemon=True).start()
        self._deliverer.start()
        _live.add(self)
        try:
            self.values = Values(self.link, self.ask(request, self._starting), options.get("run_dir") is not None)
        except BaseException:
            self._closed = {}
            _live.discard(self)
            self.link.hang_up()
            raise
        finally:
            self._starting = None

    def tell(self, request: Message) -> None:
        self.link.send(frame(REQUEST, 0, to_json(request)))

    def ask(self, request: Message, answers: SimpleQueue[Message] | None = None, timeout: float | None = None) -> Any:
        number = next(self.ids)
        self._waiting[number] = answers = answers or SimpleQueue()
        try:
            self.link.send(frame(REQUEST, number, to_json(request)))
            answer = {} if self._gone else answers.get(timeout=timeout)
            # Only the thread that runs a notebook's cell can ask its user.
            while "question" in answer:
                self._reply(answer)
                answer = answers.get()
        finally:
            del self._waiting[number]
        if "error" in answer:
            raise BlockyardError(**answer["error"])
        if "value" not in answer:
            raise self.refusal() if self.refusal else EngineLost(str(self._gone))
        return answer["value"]

    def ask_about(self, action: str, task: int) -> bool:
        with contextlib.suppress(RuntimeError):
            return bool(self.ask({"do": action, "task": task}))
        return False

    def status(self) -> Message:
        try:
            return dict(self.ask({"do": "status"}))
        except RuntimeError:
            if not self._closed:
                raise
            return dict(self._closed["status"])

    def abandon(self, futures: Iterable[Future[Any]]) -> None:
        """Cancels those that have not started, without waiting to hear which. Their failures are of no interest."""
        self.tell({"do": "abandon", "tasks": [future._id for future in futures if not future.done()]})
        for future in futures:
            future.add_done_callback(lambda done: done.cancelled() or done.exception())

    def add(self, future: Future[Any], form: bytes, data: bytes) -> None:
        self.pending[future._id] = future
        self.link.send_task((form, data))
        if self._gone and self.refusal and self.pending.pop(future._id, None):
            raise self.refusal()

    def fail(self, future: Future[Any], error: BaseException) -> None:
        self.unseen_failures[future._id] = f"{type(error).__name__}: {error}"
        future.set_exception(error)

    def close(self, cancel: str | None = None) -> None:
        """`cancel` is "waiting" or "all"."""
        self.refusal = self.refusal or (lambda: RuntimeError("cannot schedule new futures after shutdown"))
        self._is_cancelled |= cancel == "all"
        self.tell({"do": "close", "cancel": cancel})

    def join(self, why: str | None = None) -> None:
        if not self._is_ours or threading.current_thread() is self._deliverer:
            return
        if why and not self._ended.wait(_QUIET_SECONDS) and self.pending:
            _log.warning("blockyard: %s, but %d of its tasks go on. Ctrl-C cancels them", why, len(self.pending))
        self._ended.wait()
        _live.discard(self)
        failures, self.unseen_failures = list(self.unseen_failures.values()), {}
        if failures and not self._is_cancelled:
            message = "blockyard: %d of the tasks failed with nothing reading the result. The first: %s"
            _log.warning(message, len(failures), failures[0])
        if self._closed and (error := self._closed.pop("error", None)):
            raise BlockyardError(**error)

    def finish(self, why: str | None, is_interrupted: bool) -> None:
        """Ends the pool for a program that is leaving it. The engine sees that through even if this is interrupted."""
        try:
            self.close("all" if is_interrupted else None)
            self.join(why)
        except KeyboardInterrupt:
            if not self._is_cancelled:
                self.close("all")
                self.join()
            raise

    def disown(self) -> None:
        self._is_ours = False
        self._gone = "A pool cannot be used in a forked process. Make another there"
        self.refusal = lambda: RuntimeError(self._gone)
        self.link.disown()

    def _read(self) -> None:
        for frames in self.link.batches():
            results = [one for one in frames if one[0] == RESULT]
            if results:
                self._arrived.put(results)
            for _, number, details, _ in [one for one in frames if one[0] != RESULT]:
                self._hear(number, json.loads(details))
            del frames, results
        status = self.link.close()
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        gone = f"Blockyard's engine {how}, so the pool is over. Its jobs end once they have been idle for `lease`"
        if self._closed is None:
            self.refusal = lambda: EngineLost(gone)
        self._gone = gone
        for answers in list(self._waiting.values()):
            answers.put({})
        self._arrived.put(None)

    def _hear(self, request: int, message: Message) -> None:
        if request:
            if answers := self._waiting.get(request):
                answers.put(message)
        elif "notice" in message:
            _log.warning("blockyard: %s", message["notice"])
        elif "closed" in message:
            self._closed = message
        elif starting := self._starting:
            starting.put(message)
        else:
            threading.Thread(target=self._reply, args=(message,), daemon=True).start()

    def _reply(self, message: Message) -> None:
        answer = None
        try:
            prompt = self._ssh_prompt or (input if message["echo"] else getpass.getpass)
            with contextlib.suppress(EOFError):
                answer = prompt(message["question"])
        finally:
            self.tell({"do": "reply", "question": message["id"], "answer": answer})

    def _deliver_all(self) -> None:
        while frames := self._arrived.get():
            for _, number, details, body in frames:
                self._guarded(self._deliver, number, details, body)
            del frames, body
        for number in list(self.pending):
            if future := self.pending.pop(number, None):
                error = self.refusal() if self.refusal else EngineLost(str(self._gone))
                self._guarded(self.fail, future, error)
        self._ended.set()

    def _guarded(self, action: Callable[..., None], *args: object) -> None:
        try:
            action(*args)
        except BaseException:
            _log.exception("blockyard: a future could not be completed, or its callback raised")

    def _deliver(self, number: int, details: bytes, body: bytes) -> None:
        future = self.pending.pop(number, None)
        if future is None:
            return
        uses, future._uses = future._uses, ()
        if details:
            outcome = json.loads(details)
            _print(outcome.get("printed", {}))
            if "cancelled" in outcome:
                concurrent.futures.Future.cancel(future)
                future.set_running_or_notify_cancel()
                return
            if "argument" in outcome:
                errors = [used._error for used in uses if used._id == outcome["argument"] and used._error is not None]
                return self.fail(future, errors[0])
            if "error" in outcome:
                return self.fail(future, _exception_of(outcome, body))
            if "command" in outcome:
                return future.set_result(CommandResult(**outcome["command"]))
        try:
            value = loads(body)
        except BaseException as cause:
            error = BlockyardError(f"The task's result cannot be unpickled here: {cause!r}", code="PAYLOAD_UNREADABLE")
            error.__cause__ = cause
            return self.fail(future, error)
        # Tasks that wait for it get what came, before anything here can change it.
        if self.values.results and (shared := self.values.results.get(future)):
            with contextlib.suppress(Exception):
                self.values.supply(shared, value, body)
        future.set_result(value)


def _print(printed: dict[str, str]) -> None:
    for stream, text in printed.items():
        with contextlib.suppress(Exception):
            print(text, end="", file=getattr(sys, stream), flush=True)


def _exception_of(outcome: Message, thrown: bytes) -> BaseException:
    error: BaseException = BlockyardError(**outcome["error"])
    if "traceback" in outcome:
        # Its class may exist only on the nodes.
        with contextlib.suppress(Exception):
            own = loads(thrown)
            error = own if isinstance(own, BaseException) else error
        error.__cause__ = RemoteTraceback(outcome["traceback"])
    return error


@atexit.register
def _finish_all() -> None:
    # An exception has ended the program, or nobody is left at the prompt to read a result.
    is_interrupted = hasattr(sys, "last_value") or hasattr(sys, "ps1")
    for session in list(_live):
        try:
            session.finish(None if is_interrupted else "the program has ended", is_interrupted)
        except BlockyardError as error:
            _log.error("blockyard: %s", error)


def _disown_all() -> None:
    while _live:
        _live.pop().disown()


os.register_at_fork(after_in_child=_disown_all)
