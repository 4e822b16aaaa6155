import { expect, test } from "vitest";
import { between, seeded } from "../../src/simulation/random.js";
import { HOUR, MINUTE, run, SECOND } from "./harness.js";

test("a task that states more time than a block has is refused at once, with nothing submitted", () => {
  const r = run({ layout: { walltimeMs: 30 * MINUTE } });
  expect(() => r.submit(MINUTE, { needs: { walltimeMs: HOUR } })).toThrow(/walltime of 1h, and a block lasts 30m/);
  r.advance(MINUTE);
  expect(r.jobs()).toEqual([]);
});

test("short blocks drain, are succeeded, and cut no task", () => {
  const cluster = { queueWaitMs: () => SECOND, startupMs: 200 };
  const r = run({ node: { cores: 1 }, layout: { walltimeMs: 20 * SECOND }, scaling: { maxBlocks: 1 }, cluster });
  r.submitMany(60, SECOND);
  expect(r.finish()).toEqual(["succeeded"]);
  expect(r.tasks.every(({ settled }) => settled?.attempts === 1)).toBe(true);
  expect(r.jobs()).toHaveLength(4);
});

test("a successor is queued ahead of the deadline by the observed wait", () => {
  const r = run({
    layout: { walltimeMs: HOUR },
    scaling: { parallelism: 0.01 },
    cluster: { queueWaitMs: () => 20 * MINUTE },
  });
  r.submitMany(400, MINUTE);
  r.finish();
  const [first, second] = r.jobs();
  expect(Math.abs((second?.startedAtMs ?? 0) - (first?.endedAtMs ?? 0))).toBeLessThan(2 * MINUTE);
  expect(r.decisions.map(({ reason }) => reason.cause)).toContain("successor");
});

test("a task starts only where its stated length fits", () => {
  const r = run({ layout: { walltimeMs: HOUR }, scaling: { maxBlocks: 1, idleTimeout: "1h" } });
  r.submit(40 * MINUTE);
  r.finish();
  const late = r.submit(25 * MINUTE, { name: "late", needs: { walltimeMs: 30 * MINUTE } });
  r.finish();
  expect(late.settled).toMatchObject({ state: "succeeded", attempts: 1, block: "2" });
});

test("a task cut by the wall time spends no retry, and no node loss", () => {
  const r = run({ layout: { walltimeMs: HOUR }, scaling: { maxBlocks: 1 } });
  r.submit(40 * MINUTE);
  r.finish();
  const cut = r.submit(40 * MINUTE, { name: "unknown", maxNodeLosses: 0 });
  r.finish();
  expect(cut.settled).toMatchObject({ state: "succeeded", attempts: 2 });
});

test("a task that outlives every block fails with that cause, after one whole block", () => {
  const r = run({ layout: { walltimeMs: HOUR } });
  const endless = r.submit(3 * HOUR, { retries: 5 });
  expect(r.finish()).toEqual(["TASK_TIMEOUT"]);
  expect(endless.settled?.error?.message).toContain("outlives a block");
  expect(r.jobs()).toHaveLength(1);
});

test("blocks that work until their wall time are never counted as failures", () => {
  const r = run({ layout: { walltimeMs: 10 * MINUTE }, scaling: { maxBlocks: 1 } });
  for (let i = 0; i < 12; i++) r.submit(7 * MINUTE, { name: `unlike ${i}`, needs: { cores: 4 } });
  expect(r.finish()).toEqual(["succeeded"]);
  expect(r.blocks().filter(({ end }) => end === "walltime").length).toBeGreaterThanOrEqual(5);
  expect(r.engine().state.executors.get("cpu")?.tracker.breaker.rounds).toBe(0);
  expect(r.notices).toEqual([]);
});

test("a stated length that no started block has room for ends in an error, not in endless blocks", () => {
  const r = run({ layout: { walltimeMs: HOUR }, cluster: { startupMs: 2 * MINUTE } });
  const task = r.submit(MINUTE, { needs: { walltimeMs: 59 * MINUTE } });
  expect(r.finish()).toEqual(["NEVER_FITS"]);
  expect(task.settled?.error?.message).toContain("57m30s left");
  expect(r.jobs()).toHaveLength(3);
});

test("useless blocks are counted while another block is busy, and in a sealed run too", () => {
  const r = run({ layout: { walltimeMs: HOUR }, cluster: { startupMs: 2 * MINUTE } });
  r.submit(50 * MINUTE, { name: "busy" });
  r.submit(MINUTE, { needs: { walltimeMs: 59 * MINUTE } });
  r.engine().seal();
  expect(r.finish()).toEqual(["NEVER_FITS", "succeeded"]);
  expect(r.jobs()).toHaveLength(4);
});

test("a successor keeps its place in the queue while the estimates that called for it waver", () => {
  for (const seed of [5, 10, 20]) {
    const random = seeded(seed);
    const cluster = { queueWaitMs: () => between(random, 6 * MINUTE, 30 * MINUTE) };
    const sketch = { node: { cores: 8 }, layout: { walltimeMs: HOUR }, scaling: { parallelism: 0.2 }, cluster };
    const r = run(sketch, { tickMs: 30 * SECOND });
    for (let i = 0; i < 250; i++) r.submit(between(random, MINUTE, 25 * MINUTE));
    r.engine().seal();
    r.finish();
    const asks = r.decisions.filter(({ action, reason }) => action === "scale-out" || reason.cause === "surplus");
    const flaps = asks.filter(({ action, atMs }, i) => {
      const before = asks[i - 1];
      return action === "scale-out" && before?.action === "scale-in" && atMs - before.atMs < 2 * MINUTE;
    });
    expect(flaps).toEqual([]);
  }
});

test("where no later block can have more time, a task that no longer fits stops at that limit", () => {
  const layout = { walltimeMs: HOUR, lastBlock: true };
  const r = run({ layout, scaling: { maxBlocks: 1 }, cluster: { startupMs: 2 * MINUTE } });
  const task = r.submit(MINUTE, { needs: { walltimeMs: 59 * MINUTE } });
  expect(r.finish()).toEqual(["LIMIT_REACHED"]);
  expect(task.settled?.error?.message).toContain("57m30s left");
  expect(r.jobs()).toHaveLength(1);
});

test("preemption moves tasks to a new block without spending their retries", () => {
  const r = run({ scaling: { maxBlocks: 1 } });
  r.submitMany(4, HOUR);
  r.advance(10 * MINUTE);
  r.sim.scheduler.end(r.live()[0], "preempted", { warned: true });
  expect(r.finish()).toEqual(["succeeded"]);
});
