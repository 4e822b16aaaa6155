import os
import time
from pathlib import Path

TWO_WORKERS = {"local": {"workers": {"cores_per_worker": 0.5, "max_workers_per_node": 2}}}


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)


class Gate:
    """A function that notes its call, and returns once the gate is open."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def __call__(self, name):
        (self.folder / f"started-{name}").write_text(str(os.getpid()))
        until((self.folder / "open").exists)
        return name

    def started(self):
        return sorted(path.name.partition("-")[2] for path in self.folder.glob("started-*"))

    def fill(self, pool):
        """Takes both workers."""
        futures = [pool.submit(self, name) for name in "ab"]
        until(lambda: self.started() == ["a", "b"])
        return futures

    def open(self):
        (self.folder / "open").touch()


def processes_in(folder):
    """Engines, managers and workers all have their working directory there."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if os.readlink(entry / "cwd") == str(folder):
                found.append((int(entry.name), (entry / "cmdline").read_text()))
        except OSError:
            pass
    return found
