import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { decodeThrown, type Interpreter, sharedInPickle, toPickle, type Work } from "@blockyard/core/protocol";
import { WHOLE } from "@blockyard/core/resources";
import { pythonFunction, pythonModules, SharedValue } from "@blockyard/runtime";
import { expect } from "vitest";
import { isAlive } from "../../../tests/helpers.js";
import { PYTHON, testWithPython as test } from "../../../tests/python.js";
import { ScriptedCoordinator } from "./scripted-coordinator.js";

const FILE = "/laptop/project/tasks.py";

/** Gives the work of calling a function of the source, which is a file that the node does not have. */
async function start(source: string, own: Interpreter = {}) {
  const c = await ScriptedCoordinator.start();
  const share = (value: SharedValue): SharedValue => {
    c.send({ type: "share", id: value.id, bulk: value.payload });
    return value;
  };
  const module = { name: "tasks", file: FILE, source };
  const modules = share(pythonModules([module]));
  const interpreter = { program: PYTHON, modules, ...own };
  const work = (name: string, args: unknown[], byName = false): Work<"python"> => {
    const callable = share(pythonFunction(module, name, byName));
    return { kind: "python", callable, args: toPickle([args, null]), interpreter, view: true };
  };
  return { c, share, work, call: (name: string, ...args: unknown[]) => work(name, args) };
}

test("values go to Python, and come back as data that was never unpickled", async () => {
  const { c, call } = await start(`
import dataclasses, collections, pathlib
def echo(x): return x
def kinds(*xs): return [type(x).__name__ for x in xs]
@dataclasses.dataclass
class Point:
    x: float
    tags: set
Pair = collections.namedtuple("Pair", "a b")
def made():
    loop = []
    loop.append(loop)
    return [Point(1.5, {"a"}), Pair(1, 2), pathlib.Path("a/b"), b"abc", loop, {1: 2}, list(range(2_000_000))]
`);
  const plain = [null, true, -0, Number.NaN, -Infinity, 1.5, 2 ** 40, -(10n ** 30n), "é😀", { a: [1, { b: "" }] }];
  const values = [...plain, "y".repeat(100_000), 7];
  expect(await c.summary(c.submit(values.map((value) => call("echo", value))))).toEqual(values);
  const others = [call("echo", new Float64Array([1.5, 2])), call("echo", new Date(5)), call("made")];
  expect(await c.summary(c.submit([...others, call("kinds", 1, 1.5, Buffer.of(1), new Set(), new Map())]))).toEqual([
    [1.5, 2],
    "1970-01-01T00:00:00.005000+00:00",
    [
      { x: 1.5, tags: ["a"] },
      { a: 1, b: 2 },
      "a/b",
      "<3 bytes>",
      ["<list, nested too deeply to show>"],
      { 1: 2 },
      "<list of 2000000 items, too large to show>",
    ],
    ["int", "float", "bytes", "set", "dict"],
  ]);
});

test("in a batch, output, an exception and a crash each belong to the call that caused them", async () => {
  const { c, call } = await start(`
import ctypes, os, sys
def act(how):
    if how == "print": print("from Python", end="")
    if how == "c": ctypes.CDLL(None).puts(b"from C")
    if how == "child": os.system("echo from a child >&2")
    if how == "raise": raise ValueError("no " + how)
    if how == "exit": sys.exit(3)
    if how == "crash": ctypes.string_at(0)
    if how == "parent": os.kill(os.getppid(), 9)
    if how == "fork" and os.fork(): os.wait()
    return (x for x in how) if how == "generator" else how
`);
  const acts = ["print", "c", "child", "raise", "exit", "fork", "generator", "crash", "parent"].flatMap((how) => [
    "",
    how,
  ]);
  const ids = c.submit([...acts, "", ""].map((how) => call("act", how)));
  const results = await Promise.all(ids.map((id) => c.result(id)));
  for (const quiet of results.filter((_, index) => !acts[index])) expect(quiet.output ?? quiet.failure).toBeUndefined();
  const of = (how: string) => results[acts.indexOf(how)];
  expect(of("print")?.output).toEqual({ stdout: "from Python", stderr: "" });
  expect(of("c")?.output?.stdout).toBe("from C\n");
  expect(of("child")?.output?.stderr).toBe("from a child\n");
  expect(of("raise")?.failure).toMatchObject({ code: "TASK_FAILED", message: "ValueError: no raise" });
  expect(of("raise")?.failure?.stack).toMatch(
    /^Traceback.*\n {2}File "\/laptop\/project\/tasks.py", line 7, in act\n +if how/,
  );
  expect(decodeThrown(of("raise")?.failure?.thrown)).toMatchObject({ name: "ValueError", message: "no raise" });
  expect(of("exit")?.failure?.message).toBe("SystemExit: 3");
  expect(of("parent")?.failure?.code).toBe("WORKER_CRASHED");
  expect(of("fork")?.failure).toBeUndefined();
  expect(of("generator")?.failure?.message).toMatch(/cannot be pickled.*generator/);
  expect(of("crash")?.failure).toMatchObject({ code: "WORKER_CRASHED", message: "The worker was killed by SIGSEGV" });
  expect(of("crash")?.output?.stderr).toContain(`"${FILE}", line 9 in act`);
  expect(of("crash")?.output?.stderr).not.toContain("blockyard_worker");
});

