import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { runCli, tempDir, writeFiles } from "./helpers.js";
import { startIn } from "./library-yards.js";
import { PYTHON, testWithPython } from "./python.js";

const CHEM = `
from dataclasses import dataclass
from lib.units import HARTREE

@dataclass
class Energy:
    total: float
    charges: tuple

def energy(name: str, charge: int = 0):
    if name == "bad":
        raise ValueError("no such molecule")
    return Energy(HARTREE * (charge + 1), (charge,) * 2)

def kind(value):
    return type(value).__name__

def table():
    return {n: Energy(n, ()) for n in range(2000)}
`;
const FILES = { "chem.py": CHEM, "lib/units.py": "HARTREE = 27.5\n" };

function runFile(tasks: object): string {
  const provider = { type: "local", cores_per_node: 2, oversubscribe: true };
  return JSON.stringify({ executors: { here: { provider } }, tasks });
}

async function valuesOf(dir: string): Promise<Record<string, unknown>> {
  const { stdout } = await runCli(["results", "run.json", "--json"], dir);
  const rows = stdout.split("\n").map((line) => JSON.parse(line));
  return Object.fromEntries(rows.map(({ key, value }) => [key, value]));
}

describe("a run file", () => {
  testWithPython("calls Python, passes values whole or as data, and watches the modules", async () => {
    const python = PYTHON;
    const rows = [
      { name: "h2o", charge: "" },
      { name: "oh", charge: "-2" },
      { name: "bad", charge: "0" },
    ];
    const needs = ["table", "energy"];
    const dir = tempDir({
      ...FILES,
      "other/fit.py":
        "def fit(needs):\n  return [type(needs[0]['value'][7]).__name__, needs[1]['value'].charges, needs[2]['value']]",
      "count.mjs": "export default (_, needs) => [Object.keys(needs[0].value).length, needs[1].value.total];",
      "run.json": runFile({
        energy: { call: "./chem.py#energy", python, table: rows },
        table: { call: "./chem.py#table", python },
        json: { run: "echo 1.5", value: "json" },
        fit: { call: "other/fit.py#fit", python, each: "energy", needs: [...needs, "json"] },
        count: { call: "./count.mjs", each: "energy", needs },
        lines: { run: 'grep -c total "$BLOCKYARD_NEEDS"', value: "json", each: "energy", needs },
      }),
    });
    const run = await runCli(["run", "run.json"], dir);
    expect(run.exitCode).toBe(1);
    expect(run.stdout + run.stderr).toContain("ValueError: no such molecule");
    const logs = await runCli(["logs", "run.json", "energy", "--where", "name=bad"], dir);
    expect(logs.stdout + logs.stderr).toContain(`File "${join(dir, "chem.py")}", line 12, in energy`);
    expect(await valuesOf(dir)).toMatchObject({
      "energy[charge=-2,name=oh]": { total: -27.5, charges: [-2, -2] },
      "fit[charge=-2,name=oh]": ["Energy", [-2, -2], 1.5],
      "count[charge=-2,name=oh]": [2000, -27.5],
      "lines[charge=-2,name=oh]": 2,
    });

    writeFiles(dir, { "lib/units.py": "HARTREE = 27.2\n" });
    const plan = await runCli(["plan", "run.json"], dir);
    expect(plan.stdout + plan.stderr).toMatch(/energy.*chem\.py.*changed|chem\.py.*changed/s);
  });

  test.each([
    [{ call: "chem.py#enrgy" }, "chem.py has no function named enrgy. Did you mean chem.py#energy?"],
    [{ call: "chem.py" }, "add the function's name after a #. It defines energy, kind, table"],
    [{ run: "true", python: "python3" }, "is for a `call` of a Python function"],
  ])("refuses %j", async (task, message) => {
    const { stderr, exitCode } = await runCli(
      ["plan", "run.json"],
      tempDir({ ...FILES, "run.json": runFile({ task }) }),
    );
    expect(stderr).toContain(message);
    expect(exitCode).toBe(2);
  });
});

testWithPython("the library loads a Python file, and gives it shared values and other tasks' objects", async () => {
  const read = `import importlib.resources, pkgutil
def read(): return [pkgutil.get_data("pkg", "data").decode(), (importlib.resources.files("pkg") / "data").read_text()]`;
  const dir = tempDir({ ...FILES, "pkg/__init__.py": "", "pkg/data": "1", "pkg/read.py": read });
  const yard = await startIn(dir);
  type Chem = Record<"energy" | "kind", (...args: unknown[]) => unknown>;
  const chem = await yard.load<Chem>(join(dir, "chem.py"), { python: PYTHON });
  const water = chem.energy("h2o", 1);
  expect(await water).toEqual({ total: 55, charges: [1, 1] });
  const kinds = [chem.kind(water), chem.kind(await water), chem.kind(yard.share(new Set([1])))];
  expect(await Promise.all(kinds)).toEqual(["Energy", "dict", "set"]);
  const cause = { name: "ValueError", stack: expect.stringContaining('chem.py", line 12') };
  await expect(chem.energy("bad")).rejects.toMatchObject({ code: "TASK_FAILED", cause });
  expect(await (await yard.load(join(dir, "pkg/read.py"), { python: PYTHON })).read?.()).toEqual(["1", "1"]);
  await expect(chem.kind(/x/)).rejects.toThrow("Python has nothing like a RegExp");
});
