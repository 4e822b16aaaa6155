import { expect, test } from "vitest";
import type { Engine } from "../../src/engine/engine.js";
import { type CheckpointOptions, checkpointSchema } from "../../src/resources/checkpoint.js";
import type { Needs } from "../../src/resources/types.js";
import { workOfLength } from "../../src/simulation/manager.js";
import type { Settled } from "../../src/tasks/types.js";
import { type ExecutorSketch, HOUR, MINUTE, run as runWith, SECOND } from "./harness.js";

const run = (sketch?: ExecutorSketch) => runWith(sketch, { tickMs: 30 * SECOND });

const saving = (options: CheckpointOptions | true = true, needs: Needs = {}) => ({
  needs: { ...needs, checkpoint: checkpointSchema.parse(options) },
});
const layout = { walltimeMs: HOUR };

test("a task five times as long as a block finishes, and spends no retry and no node loss", () => {
  const r = run({ layout, scaling: { maxBlocks: 1 } });
  const task = r.submit(5 * HOUR, { ...saving(true, { walltimeMs: 6 * HOUR }), maxNodeLosses: 0 });
  expect(r.finish()).toEqual(["succeeded"]);
  expect([task.settled?.attempts, r.jobs().length, r.notices]).toEqual([6, 6, []]);
});

test("its successor is queued ahead, so that only the first wait in the queue costs time", () => {
  const r = run({ layout: { ...layout, nodes: 2 }, cluster: { queueWaitMs: () => 20 * MINUTE } });
  r.submit(5 * HOUR, saving(true, { mpi: { processes: 8, manual: false } }));
  expect(r.finish()).toEqual(["succeeded"]);
  expect(r.elapsedMs()).toBeLessThan(5 * HOUR + 22 * MINUTE);
  expect(r.sim.scheduler.nodeMs).toBeLessThan(2 * 5 * HOUR * 1.02);
  expect(r.jobs().length).toBeLessThanOrEqual(7);
});

test("a successor that comes early takes over at once, and is neither left idle nor asked for twice", () => {
  const waits = [25 * MINUTE];
  const r = run({ layout, cluster: { queueWaitMs: () => waits.shift() ?? SECOND } });
  const tasks = r.submitMany(8, 3 * HOUR, saving());
  expect(r.finish()).toEqual(["succeeded"]);
  expect(r.sim.scheduler.nodeMs).toBeLessThan(2 * 3 * HOUR * 1.05);
  expect(r.jobs().length).toBeLessThanOrEqual(10);
  expect(Math.max(...tasks.map(({ settled }) => settled?.attempts ?? 0))).toBeLessThanOrEqual(5);
});

test.each([
  ["max_restarts", saving({ maxRestarts: 2 }), /after 2 restarts.*raise max_restarts/],
  ["the total walltime", saving(true, { walltimeMs: 150 * MINUTE }), /walltime of 2h30m, which is the total/],
])("%s ends a task that never finishes, whatever its retries, and rents no further block", (_, options, message) => {
  const r = run({ layout });
  const task = r.submit(1000 * HOUR, { ...options, retries: 5 });
  expect(r.finish()).toEqual(["TASK_TIMEOUT"]);
  expect(task.settled?.error?.message).toMatch(message);
  expect(r.jobs()).toHaveLength(3);
});

test("max_node_hours stops it too", () => {
  const r = run({ layout, scaling: { maxNodeHours: 2.5 } });
  r.submit(1000 * HOUR, saving());
  expect(r.finish()).toEqual(["LIMIT_REACHED"]);
  expect(r.sim.scheduler.nodeMs / HOUR).toBeGreaterThan(2.2);
  expect(r.sim.scheduler.nodeMs / HOUR).toBeLessThanOrEqual(2.5);
});

test("restarts are counted across coordinators, also those that none of them saw", () => {
  const r = run({ layout, scaling: { maxBlocks: 1 } });
  let settled: Settled | undefined;
  const submit = (engine: Engine) => {
    const prepared = engine.prepare({ name: "task", ...saving({ maxRestarts: 3 }) });
    engine.submit(prepared, workOfLength(1000 * HOUR), (end) => (settled = end), { key: "0", fingerprint: "" });
    r.sim.wake();
  };
  submit(r.engine());
  for (let i = 0; i < 3; i++) {
    r.advance(30 * MINUTE);
    r.sim.kill();
    r.advance(HOUR);
    submit(r.sim.start());
  }
  r.finish();
  expect(settled?.error?.message).toContain("after 3 restarts");
  expect(r.jobs()).toHaveLength(4);
});

test.each([true, false])("preemption counts as a restart and not as a node loss (with notice: %s)", (warned) => {
  const r = run();
  const task = r.submit(10 * HOUR, saving({ maxRestarts: 6 }));
  for (let i = 0; i < 6; i++) {
    r.advance(HOUR);
    r.sim.scheduler.end(r.live()[0], "preempted", { warned });
  }
  expect(r.finish()).toEqual(["succeeded"]);
  expect(task.settled?.attempts).toBe(7);
});

test("it does not start where it would be warned at once", () => {
  const r = run({ layout, scaling: { maxBlocks: 1, idleTimeout: "1h" } });
  r.submit(52 * MINUTE);
  r.finish();
  const late = r.submit(20 * MINUTE, { name: "late", ...saving() });
  r.finish();
  expect(late.settled).toMatchObject({ state: "succeeded", attempts: 1, block: "2" });
});

test("a `before` as long as a block is refused, and the errors for a long task name `checkpoint`", () => {
  const r = run({ layout });
  expect(() => r.submit(HOUR, saving({ before: "1h" }))).toThrow(/warned 1h before.*Lower `before`/);
  expect(() => r.submit(HOUR, { needs: { walltimeMs: 2 * HOUR } })).toThrow(/`checkpoint`/);
  const endless = r.submit(3 * HOUR);
  r.finish();
  expect(endless.settled?.error?.message).toMatch(/outlives a block.*`checkpoint`/);
});
