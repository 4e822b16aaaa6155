import { expect, test } from "vitest";
import { HOUR, MINUTE, run, SECOND } from "./harness.js";

const gaps = (times: number[]) => times.slice(1).map((time, i) => time - (times[i] as number));

test("a rejected request fails every task in the scheduler's words, after one submit", () => {
  let submits = 0;
  const refuse = () => {
    submits++;
    return { type: "rejected", message: "Invalid account" } as const;
  };
  const r = run({ cluster: { refuse } });
  r.submitMany(40, MINUTE);
  expect(r.finish(SECOND)).toEqual(["SUBMIT_REJECTED"]);
  expect(r.tasks[0]?.settled?.error?.message).toContain("Invalid account");
  expect(submits).toBe(1);
  expect(r.decisions.map(({ action }) => action)).toEqual(["scale-out"]);
});

test("a busy scheduler is asked again at growing gaps until it accepts", () => {
  const times: number[] = [];
  const refuse = () =>
    times.push(r.elapsedMs()) <= 10 ? ({ type: "busy", message: "QOSMaxSubmit" } as const) : undefined;
  const r = run({ cluster: { refuse } });
  r.submitMany(4, MINUTE);
  r.advance(MINUTE);
  expect(r.status().waits[0]?.reason).toContain("QOSMaxSubmit");
  expect(r.finish()).toEqual(["succeeded"]);
  expect(
    gaps(times)
      .slice(0, 4)
      .map((ms) => Math.round(ms / SECOND)),
  ).toEqual([10, 20, 40, 80]);
  expect(r.jobs()).toHaveLength(1);
});

test("a submit that a frozen scheduler carries out late is found by its tag, not repeated", () => {
  const r = run();
  r.sim.frozenUntilMs = r.sim.clock.nowMs + 5 * MINUTE;
  r.submitMany(4, MINUTE);
  expect(r.finish()).toEqual(["succeeded"]);
  expect(r.jobs()).toHaveLength(1);
});

test("closing with jobs queued and a submit in doubt leaves none behind", () => {
  const r = run({ cluster: { queueWaitMs: () => HOUR } });
  r.submitMany(12, MINUTE);
  r.advance(SECOND);
  r.sim.frozenUntilMs = r.sim.clock.nowMs + MINUTE;
  r.submitMany(4, MINUTE);
  r.advance(SECOND);
  expect(r.sim.close()).toBe(true);
  expect(r.jobs()).toHaveLength(4);
  expect(r.live()).toEqual([]);
  expect(r.finish()).toEqual(["CANCELLED"]);
});

test("results keep coming while the scheduler is frozen, and no block is taken for gone", () => {
  const r = run({ scaling: { maxBlocks: 2 } });
  r.submitMany(80, MINUTE);
  r.advance(30 * SECOND);
  r.sim.frozenUntilMs = r.sim.clock.nowMs + HOUR;
  expect(r.finish(11 * MINUTE)).toEqual(["succeeded"]);
  expect(r.jobs()).toHaveLength(2);
});

test("blocks that never connect fail the tasks after three rounds, with the exit code", () => {
  const r = run({ scaling: { maxBlocks: 1 }, cluster: { failAtStart: () => 127 } });
  const task = r.submit(MINUTE);
  expect(r.finish()).toEqual(["BLOCK_FAILED"]);
  expect(task.settled?.error).toMatchObject({ exitCode: 127, logPath: "blocks/3/job.log" });
  expect(r.jobs()).toHaveLength(3);
});

test("a job that runs without connecting is cancelled at the start-up deadline", () => {
  const r = run({ cluster: { startupMs: 10 * HOUR } });
  const task = r.submit(MINUTE);
  expect(r.finish(20 * MINUTE)).toEqual(["BLOCK_FAILED"]);
  expect(task.settled?.error?.message).toContain("startup_timeout");
  expect(r.live()).toEqual([]);
});

test("when every job starts failing, submissions thin out despite earlier successes, and then recover", () => {
  let failing = false;
  const r = run({ cluster: { queueWaitMs: () => SECOND, failAtStart: () => (failing ? 1 : undefined) } });
  r.submitMany(4000, MINUTE);
  r.advance(5 * MINUTE);
  failing = true;
  for (const job of r.live()) r.sim.scheduler.end(job, "failed");
  r.advance(10 * MINUTE);
  const later = r.jobs().slice(10);
  expect(later.length).toBeLessThanOrEqual(15);
  const spacing = gaps(later.slice(-4).map((job) => job.submittedAtMs));
  expect(spacing).toEqual(spacing.toSorted((a, b) => a - b));
  expect(spacing.at(-1)).toBeGreaterThan(2 * MINUTE);
  failing = false;
  expect(r.finish()).toEqual(["succeeded"]);
});

