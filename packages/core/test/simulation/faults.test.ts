import { expect, test } from "vitest";
import type { Engine } from "../../src/engine/engine.js";
import { type Needs, WHOLE } from "../../src/resources/types.js";
import { workOfLength } from "../../src/simulation/manager.js";
import { between, seeded } from "../../src/simulation/random.js";
import type { SimulatedJob } from "../../src/simulation/scheduler.js";
import { Simulation } from "../../src/simulation/simulation.js";
import type { TaskOptions } from "../../src/tasks/types.js";
import { type ExecutorSketch, executor, HOUR, MINUTE, run, SECOND, START_MS } from "./harness.js";

// `npm run test:chaos` runs more. FAULT_SEEDS=n sets how many, and FAULT_SEED=n runs one schedule again.
const SEEDS = process.env.FAULT_SEED
  ? [Number(process.env.FAULT_SEED)]
  : Array.from({ length: Number(process.env.FAULT_SEEDS ?? 10) }, (_, seed) => seed);
const FAULTS_FOR_MS = 30 * MINUTE;
const REST_MS = 2 * HOUR;
/** Once the faults have stopped, the rest may take this much more than it would in a healthy run. */
const MOST_COST = 1.2;
const SHAPES: Needs[] = [
  {},
  { cores: 2 },
  { cores: 0.5 },
  { cores: 4, memoryMb: 8000 },
  { gpus: 0.5, cores: 1 },
  { mpi: { processes: 3, manual: false } },
];
/** It takes three nodes, so only some blocks of a range hold it. */
const WIDE: Needs = { mpi: { processes: 10, manual: false } };

function check(holds: boolean, what: string) {
  if (!holds) throw new Error(what);
}

/** Judged from the nodes' and the scheduler's side, so that the engine cannot vouch for itself. */
function checkWorld(sim: Simulation, maxBlocks: number, budgetMs: number) {
  const { live, nodeMs } = sim.scheduler;
  check(live.size <= maxBlocks, `${live.size} jobs exceed max_blocks ${maxBlocks}`);
  check(nodeMs <= budgetMs, "max_node_hours is exceeded");
  for (const { managers } of live) {
    for (const { lanes, probe } of managers) {
      const used = new Map<string, number>();
      let memoryMb = 0;
      for (const { lane } of lanes.values()) {
        const { cores, coreShares, gpus } = lane.slot;
        const shares = [...cores.map((core, i) => ({ id: `core ${core}`, shares: coreShares[i] as number })), ...gpus];
        for (const part of shares) used.set(part.id, (used.get(part.id) ?? 0) + part.shares);
        memoryMb += lane.slot.memoryMb;
      }
      check(Math.max(0, ...used.values()) <= WHOLE && memoryMb <= probe.memoryMb, `${probe.hostname} is granted twice`);
    }
  }
}

/** Hands out the first machines that no job holds, as a scheduler does, so that a bad one comes up again and again. */
function firstFree(sim: Simulation, job: SimulatedJob, mayAvoid: boolean) {
  const held = new Set([...sim.scheduler.live].flatMap(({ managers }) => managers.map(({ probe }) => probe.hostname)));
  for (let n = 0; ; n++) if (!held.has(`n${n}`) && !(mayAvoid && job.avoidHosts.includes(`n${n}`))) return `n${n}`;
}

interface Sketch {
  readonly options: TaskOptions;
  readonly lengthMs: number;
  readonly bad: boolean;
}

/** The time and the node time that these tasks take where nothing goes wrong but the tasks themselves. */
function healthyCost(pool: ExecutorSketch, tasks: readonly Sketch[]) {
  const r = run(pool, {
    tickMs: 5 * SECOND,
    failure: ({ identity }) => (tasks[Number(identity?.key)]?.bad ? "TASK_FAILED" : undefined),
  });
  for (const { lengthMs, options } of tasks) r.submit(lengthMs, options);
  r.finish();
  return { ms: r.elapsedMs(), nodeMs: r.sim.scheduler.nodeMs };
}

