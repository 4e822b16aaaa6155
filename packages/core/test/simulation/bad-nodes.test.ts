import { expect, test } from "vitest";
import { HOUR, MINUTE, run, SECOND } from "./harness.js";

test("a node on which tasks only fail is set aside, and its block is replaced", () => {
  const r = run(
    { node: { cores: 1 }, scaling: { maxBlocks: 2 } },
    { failure: (_attempt, _slot, { probe }) => (probe.hostname === "n2-0" ? "TASK_FAILED" : undefined) },
  );
  r.submitMany(100, 10 * SECOND);
  r.finish();
  expect(r.tasks.flatMap(({ settled }) => (settled?.error ? settled.node : []))).toEqual(Array(8).fill("n2-0"));
  expect(r.notices[0]).toContain("n2-0 is set aside");
  expect(r.blocks().map(({ end }) => end)).toEqual([undefined, "failed", undefined]);
  expect(r.tasks.filter(({ settled }) => settled?.node === "n3-0").length).toBeGreaterThan(20);
  expect(r.engine().state.pools.get("cpu")?.suspects.hostsSetAside(r.sim.clock.nowMs)).toEqual(["n2-0"]);
});

test("tasks that have begun to fail everywhere do not burn through one new block after another", () => {
  const r = run(
    { scaling: { maxBlocks: 2 } },
    { failure: ({ identity }) => (identity?.key === "0" ? undefined : "TASK_FAILED") },
  );
  r.submit(SECOND);
  r.finish();
  r.advance(5 * MINUTE);
  r.submitMany(1000, 10 * SECOND);
  expect(r.finish()).toEqual(["TASK_FAILED", "succeeded"]);
  expect(r.notices.filter((notice) => notice.includes("is set aside"))).toHaveLength(3);
  expect(r.jobs()).toHaveLength(6);
});

test("the neighbours of a task that keeps taking its node down do not share its fate", () => {
  const r = run({ scaling: { maxBlocks: 1 } }, { tickMs: MINUTE });
  const tasks = ["before", "killer", "after"].map((name) => r.submit(HOUR, { name }));
  while (tasks.some(({ settled }) => !settled)) {
    r.advance(MINUTE);
    const [job] = r.live();
    const lanes = job?.managers.flatMap((manager) => [...manager.lanes.values()]) ?? [];
    if (lanes.some(({ current }) => current?.attempt.name === "killer")) r.sim.scheduler.end(job, "out-of-memory");
  }
  expect(tasks.map(({ settled }) => settled?.error?.code ?? settled?.state)).toEqual([
    "succeeded",
    "NODE_LOST",
    "succeeded",
  ]);
  expect(tasks.map(({ settled }) => settled?.attempts)).toEqual([4, 4, 4]);
});

test("tasks that were only preempted still share a node", () => {
  const r = run({ scaling: { maxBlocks: 1 } }, { tickMs: MINUTE });
  r.submitMany(4, HOUR);
  for (let i = 0; i < 3; i++) {
    r.advance(20 * MINUTE);
    r.sim.scheduler.end(r.live()[0], "preempted", { warned: true });
  }
  expect(r.finish(70 * MINUTE)).toEqual(["succeeded"]);
});

test("a task that is preempted too often is not accused of taking nodes down", () => {
  const r = run();
  const task = r.submit(HOUR, { maxNodeLosses: 1 });
  for (let i = 0; i < 2; i++) {
    r.advance(MINUTE);
    r.sim.scheduler.end(r.live()[0], "preempted", { warned: true });
  }
  expect(r.finish()).toEqual(["NODE_LOST"]);
  expect(task.settled?.error?.message).toContain("lost 2 times. Raise max_node_losses");
});

test("preemptions of blocks that have long been at work do not add up to giving up", () => {
  const r = run({ scaling: { maxBlocks: 1 } }, { tickMs: MINUTE });
  r.submit(20 * HOUR, { maxNodeLosses: 20 });
  for (let i = 0; i < 12; i++) {
    r.advance(2 * HOUR);
    r.sim.scheduler.end(r.live()[0], "preempted", { warned: true });
  }
  expect(r.finish()).toEqual(["succeeded"]);
});

test("jobs that keep running out of memory stop the executor, however long each has worked", () => {
  const r = run({ scaling: { maxBlocks: 1 } }, { tickMs: MINUTE });
  const tasks = r.submitMany(400, 20 * HOUR);
  for (let i = 0; i < 9; i++) {
    r.advance(2 * HOUR);
    r.sim.scheduler.end(r.live()[0], "out-of-memory");
  }
  r.finish(HOUR);
  expect(tasks.at(-1)?.settled?.error?.code).toBe("BLOCK_FAILED");
});

test("one failed start does not hold a run of long tasks to one queued job at a time", () => {
  let job = 0;
  const r = run({
    layout: { hints: {} },
    scaling: { maxBlocks: 20 },
    cluster: { queueWaitMs: () => HOUR, failAtStart: () => (job++ === 0 ? 1 : undefined) },
  });
  r.submitMany(80, 20 * HOUR);
  r.advance(2 * HOUR + 10 * MINUTE);
  expect(r.live()).toHaveLength(20);
});
