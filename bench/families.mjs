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

/** Ways to rent at most 80 nodes. */
const BLOCK_SIZES = {
  single: { layout: { nodes: 1 }, maxBlocks: 80 },
  range: { layout: { minNodes: 1, nodes: 8 }, maxBlocks: 10 },
  eight: { layout: { nodes: 8 }, maxBlocks: 10 },
};
// So many nodes are slow to simulate.
const WIDE_SEEDS = Math.min(SEEDS, 5);
const WIDE_TICK_MS = 30 * SECOND;

const widened = (tasks) => tasks.map((one) => ({ ...one, cores: 4 }));
const stage = (name, count, length, more) => times(count, () => task(name, length(), { cores: 4, ...more }));
const near = (random, ms) => between(random, 0.95 * ms, 1.05 * ms);

/** Each stage starts when all of the one before has ended. */
function inTurn([first, ...later]) {
  const barrier = { left: first.length, tasks: later.length > 0 ? inTurn(later) : [] };
  return first.map((one, index) => ({ ...one, barrier, isFirst: index === 0 }));
}

const narrowing = (random, stating) =>
  inTurn([
    stage("screen", 3200, () => about(random, 10 * MINUTE), stating(20 * MINUTE)),
    stage("refine", between(random, 20, 60), () => near(random, HOUR), stating(1.5 * HOUR)),
    stage("produce", 4, () => near(random, 2 * HOUR), stating(3 * HOUR)),
  ]);

/** Tasks of 4 cores, so that 80 nodes hold 320. The last three are too uneven for any blocks to cost little. */
const WIDE_FAMILIES = {
  "ten waves": (random) => stage("wave", 3200, () => about(random, 10 * MINUTE)),
  "one wave": (random) => stage("wave", between(random, 36, 320), () => near(random, 4 * HOUR)),
  "two wall times": (random) => stage("sweep", between(random, 4500, 7000), () => about(random, HOUR)),
  widening: (random) =>
    inTurn([
      stage("prepare", 4, () => near(random, 20 * MINUTE)),
      stage("wave", 3200, () => about(random, 10 * MINUTE)),
    ]),
  "narrowing, stated": (random) => narrowing(random, (walltimeMs) => ({ walltimeMs })),
  "narrowing, unstated": (random) => narrowing(random, () => ({})),
  bursts: (random) => widened(FAMILIES.bursts(random)),
  trickles: (random) => widened(FAMILIES.trickles(random)),
  "heavy tails": (random) => widened(FAMILIES["heavy tails"](random)),
};

const followersOf = ({ next, barrier, isFirst }) => (next ? [next] : isFirst ? barrier.tasks : []);
const withFollowers = (tasks) => tasks.flatMap((one) => [one, ...withFollowers(followersOf(one))]);
const workMsOf = (tasks) => withFollowers(tasks).reduce((sum, one) => sum + one.lengthMs * one.cores, 0) / SITE.cores;

/** Plays the tasks on a system, and tells it when the last has been submitted. */
function play(tasks, clock, system) {
  let unfinished = withFollowers(tasks).length;
  let unsubmitted = unfinished;
  const submit = (one) => {
    const done = () => {
      unfinished--;
      if (one.next) submit(one.next);
      if (one.barrier && --one.barrier.left === 0) one.barrier.tasks.forEach(submit);
    };
    system.submit({ ...one, done });
    // Stages are what a run file has, and it says how many tasks are still to come.
    if (--unsubmitted === 0 || one.barrier) system.seal?.(unsubmitted);
  };
  for (const one of tasks) clock.after(one.atMs, () => submit(one));
  if (!clock.runUntil(() => unfinished === 0, 1000 * HOUR)) throw new Error("A simulated run did not finish");
  return { finishMs: clock.nowMs, nodeMs: system.close(), jobs: system.jobs?.() };
}

