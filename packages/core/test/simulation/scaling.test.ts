import { expect, test } from "vitest";
import { scalingSchema } from "../../src/executors/scaling-options.js";
import { HOUR, MINUTE, run, SECOND, START_MS } from "./harness.js";

test("ten one-core tasks ask for one 64-core block, however long it stays queued", () => {
  const r = run({ node: { cores: 64 }, cluster: { queueWaitMs: () => 6 * HOUR } });
  r.submitMany(10, MINUTE);
  expect(r.finish()).toEqual(["succeeded"]);
  expect(r.jobs()).toHaveLength(1);
});

test("with no hint, one block is measured before more are asked for", () => {
  const sketch = { node: { cores: 32 }, layout: { hints: {} } };
  const fits = run(sketch);
  fits.submitMany(32, HOUR);
  fits.finish();
  expect(fits.jobs()).toHaveLength(1);

  const more = run(sketch);
  more.submitMany(96, HOUR);
  more.advance(5 * SECOND);
  expect(more.jobs()).toHaveLength(1);
  expect(more.decisions[0]?.reason.cappedBy).toBe("unmeasured");
  more.finish();
  expect(more.jobs()).toHaveLength(3);
});

test("a measured node replaces a hint that promised more, with one warning", () => {
  const r = run({ layout: { hints: { cores: 8 } } });
  r.submitMany(16, HOUR);
  r.finish();
  expect(r.jobs()).toHaveLength(4);
  expect(r.notices).toHaveLength(1);
  expect(r.status().executors.cpu?.workersPerNode).toBe(4);
});

test("ten long tasks on one-worker blocks ask for ten blocks at once", () => {
  const r = run({ node: { cores: 1 } });
  r.submitMany(10, 5 * HOUR);
  r.advance(SECOND);
  expect(r.jobs()).toHaveLength(10);
  expect(r.decisions).toMatchObject([{ action: "scale-out", blocks: 10, reason: { cause: "demand", tasks: 10 } }]);
});

test("parallelism and nodes per block divide the demand, and max_blocks says when it binds", () => {
  const half = run({ layout: { nodes: 2 }, scaling: { parallelism: 0.5 } });
  half.submitMany(64, HOUR);
  half.advance(MINUTE);
  expect(half.jobs()).toHaveLength(4);

  const capped = run({ scaling: { maxBlocks: 2 } });
  capped.submitMany(64, HOUR);
  capped.advance(MINUTE);
  expect(capped.decisions).toMatchObject([{ blocks: 2, reason: { wantedBlocks: 16, cappedBy: "max_blocks" } }]);
  expect(capped.status().waits[0]?.reason).toContain("max_blocks");
});

test("demand comes from resources, and shapes that lean on different ones share blocks", () => {
  const r = run({ node: { cores: 8, gpus: 2 } });
  r.submitMany(4, HOUR, { name: "gpu", needs: { gpus: 1, cores: 1 } });
  r.submitMany(12, HOUR, { name: "cpu" });
  r.advance(MINUTE);
  expect(r.jobs()).toHaveLength(2);
  expect(r.status().tasks.running).toBe(16);
});

test("forecast tasks count as demand before they are submitted", () => {
  const r = run();
  r.engine().forecast(r.engine().prepare({ name: "task", needs: {} }), 20);
  r.advance(SECOND);
  expect(r.jobs()).toHaveLength(5);
});

test("init_blocks start at once and go when idle, while min_blocks stay and are topped up", () => {
  const r = run({ scaling: { initBlocks: 3, minBlocks: 1 }, cluster: { queueWaitMs: () => 10 * MINUTE } });
  r.advance(9 * MINUTE);
  expect(r.live()).toHaveLength(3);
  r.advance(5 * MINUTE);
  expect(r.live()).toHaveLength(1);
  r.sim.scheduler.end(r.live()[0], "node-failure");
  r.advance(HOUR);
  expect(r.live()).toHaveLength(1);
  expect(r.jobs()).toHaveLength(4);
});

test("after a burst, a steady load of three tasks gathers on one block", () => {
  const r = run();
  const again = () => r.elapsedMs() < 10 * MINUTE && r.submit(5 * SECOND, {}, again);
  for (let i = 0; i < 16; i++) r.submit(MINUTE + i * SECOND, {}, i % 4 === 0 && i < 12 ? again : undefined);
  r.advance(MINUTE);
  expect(r.live()).toHaveLength(4);
  r.advance(2 * MINUTE);
  expect(r.live()).toHaveLength(1);
  expect(r.finish()).toEqual(["succeeded"]);
  expect(r.jobs()).toHaveLength(4);
});

