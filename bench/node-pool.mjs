// What it costs to place one task, on 100 nodes and on 10,000. The pool is measured alone, so no fixed cost elsewhere
// can flatter the ratio.
import { median, show } from "./measures/figures.mjs";
import { importCore } from "./subjects/source.mjs";

const quick = process.argv.includes("--quick");
const [SMALL, LARGE] = [100, quick ? 1000 : 10_000];
const [ROUNDS, TASKS] = quick ? [1, 1000] : [5, 15_000];
const TARGET = 3;

const { NodePool, toShares, seeded } = await importCore("resources/node-pool", "resources/shares", "simulation/random");
const chance = seeded(1);
const random = (below) => Math.floor(chance() * below);

function ask({ processes = 1, cores = 1, gpus = 0, memoryMb = 0 }) {
  return { processes, coreShares: toShares(cores), gpuShares: toShares(gpus), memoryMb };
}

const cases = {
  "one core each": { next: () => ask({}) },
  "mixed shapes": {
    next: () => ask({ cores: [0.5, 1, 2, 4][random(4)], memoryMb: 512 * random(9), gpus: random(4) ? 0 : 0.5 }),
  },
  "bound by memory": { next: () => ask({ memoryMb: 8000 + random(24_000) }) },
  "bound by GPUs": { next: () => ask({ gpus: [0.25, 1, 1.5, 2][random(4)] }) },
  "MPI in blocks of 4 nodes": { next: () => ask({ processes: [1, 1, 4, 24][random(4)] }), blockNodes: 4 },
  "MPI in one block": { next: () => ask({ processes: [1, 1, 4, 24][random(4)] }), blockNodes: Infinity },
};

/** Fills a pool, and gives a function that times tasks in the steady state: one ends at random, another starts. */
function busyPool(nodes, { next, blockNodes = 1 }) {
  const pool = new NodePool();
  for (let i = 0; i < nodes; i++) {
    const cores = Array.from({ length: 16 }, (_, cpu) => ({ cpus: [cpu], numa: cpu >> 3 }));
    const gpus = ["0", "1", "2", "3"].map((id) => ({ id }));
    const spec = { name: `n${i}`, hostname: `n${i}`, cores, memoryMb: 65_536, gpus, gpuVendor: "nvidia", pinned: true };
    pool.add(spec, String(Math.floor(i / blockNodes)));
  }
  const running = [];
  for (let slots = pool.take(next()); slots; slots = pool.take(next())) running.push(slots);
  return () => {
    const began = performance.now();
    for (let placed = 0; placed < TASKS; ) {
      const ended = random(running.length);
      pool.release(running[ended]);
      running[ended] = running.at(-1);
      running.pop();
      for (let slots = pool.take(next()); slots; slots = pool.take(next()), placed++) running.push(slots);
    }
    return ((performance.now() - began) * 1000) / TASKS;
  };
}

for (const [name, workload] of Object.entries(cases)) {
  const pools = [SMALL, LARGE].map((nodes) => busyPool(nodes, workload));
  const rounds = Array.from({ length: ROUNDS + 1 }, () => pools.map((time) => time())).slice(1);
  const [small, large] = [0, 1].map((size) => median(rounds.map((round) => round[size])));
  const ratio = median(rounds.map(([one, other]) => other / one));
  const seen = `${show(large, " µs")} on ${show(LARGE)} nodes, ${show(small, " µs")} on ${SMALL}: ${show(ratio)} x`;
  console.log(
    `  ${(quick ? "too short" : ratio <= TARGET ? "met" : "MISSED").padEnd(12)}at most ${TARGET} x, ${name}: ${seen}`,
  );
}
