"""Builds the engine into a wheel. pip runs this."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import types
from importlib import import_module
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class EngineHook(BuildHookInterface):  # type: ignore[type-arg]
    folder: str | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        node = self.find_node()
        env = {**os.environ, "PATH": os.pathsep.join([os.path.dirname(node), *os.get_exec_path()])}
        if not shutil.which("npm", path=env["PATH"]):
            sys.exit(f"Building Blockyard needs npm, and {node} came without it. Install npm, or install a wheel")
        subprocess.run(["npm", "run", "--silent", "setup"], cwd=self.root, env=env, check=True)
        # An editable install uses the clone's own dist/.
        if version != "editable":
            self.folder = tempfile.mkdtemp(prefix="blockyard-engine-")
            subprocess.run([node, "scripts/standalone.mjs", self.folder], cwd=self.root, check=True)
            build_data["force_include"][self.folder] = "blockyard/engine"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self.folder:
            shutil.rmtree(self.folder)

    def find_node(self) -> str:
        # Importing the package itself would need cloudpickle.
        package = sys.modules["_source"] = types.ModuleType("_source")
        package.__path__ = [os.path.join(self.root, "python", "blockyard")]
        try:
            return str(import_module("_source._node").find_node())
        except import_module("_source._errors").BlockyardError as error:
            sys.exit(str(error))