test("one waiting task and a slow queue make one submission and no cancellation", () => {
  const r = run({ node: { cores: 20 }, cluster: { queueWaitMs: () => 2 * HOUR } });
  r.submit(MINUTE);
  r.finish();
  expect(r.decisions.map(({ action }) => action)).toEqual(["scale-out"]);
});

test("a task submitted around the moment that an idle block goes runs once, and is never killed", () => {
  for (let offsetMs = -40; offsetMs <= 80; offsetMs += 5) {
    const r = run({ scaling: { maxBlocks: 1 } });
    r.submit(SECOND);
    r.finish();
    r.sim.frozenUntilMs = r.sim.clock.nowMs + 45 * SECOND;
    r.advance(30 * SECOND + offsetMs);
    const late = r.submit(MINUTE);
    r.finish();
    expect(late).toMatchObject({ runs: 1, settled: { state: "succeeded", attempts: 1 } });
  }
});

test("surplus queued jobs go before idle running ones", () => {
  let job = 0;
  const r = run({ cluster: { queueWaitMs: () => (job++ === 0 ? SECOND : 5 * HOUR) } });
  r.submitMany(16, 10 * SECOND);
  r.finish();
  r.advance(2 * MINUTE);
  expect(r.live()).toEqual([]);
  const causes = r.decisions.filter(({ action }) => action === "scale-in").map(({ reason }) => reason.cause);
  expect(causes.at(-1)).toBe("idle");
  expect(new Set(causes.slice(0, -1))).toEqual(new Set(["surplus"]));
});

test("once the run is sealed, a block with no work left is released at once", () => {
  const r = run({ scaling: { idleTimeout: "1h" } });
  r.submitMany(4, MINUTE);
  r.submit(HOUR);
  r.engine().seal();
  r.advance(MINUTE + 14 * SECOND);
  expect(r.live()).toHaveLength(1);
});

test("no more idle blocks wait out the timeout than tasks are yet to come", () => {
  const r = run({ scaling: { idleTimeout: "1h" } });
  r.submitMany(20, MINUTE);
  r.engine().seal(1);
  r.advance(MINUTE + 16 * SECOND);
  expect(r.live()).toHaveLength(1);
});

test("queued jobs go while tasks still wait, once they could hardly bring the end of a sealed run forward", () => {
  let job = 0;
  const r = run({ scaling: { maxBlocks: 3 }, cluster: { queueWaitMs: () => (job++ < 2 ? SECOND : 20 * HOUR) } });
  r.submitMany(800, MINUTE);
  r.engine().seal();
  r.advance(90 * MINUTE);
  expect(r.live()).toHaveLength(3);
  r.advance(7 * MINUTE);
  expect(r.live()).toHaveLength(2);
  expect(r.status().tasks.waiting).toBeGreaterThan(0);
  expect(r.finish()).toEqual(["succeeded"]);
  expect(r.jobs()).toHaveLength(3);
});

test("no block is asked for that would arrive after the timed work is done", () => {
  const r = run({ scaling: { minBlocks: 1 }, cluster: { queueWaitMs: () => HOUR } });
  r.submitMany(4, 10 * SECOND);
  r.finish();
  r.submitMany(400, 10 * SECOND);
  r.finish();
  expect(r.jobs()).toHaveLength(1);
  expect(r.decisions.at(-1)).toMatchObject({ action: "hold", reason: { cappedBy: "too-late" } });
});

test("tasks that turn out far longer than the first few bring more blocks after all", () => {
  const r = run({ scaling: { minBlocks: 1 }, cluster: { queueWaitMs: () => 5 * MINUTE } });
  r.submitMany(4, SECOND);
  r.finish();
  r.submitMany(40, 2 * HOUR);
  r.advance(HOUR);
  expect(r.live()).toHaveLength(10);
});

test("a large task gets a block of its own when the free room is scattered", () => {
  const r = run();
  for (const lengthMs of [5 * HOUR, MINUTE, MINUTE, MINUTE, 5 * HOUR]) r.submit(lengthMs);
  r.advance(5 * MINUTE);
  const large = r.submit(MINUTE, { name: "large", needs: { cores: 4 } });
  r.advance(5 * MINUTE);
  expect(large.settled?.state).toBe("succeeded");
});

test("queued jobs and the submit rate are capped", () => {
  const cluster = { queueWaitMs: () => HOUR };
  const queued = run({ scaling: { maxBlocks: 500, maxQueuedBlocks: 7 }, cluster });
  queued.submitMany(2000, 9 * HOUR);
  queued.advance(50 * MINUTE);
  expect(queued.jobs()).toHaveLength(7);

  const rate = run({ scaling: { maxBlocks: 500, maxSubmitsPerMinute: 5 }, cluster });
  rate.submitMany(2000, 9 * HOUR);
  rate.advance(2.5 * MINUTE);
  expect(rate.jobs()).toHaveLength(15);
});

