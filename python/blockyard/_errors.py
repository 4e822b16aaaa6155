from __future__ import annotations

from concurrent.futures import BrokenExecutor


class BlockyardError(Exception):
    """A failure that is not a function's own exception. `code` says which, and the rest are set where they apply."""

    code: str = "INTERNAL"
    executor: str | None = None
    block: str | None = None
    job_id: str | None = None
    node: str | None = None
    attempts: int | None = None
    exit_code: int | None = None
    signal: str | None = None
    stdout: str | None = None
    stderr: str | None = None
    stdout_file: str | None = None
    stderr_file: str | None = None
    log_path: str | None = None

    def __init__(self, message: str, **details: object) -> None:
        super().__init__(message)
        vars(self).update(details)


class EngineLost(BlockyardError, BrokenExecutor):
    """The process that ran the pool has gone, and the pool with it."""

    code = "ENGINE_LOST"


class RemoteTraceback(Exception):
    """The `__cause__` of a function's exception: its traceback on the node, as text."""
