import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { decodePayload } from "@blockyard/core/protocol";
import { parseCpuList, WHOLE } from "@blockyard/core/resources";
import { expect, test } from "vitest";
import { isAlive, processesOf, writeFiles } from "../../../tests/helpers.js";
import { signalProcess } from "../src/processes/stop.js";
import { ScriptedCoordinator } from "./scripted-coordinator.js";

const { start } = ScriptedCoordinator;

/** Notes each call in a file, then does as its second argument says. It never yields while it is stuck. */
const STEP = `(i, how) => {
  const fs = require("fs");
  fs.appendFileSync("calls", i + "\\n");
  if (how === "crash") process.kill(process.pid, "SIGKILL");
  if (how === "stick") while (!fs.existsSync("go")) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
  return i;
}`;
const WHO = `() => ({ pid: process.pid, cpus: /Cpus_allowed_list:\\s*(\\S+)/.exec(require("fs").readFileSync("/proc/self/status", "utf8"))[1] })`;

const range = (count: number, from = 0) => Array.from({ length: count }, (_, i) => from + i);
const lines = (c: ScriptedCoordinator, file: string) =>
  existsSync(join(c.dir, file)) ? readFileSync(join(c.dir, file), "utf8").split("\n").slice(0, -1).map(Number) : [];
const whoOf = async (c: ScriptedCoordinator, ...args: Parameters<ScriptedCoordinator["run"]>) =>
  decodePayload((await c.run(...args)).value) as { pid: number; cpus: string };

test("a crash in the middle of a batch costs only its own call, and repeats none", async () => {
  const c = await start();
  const step = c.define(STEP);
  const crashes = [3, 4, 150, 299];
  const ids = c.submit(range(300).map((i) => step(i, crashes.includes(i) && "crash")));
  expect(await c.summary(ids)).toEqual(range(300).map((i) => (crashes.includes(i) ? "WORKER_CRASHED" : i)));
  expect([lines(c, "calls"), c.repeats]).toEqual([range(300), []]);
});

test("a stuck call holds back no finished result, and those behind it can be recalled", async () => {
  const c = await start();
  const [step, lane] = [c.define(STEP), c.lane()];
  const ids = c.submit(
    range(100).map((i) => step(i, i === 3 && "stick")),
    lane,
  );
  expect(await c.summary(ids.slice(0, 3))).toEqual([0, 1, 2]);
  await expect.poll(() => lines(c, "calls")).toEqual(range(4));
  c.send({ type: "recall", lane: lane.id });
  expect(await c.summary(ids.slice(4))).toEqual(Array(96).fill("returned"));
  writeFiles(c.dir, { go: "" });
  expect(await c.summary([ids[3], ...c.submit([step(-1)], lane)])).toEqual([3, -1]);
  expect(lines(c, "calls")).toEqual([...range(4), -1]);
});

test("attempts that wait too long behind another are returned, but warming up does not count", async () => {
  const c = await start();
  const step = c.define(STEP);
  const ids = c.submit([step(0, "stick"), step(1), { command: "echo 2 >> calls" }], c.lane(), 30);
  expect(await c.summary(ids.slice(1))).toEqual(["returned", "returned"]);
  const slowInit = { command: "true", init: "sleep 2.5" };
  const warmed = c.submit([{ work: slowInit, timeoutMs: 2000 }, slowInit], c.lane(), 2000);
  expect(await c.summary(warmed)).toEqual([undefined, undefined]);
});

test("however recalls and cancels fall, an attempt is returned only if it never ran", async () => {
  const c = await start();
  // A round must last several slices, or all of it may run before a recall can act.
  const step = c.define(`(i) => { require("fs").appendFileSync("calls", i + "\\n");
    for (const end = performance.now() + (i % 19 ? 0.05 : 30); performance.now() < end; ); return i }`);
  const summary: unknown[] = [];
  for (const round of range(20)) {
    const lane = c.lane();
    const ids = c.submit(
      range(200, round * 200).map((i) => step(i)),
      lane,
    );
    await c.ending(ids[round * 5]);
    if (round % 2) c.send({ type: "recall", lane: lane.id });
    else c.send({ type: "cancel", attempts: ids.filter((id) => id % 3 === 0) });
    const endings = await c.summary(ids);
    expect(endings.filter((ending, i) => ending === "CANCELLED" && (ids[i] as number) % 3 !== 0)).toEqual([]);
    summary.push(...endings);
  }
  const calls = lines(c, "calls");
  expect(summary).toContain("returned");
  expect(calls.filter((i) => summary[i] !== "CANCELLED")).toEqual(summary.filter((i) => typeof i === "number"));
  expect(summary.filter((ending, i) => ![i, "returned", "CANCELLED"].includes(ending as number))).toEqual([]);
  expect(c.repeats).toEqual([]);
});