test("a worker is warm, set up before its imports, and held to time limits", async () => {
  const source = `
import multiprocessing, os, subprocess, time
print("importing")
SEEN = [os.environ.get(name) for name in ("FROM_INIT", "OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES")]
def look(): return [os.getpid(), SEEN, os.getcwd(), os.environ.get("OWN"), os.environ["BLOCKYARD_TASK"]]
def stray(): return subprocess.Popen(["sleep", "100"]).pid
def pool():
    with multiprocessing.get_context("spawn").Pool(1) as workers: return workers.apply(os.path.basename, ["a/b"]), workers.apply(look)[1]
def hang(): time.sleep(100)
`;
  const { c, call } = await start(source, { init: "export FROM_INIT=yes; cd /" });
  const lane = c.lane(0, { gpus: [{ id: "1", shares: WHOLE }] });
  const own = { ...call("look"), surroundings: { cwd: "in/here", env: { OWN: "mine" } } };
  const ids = c.submit([own, call("pool"), call("look")], lane);
  const [first, pooled, second] = (await c.summary(ids)) as unknown[][];
  const seen = ["yes", "1", "1"];
  expect(first).toEqual([expect.any(Number), seen, join(c.dir, "in/here"), "mine", "job"]);
  expect(pooled).toEqual(["b", seen]);
  expect(second).toEqual([first?.[0], seen, c.dir, null, "job"]);
  expect((await c.result(ids[0])).output).toBeUndefined();
  expect(c.notices).toEqual([]);

  const [pid] = await c.summary(c.submit([call("stray")], lane));
  expect(isAlive(pid as number)).toBe(false);
  const late = c.submit([{ work: call("hang"), timeoutMs: 200 }, call("look")], lane);
  expect(await c.summary(late)).toEqual(["TASK_TIMEOUT", expect.any(Array)]);
});

test("what keeps a function from loading is named, with its remedy", async () => {
  const { c, call } = await start("import no_such_package\ndef f(): pass");
  const failureWith = async (own: Interpreter) => {
    const work = call("f");
    return (await c.run({ ...work, interpreter: { ...work.interpreter, ...own } })).failure;
  };
  const missing = await failureWith({});
  expect(missing?.code).toBe("LOAD_FAILED");
  expect(missing?.message).toMatch(/'no_such_package', in \/\S+python\S* \(Python 3\.\d+.*Install it there/);
  expect(missing?.stack).toContain(`"${FILE}", line 1`);
  expect((await failureWith({ version: "3.1" }))?.message).toMatch(/pickled by Python 3\.1, and the worker is \//);
  expect((await failureWith({ program: "python-none" }))?.message).toMatch(/cannot run python-none. Load a Python/);
  expect((await failureWith({ init: "exit 127" }))?.message).toBe("The task's init exited with code 127");
});

test("a function gets the parameters that it names, as it has annotated them", async () => {
  const source = `
from pathlib import Path
from typing import Optional
def f(n: int, x: "float", /, flag: bool, path: Path, text, maybe: Optional[int], later: "int | None" = 5, quiet=True, **rest):
    return repr([n, x, flag, path.name, text, maybe, later, quiet, rest])
def g(n: int, needs=None): return [n, needs]
`;
  const { c, work } = await start(source);
  const row = { n: "1e3", x: 2, flag: "False", path: "a/b", text: "007", maybe: "", later: "", quiet: "no", more: "1" };
  const rows = [{ n: "4", other: "x" }, { n: "4.5" }, { m: "1" }];
  const ids = c.submit([work("f", [row], true), ...rows.map((one) => work("g", [one], true))]);
  const all = "[1000, 2.0, False, 'b', '007', None, 5, False, {'more': '1'}]";
  expect(await c.summary(ids)).toEqual([all, [4, null], "INVALID_TASK", "INVALID_TASK"]);
  expect((await c.result(ids[2])).failure?.message).toMatch(
    /^The parameter n is "4.5", and the function wants a whole/,
  );
  expect((await c.result(ids[3])).failure?.message).toMatch(/takes n, and the task has no such parameter. It has m\./);
});

test("each call has its own copy of a shared value, which outlasts the socket and goes when it is forgotten", async () => {
  const { c, share, call } = await start("def grow(xs):\n  xs.append(0)\n  return len(xs)");
  const value = share(new SharedValue(toPickle(Array.from({ length: 50_000 }, () => 1.5))));
  const work = { ...call("grow", sharedInPickle("xs")), shared: { xs: value } };
  expect(await c.summary(c.submit([work, work, work]))).toEqual([50_001, 50_001, 50_001]);
  c.cut();
  expect((await c.hello(2)).shared).toContain(value.id);
  expect(await c.summary(c.submit([work]))).toEqual([50_001]);

  const folder = `/proc/${c.manager.pid}/fd`;
  const holdsIt = (name: string): boolean => {
    try {
      return (
        readlinkSync(join(folder, name)).endsWith("results (deleted)") &&
        readFileSync(join(folder, name)).equals(value.payload)
      );
    } catch {
      return false;
    }
  };
  expect(readdirSync(folder).filter(holdsIt)).toHaveLength(1);
  c.send({ type: "forget", ids: [value.id] });
  await expect.poll(() => readdirSync(folder).filter(holdsIt)).toEqual([]);
});
