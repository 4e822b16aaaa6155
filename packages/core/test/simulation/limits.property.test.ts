import { expect, test } from "vitest";
import type { Needs } from "../../src/resources/types.js";
import { workOfLength } from "../../src/simulation/manager.js";
import { between, seeded } from "../../src/simulation/random.js";
import { Simulation } from "../../src/simulation/simulation.js";
import type { Amounts } from "../../src/tasks/uses.js";
import { executor, HOUR, MINUTE, SECOND, START_MS } from "./harness.js";

// LIMIT_SEEDS=n sets how many schedules run, and LIMIT_SEED=n runs one again.
const SEEDS = process.env.LIMIT_SEED
  ? [Number(process.env.LIMIT_SEED)]
  : Array.from({ length: Number(process.env.LIMIT_SEEDS ?? 12) }, (_, seed) => seed);
const FAULTS_FOR_MS = 30 * MINUTE;
const KINDS: readonly { uses?: Amounts; needs?: Needs; executor?: string | string[]; isShort?: boolean }[] = [
  {},
  { uses: { a: 1 }, executor: "one" },
  { uses: { a: 1 }, executor: ["two", "one"] },
  { uses: { b: 1 }, executor: ["one", "two"], isShort: true },
  { uses: { b: 2 }, needs: { cores: 2 } },
  { uses: { a: 2, b: 1 }, executor: "two" },
  { uses: { b: 1 }, needs: { mpi: { processes: 6, manual: false } }, executor: "two" },
];

/** Gives the most that ever ran above a limit, as the nodes saw it. The engine is told `slack` more than the truth. */
function schedule(seed: number, slack = 0): number {
  const random = seeded(seed);
  const pick = <T>(items: readonly T[]) => items[Math.floor(random() * items.length)];
  const limits = { a: 2 + Math.floor(random() * 3), b: 2 + Math.floor(random() * 5) };
  const tasks = Array.from({ length: 150 }, () => {
    const kind = Math.floor(random() * KINDS.length);
    const { isShort, ...stated } = KINDS[kind] ?? {};
    return {
      options: { name: `kind ${kind}`, needs: {}, maxNodeLosses: 99, priority: pick([0, 0, 0, 1]), ...stated },
      lengthMs: isShort && random() < 0.9 ? between(random, 0.1, 5) : between(random, SECOND, 8 * MINUTE),
      atMs: isShort || random() < 0.5 ? 0 : between(random, 0, FAULTS_FOR_MS),
      fingerprint: "",
      outcome: "",
    };
  });
  type Task = (typeof tasks)[0];
  const cluster = { queueWaitMs: () => between(random, SECOND, 3 * MINUTE) };
  const walltimeMs = pick([20 * MINUTE, 24 * HOUR]);
  const sim: Simulation = new Simulation({
    executors: [
      executor({ name: "one", cluster, layout: { walltimeMs }, scaling: { maxBlocks: 2 } }),
      executor({ name: "two", cluster, layout: { nodes: 2 }, scaling: { maxBlocks: 2, minBlocks: seed % 2 } }),
    ],
    limits: { a: limits.a + slack, b: limits.b + slack },
    startMs: START_MS,
    tickMs: 30 * SECOND,
    onEffect: (effect) => {
      if (effect.type !== "settled") return;
      const task = tasks[Number(effect.identity?.key)] as Task;
      if (effect.identity?.fingerprint === task.fingerprint) task.outcome = effect.settled.error?.code ?? "succeeded";
    },
  });

  const due = new Set<number>();
  const submit = (index: number) => {
    const task = tasks[index] as Task;
    const { engine } = sim;
    due.add(index);
    if (task.outcome === "succeeded" || !engine) return;
    task.outcome = "";
    const identity = { key: String(index), fingerprint: task.fingerprint };
    engine.submit(engine.prepare(task.options), workOfLength(task.lengthMs), () => {}, identity);
    sim.wake();
  };
  for (const [index, { atMs }] of tasks.entries()) sim.clock.after(atMs, () => submit(index));

  const managers = () => [...sim.scheduler.live].flatMap((job) => job.managers.filter(({ alive }) => alive));
  const cut = (forMs: number) => {
    const manager = pick(managers());
    if (manager) sim.cut(manager, forMs);
  };
  const restart = () => {
    if (!sim.engine) return;
    sim.kill();
    if (random() < 0.4) cut(between(random, MINUTE, 10 * MINUTE));
    sim.clock.after(pick([SECOND, MINUTE, 4 * MINUTE]) as number, () => {
      sim.start();
      // Some tasks have been edited, and a lazy source comes to some only after their managers have reported.
      for (const index of due) {
        const task = tasks[index] as Task;
        if (task.outcome !== "succeeded" && random() < 0.1) task.fingerprint += "'";
        if (random() < 0.7) submit(index);
        else {
          due.delete(index);
          sim.clock.after(between(random, 0, 3 * MINUTE), () => submit(index));
        }
      }
    });
  };
  const faults = [
    restart,
    restart,
    () => cut(0),
    () => cut(2 * MINUTE),
    () => cut(12 * MINUTE),
    () => {
      sim.frozenUntilMs = Math.max(sim.frozenUntilMs, sim.clock.nowMs + between(random, SECOND, 5 * MINUTE));
    },
    () => sim.suspend(pick([...sim.scheduler.live]), between(random, SECOND, 5 * MINUTE)),
    () => pick(managers())?.exit(),
    () => sim.scheduler.end(pick([...sim.scheduler.live]), "preempted", { warned: true }),
  ];
  for (let i = 0; i < 14; i++) sim.clock.after(between(random, 0, FAULTS_FOR_MS), pick(faults) as () => void);

  let excess = 0;
  const look = () => {
    const used = { a: 0, b: 0 };
    for (const { lanes } of managers()) {
      for (const { current } of lanes.values()) {
        const uses = current && tasks[Number(current.attempt.identity?.key)]?.options.uses;
        for (const name of ["a", "b"] as const) used[name] += uses?.[name] ?? 0;
      }
    }
    excess = Math.max(excess, used.a - limits.a, used.b - limits.b);
    return excess > 0 || tasks.every(({ outcome }) => outcome === "succeeded");
  };
  sim.start();
  if (!sim.clock.runUntil(look, START_MS + 24 * HOUR)) {
    const outcomes = [...new Set(tasks.map(({ outcome }) => outcome))];
    throw new Error(
      `LIMIT_SEED=${seed} hung: ${JSON.stringify([outcomes, sim.engine?.status(sim.clock.nowMs).waits])}`,
    );
  }
  return excess;
}

test(`in ${SEEDS.length} seeded schedules of kills, resumes and lost nodes, all tasks run and no limit is exceeded`, {
  timeout: 600_000,
}, () => {
  expect(SEEDS.filter((seed) => schedule(seed) > 0)).toEqual([]);
});

test("the nodes' count notices an engine that allows one too many", () => {
  expect([0, 1, 2].map((seed) => schedule(seed, 1))).toEqual([1, 1, 1]);
});