function schedule(seed: number) {
  const random = seeded(seed);
  const pick = <T>(items: readonly T[]) => items[Math.floor(random() * items.length)];
  // Half of the schedules lose no node, and there every task must do its work exactly once.
  const gentle = seed % 2 === 0;
  const maxNodeLosses = gentle ? 0 : 50;
  const maxBlocks = 1 + Math.floor(random() * 5);
  const maxNodeHours = seed % 5 === 0 ? between(random, 0.5, 3) : undefined;
  const faulty = () => sim.clock.nowMs < START_MS + FAULTS_FOR_MS;
  const slowest = pick([5 * SECOND, MINUTE, 10 * MINUTE]) as number;
  const nodes = pick([1, 2, 2]) as number;
  const varying = seed % 10 >= 6;
  const sketch = {
    node: { gpus: 1 },
    layout: {
      ...(varying ? { minNodes: 1, nodes: nodes + 2 } : { nodes }),
      walltimeMs: pick([10 * MINUTE, HOUR, 24 * HOUR, 24 * HOUR]),
      ...(seed % 3 === 0 && { hints: { gpus: 1 } }),
    },
    workers: seed % 7 === 3 ? { gpusPerWorker: 0.25 } : {},
    scaling: { maxBlocks, maxNodeHours, minBlocks: pick([0, 0, 1]) },
  };
  // Both runs meet the same waits, so that the faults are all that differs.
  const waits = () => {
    const stream = seeded(-1 - seed);
    return () => between(stream, slowest / 2, slowest);
  };
  const failingHosts = new Set<string>();
  const isFailing = (host = "") => faulty() && failingHosts.has(host);
  const hostsWithoutGpus = new Set<string>();
  const hostsThatKillJobs = new Set<string>();
  // Until a node has been usable, a coordinator cannot tell a bad one from bad settings, and rightly stops. That goes
  // for one that resumes a run too, since the settings may have been edited.
  const mayStrike = () => faulty() && sim.engine?.state.executors.get("cpu")?.measured !== undefined;
  let jobsAccepted = 0;
  const pool = executor({
    ...sketch,
    cluster: {
      queueWaitMs: waits(),
      refuse: () => {
        const types = jobsAccepted > 0 ? (["busy", "unknown", "rejected"] as const) : (["busy", "unknown"] as const);
        if (faulty() && random() < 0.25) return { type: pick(types) ?? "busy", message: "!" };
        jobsAccepted = sim.engine ? jobsAccepted + 1 : 0;
        return undefined;
      },
      failAtStart: (host = "") => (mayStrike() && (hostsThatKillJobs.has(host) || random() < 0.1) ? 1 : undefined),
      machineFor: (job) => {
        // PBS cannot keep a job off a node.
        const hostname = firstFree(sim, job, seed % 4 > 1);
        return mayStrike() && hostsWithoutGpus.has(hostname) ? { hostname, gpus: 0 } : { hostname };
      },
    },
  });
  const count = 20 + Math.floor(random() * 150);
  const firstBad = Math.floor(random() * count);
  const badRows = pick([0, 5, 48]) as number;
  const early = Array.from({ length: count }, (_, index) => {
    const bad = index >= firstBad && index < firstBad + badRows;
    const shape = bad ? 0 : Math.floor(random() ** 2 * SHAPES.length);
    const lengthMs = shape === 0 && random() < 0.9 ? between(random, 0.1, 5) : between(random, SECOND, 4 * MINUTE);
    const wide = varying && shape === SHAPES.length - 1 && index % 2 === 0;
    const options = {
      name: `shape ${shape}`,
      needs: wide ? WIDE : (SHAPES[shape] as Needs),
      priority: pick([0, 0, 0, 1]),
      maxNodeLosses,
    };
    return { options, lengthMs, bad, atMs: random() < 0.5 ? 0 : between(random, 0, FAULTS_FOR_MS) };
  });
  // Enough to fill every block that the run may have while things go wrong, and for REST_MS afterwards.
  const bulk = Array.from(
    { length: (maxBlocks * sketch.layout.nodes * 4 * 1.25 * REST_MS) / (3 * MINUTE) },
    (_, index) => ({
      options: { name: "bulk", needs: {}, maxNodeLosses },
      lengthMs: between(random, 2 * MINUTE, 4 * MINUTE),
      bad: false,
      atMs: index % 5 === 0 ? FAULTS_FOR_MS / 4 : FAULTS_FOR_MS - SECOND,
    }),
  );
  // These checkpoint, and in the shortest blocks could not finish otherwise.
  const long = [{}, { mpi: { processes: 3, manual: false } }].map((needs) => ({
    options: { name: "long", needs: { ...needs, checkpoint: { signal: "TERM", maxRestarts: 50 } as const } },
    lengthMs: 25 * MINUTE,
    bad: false,
    atMs: 0,
  }));
  const tasks = [...early, ...long, ...bulk].map((task) => ({ ...task, runs: 0, outcome: "", metBadNode: false }));

  const sim: Simulation = new Simulation({
    executors: [pool],
    startMs: START_MS,
    failure: ({ identity }, _slot, { probe }) => {
      const task = tasks[Number(identity?.key)] as (typeof tasks)[0];
      const onBadNode = isFailing(probe.hostname);
      task.metBadNode ||= onBadNode;
      return task.bad || onBadNode ? "TASK_FAILED" : undefined;
    },
    onRan: (attempt) => (tasks[Number(attempt.identity?.key)] as (typeof tasks)[0]).runs++,
    onEffect: (effect) => {
      if (effect.type === "send" && effect.message.type === "run" && isFailing(effect.manager.split("/")[1])) {
        // A bad node fails its tasks at once, and so gets through more of them than any other.
        for (const attempt of effect.message.attempts) Object.assign(attempt, { work: workOfLength(5 * SECOND) });
      }
      if (effect.type !== "settled") return;
      const { state, value, error } = effect.settled;
      const task = tasks[Number(effect.identity?.key)] as (typeof tasks)[0];
      check(state !== "succeeded" || value === effect.identity?.key, "a task got another's value");
      task.outcome = error?.code ?? state;
    },
    afterStep: () => checkWorld(sim, maxBlocks, (maxNodeHours ?? Infinity) * HOUR),
  });
  const submit = (index: number) => {
    const { options, lengthMs, outcome } = tasks[index] as (typeof tasks)[0];
    let settles = 0;
    if (outcome === "succeeded" || !sim.engine) return;
    Object.assign(tasks[index] ?? {}, { outcome: "" });
    const onSettled = () => check(++settles === 1, `task ${index} settled twice`);
    sim.engine.submit(sim.engine.prepare(options), workOfLength(lengthMs), onSettled, {
      key: String(index),
      fingerprint: "",
    });
    sim.wake();
  };
  const due = new Set<number>();
  tasks.forEach(({ atMs }, index) => void sim.clock.after(atMs, () => submit(due.add(index) && index)));

  const anyManager = () => pick([...sim.scheduler.live].flatMap((job) => job.managers.filter(({ alive }) => alive)));
  const cut = (forMs: number) => {
    const manager = anyManager();
    if (manager) sim.cut(manager, forMs);
  };
  const restart = () => {
    if (!sim.engine) return;
    sim.kill();
    sim.clock.after(pick([SECOND, MINUTE, 15 * MINUTE]) as number, () => {
      sim.start();
      due.forEach(submit);
    });
  };
  const freeze = () => {
    sim.frozenUntilMs = Math.max(sim.frozenUntilMs, sim.clock.nowMs + between(random, SECOND, 5 * MINUTE));
  };
  const suspend = () => {
    const leftMs = START_MS + FAULTS_FOR_MS - sim.clock.nowMs;
    sim.suspend(
      pick([...sim.scheduler.live]),
      Math.min(leftMs, pick([10 * SECOND, 70 * SECOND, 12 * MINUTE]) as number),
    );
  };
  const spoil = (hosts: Set<string>) => () => {
    if (anyManager()) hosts.add(`n${Math.floor(random() * maxBlocks * sketch.layout.nodes)}`);
  };
  const mild = [
    restart,
    freeze,
    suspend,
    spoil(failingHosts),
    spoil(hostsThatKillJobs),
    () => cut(0),
    () => cut(5 * SECOND),
  ];
  const harsh = [
    spoil(hostsWithoutGpus),
    () => cut(3 * MINUTE),
    () => anyManager()?.exit(),
    () => sim.scheduler.end(pick([...sim.scheduler.live]), "node-failure"),
    () => sim.scheduler.end(pick([...sim.scheduler.live]), "preempted", { warned: true }),
  ];
  for (let i = 0; i < 18; i++) {
    // Some come just after a task is due, which is when submits and batches are in flight.
    const atMs =
      i % 2
        ? between(random, 0, FAULTS_FOR_MS)
        : (pick(tasks)?.atMs ?? 0) + between(random, 0, 60) * (i % 4 ? 1 : 0.01);
    sim.clock.after(atMs, pick(gentle ? mild : [...mild, ...harsh]) as () => void);
  }

  // What goes wrong last is what is most likely to last.
  const loseLastNodes = () => {
    for (const { managers } of [...sim.scheduler.live]) managers.at(-1)?.exit();
  };
  if (!gentle) sim.clock.after(FAULTS_FOR_MS - SECOND, loseLastNodes);

  sim.start();
  sim.clock.runUntil(
    () => sim.clock.nowMs > START_MS + FAULTS_FOR_MS && sim.engine !== undefined && sim.clock.nowMs > sim.frozenUntilMs,
  );
  const before = { ms: sim.clock.nowMs, nodeMs: sim.scheduler.nodeMs };
  const rest = tasks.filter(({ outcome }) => outcome === "");
  const quiet = () =>
    sim.clock.nowMs > START_MS + FAULTS_FOR_MS + MINUTE &&
    sim.engine?.state.unsettled === 0 &&
    !sim.engine.state.effects.length;
  const settled = sim.clock.runUntil(quiet, START_MS + 72 * HOUR);
  check(settled, `tasks still wait: ${JSON.stringify(sim.engine?.status(sim.clock.nowMs).waits)}`);
  const cost = { ms: sim.clock.nowMs - before.ms, nodeMs: sim.scheduler.nodeMs - before.nodeMs };
  const { state } = sim.engine as Engine;
  check(sim.close() && sim.scheduler.live.size === 0, "a job is left behind");
  check(state.counts.running === 0 && state.managers.size === 0, "the engine's books do not close");
  const tags = [...sim.scheduler.jobs.values()].map(({ block }) => block.tag);
  check(new Set(tags).size === tags.length, "a block was submitted twice");
  for (const [index, { outcome, runs, bad, metBadNode }] of tasks.entries()) {
    check(
      outcome === (bad ? "TASK_FAILED" : "succeeded") ||
        (outcome === "TASK_FAILED" && metBadNode) ||
        (outcome === "LIMIT_REACHED" && maxNodeHours !== undefined),
      `task ${index}: ${outcome}`,
    );
    check(outcome !== "succeeded" || runs >= 1, `task ${index} succeeded without running`);
    check(!gentle || runs <= 1, `task ${index} did its work ${runs} times`);
  }
  if (maxNodeHours !== undefined) return;
  check(rest.length > 0, "no work was left when the faults stopped, so their cost cannot be judged");
  const healthy = healthyCost({ ...sketch, cluster: { queueWaitMs: waits() } }, rest);
  const [time, nodeTime] = [cost.ms / healthy.ms, cost.nodeMs / healthy.nodeMs];
  check(time <= MOST_COST, `the rest of the work took ${time.toFixed(2)} times as long as in a healthy run`);
  check(nodeTime <= MOST_COST, `the rest of the work took ${nodeTime.toFixed(2)} times a healthy run's node-hours`);
}

test(`${SEEDS.length} seeded fault schedules lose no task, exceed no cap, orphan no job and leave no lasting cost`, {
  timeout: 600_000,
}, () => {
  const failures = SEEDS.flatMap((seed) => {
    try {
      schedule(seed);
      return [];
    } catch (error) {
      return [`FAULT_SEED=${seed}: ${SEEDS.length > 1 ? (error as Error).message : (error as Error).stack}`];
    }
  });
  expect(failures).toEqual([]);
});
