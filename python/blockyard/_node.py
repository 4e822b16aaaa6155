"""Finds Node.js, and the engine that it is to run."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from ._errors import BlockyardError

_OLDEST = (20, 19)
_REMEDY = (
    "Blockyard needs Node.js 20.19 or later. None of these needs root: `module load nodejs`, "
    "`conda install -c conda-forge nodejs`, or unpack it from https://nodejs.org/en/download and add its bin to PATH"
)


def find_node() -> str:
    # A notebook's kernel often runs in an environment that was never activated.
    places = (None, os.path.dirname(sys.executable))
    problem = "There is no `node` on the PATH"
    for node in filter(None, (shutil.which("node", path=place) for place in places)):
        said = subprocess.run([node, "--version"], stdin=subprocess.DEVNULL, capture_output=True, text=True)
        version = re.match(r"v(\d+)\.(\d+)", said.stdout)
        if version and (int(version[1]), int(version[2])) >= _OLDEST:
            return os.path.abspath(node)
        problem = f"{node} is {said.stdout.strip()}" if version else f"{node} does not run ({said.stderr.strip()})"
    raise BlockyardError(f"{problem}. {_REMEDY}", code="COMMAND_NOT_FOUND")


def command_for(program: str) -> list[str]:
    package = Path(__file__).resolve().parent
    # An editable install uses the clone's own build.
    for path in (package / "engine" / program, package.parent.parent / "dist" / program):
        if path.is_file():
            return [find_node(), str(path)]
    remedy = "Install it with `pip install .` in a clone, or run `npm run setup` there"
    raise BlockyardError(f"The blockyard package in {package} has no engine. {remedy}", code="COMMAND_NOT_FOUND")
