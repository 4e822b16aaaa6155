import { expect, test } from "vitest";
import { setAside } from "../../src/engine/bad-nodes.js";
import { executorOf } from "../../src/engine/state.js";
import { BlockyardError } from "../../src/errors.js";
import type { SimulatedManager } from "../../src/simulation/manager.js";
import { workOfLength } from "../../src/simulation/manager.js";
import { HOUR, MINUTE, run, SECOND } from "./harness.js";

type Run = ReturnType<typeof run>;
const matlab = { name: "fit", uses: { matlab: 1 } };
const managers = (r: Run) => r.live().flatMap((job) => job.managers);
const running = (r: Run) => managers(r).reduce((sum, { lanes }) => sum + lanes.size, 0);
const reasons = (r: Run) => r.status().waits.map(({ tasks, reason }) => `${tasks}: ${reason}`);

test("tasks that wait for a limit say so, rent no block, and hold up no other", () => {
  const r = run({}, { limits: { matlab: 2 }, tickMs: 30 * SECOND });
  r.submitMany(40, 6 * MINUTE, matlab);
  const others = r.submitMany(2, MINUTE);
  r.advance(5 * MINUTE);
  expect(others.map(({ settled }) => settled?.state)).toEqual(["succeeded", "succeeded"]);
  expect(reasons(r)).toEqual(["38: limit matlab has 2 of 2 in use"]);
  expect(r.engine().tasks().at(-1)).toMatchObject({ state: "waiting", reason: "limit matlab has 2 of 2 in use" });
  expect(r.finish()).toEqual(["succeeded"]);
  expect(r.jobs()).toHaveLength(1);
  expect(r.elapsedMs() / HOUR).toBeCloseTo(2, 1);
});

test("blocks are rented for all that the limit allows, even if those tasks alone would end before they came", () => {
  const r = run({ cluster: { queueWaitMs: () => 10 * MINUTE } }, { limits: { matlab: 4 } });
  r.submitMany(2000, MINUTE, matlab);
  r.advance(MINUTE);
  expect(reasons(r)).toEqual([expect.stringMatching(/^4: 1 block on the way/), expect.stringMatching(/^1996: limit/)]);
  r.advance(HOUR);
  r.engine().setLimits({ matlab: 12 });
  r.advance(11 * MINUTE);
  expect([r.jobs().length, running(r)]).toEqual([3, 12]);
});

test("a lowered limit stops no task, and fails only those that it leaves no chance", () => {
  const r = run({}, { limits: { matlab: 4 } });
  r.submitMany(12, 10 * MINUTE, matlab);
  const wide = r.submit(MINUTE, { name: "wide", uses: { matlab: 2 } });
  r.advance(MINUTE);
  r.engine().setLimits({ matlab: 1 });
  r.advance(MINUTE);
  expect([running(r), wide.settled?.error?.code]).toEqual([4, "NEVER_FITS"]);
  r.advance(10 * MINUTE);
  expect(running(r)).toBe(1);
});

test("a task with two limits leaves one to others while it waits for the other, and is not starved", () => {
  const r = run({ node: { cores: 16 } }, { limits: { a: 2, b: 2 } });
  r.submit(30 * MINUTE, { name: "long", uses: { a: 2 } });
  const both = r.submit(MINUTE, { name: "both", uses: { a: 1, b: 2 } });
  const stream = Array.from({ length: 200 }, (_, n) => [
    r.submit((100 + n) * SECOND, { name: "a", uses: { a: 1 } }),
    r.submit((100 + n) * SECOND, { name: "b", uses: { b: 1 } }),
  ]).flat();
  r.advance(29 * MINUTE);
  expect(stream.filter(({ settled }) => settled).length).toBeGreaterThan(20);
  r.advance(6 * MINUTE);
  expect(both.settled?.state).toBe("succeeded");
});

test("short tasks that stream through a slot give their share up to an older task on another executor", () => {
  const r = run([{}, { name: "other" }], { limits: { a: 1 } });
  r.submitMany(20_000, 5, { name: "short", uses: { a: 1 }, executor: "cpu" });
  r.advance(20 * SECOND);
  const urgent = r.submit(SECOND, { uses: { a: 1 }, executor: "other", priority: 1 });
  r.advance(15 * SECOND);
  expect(urgent.settled?.state).toBe("succeeded");
});

