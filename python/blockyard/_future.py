from __future__ import annotations

import concurrent.futures
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from ._session import Session
    from ._shared import Shared

T = TypeVar("T")


@dataclass(frozen=True)
class CommandResult:
    """Each stream holds up to 1 MiB. One that was longer, or was sent to a file, is whole in the file beside it."""

    stdout: str
    stderr: str
    exit_code: int
    signal: str | None = None
    stdout_file: str | None = None
    stderr_file: str | None = None


class Future(concurrent.futures.Future[T]):
    """A task. Only the engine knows whether it has started, so `cancel` and `running` ask."""

    _session: Session
    _id: int
    # What it refers to, until it has ended.
    _uses: Sequence[Shared[object]] = ()

    def cancel(self) -> bool:
        """Cancels the task unless it is running or has ended."""
        if not self.done() and self._session.ask_about("cancel", self._id):
            return super().cancel()
        return self.cancelled()

    def stop(self) -> bool:
        """Cancels the task even if it is running, and returns once its processes have gone."""
        if not self.done() and self._session.ask_about("stop", self._id):
            return super().cancel()
        return self.cancelled()

    def running(self) -> bool:
        return not self.done() and self._session.ask_about("running", self._id)

    def result(self, timeout: float | None = None) -> T:
        try:
            return super().result(timeout)
        except BaseException:
            self._session.unseen_failures.pop(self._id, None)
            raise

    def exception(self, timeout: float | None = None) -> BaseException | None:
        error = super().exception(timeout)
        self._session.unseen_failures.pop(self._id, None)
        return error
