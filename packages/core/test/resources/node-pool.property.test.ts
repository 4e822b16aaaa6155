import fc from "fast-check";
import { expect, test } from "vitest";
import { shapeOf } from "../../src/executors/offer.js";
import { fit } from "../../src/resources/fit.js";
import { type FreeShares, NodePool } from "../../src/resources/node-pool.js";
import { toShares } from "../../src/resources/shares.js";
import { positions } from "../../src/resources/topology.js";
import { type NodeSpec, type Request, type Slot, WHOLE } from "../../src/resources/types.js";
import { tally } from "../../src/resources/worker-lists.js";
import { nodeOf, workersOf } from "./samples.js";

const seeded = { seed: 4, numRuns: 250 };

const sizes = fc.record({
  cores: fc.integer({ min: 1, max: 12 }),
  gpus: fc.nat(5),
  memoryMb: fc.integer({ min: 1, max: 40 }),
  domains: fc.integer({ min: 1, max: 3 }),
  near: fc.boolean(),
});
const workerLimits = fc
  .record({
    cpuAffinity: fc.constantFrom("auto", "block", "block-reverse", "alternating", "none"),
    maxWorkersPerNode: fc.option(fc.integer({ min: 1, max: 6 }), { nil: undefined, freq: 2 }),
  })
  .map(workersOf);
const requests: fc.Arbitrary<Request> = fc
  .record({
    processes: fc.constantFrom(1, 1, 1, 2, 3, 4, 7, 12),
    perNode: fc.constantFrom(0, 0, 0, 1, 2, 3),
    coreShares: fc.constantFrom(1, 1, 2, 3, 0.5, 0.3, 1.5).map(toShares),
    gpuShares: fc.constantFrom(0, 0, 0, 1, 2, 0.25, 1 / 3, 0.4, 1.5, 1.25).map(toShares),
    memoryMb: fc.constantFrom(0, 0, 1, 3, 10),
  })
  .map(({ perNode, ...rest }) => (perNode ? { ...rest, processesPerNode: Math.min(perNode, rest.processes) } : rest));
const steps = fc.oneof(
  { weight: 6, arbitrary: fc.record({ take: requests }) },
  { weight: 3, arbitrary: fc.record({ release: fc.nat() }) },
  { weight: 1, arbitrary: fc.record({ change: fc.constantFrom("close", "remove"), node: fc.nat() }) },
);

function build(name: string, size: typeof sizes extends fc.Arbitrary<infer T> ? T : never): NodeSpec {
  const node = nodeOf(name, size);
  const nearCpus = (i: number): number[] =>
    node.cores.filter(({ numa }) => numa === i % size.domains).flatMap((c) => c.cpus);
  return size.near ? { ...node, gpus: node.gpus.map((gpu, i) => ({ ...gpu, nearCpus: nearCpus(i) })) } : node;
}

/** What must be free on a node, worked out from the slots alone. */
function freeAfter(node: NodeSpec, slots: readonly Slot[]): FreeShares {
  const here = slots.filter((slot) => slot.node === node.name);
  const less = (all: number, held: (slot: Slot) => number | undefined): number =>
    here.reduce((left, slot) => left - (held(slot) ?? 0), all);
  return {
    coreShares: node.cores.map((_, at) => less(WHOLE, (slot) => slot.coreShares[slot.cores.indexOf(at)])),
    gpuShares: node.gpus.map(({ id }) => less(WHOLE, (slot) => slot.gpus.find((gpu) => gpu.id === id)?.shares)),
    memoryMb: less(node.memoryMb, (slot) => slot.memoryMb),
  };
}

/** The most processes that these units can hold, by trying every place for the fraction. */
function mostByHand(free: readonly number[], amount: number): number {
  if (amount === 0) return Number.POSITIVE_INFINITY;
  const [wholes, fraction] = [Math.floor(amount / WHOLE), amount % WHOLE];
  const untouched = free.filter((shares) => shares === WHOLE).length;
  const parts = (shares: number): number => (fraction ? Math.floor(shares / fraction) : Number.POSITIVE_INFINITY);
  const inRemnants = free.filter((shares) => shares < WHOLE).reduce((sum, shares) => sum + parts(shares), 0);
  if (fraction === 0) return Math.floor(untouched / wholes);
  const options = positions(untouched + 1).map((split) =>
    Math.min(inRemnants + split * parts(WHOLE), wholes ? Math.floor((untouched - split) / wholes) : Infinity),
  );
  return Math.max(...options);
}

function expectAsAsked(slots: readonly Slot[], request: Request): void {
  expect(slots).toHaveLength(request.processes);
  for (const slot of slots) {
    const held = { coreShares: slot.coreShares, gpuShares: slot.gpus.map(({ shares }) => shares) };
    for (const key of ["coreShares", "gpuShares"] as const) {
      expect(held[key].reduce((sum, shares) => sum + shares, 0)).toBe(request[key]);
      expect(held[key]).toHaveLength(Math.ceil(request[key] / WHOLE));
    }
    expect(slot.memoryMb).toBe(request.memoryMb);
  }
  const perNode = [...tally(slots.map(({ node }) => node)).values()];
  if (request.processesPerNode) expect(perNode.slice(0, -1).every((n) => n === request.processesPerNode)).toBe(true);
}