const ranks = (processes: number) => ({ mpi: { processes, manual: false } });

test.each([
  ["plain tasks", {}, {}],
  ["MPI tasks", ranks(6), { nodes: 2 }],
  ["MPI tasks in blocks of varying size", ranks(6), { minNodes: 1, nodes: 8 }],
])("two steps of %s on different executors do not take a job each for every turn at a share", (_, needs, layout) => {
  const cluster = { queueWaitMs: () => 5 * MINUTE };
  const r = run(
    [
      { cluster, layout },
      { name: "gpu", cluster, layout },
    ],
    { limits: { matlab: 1 }, tickMs: MINUTE },
  );
  // As a run file's tasks come: a few at a time, each with a dependant.
  let left = 100;
  const feed = (): void => {
    if (left-- <= 0) return;
    r.submit(MINUTE, { ...matlab, needs, executor: "cpu" }, () => {
      r.submit(MINUTE, { ...matlab, needs, name: "refine", executor: "gpu" });
      feed();
    });
  };
  for (let n = 0; n < 20; n++) feed();
  r.engine().seal();
  expect(r.finish()).toEqual(["succeeded"]);
  expect(r.jobs().length).toBeLessThanOrEqual(8);
  expect(r.elapsedMs() / MINUTE).toBeLessThan(200 + 9 * 5);
  // The first step is not left to run to its end.
  expect(r.tasks[20]?.settledAtMs).toBeLessThan(90 * MINUTE);
});

test("an MPI task's share is not kept on slots of which one is on a node that has been set aside", () => {
  const sketch = { layout: { nodes: 3 }, cluster: { queueWaitMs: () => 5 * MINUTE } };
  const r = run([sketch, { ...sketch, name: "gpu" }], { limits: { matlab: 1 }, tickMs: MINUTE });
  const step = { ...matlab, needs: ranks(6), executor: "cpu" };
  r.submit(2 * MINUTE, step);
  r.submit(MINUTE, { ...step, name: "refine", executor: "gpu" });
  r.submitMany(5, 2 * MINUTE, step);
  r.advance(8 * MINUTE + 55 * SECOND);
  const { state } = r.engine();
  const other = [...state.managers.values()].find((one) => [...one.grants].some(({ manager }) => manager !== one));
  setAside(state, executorOf(state, "cpu"), other?.spec.hostname ?? "", "it is faulty");
  r.advance(20 * SECOND);
  expect(other?.grants.size).toBe(0);
  expect(r.finish()).toEqual(["succeeded"]);
});

test.each([
  ["fixed", { nodes: 2 }],
  ["varying", { minNodes: 1, nodes: 2 }],
])("a share is kept for an MPI task while the nodes of its block of %s size connect one by one", (_, layout) => {
  const r = run({ layout, scaling: { maxBlocks: 2 }, cluster: { staggerMs: SECOND } }, { limits: { matlab: 2 } });
  const wide = r.submitMany(2, 2 * HOUR, { ...matlab, needs: ranks(6) });
  r.submitMany(20, 5 * MINUTE, { ...matlab, name: "small" });
  r.engine().seal();
  expect(r.finish()).toEqual(["succeeded"]);
  for (const { settledAtMs } of wide) expect(settledAtMs).toBeLessThan(2 * HOUR + MINUTE);
  expect(r.jobs()).toHaveLength(2);
});

test("shares that a task has no room to use go to tasks on another executor", () => {
  const r = run([{ scaling: { maxBlocks: 1 } }, { name: "other" }], { limits: { a: 4 } });
  r.submitMany(10, HOUR, { name: "big", uses: { a: 1 }, needs: { cores: 4 }, executor: "cpu" });
  r.submitMany(10, HOUR, { name: "small", uses: { a: 1 }, executor: "other" });
  r.advance(5 * MINUTE);
  expect(running(r)).toBe(4);
});

