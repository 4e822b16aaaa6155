"""Runs Python functions and commands on this machine or an HPC cluster, as a `concurrent.futures.Executor`."""

from ._errors import BlockyardError, EngineLost, RemoteTraceback
from ._executor import Executor
from ._future import CommandResult, Future
from ._shared import Shared

__all__ = ["BlockyardError", "CommandResult", "EngineLost", "Executor", "Future", "RemoteTraceback", "Shared"]

for _name in __all__:
    globals()[_name].__module__ = __name__
