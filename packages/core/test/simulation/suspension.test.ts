import { expect, test } from "vitest";
import { HOUR, MINUTE, run, SECOND } from "./harness.js";

test("a job that is suspended again and again is waited for, and said to be suspended", () => {
  const r = run({ node: { cores: 1 }, scaling: { maxBlocks: 1 } });
  const [first] = r.submitMany(2, HOUR);
  for (let i = 0; i < 5; i++) {
    r.advance(5 * MINUTE);
    r.sim.suspend(r.live()[0], 2 * HOUR);
    r.advance(30 * SECOND);
    expect(r.status().blocks).toMatchObject([{ state: "suspended" }]);
    expect(r.status().waits[0]?.reason).toContain("the scheduler has suspended 1 block");
    r.advance(2 * HOUR);
    expect(r.status().blocks).toMatchObject([{ state: "running" }]);
  }
  expect(r.finish()).toEqual(["succeeded"]);
  expect(first?.settled?.attempts).toBe(1);
  expect(r.jobs()).toHaveLength(1);
  expect(r.notices).toEqual([expect.stringContaining("has suspended block 1 (job 1)")]);
  expect(r.status().nodeHours).toBeCloseTo(2, 1);
});

test.each([15 * SECOND, 30 * SECOND, 10 * MINUTE])(
  "a block's end moves by the %i ms that it was suspended",
  (forMs) => {
    const r = run({ layout: { walltimeMs: MINUTE }, scaling: { maxBlocks: 1 } });
    const task = r.submit(40 * SECOND);
    r.advance(15 * SECOND);
    r.sim.suspend(r.live()[0], forMs);
    r.advance(forMs + 25 * SECOND);
    const next = r.submit(SECOND, { name: "short", needs: { walltimeMs: 20 * SECOND } });
    expect(r.finish()).toEqual(["succeeded"]);
    expect([task, next].map(({ settled }) => [settled?.block, settled?.attempts])).toEqual([
      ["1", 1],
      ["1", 1],
    ]);
  },
);

test("a task whose suspended job is cancelled past its first wall time does not outlive a block", () => {
  const r = run({ layout: { walltimeMs: HOUR } });
  const task = r.submit(30 * MINUTE);
  r.advance(MINUTE);
  r.sim.suspend(r.live()[0], 10 * HOUR);
  r.advance(5 * HOUR);
  r.sim.scheduler.end(r.live()[0], "preempted");
  expect(r.finish()).toEqual(["succeeded"]);
  expect(task.settled?.attempts).toBe(2);
  expect(r.blocks()[0]).toMatchObject({ end: "lost", reason: "its job was preempted" });
});

test("tasks that wait get another block while theirs is suspended", () => {
  const r = run();
  r.submit(HOUR);
  r.advance(MINUTE);
  r.sim.suspend(r.live()[0], 10 * HOUR);
  r.advance(MINUTE);
  const task = r.submit(MINUTE);
  r.advance(2 * MINUTE);
  expect(task.settled).toMatchObject({ state: "succeeded", block: "2" });
});

test("a job that is suspended before it connects is not given up at startup_timeout", () => {
  const r = run({ cluster: { startupMs: MINUTE } });
  r.submit(MINUTE);
  r.advance(40 * SECOND);
  r.sim.suspend(r.live()[0], 5 * HOUR);
  expect(r.finish()).toEqual(["succeeded"]);
  expect(r.jobs()).toHaveLength(1);
});

test("a new coordinator waits for a suspended job's tasks, and says why", () => {
  const r = run();
  r.submit(HOUR);
  r.advance(MINUTE);
  r.sim.suspend(r.live()[0], HOUR);
  r.sim.kill();
  r.sim.start();
  r.tasks.length = 0;
  const task = r.submit(HOUR);
  r.advance(30 * MINUTE);
  expect(r.status().waits[0]?.reason).toContain("suspended");
  expect(r.finish(91 * MINUTE)).toEqual(["succeeded"]);
  expect([task.runs, r.jobs().length]).toEqual([1, 1]);
});

test("closing cancels a suspended job", () => {
  const r = run();
  r.submit(HOUR);
  r.advance(MINUTE);
  r.sim.suspend(r.live()[0], 10 * HOUR);
  r.advance(5 * MINUTE);
  expect(r.sim.close()).toBe(true);
  expect(r.live()).toEqual([]);
});

test.each([
  [5 * MINUTE, 1],
  [HOUR, 2],
])("a job suspended while the scheduler is away for %i ms takes %i attempts", (awayMs, attempts) => {
  const r = run();
  const task = r.submit(HOUR);
  r.advance(MINUTE);
  r.sim.frozenUntilMs = r.sim.clock.nowMs + awayMs;
  r.sim.suspend(r.live()[0], 2 * HOUR);
  expect(r.finish()).toEqual(["succeeded"]);
  expect(task.settled?.attempts).toBe(attempts);
});

test.each([
  [10 * HOUR, "2"],
  [90 * SECOND, "1"],
])("a task that waits under max_blocks for an empty block, suspended for %i ms, runs in block %s", (forMs, block) => {
  const r = run({ scaling: { maxBlocks: 1, minBlocks: 1 } });
  r.submit(SECOND);
  r.advance(MINUTE);
  r.sim.suspend(r.live()[0], forMs);
  r.advance(MINUTE);
  const task = r.submit(MINUTE);
  expect(r.finish(10 * MINUTE)).toEqual(["succeeded"]);
  expect(task.settled).toMatchObject({ block, attempts: 1 });
});