function takeAll(pool: NodePool, request: Request): Slot[][] {
  const taken: Slot[][] = [];
  for (let slots = pool.take(request); slots; slots = pool.take(request)) taken.push(slots);
  return taken;
}

test("nothing is granted twice, nothing that fits is refused, queries change nothing and release restores", () => {
  let granted = 0;
  let spanning = 0;
  const clusters = fc.array(fc.tuple(sizes, fc.nat(1)), { minLength: 1, maxLength: 7 });
  const property = fc.property(
    clusters,
    workerLimits,
    fc.array(steps, { maxLength: 30, size: "max" }),
    (cluster, workers, script) => {
      let nodes = cluster.map(([size, block], i) => build(`${block}-${i}`, size));
      const closed = new Set<string>();
      // The twin is never asked anything, so it shows whether asking changes what happens next.
      const pools = [new NodePool(), new NodePool()] as const;
      const [pool, twin] = pools;
      for (const each of pools) for (const node of nodes) each.add(node, node.name.charAt(0), workers);
      const held: Slot[][] = [];

      const capacity = (node: NodeSpec, request: Request): number => {
        const free = freeAfter(node, held.flat());
        const places = (workers.maxWorkersPerNode ?? Infinity) - held.flat().filter((s) => s.node === node.name).length;
        const byMemory = request.memoryMb ? Math.floor(free.memoryMb / request.memoryMb) : Infinity;
        const byUnits = [
          mostByHand(free.coreShares, request.coreShares),
          mostByHand(free.gpuShares, request.gpuShares),
        ];
        return closed.has(node.name) ? 0 : Math.min(places, byMemory, ...byUnits);
      };
      /** The fewest of a block's nodes that could hold the task, or Infinity. */
      const fewest = (block: string, request: Request): number => {
        const counts = nodes.filter(({ name }) => name.startsWith(block)).map((node) => capacity(node, request));
        let left = request.processes;
        const last = counts
          .sort((a, b) => b - a)
          .findIndex((count) => {
            const wanted = Math.min(left, request.processesPerNode ?? count);
            if (wanted <= count) left -= wanted;
            else left = Infinity;
            return left === 0;
          });
        return last < 0 ? Infinity : last + 1;
      };

      for (const step of script) {
        if ("take" in step) {
          const needed = { 0: fewest("0", step.take), 1: fewest("1", step.take) };
          const possible = Math.min(needed[0], needed[1]) < Infinity;
          const count = pool.countFitting(step.take);
          const trial = takeAll(pool, step.take);
          expect(trial).toHaveLength(count);
          for (const slots of trial) pool.release(slots);

          const slots = pool.take(step.take);
          expect(slots).toEqual(twin.take(step.take));
          expect(slots !== undefined).toBe(possible);
          if (!slots) continue;
          expectAsAsked(slots, step.take);
          const used = new Set(slots.map(({ node }) => node));
          const blocks = [...new Set([...used].map((name) => name.charAt(0) as "0" | "1"))];
          expect(blocks.map((block) => needed[block])).toEqual([used.size]);
          held.push(slots);
          granted++;
          spanning += Number(used.size > 1);
        } else if ("release" in step) {
          const [slots = []] = held.splice(step.release % Math.max(1, held.length), 1);
          for (const each of pools) each.release(slots);
        } else {
          const name = nodes[step.node % nodes.length]?.name ?? "";
          for (const each of pools) each[step.change](name);
          closed.add(name);
          if (step.change === "remove") nodes = nodes.filter((node) => node.name !== name);
        }
        const free = nodes.map((node) => freeAfter(node, held.flat()));
        expect(nodes.map(({ name }) => pool.free(name))).toEqual(free);
        expect(Math.min(...free.flatMap((f) => [...f.coreShares, ...f.gpuShares, f.memoryMb]))).toBeGreaterThanOrEqual(
          0,
        );
      }
      for (const slots of held) pool.release(slots);
      expect(nodes.map(({ name }) => pool.free(name))).toEqual(nodes.map((node) => freeAfter(node, [])));
    },
  );
  fc.assert(property, seeded);
  expect(granted).toBeGreaterThan(500);
  expect(spanning).toBeGreaterThan(50);
});

test("an empty block holds as many tasks as fit says", () => {
  const property = fc.property(
    sizes,
    fc.integer({ min: 1, max: 6 }),
    workerLimits,
    requests,
    (size, nodes, workers, request) => {
      const pool = new NodePool();
      for (const i of positions(nodes)) pool.add(build(`n${i}`, size), "block", workers);
      const { perBlock } = fit(request, shapeOf(build("n", size)), {
        nodes,
        maxWorkersPerNode: workers.maxWorkersPerNode,
      });
      const placed = takeAll(pool, request).length;
      if (request.processes % (request.processesPerNode ?? 1) === 0) return placed === perBlock;
      // A short last node is counted as a full one, so the estimate may be low, but never about whether it fits at all.
      return placed >= perBlock && placed > 0 === perBlock > 0;
    },
  );
  fc.assert(property, { ...seeded, numRuns: 2000 });
});