function blockyard(tasks, queueWaitMs, { layout = { nodes: 1 }, maxBlocks = SITE.maxBlocks, tickMs } = {}) {
  const { cores, walltimeMs, startupMs } = SITE;
  const node = { cores, memoryMb: 65_536, gpus: 0 };
  const policy = {
    name: "cpu",
    hostName: "simulated",
    layout: { ...layout, hints: node, walltimeMs },
    workers: core.workersSchema.parse({}),
    scaling: core.scalingSchema.parse({ maxBlocks }),
  };
  const sim = new core.Simulation({
    executors: [{ policy, cluster: { node, queueWaitMs, startupMs } }],
    startMs: 0,
    tickMs,
  });
  const engine = sim.start();
  return play(tasks, sim.clock, {
    submit({ name, cores, lengthMs, walltimeMs, done }) {
      engine.submit(
        engine.prepare({ name, needs: { cores, walltimeMs } }),
        core.workOfLength(lengthMs),
        ({ error }) => {
          if (error) throw error;
          done();
        },
      );
      sim.wake();
    },
    seal: (upcoming) => engine.seal(upcoming),
    jobs: () => sim.scheduler.jobs.size,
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
  const workMs = workMsOf(tasks);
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

/** Those that are named on the command line, or else all. */
function chosen(families) {
  const names = process.argv.slice(2).filter((word) => !word.startsWith("--"));
  return Object.entries(families).filter(([name]) => names.length === 0 || names.includes(name));
}

function compareWithBaseline() {
  console.log(
    `  Medians over ${SEEDS} seeds, Blockyard / baseline. Targets: node-hours at most 1, finish at most 1.05`,
  );
  for (const [family, make] of chosen(FAMILIES)) {
    const byWait = Object.entries(WAITS).map(([name, wait]) => [
      name,
      times(SEEDS, (seed) => compare(make, wait, seed)),
    ]);
    print(
      family,
      family,
      byWait.flatMap(([, runs]) => runs),
    );
    for (const [name, runs] of byWait) print(`  waits of ${name}`, family, runs);
  }
}

function playSizes(make, [low, high], seed) {
  return Object.fromEntries(
    Object.entries(BLOCK_SIZES).map(([name, blocks]) => {
      const [tasks, waits] = [make(seeded(seed)), seeded(seed + 1000)];
      return [
        name,
        {
          workMs: workMsOf(tasks),
          ...blockyard(tasks, () => between(waits, low, high), { ...blocks, tickMs: WIDE_TICK_MS }),
        },
      ];
    }),
  );
}

function printSizes(label, runs) {
  const of = (name, key) => median(runs.map((run) => run[name][key]));
  const cost = (name) => median(runs.map((run) => run[name].nodeMs / run[name].workMs));
  const ratio = (name, key) => of(name, key) / of("single", key);
  const met = cost("range") <= 1.1 && ratio("range", "finishMs") <= 1.05 && ratio("range", "jobs") <= 1 / 3;
  const figures = (name) => [cost(name), ratio(name, "finishMs"), ratio(name, "jobs")].map((n) => n.toFixed(3));
  const all = `1 to 8: ${figures("range").join(" ")}   8: ${figures("eight").join(" ")}   1: ${figures("single")[0]}`;
  console.log(`  ${(met ? "met" : "MISSED").padEnd(12)}${label.padEnd(24)}${all}`);
}

function compareSizes() {
  console.log(
    `  Nodes per block, medians over ${WIDE_SEEDS} seeds: cost / work, then finish and jobs / those of 1 node`,
  );
  console.log("  Targets for 1 to 8: cost at most 1.1, finish at most 1.05, jobs at most a third");
  for (const [family, make] of chosen(WIDE_FAMILIES)) {
    const byWait = Object.entries(WAITS).map(([name, wait]) => [
      name,
      times(WIDE_SEEDS, (seed) => playSizes(make, wait, seed)),
    ]);
    printSizes(
      family,
      byWait.flatMap(([, runs]) => runs),
    );
    for (const [name, runs] of byWait) printSizes(`  waits of ${name}`, runs);
  }
}

if (!process.argv.includes("--sizes")) compareWithBaseline();
if (!process.argv.includes("--no-sizes")) compareSizes();
