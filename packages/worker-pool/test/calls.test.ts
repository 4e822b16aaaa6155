import { readFileSync } from "node:fs";
import { join } from "node:path";
import { type Code, decodePayload, decodeThrown } from "@blockyard/core/protocol";
import { buildSync } from "esbuild";
import { expect, test } from "vitest";
import { isAlive, writeFiles } from "../../../tests/helpers.js";
import { ScriptedCoordinator } from "./scripted-coordinator.js";

const { start } = ScriptedCoordinator;

function stage(dir: string, entry: string, exportName: string): Code {
  const path = join(dir, "staged", `${entry.replaceAll("/", "-")}.mjs`);
  const entryPoints = [join(dir, entry)];
  const format = { bundle: true, format: "esm", platform: "node", sourcemap: "inline", packages: "external" } as const;
  buildSync({ entryPoints, outfile: path, ...format });
  return { type: "module", path, exportName, resolveFrom: join(dir, entry, "..") };
}

test("values of every kind come back as they were, whether logged in a batch or not", async () => {
  const c = await start();
  const small = [undefined, null, true, -0, Number.NaN, 1.5, "", "é\ud800", 10n, "x".repeat(300)];
  const values = [...small, new Map([[1, new Date(5)]]), new Float64Array([1, 2]), "y".repeat(100_000), 7];
  for (const source of ["(x) => x", "async (x) => x", "(x) => ({ then: (resolve) => resolve(x) })"]) {
    const echo = c.define(source);
    expect(await c.summary(c.submit(values.map((value) => echo(value))))).toEqual(values);
  }
});

test.each([
  ["function add(a, b) { return a + b } // sum"],
  ["add(a, b) { return a + b }"],
  ["async add(a, b) { return a + b }"],
  ['(a, b) => { const add = __name((x, y) => x + y, "add"); return add(a, b) }'],
  ['(a, b) => require("./add.cjs")(a, b)'],
  ['async (a, b) => (await import("adder")).default(a, b)'],
])("a function may be written as %s", async (source) => {
  const add = "module.exports = (a, b) => a + b";
  const c = await start({ files: { "add.cjs": add, "node_modules/adder/index.js": add } });
  const result = await c.run(c.define(source)(1, 2));
  expect(result).toEqual({ attempt: expect.any(Number), ms: expect.any(Number), value: 3 });
});

test("a call that cannot work says why, and fails alone", async () => {
  const c = await start();
  const cases = [
    ["() => factor * 2", "CAPTURED_VARIABLE", /`factor`.*`load`/],
    ["async () => { total = 1 }", "CAPTURED_VARIABLE", /`total`/],
    ["function () { [native code] }", "LOAD_FAILED", /bound or built in/],
    ["() => ({ f() {} })", "TASK_FAILED", /cannot be sent back/],
    ["() => new Promise(() => {})", "TASK_FAILED", /can never settle/],
    ["() => { throw 'plain' }", "TASK_FAILED", /^plain$/],
    ["() => new Promise(() => setTimeout(() => { throw new Error('late') }))", "TASK_FAILED", /Nothing caught.*late/],
    ["() => process.exit(3)", "WORKER_CRASHED", /exited with code 3/],
    ["() => process.exit(0)", "WORKER_CRASHED", /exited with code 0/],
    ["() => process.kill(process.pid, 'SIGKILL')", "WORKER_CRASHED", /killed by SIGKILL/],
  ] as const;
  const fine = c.define("() => require('fs').readFileSync(0, 'utf8') + 'fine'");
  for (const [source, code, message] of cases) {
    const ids = c.submit([fine(), c.define(source)(), fine()]);
    expect(await c.summary(ids), source).toEqual(["fine", code, "fine"]);
    expect((await c.result(ids[1])).failure?.message).toMatch(message);
  }
});

test("what a finished call left behind cannot fail the next", async () => {
  const c = await start();
  const leave = c.define(`(how) => { setTimeout(function again() {
    if (!globalThis.next) return setTimeout(again);
    globalThis.fired = true;
    if (how === "exit") process.exit(1);
    if (how === "throw") throw new Error("stray");
    Promise.reject(new Error("floating"));
  }) }`);
  const wait = c.define(`async () => { globalThis.next = true;
    do await new Promise((resolve) => setTimeout(resolve, 5)); while (!globalThis.fired); return "unharmed" }`);
  for (const how of ["exit", "throw", "reject"]) {
    const ids = c.submit([{ name: "careless", work: leave(how) }, wait()]);
    expect(await c.summary(ids)).toEqual([undefined, "unharmed"]);
  }
  expect(c.notices).toEqual(Array(3).fill(expect.stringContaining('"careless" left work behind')));
});

test("each call's console output is its own, as is that of its children", async () => {
  const c = await start();
  const say = c.define(`(i) => {
    if (i % 3 === 1) { console.log("out", i); console.error("err", i) }
    if (i === 5) require("child_process").execSync("echo child", { stdio: "inherit" });
    if (i === 6) process.stdout.write("z".repeat(500000));
  }`);
  const results = await Promise.all(c.submit([0, 1, 2, 3, 4, 5, 6, 8].map((i) => say(i))).map((id) => c.result(id)));
  const [none, said] = [undefined, (stdout: string, stderr = "") => ({ stdout, stderr })];
  expect(results.map(({ output }) => output)).toEqual([
    ...[none, said("out 1\n", "err 1\n"), none, none, said("out 4\n", "err 4\n")],
    ...[said("child\n"), said("z".repeat(500_000)), none],
  ]);
});