test("many classes that wait for a limit put off no other", () => {
  const r = run({}, { limits: { a: 1 } });
  for (let n = 1; n <= 200; n++) r.submit(HOUR, { name: "row", uses: { a: 1 }, needs: { memoryMb: n } });
  r.advance(MINUTE);
  const plain = r.submit(1);
  r.advance(10);
  expect(plain.settled?.state).toBe("succeeded");
});

test("the share of a lost node is held until its job has ended, which is brought forward", () => {
  const r = run({ layout: { nodes: 2 }, scaling: { minBlocks: 1 } }, { limits: { matlab: 1 } });
  const task = r.submit(HOUR, matlab);
  r.advance(MINUTE);
  r.sim.cut(managers(r).find(({ lanes }) => lanes.size > 0) as SimulatedManager, 24 * HOUR);
  r.advance(2 * MINUTE);
  expect(running(r)).toBe(1);
  expect(reasons(r)).toEqual([expect.stringContaining("may run on in block 1 (job 1), whose end is yet to be")]);
  r.finish();
  expect([task.runs, r.elapsedMs() < 70 * MINUTE]).toEqual([1, true]);
});

test("after a resume, a node that never reports holds up the limits, and the user is told how to go on", () => {
  const r = run({ layout: { nodes: 2 } }, { limits: { matlab: 1 } });
  r.submit(10 * HOUR);
  r.advance(MINUTE);
  r.sim.kill();
  managers(r)
    .find(({ lanes }) => lanes.size === 0)
    ?.exit();
  r.sim.start();
  const task = r.submit(MINUTE, matlab);
  r.advance(2 * MINUTE);
  expect(r.notices).toEqual([expect.stringMatching(/limit matlab, as a node of block 1 \(job 1\).*cancel the job/)]);
  expect(task.runs).toBe(0);
  r.sim.scheduler.end(r.live()[0], "cancelled", { warned: true });
  r.advance(3 * MINUTE);
  expect(task.runs).toBe(1);
});

test("a node that left for want of work while the run was down holds up no limit", () => {
  const r = run({ layout: { nodes: 2 } }, { limits: { matlab: 2 } });
  r.submit(10 * HOUR, matlab);
  r.advance(MINUTE);
  r.sim.kill();
  r.advance(10 * MINUTE);
  expect(managers(r).filter(({ alive }) => alive)).toHaveLength(1);
  r.sim.start();
  r.submitMany(3, HOUR, matlab);
  r.advance(2 * MINUTE);
  expect([running(r), ...reasons(r), ...r.notices]).toEqual([2, "2: limit matlab has 2 of 2 in use"]);
});

test("tasks fail with the host's error when their share is held on a host that is lost for good", () => {
  const r = run([{}, { name: "other" }], { limits: { matlab: 1 } });
  r.submit(HOUR, { ...matlab, executor: ["cpu", "other"] });
  r.advance(MINUTE);
  const error = new BlockyardError("HOST_UNREACHABLE", "gone");
  r.engine().handle({ type: "host-failed", executor: "cpu", error }, r.sim.clock.nowMs);
  expect(r.finish()).toEqual(["HOST_UNREACHABLE"]);
});

test("tasks that were started with no uses count once a resumed run gives them some", () => {
  const r = run({ node: { cores: 8 } }, { limits: { matlab: 2 } });
  r.submitMany(3, HOUR);
  r.advance(MINUTE);
  r.sim.kill();
  const engine = r.sim.start();
  const prepared = engine.prepare({ ...matlab, needs: {} });
  for (const key of "01234") engine.submit(prepared, workOfLength(HOUR), () => {}, { key, fingerprint: "" });
  r.advance(5 * MINUTE);
  expect([running(r), ...reasons(r)]).toEqual([3, "2: limit matlab has 3 of 2 in use"]);
});

test("unknown names and uses above a limit are refused", () => {
  const r = run({}, { limits: { matlab: 2 } });
  expect(() => r.submit(1, { uses: { matlb: 1 } })).toThrow("Did you mean matlab?");
  expect(() => r.submit(1, { uses: { constructor: 1 } })).toThrow("not among the run's limits");
  expect(() => r.submit(1, { uses: { matlab: 3 } })).toThrow("It uses 3 of matlab, and the limit is 2");
});
