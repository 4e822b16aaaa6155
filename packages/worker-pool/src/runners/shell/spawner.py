"""Takes the place of a warm shell's launcher, to start bare programs without the cost of a fork.

It is sent and answers what `driver.ts` describes, and declines all but `p` and `n`. It needs only Python 3.8.
"""

from __future__ import annotations

import os
import select
import signal
import sys
import time
from collections.abc import Iterable, Iterator

ANSWERS, REQUESTS, ERRORS = 29, 30, 31
DIVIDER = os.fsencode(sys.argv[1]) * 2
ORPHANS = os.open(sys.argv[2], os.O_RDONLY)
MOST_ORPHAN_CHARACTERS, ALL_DIVIDED, DECLINED = map(int, sys.argv[3:])


class Spawner:
    def __init__(self) -> None:
        # Python may have added a locale to `os.environ`.
        with open("/proc/self/environ", "rb") as file:
            self.variables = dict(entry.split(b"=", 1) for entry in file.read().split(b"\0") if b"=" in entry)
        self.program = b""
        self.arguments: list[bytes] = []
        self.unread = b""

    def fields(self) -> Iterator[bytes]:
        while True:
            field, end, rest = self.unread.partition(b"\0")
            if end:
                self.unread = rest
                yield field
            elif more := os.read(REQUESTS, 2**16):
                self.unread += more
            else:
                return

    def take(self, field: bytes) -> int | None:
        """Gives a status if the field ends a request, or is declined."""
        letter, value = field[:1], field[1:]
        if letter == b"a":
            self.arguments.append(value)
        elif letter == b"g":
            name, _, self.variables[name] = value.partition(b"=")
        elif letter == b"t":
            self.program = value
        elif letter in (b"p", b"n"):
            return self.run()
        elif field not in (b"", b"w"):
            return DECLINED
        return None

    def find(self) -> bytes:
        """Empty if it is in doubt. Unlike bash, posix_spawnp would pass over a program that fails to start."""
        for folder in self.variables.get(b"PATH", b"").split(b":"):
            # Bash expands a tilde, and has its own default for no PATH at all.
            if not folder or folder.startswith(b"~"):
                break
            path = os.path.join(folder, self.program)
            if os.access(path, os.X_OK) and not os.path.isdir(path):
                return path
        return b""

    def run(self) -> int:
        words, self.arguments = [self.program, *self.arguments], []
        path = self.variables[b"_"] = self.program if b"/" in self.program else self.find()
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        try:
            pid = os.posix_spawn(path, words, self.variables, setpgroup=0, setsigdef=ignored_by_python)
        except (OSError, ValueError):
            # Bash says why, or runs a script that has no #! line.
            return DECLINED
        status = os.waitpid(pid, 0)[1]
        os.set_blocking(1, True)
        os.set_blocking(2, True)
        return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)

    def run_batch(self, fields: Iterable[bytes]) -> int:
        until = int(self.arguments.pop())
        before = orphans()
        began = microseconds()
        for status in map(self.take, fields):
            if status is None:
                continue
            ended = microseconds()
            if status != 0 or ended >= until or not before or orphans() != before:
                return status
            os.write(2, DIVIDER + b"\n")
            os.write(1, b"%s%d %d\n" % (DIVIDER, began, ended))
            began = microseconds()
            if self.unread or select.select([REQUESTS], [], [], 0)[0]:
                break
        return ALL_DIVIDED

    def serve(self) -> None:
        os.write(ANSWERS, b"0 0\n")
        fields = self.fields()
        for field in fields:
            is_batch = field.startswith(b"b")
            status = self.run_batch([next(fields) for _ in range(int(field[1:]))]) if is_batch else self.take(field)
            if status is not None:
                os.write(ANSWERS, b"%d 0\n" % status)
            if status == DECLINED:
                # The rest of the request must not run. The manager ends this process.
                while os.read(REQUESTS, 2**16):
                    pass
                return


def orphans() -> bytes:
    """Empty if the list has gone, or is too long."""
    try:
        children = os.pread(ORPHANS, MOST_ORPHAN_CHARACTERS + 1, 0)
    except OSError:
        return b""
    return children if len(children) <= MOST_ORPHAN_CHARACTERS else b""


def microseconds() -> int:
    return time.time_ns() // 1000


os.dup2(ERRORS, 2)
for descriptor in (ANSWERS, REQUESTS, ERRORS):
    os.set_inheritable(descriptor, False)
# A scheduler's warning may reach every process. A task inherits no handler, but would inherit its being ignored.
for warning in (signal.SIGUSR1, signal.SIGUSR2):
    if signal.getsignal(warning) != signal.SIG_IGN:
        signal.signal(warning, lambda *_: None)
Spawner().serve()