test.each(["() => {", "async () => { await null;"])(
  "what %s writes on the next tick is still its own",
  async (opening) => {
    const c = await start();
    const late = c.define(`${opening}
    process.nextTick(() => {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
      console.log("late");
    });
  }`);
    expect((await c.run(late())).output?.stdout).toBe("late\n");
  },
);

test.each([
  "JSON.stringify = JSON.parse = () => 'fake'",
  "Object.defineProperty(Object.prototype, 'toJSON', { value: () => 'fake' })",
])("a worker still answers after a call has done %s", async (patch) => {
  const c = await start();
  const call = c.define(`(n) => { if (n === 1) ${patch}; return n }`);
  expect([(await c.run(call(1))).value, (await c.run(call(2))).value]).toEqual([1, 2]);
});

test("surroundings apply to a call and not to the next", async () => {
  const c = await start();
  const look = c.define(`() => { console.log("hello"); const { BLOCKYARD_TASK, BLOCKYARD_ATTEMPT, seed } = process.env;
    const seen = [process.cwd(), BLOCKYARD_TASK, BLOCKYARD_ATTEMPT, seed]; process.chdir("/"); return seen }`);
  const surroundings = { cwd: "in/here", env: { seed: "007" }, stdout: "logs/out" };
  const ids = c.submit([{ name: "fit", number: 2, work: { ...look(), surroundings } }, look()]);
  expect(await c.summary(ids)).toEqual([
    [join(c.dir, "in/here"), "fit", "2", "007"],
    [c.dir, "job", "1", undefined],
  ]);
  expect(readFileSync(join(c.dir, "logs/out"), "utf8")).toBe("hello\n");
  expect((await c.result(ids[1])).output?.stdout).toBe("hello\n");
});

test.each([
  ['require("child_process").spawn("sleep", ["600"], { detached: true }).pid'],
  ['Number(require("child_process").execSync("sleep 600 >/dev/null 2>&1 & echo $!"))'],
])("a child left by %s is gone before the result", async (start600) => {
  const c = await start();
  const ids = c.submit([c.define(`() => ${start600}`)(), c.define("() => 'next'")()]);
  const [pid, next] = await c.summary(ids);
  expect([typeof pid, isAlive(pid as number), next]).toEqual(["number", false, "next"]);
});

test("a module keeps its state, and its errors point at the TypeScript with their fields", async () => {
  const source = `let calls: number = 0;
export function count(fail: boolean): number {
  if (fail) throw Object.assign(new RangeError("diverged", { cause: new Error("why") }), { code: "E_FIT" });
  return ++calls;
}`;
  const c = await start({ files: { "src/sim.ts": source } });
  const count = c.define(stage(c.dir, "src/sim.ts", "count"));
  const ids = c.submit([count(false), count(true), count(false)]);
  expect(await c.summary(ids)).toEqual([1, "TASK_FAILED", 2]);
  const error = decodeThrown((await c.result(ids[1])).failure?.thrown) as Error;
  expect(error).toBeInstanceOf(RangeError);
  expect(error).toMatchObject({ code: "E_FIT", message: "diverged", cause: { message: "why" } });
  expect(error.stack).toContain(`${c.dir}/src/sim.ts:3:`);
  expect(error.stack).not.toContain("manager.mjs");
});

test.each([
  ["src/use.mjs", 'import addon from "fast-addon"; export const get = () => addon.where;'],
  ["src/use.cjs", 'const addon = require("fast-addon"); exports.get = () => addon.where;'],
])(
  "what %s leaves external is named when missing, and found beside it or in the working directory",
  async (entry, text) => {
    const c = await start({ files: { [entry]: text } });
    const get = c.define(stage(c.dir, entry, "get"));
    const { failure } = await c.run(get());
    expect(failure).toMatchObject({ code: "LOAD_FAILED", message: expect.stringMatching(/fast-addon.*installed/) });
    writeFiles(c.dir, { "src/node_modules/fast-addon/index.js": 'exports.where = "beside"' });
    expect(decodePayload((await c.run(get())).value)).toBe("beside");

    const remote = await start({
      files: { [entry]: text, "node_modules/fast-addon/index.js": 'exports.where = "cwd"' },
    });
    const code = { ...stage(remote.dir, entry, "get"), resolveFrom: "/a/laptop/folder" };
    expect(decodePayload((await remote.run(remote.define(code)())).value)).toBe("cwd");
  },
);

test("a module that throws, exits or lacks the export fails its calls with that cause", async () => {
  const files = { "throws.mjs": "throw new Error('no licence')", "exits.mjs": "process.exit(9)", "empty.mjs": "" };
  const c = await start({ files });
  const failureOf = async (entry: string) => (await c.run(c.define(stage(c.dir, entry, "f"))())).failure;
  expect(await failureOf("throws.mjs")).toMatchObject({
    code: "LOAD_FAILED",
    message: expect.stringMatching(/licence/),
  });
  expect(await failureOf("exits.mjs")).toEqual({ code: "WORKER_CRASHED", message: "The worker exited with code 9" });
  expect((await failureOf("empty.mjs"))?.message).toContain('no function named "f"');
});
