import { join, relative } from "node:path";
import { expect, test } from "vitest";
import { tempDir } from "../../../../tests/helpers.js";
import { bundlePython, modulesOf } from "../../src/bundle/python-modules.js";

function shipped(files: Record<string, string | Uint8Array>, entry = "main.py"): string[] {
  const dir = tempDir(files);
  return modulesOf(bundlePython(join(dir, entry))).map(({ name, file }) => `${name} ${relative(dir, file)}`);
}

test.each([
  "import numpy, a as x",
  "x = 1; import a",
  "def f():\r\n\tif True: from a import b\r\n",
  "from a import *  # it's all",
  "import os, \\\n  a",
  'importlib.import_module("a")',
  "\ufeffimport a",
])("finds the module in %j", (source) => {
  expect(shipped({ "main.py": source, "a.py": "import main", "unused.py": "" })).toEqual(["main main.py", "a a.py"]);
});

test("follows packages, with or without __init__, and relative imports", () => {
  const files = {
    "pkg/__init__.py": "",
    "pkg/sub/__init__.py": "from .deep import (\n  one,  # (first)\n  two,\n)",
    "pkg/sub/my-task.py": "from .. import top\nimport beside\nfrom loose import leaf",
    ...Object.fromEntries(
      ["pkg/top", "pkg/sub/beside", "pkg/sub/deep/two", "loose/leaf"].map((name) => [`${name}.py`, ""]),
    ),
  };
  expect(shipped(files, "pkg/sub/my-task.py")).toEqual([
    "pkg.sub.my-task pkg/sub/my-task.py",
    "pkg pkg/__init__.py",
    "pkg.sub pkg/sub/__init__.py",
    "pkg.top pkg/top.py",
    "beside pkg/sub/beside.py",
    "loose.leaf loose/leaf.py",
    "pkg.sub.deep.two pkg/sub/deep/two.py",
  ]);
});

test("reads a file in the encoding that it names, and refuses what Python would", () => {
  const sourceOf = (bytes: Buffer): string =>
    modulesOf(bundlePython(join(tempDir({ "a.py": bytes }), "a.py")))[0].source;
  expect(sourceOf(Buffer.from("#!/bin/python\n# -*- coding: latin-1 -*-\nx = 'Å'", "latin1"))).toContain("'Å'");
  expect(() => sourceOf(Buffer.from("x = 'Å'", "latin1"))).toThrow("Save it as UTF-8");
  expect(() => sourceOf(Buffer.from("x = 1", "utf16le"))).toThrow("Save it as UTF-8");
});
