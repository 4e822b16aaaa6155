"""The program's own modules, which are sent to the nodes. Installed packages are not."""

from __future__ import annotations

import contextlib
import importlib.machinery
import importlib.util
import os
import re
import struct
import sys
import sysconfig
import tokenize
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

# These go along wherever they are installed, so that a node needs nothing but Python.
_CARRIED = ("cloudpickle", __name__.partition(".")[0])
_STANDARD = tuple({os.path.join(os.path.realpath(sysconfig.get_path(name)), "") for name in ("stdlib", "platstdlib")})
_INSTALLED = re.compile(r"/(site|dist)-packages/")
# Rough, since a name too many only sends a module that is not needed.
_IMPORT = re.compile(r"\bfrom[ \t]+(\w+)[\w.]*[ \t]+import\b|\bimport[ \t]+([\w., \t]+)")


class Source(NamedTuple):
    name: str
    file: str
    source: str


class Modules:
    def __init__(self) -> None:
        # By the name of each top-level module or package, then by its own. One that is installed has none.
        self.sources: dict[str, dict[str, Source]] = {}
        # Goes up whenever there is something else to send.
        self.version = 0
        self._count = 0
        # The text of each whose file was edited between its import and its sending, so that the nodes run other code.
        self.edited: dict[str, str] = {}
        # Of those that are imported here. Reloading a module gives it another spec.
        self._specs: dict[str, object] = {}

    def is_own(self, name: object) -> bool:
        top = str(name).partition(".")[0]
        return top not in _CARRIED and bool(self.sources.get(top))

    def all(self) -> list[Source]:
        return [source for sources in self.sources.values() for source in sources.values()]

    def reached_from(self, names: Iterable[str]) -> list[str]:
        """The text of those that are the program's own, with their packages and all of its own that they import."""
        tops = list(dict.fromkeys(name.partition(".")[0] for name in names if self.is_own(name)))
        for top in tops:
            imported = {name for one in self.sources[top].values() for name in _imports_in(one.source)}
            tops += sorted(filter(self.is_own, imported.difference(tops)))
        return [one.source for top in tops for one in sorted(self.sources[top].values())]

    def is_current(self) -> bool:
        for name, spec in self._specs.items():
            if getattr(sys.modules.get(name), "__spec__", None) is not spec:
                return False
        return len(sys.modules) == self._count

    def refresh(self) -> None:
        """A file that is edited counts once it is imported or reloaded, as it does for this program."""
        loaded = sys.modules.copy()
        self.add(loaded)
        specs = {name: getattr(module, "__spec__", None) for name, module in loaded.items() if self.is_own(name)}
        for name, spec in specs.items():
            sources = self.sources[name.partition(".")[0]]
            source = spec and spec is not self._specs.get(name) and _read(name, spec.origin or "")
            if source and _was_edited(source.file):
                self.edited[name] = source.source
            elif source:
                self.edited.pop(name, None)
            if source and source != sources.get(name):
                sources[name] = source
                self.version += 1
                self.add(_imports_in(source.source))
        self._specs, self._count = specs, len(loaded)

    def add(self, names: Iterable[str]) -> None:
        """Adds these modules and all that they import, even inside a function that has not yet run."""
        waiting = {name.partition(".")[0] for name in names}
        while waiting:
            name = waiting.pop()
            if name in self.sources or (found := _sources_of(name)) is None:
                continue
            self.sources[name] = found
            self.version += bool(found)
            if name not in _CARRIED:
                waiting.update(imported for one in found.values() for imported in _imports_in(one.source))


def _imports_in(source: str) -> Iterator[str]:
    for package, listed in _IMPORT.findall(source):
        yield from [package] if package else re.findall(r"(?:^|,)\s*(\w+)", listed)


def _read(name: str, file: str) -> Source | None:
    # One that cannot be read cannot be imported either, and may never be wanted.
    with contextlib.suppress(OSError, SyntaxError, UnicodeError), tokenize.open(file) as text:
        return Source(name, os.path.abspath(file), text.read()) if file.endswith(".py") else None
    return None


def _was_edited(file: str) -> bool:
    """Since it was last imported, going by the time and size that its cached bytecode records. False without any."""
    with contextlib.suppress(OSError, struct.error), open(importlib.util.cache_from_source(file), "rb") as cached:
        flags, *recorded = struct.unpack("<4xIII", cached.read(16))
        now = os.stat(file)
        return flags == 0 and recorded != [int(now.st_mtime) % 2**32, now.st_size % 2**32]
    return False


def _sources_of(name: str) -> dict[str, Source] | None:
    """None if there is no such module, as yet."""
    try:
        spec = importlib.util.find_spec(name) if name not in ("__main__", "__mp_main__") else None
    except Exception:
        # Anything may be in sys.modules.
        return {}
    if spec is None:
        return None
    folders = list(spec.submodule_search_locations or ())
    places = folders or ([spec.origin] if spec.origin and spec.has_location else [])
    if name not in _CARRIED:
        places = [place for place in places if not _is_installed(os.path.realpath(place))]
    files = [pair for place in places for pair in (_files_in(name, Path(place)) if folders else [(name, Path(place))])]
    # A package with compiled parts has been built for a machine, so it counts as installed.
    if any(file.suffix != ".py" for _, file in files):
        return {}
    sources = {module: source for module, file in files if (source := _read(module, str(file)))}
    # A folder with no __init__.py is a package all the same.
    for module, (_, path, _) in list(sources.items()):
        folder = Path(path).parent.parent if path.endswith("/__init__.py") else Path(path).parent
        while module := module.rpartition(".")[0]:
            sources.setdefault(module, Source(module, str(folder / "__init__.py"), ""))
            folder = folder.parent
    return sources


def _is_installed(path: str) -> bool:
    return path.startswith(_STANDARD) or bool(_INSTALLED.search(path))


def _files_in(package: str, folder: Path, depth: int = 0) -> Iterator[tuple[str, Path]]:
    """`depth` counts the folders with no __init__.py on the way, which may be a large tree of data."""
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: (entry.is_dir(), entry.name))
    except OSError:
        return
    if not any(entry.name == "__init__.py" for entry in entries):
        depth += 1
    for entry in entries:
        stem = entry.name.partition(".")[0]
        name = package if stem == "__init__" else f"{package}.{stem}"
        if not stem.isidentifier() or stem == "__pycache__":
            continue
        if entry.name[len(stem) :] in (".py", *importlib.machinery.EXTENSION_SUFFIXES):
            yield name, Path(entry)
        elif entry.name == stem and entry.is_dir() and (depth < 2 or name in sys.modules):
            yield from _files_in(name, Path(entry), depth)
