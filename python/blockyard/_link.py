"""The engine's process, and the frames that pass to and from it. packages/app/src/python/frames.ts is the other end."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import struct
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping
from queue import SimpleQueue

from ._node import command_for

# A frame is its kind, an id and two lengths, then that much JSON and that many bytes.
_HEADER = struct.Struct("<BQII")
REQUEST, FORM, CALL, COMMAND, VALUE, FREE = range(6)
MESSAGE, RESULT = range(2)
_READ_BYTES = 2**18
_JOINED_FRAMES = 512

Frame = tuple[int, int, bytes, bytes]


def frame(kind: int, number: int, details: bytes = b"", body: bytes = b"") -> bytes:
    return b"".join((_HEADER.pack(kind, number, len(details), len(body)), details, body))


def to_json(value: object) -> bytes:
    return json.dumps(value, default=_plain, allow_nan=False).encode()


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return dict(value)
    if callable(as_builtin := getattr(value, "tolist", None)):
        return as_builtin()
    raise TypeError(f"Settings are text, numbers, paths, lists and dicts, and {value!r} is none of these")


class Link:
    def __init__(self) -> None:
        command = command_for("bridge.js")
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(None)
        with theirs:
            theirs.settimeout(None)
            # In a session of its own, the engine hears nothing of Ctrl-C or a notebook's interrupt.
            self.process = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, start_new_session=True
            )
        self._outbox: SimpleQueue[tuple[bytes, bytes] | None] = SimpleQueue()
        # Takes a task's form and its frame. An interrupt cannot cut a frame in half, since another thread writes it.
        self.send_task: Callable[[tuple[bytes, bytes]], None] = self._outbox.put
        self._writer = threading.Thread(target=self._write, name="blockyard-writer", daemon=True)
        self._writer.start()

    def send(self, data: bytes) -> None:
        """Never blocks, and is safe in `__del__`."""
        self._outbox.put((b"", data))

    def batches(self) -> Iterator[list[Frame]]:
        """The frames that have arrived together, until the engine has gone."""
        rest = b""
        with contextlib.suppress(OSError, EOFError):
            while data := self._socket.recv(_READ_BYTES):
                frames, rest = self._split(rest + data)
                yield frames

    def hang_up(self) -> None:
        """The engine takes this for the end of the program."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> int:
        """Gives the engine's exit status."""
        self._outbox.put(None)
        self.hang_up()
        self._writer.join()
        self._socket.close()
        return self.process.wait()

    def disown(self) -> None:
        """In a forked child, whose copy of the socket would hide the parent's death."""
        self._socket.close()

    def _split(self, data: bytes) -> tuple[list[Frame], bytes]:
        frames: list[Frame] = []
        at = 0
        while len(data) - at >= _HEADER.size:
            kind, number, details_size, body_size = _HEADER.unpack_from(data, at)
            start = at + _HEADER.size
            middle = start + details_size
            at = middle + body_size
            if at > len(data):
                data += self._read_exactly(at - len(data))
            frames.append((kind, number, data[start:middle], data[middle:at]))
        return frames, data[at:]

    def _read_exactly(self, size: int) -> bytearray:
        data = bytearray(size)
        unfilled = memoryview(data)
        while unfilled:
            count = self._socket.recv_into(unfilled)
            if count == 0:
                raise EOFError
            unfilled = unfilled[count:]
        return data

    def _write(self) -> None:
        current = b""
        parts: list[bytes] = []
        # The reader finds out why the socket has closed.
        with contextlib.suppress(OSError):
            while item := self._outbox.get():
                form, data = item
                # A form holds for all the tasks that follow it.
                if form and form != current:
                    parts.append(current := form)
                parts.append(data)
                if self._outbox.empty() or len(parts) >= _JOINED_FRAMES or len(data) > _READ_BYTES:
                    self._socket.sendall(b"".join(parts))
                    parts.clear()
                del item, data