test("a timeout or a cancel stops exactly the call that spins", async () => {
  const c = await start();
  const [spin, echo] = [c.define("() => { require('fs').writeFileSync('on', ''); for (;;); }"), c.define("(x) => x")];
  const cancelled = c.submit([echo(1), spin(), echo(2), echo(3)]);
  await expect.poll(() => existsSync(join(c.dir, "on"))).toBe(true);
  c.send({ type: "cancel", attempts: [cancelled[1], cancelled[3]] as number[] });
  expect(await c.summary(cancelled)).toEqual([1, "CANCELLED", 2, "returned"]);
  const timed = c.submit([echo(1), { work: spin(), timeoutMs: 100 }, echo(2)]);
  expect(await c.summary(timed)).toEqual([1, "TASK_TIMEOUT", 2]);
  expect((await c.result(timed[1])).ms).toBeGreaterThanOrEqual(100);
});

test("cancelling a command ends its whole tree before the result, and keeps what it wrote", async () => {
  const c = await start();
  const command = `echo begun; trap 'echo asked' TERM
    setsid sh -c 'trap "" TERM; sleep 600 & echo $! >> pids'
    timeout 600 sh -c 'echo $$ >> pids; exec sleep 600' & wait || true`;
  const [id, next] = c.submit([{ command }, { command: "echo next" }]);
  await expect.poll(() => lines(c, "pids").length).toBe(2);
  c.send({ type: "cancel", attempts: [id as number] });
  expect(await c.result(id)).toMatchObject({ failure: { code: "CANCELLED" }, output: { stdout: "begun\nasked\n" } });
  expect(lines(c, "pids").filter(isAlive)).toEqual([]);
  expect((await c.result(next)).output?.stdout).toBe("next\n");
});

test("a task cancelled while its init hangs is returned", async () => {
  const c = await start();
  const ids = c.submit([{ command: "true", init: "echo 1 > on; sleep 600" }]);
  await expect.poll(() => lines(c, "on")).toEqual([1]);
  c.send({ type: "cancel", attempts: ids });
  expect(await c.summary(ids)).toEqual(["returned"]);
});

test("a warm worker follows its lane to other CPUs, but not to other devices", async () => {
  const c = await start();
  const who = c.define(WHO);
  const workers = new Set<number>();
  for (const core of [0, 1, 0, 1]) {
    const cpus = c.node.cores[core % c.node.cores.length]?.cpus;
    const seen = await whoOf(c, who(), c.lane(core, { memoryMb: 100 + core }));
    const { output } = await c.run({ command: "grep Cpus_allowed_list /proc/self/status | cut -f2" }, c.lane(core));
    expect([parseCpuList(seen.cpus), parseCpuList(output?.stdout.trim() ?? "")]).toEqual([cpus, cpus]);
    workers.add(seen.pid);
  }
  expect(workers.size).toBe(1);
  const withGpu = await whoOf(c, who(), c.lane(0, { gpus: [{ id: "0", shares: WHOLE }] }));
  expect(workers).not.toContain(withGpu.pid);
  expect(workers).toContain((await whoOf(c, who())).pid);
});

test("a process that has run a function on a GPU is gone before its share goes to another", async () => {
  const c = await start();
  const who = c.define(WHO);
  const on = (id: string, part = 1) => c.lane(0, { gpus: [{ id, shares: part * WHOLE }] });
  const living = async (pids: number[], lane: ReturnType<typeof on>) => {
    const command = `for pid in ${pids.join(" ")}; do if [[ -e /proc/$pid ]]; then echo $pid; fi; done`;
    return (await c.run({ command }, lane)).output?.stdout.split("\n").slice(0, -1).map(Number);
  };
  const [first, beside] = [await whoOf(c, who(), on("0")), await whoOf(c, who(), on("1"))];
  expect((await whoOf(c, who(), on("0"))).pid).toBe(first.pid);
  expect(await living([first.pid, beside.pid], c.lane())).toEqual([first.pid, beside.pid]);
  expect(await living([first.pid, beside.pid], on("0"))).toEqual([beside.pid]);

  const quarters = async () => {
    const all = await Promise.all(range(4).map(() => whoOf(c, who(), on("1", 0.25))));
    return all.map(({ pid }) => pid).sort();
  };
  const pids = await quarters();
  expect([new Set(pids).size, isAlive(beside.pid)]).toEqual([4, false]);
  expect(pids).toEqual(expect.arrayContaining(await quarters()));
  expect(await living(pids, on("1", 0.5))).toHaveLength(2);
  expect(await living(pids, on("1"))).toEqual([]);

  // Each half fits beside the function's process, but not both.
  const half = await whoOf(c, who(), on("0", 0.5));
  const meet = (own: number) =>
    `touch ${own}; until [[ -e ${1 - own} ]]; do sleep 0.01; done; ! test -e /proc/${half.pid}`;
  const both = await Promise.all([0, 1].map((own) => c.run({ command: meet(own) }, on("0", 0.5))));
  expect(both.map(({ failure }) => failure)).toEqual([undefined, undefined]);
});

