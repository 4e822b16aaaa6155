// Node-hours and finish times on a virtual clock: the production engine beside a baseline, on the same seeds.
import { median } from "./measures/figures.mjs";
import { baseline } from "./subjects/baseline.mjs";
import { importCore } from "./subjects/source.mjs";

const core = await importCore(
  ...["clock", "random", "manager", "simulation"].map((module) => `simulation/${module}`),
  "executors/scaling-options",
  "resources/workers",
);
const { between, seeded } = core;
const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3_600_000];
const SEEDS = process.argv.includes("--quick") ? 3 : 101;
const SITE = { cores: 16, maxBlocks: 10, walltimeMs: 12 * HOUR, idleMs: 30 * SECOND, startupMs: 2 * SECOND };
const WAITS = { seconds: [2 * SECOND, 20 * SECOND], minutes: [MINUTE, 15 * MINUTE], hours: [HOUR / 2, 3 * HOUR] };

const times = (count, make) => Array.from({ length: Math.round(count) }, (_, index) => make(index));
const normal = (random) => Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
const about = (random, ms) => between(random, 0.5 * ms, 1.5 * ms);
const task = (name, lengthMs, more) => ({ name, lengthMs, cores: 1, atMs: 0, ...more });

/** Each gives tasks. One with `next` is followed by that task when it ends. */
const FAMILIES = {
  bursts: (random) =>
    times(3, (burst) =>
      times(between(random, 50, 600), () => task("burst", about(random, 5 * MINUTE), { atMs: burst * 5 * HOUR })),
    ).flat(),
  trickles: (random) => times(400, () => task("drop", about(random, 10 * MINUTE), { atMs: random() * 4 * HOUR })),
  "heavy tails": (random) =>
    times(800, () => task("tail", Math.min(8 * HOUR, 2 * MINUTE * Math.exp(1.5 * normal(random))))),
  "mixed shapes": (random) =>
    times(between(random, 100, 500), () => {
      const cores = [1, 1, 1, 2, 4, 8][Math.floor(random() * 6)];
      return task(`${cores} cores`, about(random, 10 * MINUTE), { cores });
    }),
  pipelines: (random) =>
    times(between(random, 100, 400), () => {
      const last = task("analyse", about(random, MINUTE));
      return task("prepare", about(random, 2 * MINUTE), {
        next: task("compute", about(random, 15 * MINUTE), { next: last }),
      });
    }),
  "ten waves": (random) => times(10 * SITE.cores * SITE.maxBlocks, () => task("wave", about(random, 10 * MINUTE))),
};

const withFollowers = (tasks) => tasks.flatMap((one) => [one, ...withFollowers(one.next ? [one.next] : [])]);

/** Plays the tasks on a system, and tells it when the last has been submitted. */
function play(tasks, clock, system) {
  let unfinished = withFollowers(tasks).length;
  let unsubmitted = unfinished;
  const submit = (one) => {
    const done = () => {
      unfinished--;
      if (one.next) submit(one.next);
    };
    system.submit({ ...one, done });
    if (--unsubmitted === 0) system.seal?.();
  };
  for (const one of tasks) clock.after(one.atMs, () => submit(one));
  if (!clock.runUntil(() => unfinished === 0, 1000 * HOUR)) throw new Error("A simulated run did not finish");
  return { finishMs: clock.nowMs, nodeMs: system.close() };
}

function blockyard(tasks, queueWaitMs) {
  const { cores, maxBlocks, walltimeMs, startupMs } = SITE;
  const node = { cores, memoryMb: 65_536, gpus: 0 };
  const policy = {
    name: "cpu",
    hostName: "simulated",
    layout: { nodes: 1, hints: node, walltimeMs },
    workers: core.workersSchema.parse({}),
    scaling: core.scalingSchema.parse({ maxBlocks }),
  };
  const sim = new core.Simulation({ executors: [{ policy, cluster: { node, queueWaitMs, startupMs } }], startMs: 0 });
  const engine = sim.start();
  return play(tasks, sim.clock, {
    submit({ name, cores, lengthMs, done }) {
      engine.submit(engine.prepare({ name, needs: { cores } }), core.workOfLength(lengthMs), ({ error }) => {
        if (error) throw error;
        done();
      });
      sim.wake();
    },
    seal: () => engine.seal(),
    close() {
      sim.close();
      return sim.scheduler.nodeMs;
    },
  });
}

function compare(make, [low, high], seed) {
  const tasks = make(seeded(seed));
  const waitsOf = (random) => () => between(random, low, high);
  const clock = new core.Clock(0);
  const plain = baseline({ ...SITE, clock, random: seeded(seed + 2000), queueWaitMs: waitsOf(seeded(seed + 1000)) });
  const workMs = withFollowers(tasks).reduce((sum, one) => sum + one.lengthMs * one.cores, 0) / SITE.cores;
  return { ours: blockyard(tasks, waitsOf(seeded(seed + 1000))), theirs: play(tasks, clock, plain), workMs };
}

function print(label, family, runs) {
  const ratio = (key) => median(runs.map(({ ours }) => ours[key])) / median(runs.map(({ theirs }) => theirs[key]));
  const [hours, finish] = [ratio("nodeMs"), ratio("finishMs")];
  const cost = median(runs.map(({ ours, workMs }) => ours.nodeMs / workMs));
  const met = hours <= 1 && finish <= 1.05 && (family !== "ten waves" || cost <= 1.15);
  const figures = `node-hours ${hours.toFixed(3)}  finish ${finish.toFixed(3)}  cost / work ${cost.toFixed(3)}`;
  console.log(`  ${(met ? "met" : "MISSED").padEnd(12)}${label.padEnd(24)}${figures}`);
}

console.log(`  Medians over ${SEEDS} seeds, Blockyard / baseline. Targets: node-hours at most 1, finish at most 1.05`);
for (const [family, make] of Object.entries(FAMILIES)) {
  const byWait = Object.entries(WAITS).map(([name, wait]) => [name, times(SEEDS, (seed) => compare(make, wait, seed))]);
  print(
    family,
    family,
    byWait.flatMap(([, runs]) => runs),
  );
  for (const [name, runs] of byWait) print(`  waits of ${name}`, family, runs);
}