test("a schedule raises the cap in its window and time zone, and drains without killing when it closes", () => {
  const schedule = [{ cron: "* 2-3 * * 1-5", timezone: "Europe/Berlin", maxBlocks: 5 }];
  const r = run({ scaling: { maxBlocks: 1, schedule } });
  r.submitMany(400, 25 * MINUTE);
  r.advance(59 * MINUTE);
  expect(r.live()).toHaveLength(1);
  r.advance(3 * MINUTE);
  expect(r.live()).toHaveLength(5);
  expect((r.jobs()[1]?.submittedAtMs ?? 0) - START_MS).toBeGreaterThanOrEqual(HOUR);
  r.advance(2.5 * HOUR);
  expect(r.live()).toHaveLength(1);
  expect(r.finish()).toEqual(["succeeded"]);
  expect(r.tasks.every(({ settled }) => settled?.attempts === 1)).toBe(true);
});

test("max_node_hours is never exceeded, shortens the last block, and stops the run with its reason", () => {
  const r = run({ layout: { walltimeMs: HOUR }, scaling: { maxNodeHours: 2.5 } });
  r.submitMany(500, 5 * MINUTE);
  expect(r.finish()).toEqual(["LIMIT_REACHED", "succeeded"]);
  expect(
    r
      .jobs()
      .slice(0, 3)
      .map(({ block }) => block.walltimeMs),
  ).toEqual([HOUR, HOUR, HOUR / 2]);
  expect(r.sim.scheduler.nodeMs).toBeLessThanOrEqual(2.5 * HOUR);
  expect(r.sim.scheduler.nodeMs).toBeGreaterThan(2.3 * HOUR);
  expect(r.tasks.at(-1)?.settled?.error?.message).toContain("max_node_hours (2.5)");
});

test("hours spent before a restart still count against max_node_hours", () => {
  const r = run({ layout: { walltimeMs: HOUR }, scaling: { maxBlocks: 1, maxNodeHours: 1.5 } });
  r.submitMany(4, 50 * MINUTE);
  r.finish();
  r.sim.close();
  r.sim.kill();
  r.sim.start();
  r.submitMany(500, 5 * MINUTE);
  r.finish();
  expect(r.jobs()[1]?.block.walltimeMs).toBe(39 * MINUTE);
  expect(r.sim.scheduler.nodeMs).toBeLessThanOrEqual(1.5 * HOUR);
});

test("a window with no blocks says that the schedule holds the work back, until it closes", () => {
  const schedule = [{ cron: "* 0-1 * * *", timezone: "UTC", maxBlocks: 0 }];
  const r = run({ scaling: { schedule } });
  r.submit(MINUTE);
  r.advance(HOUR);
  expect(r.jobs()).toEqual([]);
  expect(r.decisions).toMatchObject([{ action: "hold", reason: { cappedBy: "schedule" } }]);
  expect(r.status().waits[0]?.reason).toBe("the schedule allows no more blocks at this time");
  expect(r.finish(62 * MINUTE)).toEqual(["succeeded"]);
});

test("scaling rules that are replaced in a live run apply at once, and kill no task", () => {
  const r = run({ scaling: { maxBlocks: 1 } });
  const setScaling = (maxBlocks: number) => {
    r.engine().setScaling("cpu", scalingSchema.parse({ maxBlocks }));
    r.sim.wake();
    r.advance(MINUTE);
  };
  r.submitMany(200, 10 * MINUTE);
  r.advance(MINUTE);
  setScaling(5);
  expect(r.live()).toHaveLength(5);
  setScaling(2);
  r.advance(10 * MINUTE);
  expect(r.live()).toHaveLength(2);
  expect(r.finish()).toEqual(["succeeded"]);
  expect(r.tasks.every(({ settled }) => settled?.attempts === 1)).toBe(true);
  expect(() => r.engine().setScaling("gpu", scalingSchema.parse({}))).toThrow("Choose one of: cpu");
});

test("an executor that its budget stopped goes on once the budget is raised", () => {
  const r = run({ layout: { walltimeMs: HOUR }, scaling: { maxBlocks: 1, maxNodeHours: 1 } });
  r.submitMany(100, 10 * MINUTE);
  expect(r.finish()).toEqual(["LIMIT_REACHED", "succeeded"]);
  r.engine().setScaling("cpu", scalingSchema.parse({ maxNodeHours: 2 }));
  const task = r.submit(MINUTE);
  r.finish();
  expect(task.settled?.state).toBe("succeeded");
});
