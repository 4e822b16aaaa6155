import { expect, test } from "vitest";
import { workOfLength } from "../../src/simulation/manager.js";
import type { SimulatedJob } from "../../src/simulation/scheduler.js";
import { HOUR, MINUTE, run, SECOND } from "./harness.js";

test("a node on which tasks only fail is set aside, and its block is replaced", () => {
  const r = run(
    { node: { cores: 1 }, scaling: { maxBlocks: 2 } },
    { failure: (_attempt, _slot, { probe }) => (probe.hostname === "n2-0" ? "TASK_FAILED" : undefined) },
  );
  r.submitMany(100, 10 * SECOND);
  r.finish();
  expect(r.tasks.flatMap(({ settled }) => (settled?.error ? settled.node : []))).toEqual(Array(8 + 3).fill("n2-0"));
  expect(r.notices[0]).toContain("n2-0 is set aside");
  expect(r.blocks().map(({ end }) => end)).toEqual([undefined, "failed", undefined]);
  expect(r.tasks.filter(({ settled }) => settled?.node === "n3-0").length).toBeGreaterThan(20);
  expect(r.engine().state.executors.get("cpu")?.health.hostsToAvoid(r.sim.clock.nowMs)).toEqual(["n2-0"]);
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

test.each([48, 400])("%i bad rows that land on new nodes get none of them blamed, and cost next to nothing", (bad) => {
  const isBad = (row: number) => row >= 17 && row < 17 + bad;
  const r = run(
    { node: { cores: 16 }, layout: { nodes: 4 }, scaling: { maxBlocks: 1 } },
    { failure: ({ identity }) => (isBad(Number(identity?.key)) ? "TASK_FAILED" : undefined) },
  );
  r.submit(SECOND);
  r.finish();
  for (let row = 1; row < 3016 + bad; row++) r.submit(isBad(row) ? SECOND : 10 * MINUTE);
  r.finish();
  expect(r.notices).toEqual([]);
  expect(r.tasks.filter(({ settled }) => settled?.error)).toHaveLength(bad);
  expect(r.status().nodeHours).toBeLessThan(33);
});

test("a node that is set aside comes back in the same block, and the task that finds it still bad is not lost", () => {
  const r = run(
    { layout: { nodes: 8 }, scaling: { maxBlocks: 1 }, cluster: { queueWaitMs: () => 2 * HOUR } },
    {
      failure: (_attempt, _slot, { probe }) =>
        probe.hostname === "n1-7" && r.elapsedMs() < 3 * HOUR ? "TASK_FAILED" : undefined,
    },
  );
  r.submitMany(6000, MINUTE);
  r.advance(2 * HOUR + 20 * MINUTE);
  expect(r.notices).toEqual([expect.stringContaining("n1-7 is set aside")]);
  const failed = () => r.tasks.filter(({ settled }) => settled?.error).length;
  const failedAtFirst = failed();
  r.finish();
  expect(failed()).toBe(failedAtFirst);
  expect(r.tasks.filter(({ settled }) => settled?.attempts === 2).length).toBeGreaterThan(0);
  expect(r.tasks.filter(({ settled }) => settled?.node === "n1-7" && !settled.error).length).toBeGreaterThan(300);
  expect(r.jobs()).toHaveLength(1);
});

/** The `bad`th job gets a node with no GPUs, and so does every later job that does not avoid it. */
const losingGpus = (bad: number) => (job: SimulatedJob) =>
  Number(job.id) >= bad && !job.avoidHosts.includes("sick")
    ? { hostname: "sick", gpus: 0 }
    : { hostname: `n${job.id}` };

test.each([
  ["its workers need them", { gpusPerWorker: 1 }, {}],
  ["its tasks ask for them", {}, { gpus: 1 }],
])("a late node that has lost its GPUs is set aside, where %s", (_, workers, needs) => {
  const r = run({
    node: { gpus: 4 },
    layout: { walltimeMs: 30 * MINUTE },
    workers,
    scaling: { maxBlocks: 1 },
    cluster: { machineFor: losingGpus(30) },
  });
  r.submitMany(3000, 90 * SECOND, { needs });
  expect(r.finish()).toEqual(["succeeded"]);
  expect(r.notices).toContainEqual(expect.stringMatching(/Node sick is set aside.*GPUs/));
});

test("a first node without GPUs stops the run only if no other node has them", () => {
  const outcome = (nodes: number) => {
    const machineFor = (job: SimulatedJob, index: number) =>
      job.id === "1" && index === 0 ? { hostname: "sick", gpus: 0 } : { hostname: `n${job.id}-${index}` };
    const r = run({
      node: { gpus: 4 },
      layout: { nodes, walltimeMs: 30 * MINUTE },
      workers: { gpusPerWorker: 1 },
      scaling: { maxBlocks: 1 },
      cluster: { machineFor },
    });
    r.submitMany(400, MINUTE);
    return r.finish();
  };
  expect([outcome(1), outcome(2)]).toEqual([["INVALID_CONFIG"], ["succeeded"]]);
});

test("one small node does not make every later block seem small", () => {
  const machineFor = ({ id }: SimulatedJob) => ({ hostname: `n${id}`, ...(id === "1" && { cores: 1 }) });
  const r = run({ node: { cores: 16 }, cluster: { machineFor } });
  for (let i = 0; i < 2; i++) {
    r.submit(MINUTE);
    r.finish();
    r.advance(HOUR);
  }
  r.submitMany(16, HOUR);
  r.advance(MINUTE);
  expect(r.live()).toHaveLength(1);
});

test.each([
  ["is replaced when much work is left", 4000, 2],
  ["is kept when little is", 60, 1],
])("a block that has lost half its nodes %s", (_, tasks, jobs) => {
  const r = run({ layout: { nodes: 2 }, scaling: { maxBlocks: 1 }, cluster: { queueWaitMs: () => 10 * MINUTE } });
  r.submitMany(tasks, MINUTE);
  r.advance(12 * MINUTE);
  r.live()[0]?.managers[1]?.exit();
  expect(r.finish(9 * HOUR)).toEqual(["succeeded"]);
  expect(r.jobs()).toHaveLength(jobs);
});

test("a node that fails every task at once does not eat the queue before the first success elsewhere", () => {
  const r = run(
    { layout: { nodes: 2 }, scaling: { maxBlocks: 1 } },
    {
      failure: (_attempt, _slot, { probe }) => (probe.hostname === "n1-1" ? "TASK_FAILED" : undefined),
      onEffect: (effect) => {
        if (effect.type !== "send" || effect.message.type !== "run" || effect.manager !== "1/n1-1") return;
        for (const attempt of effect.message.attempts) Object.assign(attempt, { work: workOfLength(SECOND) });
      },
    },
  );
  r.submitMany(1000, HOUR);
  r.advance(HOUR);
  expect(r.tasks.filter(({ settled }) => settled?.error).length).toBeLessThan(25);
});

test("tasks that have never succeeded and fail everywhere slow no node", () => {
  const r = run({ layout: { nodes: 4 }, scaling: { maxBlocks: 1 } }, { failure: () => "TASK_FAILED" });
  r.submitMany(1600, SECOND);
  expect(r.finish(2 * MINUTE)).toEqual(["TASK_FAILED"]);
  expect(r.notices).toEqual([]);
});

test.each([
  ["with its block's other node", 2, 0],
  ["before its block's other node", 2, 5 * SECOND],
  ["in a later block", 1, 0],
])("a node that fails every task in a millisecond, and connects %s, costs few and is set aside", (_, nodes, lateMs) => {
  const hole = nodes === 2 ? "n1-0" : "n2-0";
  const r = run(
    { layout: { nodes }, scaling: { maxBlocks: 2 / nodes }, cluster: { staggerMs: lateMs } },
    {
      failure: (_attempt, _slot, { probe }) => (probe.hostname === hole ? "TASK_FAILED" : undefined),
      onEffect: (effect) => {
        if (effect.type === "notice") r.notices.push(effect.notice.message);
        if (effect.type !== "send" || effect.message.type !== "run" || !effect.manager.endsWith(hole)) return;
        for (const attempt of effect.message.attempts) Object.assign(attempt, { work: workOfLength(1) });
      },
    },
  );
  r.submitMany(1000, MINUTE);
  r.finish();
  expect(r.tasks.filter(({ settled }) => settled?.error).length).toBeLessThan(20);
  expect(r.notices).toContainEqual(expect.stringContaining(`${hole} is set aside`));
});

test("a task that was submitted last and succeeded first is no sign that the others are sound", () => {
  const r = run(
    { layout: { nodes: 2 }, scaling: { maxBlocks: 1 } },
    { failure: ({ identity }) => (Number(identity?.key) < 1000 ? "TASK_FAILED" : undefined) },
  );
  r.submitMany(1000, SECOND);
  r.submitMany(16, SECOND, { priority: 1 });
  expect(r.finish(3 * MINUTE)).toEqual(["TASK_FAILED", "succeeded"]);
  expect(r.notices).toEqual([]);
});

test("a node on which jobs die as they start is named and avoided, even by a run's first jobs", () => {
  const r = run({
    scaling: { maxBlocks: 1 },
    cluster: {
      machineFor: ({ avoidHosts }) => ({ hostname: avoidHosts.includes("sick") ? "well" : "sick" }),
      failAtStart: (host) => (host === "sick" ? 1 : undefined),
    },
  });
  r.submit(MINUTE);
  expect(r.finish()).toEqual(["succeeded"]);
  expect(r.jobs()).toHaveLength(3);
  expect(r.notices[0]).toContain("exited with code 1 on node sick");
  expect(r.notices).toContainEqual(expect.stringContaining("Jobs keep dying as they start on node sick"));
});
