from __future__ import annotations

from typing import Generic, NoReturn, TypeVar

from ._link import FREE, VALUE, Link, frame, to_json

T_co = TypeVar("T_co", covariant=True)


class Shared(Generic[T_co]):
    """Stands for a value that the engine has. It is freed when this and the tasks that use it have gone."""

    __slots__ = ("__weakref__", "_error", "_free", "_id", "_is_supplied", "_link")

    def __init__(self, link: Link, number: int) -> None:
        self._link = link
        self._id = number
        # Made now, since this module may be gone by the time that the interpreter's end drops the handle.
        self._free = frame(FREE, number)
        self._is_supplied = False
        # Of the future that was to supply it.
        self._error: BaseException | None = None

    def _supply(self, pickled: bytes, **details: object) -> None:
        self._is_supplied = True
        self._link.send(frame(VALUE, self._id, to_json(details), pickled))

    def __del__(self) -> None:
        self._link.send(self._free)

    def __repr__(self) -> str:
        return f"<blockyard.Shared {self._id}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("A shared value can only be passed to a task of the pool that shared it")