test("our own cancels are not failures", () => {
  let waitMs = HOUR;
  const r = run({ scaling: { maxBlocks: 20 }, cluster: { queueWaitMs: () => waitMs } });
  for (let round = 0; round < 5; round++) {
    const tasks = r.submitMany(80, MINUTE);
    r.advance(MINUTE);
    for (const task of tasks) task.cancel();
    r.advance(MINUTE);
    expect(r.live()).toEqual([]);
  }
  waitMs = SECOND;
  const task = r.submit(SECOND);
  r.finish(10 * SECOND);
  expect(task.settled?.state).toBe("succeeded");
});

test("a task whose job ran out of memory fails with that cause, the node and the job", () => {
  const r = run();
  const task = r.submit(HOUR, { maxNodeLosses: 0 });
  r.advance(MINUTE);
  r.sim.scheduler.end(r.live()[0], "out-of-memory");
  expect(r.finish()).toEqual(["NODE_LOST"]);
  expect(task.settled?.error).toMatchObject({
    node: "n1-0",
    jobId: "1",
    message: expect.stringContaining("out of memory"),
  });
});

test("a task that keeps taking its node down fails with that cause", () => {
  const r = run();
  const task = r.submit(HOUR, { retries: 9 });
  while (!task.settled) {
    r.advance(5 * MINUTE);
    r.sim.scheduler.end(r.live()[0], "node-failure");
  }
  expect(task.settled).toMatchObject({ attempts: 4, error: { code: "NODE_LOST" } });
  expect(task.settled.error?.message).toContain("taking nodes down");
});

test("a manager that returns after its task has moved has the stale attempt killed, and is used again", () => {
  const r = run({ node: { cores: 1 }, layout: { nodes: 2 }, scaling: { maxBlocks: 1 } });
  const task = r.submit(HOUR);
  r.advance(MINUTE);
  const away = r.live()[0]?.managers.find((manager) => manager.lanes.size > 0);
  r.sim.cut(away as NonNullable<typeof away>, 3 * MINUTE);
  r.advance(5 * MINUTE);
  expect(away?.lanes.size).toBe(0);
  const next = r.submit(MINUTE);
  r.finish();
  expect(task).toMatchObject({ runs: 1, settled: { state: "succeeded", attempts: 2 } });
  expect(next.settled?.node).toBe(away?.probe.hostname);
});

test("a task that fits only a node that never comes fails after a few blocks", () => {
  const discovery = { smallest: { cores: 4 }, largest: { cores: 8 } };
  const r = run({ layout: { hints: {} }, discovery });
  expect(() => r.submit(MINUTE, { needs: { cores: 9 } })).toThrow(/8 cores/);
  r.submit(MINUTE, { needs: { cores: 8 } });
  expect(r.finish()).toEqual(["NEVER_FITS"]);
  expect(r.jobs()).toHaveLength(3);
});

test("the tasks of an executor that stops go to another that they fit", () => {
  const broken = { name: "small", cluster: { refuse: () => ({ type: "rejected", message: "no" }) as const } };
  const r = run([broken, { name: "large", node: { cores: 16 } }]);
  const free = r.submit(MINUTE);
  const named = r.submit(MINUTE, { executor: "small" });
  r.finish();
  expect(free.settled?.executor).toBe("large");
  expect(named.settled?.error?.code).toBe("SUBMIT_REJECTED");
});

test.each([
  ["preempted", "succeeded"],
  ["node-failure", "succeeded"],
  ["cancelled", "BLOCK_FAILED"],
] as const)("when the first three jobs end as %s before they connect, the task ends as %s", (end, outcome) => {
  const r = run({ cluster: { queueWaitMs: () => 5 * MINUTE } });
  r.submit(MINUTE);
  for (let i = 0; i < 3; i++) {
    r.advance(2 * MINUTE);
    r.sim.scheduler.end(r.live()[0], end);
  }
  expect(r.finish()).toEqual([outcome]);
});

const REJECTED = { type: "rejected", message: "an error that nobody has seen before" } as const;

test("a rejection of a request that has been accepted 99 times is tried again", () => {
  let submits = 0;
  const refuse = () => (++submits === 100 ? REJECTED : undefined);
  const r = run({ layout: { walltimeMs: 10 * MINUTE }, scaling: { maxBlocks: 1 }, cluster: { refuse } });
  r.submitMany(5000, MINUTE);
  expect(r.finish()).toEqual(["succeeded"]);
  expect(r.notices).toEqual([expect.stringContaining(REJECTED.message)]);
  expect(r.jobs().length).toBeGreaterThan(100);
});