test("the pool of warm workers is bounded", async () => {
  const c = await start();
  for (const id of range(12)) await c.run({ command: "true" }, c.lane(0, { gpus: [{ id: `${id}`, shares: WHOLE }] }));
  // A warm shell is three processes.
  await expect.poll(() => processesOf(c.dir).filter(({ command }) => command.includes("__by_")).length).toBe(3 * 5);
});

test("an MPI launcher is not pinned, and sees all of the job's devices", async () => {
  const c = await start({ env: { CUDA_VISIBLE_DEVICES: "0,1" } });
  const command = "echo $CUDA_VISIBLE_DEVICES; grep Cpus_allowed_list /proc/self/status";
  const { output } = await c.run({ command }, { ...c.lane(), mpi: true });
  expect(output?.stdout).toBe(`0,1\n${/Cpus_allowed_list.*\n/.exec(readFileSync("/proc/self/status", "utf8"))?.[0]}`);
});

test("a full heap is reported as out of memory, and the worker returns with the same pinning", async () => {
  const c = await start({ env: { NODE_OPTIONS: "--max-old-space-size=48" } });
  const who = c.define(WHO);
  const before = await whoOf(c, who(), c.lane(1));
  const { failure } = await c.run(
    c.define("() => { for (const all = []; ; ) all.push(Array(1e5).fill(1)) }")(),
    c.lane(1),
  );
  expect(failure).toMatchObject({ code: "OUT_OF_MEMORY", message: expect.stringContaining("JavaScript heap") });
  expect((await whoOf(c, who(), c.lane(1))).cpus).toBe(before.cpus);
});

test("an enforced share stops a call or a command that outgrows it, and no other", async () => {
  const c = await start({ enforceMemory: true });
  const hog =
    "() => { globalThis.held = Buffer.alloc(200e6, 1); setInterval(() => {}, 1e3); return new Promise(() => {}) }";
  const lane = () => c.lane(0, { memoryMb: 120 });
  const [neighbour] = c.submit([c.define(STEP)(7, "stick")], lane());
  const ids = c.submit(
    [c.define(hog)(), { command: [process.execPath, "-e", `(${hog})()`] }, c.define("() => 1")()],
    lane(),
  );
  expect(await c.summary(ids)).toEqual(["OUT_OF_MEMORY", "OUT_OF_MEMORY", 1]);
  expect((await c.result(ids[1])).failure?.message).toMatch(/used \d+ MiB, and its share is 120 MiB/);
  writeFiles(c.dir, { go: "" });
  expect(await c.summary([neighbour])).toEqual([7]);
});

test("a worker ended by SIGTERM while its job goes on has crashed, and the next task gets a new one", async () => {
  const c = await start();
  const stuck = [c.define(STEP)(0, "stick"), { command: "echo 1 >> calls; sleep 600" }].flatMap((work) =>
    c.submit([work]),
  );
  await expect.poll(() => lines(c, "calls").length).toBe(2);
  for (const { pid } of processesOf(c.dir)) if (pid !== c.manager.pid) signalProcess(pid, "SIGTERM");
  expect(await c.summary(stuck)).toEqual(["WORKER_CRASHED", "WORKER_CRASHED"]);
  expect((await c.run({ command: "true" })).failure).toBeUndefined();
});

test("a node with no usable TMPDIR says so", async () => {
  const c = await start({ env: { TMPDIR: "/no/such/folder" } });
  expect((await c.run({ command: "true" })).failure?.message).toMatch(/\/no\/such\/folder.*Set TMPDIR/);
});