test("rejections that go on are spaced out, and end the run only once it has no job left", () => {
  const times: number[] = [];
  const refuse = () => (times.push(r.elapsedMs()) > 1 ? REJECTED : undefined);
  const r = run({ layout: { walltimeMs: 2 * HOUR }, cluster: { refuse } });
  r.submitMany(1000, MINUTE);
  r.advance(110 * MINUTE);
  expect(r.status().executors.cpu?.problem).toBe(REJECTED.message);
  expect(r.finish(HOUR)).toEqual(["SUBMIT_REJECTED", "succeeded"]);
  expect(r.tasks.at(-1)?.settled?.error?.message).toMatch(/rejected 9 times in a row: an error/);
  expect(Math.min(...gaps(times.slice(6)))).toBeGreaterThan(5 * MINUTE);
});

test("rejections while a job is held do not count once it has ended", () => {
  // The site allows one job, and takes a while to notice that it is over.
  const refuse = () =>
    r.jobs().some(({ endedAtMs = Infinity }) => r.sim.clock.nowMs < endedAtMs + 10 * MINUTE) ? REJECTED : undefined;
  const r: ReturnType<typeof run> = run({ layout: { walltimeMs: 2 * HOUR }, cluster: { refuse } });
  r.submitMany(1000, MINUTE);
  expect(r.finish()).toEqual(["succeeded"]);
});

test("a request that leaves out so many nodes that it is rejected is made again with them", () => {
  let broken = true;
  const r = run(
    {
      scaling: { maxBlocks: 1 },
      cluster: { machineFor: () => ({ hostname: broken ? "sick" : "well" }), refuse: () => undefined },
    },
    { failure: (_attempt, _slot, { probe }) => (probe.hostname === "sick" ? "TASK_FAILED" : undefined) },
  );
  const { scheduler } = r.sim;
  const submit = scheduler.submit.bind(scheduler);
  const avoided: number[] = [];
  scheduler.submit = (effect) =>
    avoided.push(effect.avoidHosts.length) && effect.avoidHosts.length > 0 ? REJECTED : submit(effect);
  broken = false;
  r.submit(SECOND);
  r.finish();
  r.advance(HOUR);
  broken = true;
  r.submitMany(100, 10 * SECOND);
  r.advance(MINUTE);
  broken = false;
  r.finish(15 * MINUTE);
  expect(avoided).toEqual([0, 0, 1, 0]);
});

test("one job that can never start does not stop an executor whose blocks have worked", () => {
  const r = run({
    layout: { walltimeMs: 10 * MINUTE },
    scaling: { maxBlocks: 1 },
    cluster: { queueWaitMs: () => MINUTE },
  });
  r.submitMany(200, MINUTE);
  r.sim.clock.runUntil(() => r.jobs().length === 2);
  Object.assign(r.jobs()[1] ?? {}, { status: { type: "queued", reason: "launch failed requeued held", never: true } });
  expect(r.finish()).toEqual(["succeeded"]);
  expect(r.blocks()[1]).toMatchObject({ end: "rejected", reason: expect.stringContaining("launch failed") });
});

test("blocks that keep failing do not stop an executor while another of its blocks is at work", () => {
  let jobs = 0;
  const failAtStart = () => (++jobs > 1 && r.elapsedMs() < 4 * HOUR ? 1 : undefined);
  const r = run({ layout: { walltimeMs: 6 * HOUR }, scaling: { maxBlocks: 2 }, cluster: { failAtStart } });
  r.submitMany(500, 10 * MINUTE);
  r.advance(4 * HOUR);
  expect(jobs).toBeLessThan(16);
  expect(r.finish()).toEqual(["succeeded"]);
});

test("a scheduler that cannot be asked is told of at once and once only, and stays shown through other answers", () => {
  const r = run({ scaling: { maxBlocks: 2 } });
  r.sim.scheduler.status = () => ({ type: "unknown", message: `could not read "1|RUNNING|0:0" at ${r.elapsedMs()}` });
  r.submitMany(4, HOUR);
  r.advance(SECOND);
  expect(r.notices).toEqual([expect.stringMatching(/Could not ask.*"1\|RUNNING\|0:0"/)]);
  r.advance(5 * MINUTE);
  r.submitMany(4, HOUR);
  r.sim.clock.runUntil(() => r.blocks()[1]?.jobId !== undefined);
  expect(r.status().executors.cpu?.problem).toContain("1|RUNNING|0:0");
  expect(r.notices).toHaveLength(1);
});
