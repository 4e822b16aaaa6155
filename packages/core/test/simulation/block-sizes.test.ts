import { describe, expect, test } from "vitest";
import { checkpointSchema } from "../../src/resources/checkpoint.js";
import { planBlocks } from "../../src/scaling/plan.js";
import { between, seeded } from "../../src/simulation/random.js";
import { type ExecutorSketch, executor, HOUR, MINUTE, run, SECOND } from "./harness.js";

/** Nodes have 4 cores, and blocks 1 to 8 nodes. */
function ranged(sketch: ExecutorSketch = {}) {
  const r = run({ ...sketch, layout: { minNodes: 1, nodes: 8, ...sketch.layout } }, { tickMs: 20 * SECOND });
  return {
    ...r,
    sizes: () => r.jobs().map(({ block }) => block.nodes),
    liveSizes: () => r.live().map(({ block }) => block.nodes),
    nodeHours: () => r.sim.scheduler.nodeMs / HOUR,
  };
}

const mpi = (processes: number, processesPerNode?: number) => ({
  name: `${processes} ranks`,
  needs: { mpi: { processes, processesPerNode, manual: false } },
});
const checkpoint = checkpointSchema.parse(true);
const waitOf = (ms: number) => ({ queueWaitMs: () => ms });

describe("the sizes that are asked for", () => {
  test.each([
    ["large blocks and a remainder", 1, {}, [[76, {}]], [8, 8, 3]],
    ["one node for one task", 1, {}, [[1, {}]], [1]],
    ["no less than min", 4, {}, [[1, {}]], [4]],
    ["a first block that leaves min for the second", 4, {}, [[40, {}]], [6, 4]],
    ["the largest, when max_blocks binds", 1, { maxBlocks: 2 }, [[76, {}]], [8, 8]],
    ["init_blocks that share the work", 1, { initBlocks: 3 }, [[40, {}]], [8, 1, 1]],
    ["min_blocks of the smallest size", 2, { minBlocks: 2 }, [[1, {}]], [2, 2]],
    ["the share of the work that parallelism names", 1, { parallelism: 0.25 }, [[160, {}]], [8, 2]],
    ["the width of an MPI task", 1, {}, [[1, mpi(18)]], [5]],
    ["the width of one with a rank on each node", 1, {}, [[1, mpi(6, 1)]], [6]],
    ["the width of an MPI task, whatever parallelism is", 1, { parallelism: 0.1 }, [[3, mpi(20)]], [5]],
    ["whole numbers of MPI tasks", 1, {}, [[5, mpi(12)]], [6, 6, 3]],
    ["MPI tasks that share a node", 1, {}, [[7, mpi(6)]], [8, 3]],
    [
      "other tasks beside MPI tasks",
      1,
      {},
      [
        [2, mpi(20)],
        [16, {}],
      ],
      [8, 6],
    ],
  ] as const)("%s, as plan says", (_, minNodes, scaling, groups, sizes) => {
    const sketch = { layout: { minNodes, nodes: 8 }, scaling };
    const r = ranged(sketch);
    for (const [count, options] of groups) r.submitMany(count, 10 * MINUTE, options);
    r.engine().seal();
    r.advance(5 * MINUTE);
    expect(r.decisions[0]?.sizes).toEqual(sizes);
    expect(r.liveSizes()).toEqual(sizes);
    expect(r.finish()).toEqual(["succeeded"]);

    const planned = groups.map(([count, options]) => ({ count, options: { name: "task", needs: {}, ...options } }));
    expect(planBlocks([executor(sketch).policy], planned).executors.cpu?.sizes).toEqual(sizes);
  });

  test("a decision gives its sizes, and counts in nodes", () => {
    const r = ranged();
    r.submitMany(76, HOUR);
    r.engine().seal();
    r.finish();
    expect(r.decisions[0]).toMatchObject({
      blocks: 3,
      sizes: [8, 8, 3],
      reason: { wantedBlocks: 3, wantedNodes: 19, heldNodes: 0 },
      message: "Asking for 2 blocks of 8 nodes and 1 of 3: 76 tasks would fill 19 nodes, with 0 held",
    });
    r.sim.close();
    expect(r.status().nodeHours).toBeCloseTo(r.nodeHours(), 1);
  });

  test("tasks that are submitted one by one share large blocks, and say why they wait", () => {
    const r = ranged();
    for (let task = 0; task < 76; task++) {
      r.submit(HOUR);
      r.advance(20);
    }
    expect(r.status().waits[0]?.reason).toMatch(/in case more work comes/);
    r.advance(MINUTE);
    expect(r.sizes()).toEqual([8, 8, 3]);
  });

  test("a task wider than max can never run", () => {
    expect(() => ranged().submit(HOUR, mpi(33))).toThrow(/can never run.*8 nodes/);
  });

  test("with nothing known of a node, a small block is measured, and an MPI task then gets its width", () => {
    const r = ranged({ layout: { hints: {} } });
    r.submit(HOUR, mpi(20));
    expect(r.finish()).toEqual(["succeeded"]);
    expect(r.sizes()).toEqual([1, 5]);
  });

  test("successors are as large as the work that is left", () => {
    const r = ranged({ layout: { walltimeMs: HOUR }, cluster: waitOf(10 * MINUTE), scaling: { maxBlocks: 1 } });
    r.submitMany(32 + 8, 40 * MINUTE, { needs: { walltimeMs: 45 * MINUTE } });
    r.engine().seal();
    expect(r.finish()).toEqual(["succeeded"]);
    expect(r.sizes()).toEqual([8, 2]);
  });

  test("MPI tasks that checkpoint move to successors of their own width, also when those come early", () => {
    const waits = [20 * MINUTE, 20 * MINUTE];
    const r = ranged({ layout: { walltimeMs: HOUR }, cluster: { queueWaitMs: () => waits.pop() ?? MINUTE } });
    r.submitMany(3, 3 * HOUR, { needs: { ...mpi(12).needs, checkpoint } });
    r.engine().seal();
    expect(r.finish()).toEqual(["succeeded"]);
    expect(new Set(r.sizes())).toEqual(new Set([6, 3]));
    expect(r.sizes().length).toBeLessThanOrEqual(10);
    expect(r.nodeHours()).toBeLessThan(27 * 1.05);
  });

  test("the successor that min_blocks asks for is kept, though it is too small for the tasks that wait", () => {
    const scaling = { minBlocks: 2, parallelism: 0.1 };
    const r = ranged({ layout: { walltimeMs: 2 * HOUR }, scaling });
    r.submit(110 * MINUTE, mpi(32));
    r.advance(65 * MINUTE);
    r.submitMany(2, 20 * MINUTE, { needs: { ...mpi(12).needs, walltimeMs: HOUR } });
    r.engine().seal();
    expect(r.finish()).toEqual(["succeeded"]);
    expect(r.sizes().length).toBeLessThan(8);
  });

  test("a resumed run counts the nodes that it inherits", () => {
    const r = ranged({ cluster: waitOf(HOUR) });
    r.submitMany(44, HOUR);
    r.advance(MINUTE);
    r.sim.kill();
    r.sim.start();
    r.submitMany(52, HOUR);
    r.advance(30 * MINUTE);
    expect(r.liveSizes()).toEqual([8, 3, 2]);
  });
});

describe("max_node_hours", () => {
  test("a block gets fewer nodes before it gets less time", () => {
    const r = ranged({ layout: { walltimeMs: 2 * HOUR }, scaling: { maxNodeHours: 23 } });
    r.submitMany(2000, 10 * MINUTE);
    r.advance(MINUTE);
    expect(r.jobs().map(({ block }) => [block.nodes, Number(block.walltimeMs) / HOUR])).toEqual([
      [8, 2],
      [3, 2],
      [1, 1],
    ]);
    expect(r.decisions[0]?.reason.cappedBy).toBe("max_node_hours");
    expect(r.finish()).toEqual(["LIMIT_REACHED", "succeeded"]);
    expect(r.nodeHours()).toBeLessThanOrEqual(23);
  });

  test("an MPI task keeps its width, and fails once that cannot be paid for", () => {
    const r = ranged({ layout: { walltimeMs: 2 * HOUR }, scaling: { maxNodeHours: 6, maxBlocks: 1 } });
    const tasks = r.submitMany(2, 50 * MINUTE, mpi(20));
    r.finish();
    expect(r.jobs()[0]?.block).toMatchObject({ nodes: 5, walltimeMs: 72 * MINUTE });
    expect(tasks.map(({ settled }) => settled?.error?.code)).toEqual([undefined, "LIMIT_REACHED"]);
  });

  test("min_blocks does not keep a small block idle on the hours that an MPI task needs", () => {
    const r = ranged({ layout: { walltimeMs: 6 * HOUR }, scaling: { maxNodeHours: 40, minBlocks: 1, maxBlocks: 1 } });
    r.advance(20 * MINUTE);
    r.submit(10 * MINUTE, mpi(32));
    expect(r.finish(HOUR)).toEqual(["succeeded"]);
    expect(r.sizes()).toEqual([1, 8]);
  });

  test("no block is asked for that is too narrow for one task and too short for the other", () => {
    const r = ranged({ layout: { walltimeMs: 2 * HOUR }, scaling: { maxNodeHours: 0.9 } });
    r.submit(MINUTE, { needs: { ...mpi(32).needs, walltimeMs: 20 * MINUTE } });
    r.submit(MINUTE, { needs: { walltimeMs: HOUR } });
    expect(r.finish(HOUR)).toEqual(["LIMIT_REACHED"]);
    expect(r.sizes()).toEqual([]);
  });

  test("the small block that is asked for in place of a wide one is kept, whatever parallelism is", () => {
    const r = ranged({ layout: { walltimeMs: 2 * HOUR }, scaling: { maxNodeHours: 4, parallelism: 0.3 } });
    r.submit(MINUTE, { needs: { ...mpi(32).needs, walltimeMs: HOUR } });
    r.submit(MINUTE);
    r.engine().seal();
    expect(r.finish(10 * MINUTE)).toEqual(["LIMIT_REACHED", "succeeded"]);
    expect(r.sizes()).toEqual([1]);
  });

  test("a small block is not given up for a larger one that cannot be paid for", () => {
    const r = ranged({ layout: { walltimeMs: 10 * HOUR }, scaling: { maxNodeHours: 15, maxBlocks: 1 } });
    r.submitMany(200, 10 * MINUTE);
    expect(r.finish()).toEqual(["succeeded"]);
    expect(r.sizes()).toEqual([1]);
  });
});

describe("a block that is too small, under max_blocks", () => {
  const alone = (waitMs: number) => ranged({ scaling: { maxBlocks: 1 }, cluster: waitOf(waitMs) });

  test("makes way for a larger one when much work comes, and no task runs twice", () => {
    const r = alone(5 * MINUTE);
    r.submit(MINUTE, { name: "prepare" }, () => r.submitMany(320, 10 * MINUTE));
    expect(r.finish()).toEqual(["succeeded"]);
    expect(r.sizes()).toEqual([1, 8]);
    expect(r.elapsedMs()).toBeLessThan((6 + 10 + 5 + 100 + 1) * MINUTE);
    expect(r.tasks.filter(({ runs }) => runs !== 1)).toEqual([]);
  });

  test("stays if it will have done the work before another could come", () => {
    const r = alone(2 * HOUR);
    r.submit(MINUTE, { name: "prepare" }, () => r.submitMany(320, MINUTE));
    r.finish();
    expect(r.sizes()).toEqual([1]);
  });

  test("stays while a task of unknown length would keep it from emptying", () => {
    const r = alone(MINUTE);
    r.submit(10 * HOUR, { name: "long" });
    r.advance(5 * MINUTE);
    const short = r.submitMany(300, MINUTE);
    r.advance(2 * HOUR);
    expect(short.filter(({ settled }) => !settled)).toEqual([]);
  });

  test.each([
    [30 * SECOND, [8]],
    [50 * MINUTE, [1]],
  ])("after %i ms in the queue, the job that is left has %j nodes", (queuedMs, sizes) => {
    const r = alone(HOUR);
    r.submit(HOUR);
    r.advance(queuedMs);
    r.submitMany(100, HOUR);
    r.advance(5 * MINUTE);
    expect(r.liveSizes()).toEqual(sizes);
  });

  test("makes way for an MPI task, although small tasks would keep it busy for ever", () => {
    const r = alone(MINUTE);
    const chain = (): void => void r.submit(MINUTE, {}, chain);
    for (let slot = 0; slot < 4; slot++) chain();
    r.advance(HOUR);
    const wide = r.submit(MINUTE, mpi(12));
    r.advance(10 * MINUTE);
    expect(wide.settled?.state).toBe("succeeded");
  });

  test("goes on taking tasks while a reservation would keep it from making way for an MPI task", () => {
    const r = alone(MINUTE);
    r.engine().reserve({ needs: {} }, () => {});
    r.submit(MINUTE);
    r.advance(10 * MINUTE);
    r.submit(MINUTE, mpi(12));
    r.advance(MINUTE);
    const small = r.submit(MINUTE);
    r.advance(10 * MINUTE);
    expect(small.settled?.state).toBe("succeeded");
  });

  test("is not given up while its nodes connect", () => {
    const r = ranged({ scaling: { maxBlocks: 1 }, cluster: { ...waitOf(HOUR), staggerMs: 20 * SECOND } });
    const first = r.submit(MINUTE, mpi(12));
    r.sim.clock.runUntil(() => r.engine().state.nodes.size > 0);
    r.submit(MINUTE, mpi(32));
    r.advance(3 * MINUTE);
    expect(first.settled?.state).toBe("succeeded");
    r.finish();
    expect(r.sizes()).toEqual([3, 8]);
  });

  test("is not given up for a larger one that parallelism does not allow, and then asked for again", () => {
    const r = ranged({ scaling: { minBlocks: 2, maxBlocks: 2, parallelism: 0.3 }, cluster: waitOf(MINUTE) });
    r.submitMany(3, HOUR, mpi(32));
    expect(r.finish()).toEqual(["succeeded"]);
    expect(r.sizes()).toEqual([8, 1]);
  });

  test("is seldom given up again where its going takes away the demand for a larger one", () => {
    const sketch = { layout: { minNodes: 3, nodes: 8 }, scaling: { maxBlocks: 1 }, cluster: waitOf(HOUR) };
    const r = run([sketch, { ...sketch, name: "spare" }], { tickMs: 20 * SECOND });
    const executor = ["cpu", "spare"];
    r.submit(MINUTE, { name: "three", needs: { cores: 3 }, executor });
    r.submitMany(3, MINUTE, { ...mpi(5, 1), executor });
    r.engine().seal(20);
    r.advance(10 * SECOND);
    r.submitMany(3, MINUTE, { executor });
    expect(r.finish()).toEqual(["succeeded"]);
    expect(r.jobs().length).toBeLessThan(12);
  });

  test("the small blocks of min_blocks are neither blamed nor asked for again while an MPI task waits", () => {
    const waits = [HOUR];
    const r = ranged({ scaling: { minBlocks: 3 }, cluster: { queueWaitMs: () => waits.pop() ?? SECOND } });
    r.submit(MINUTE, mpi(12));
    r.engine().seal();
    expect(r.finish()).toEqual(["succeeded"]);
    expect(r.sizes()).toEqual([3, 1, 1]);
  });
});

describe("a block that is too large", () => {
  test.each([
    ["is given back before a task that is known to be long", { walltimeMs: 11 * HOUR }, MINUTE, [8, 1]],
    ["is given back before a long task that checkpoints", { walltimeMs: 11 * HOUR, checkpoint }, 10 * MINUTE, [8, 1]],
    ["is kept for a long task where the queue is slow", { walltimeMs: 11 * HOUR }, 2 * HOUR, [8]],
    ["is kept for a task that may be short", {}, MINUTE, [8]],
  ])("%s", (_, needs, waitMs, sizes) => {
    const r = ranged({ cluster: waitOf(waitMs) });
    r.submitMany(31, HOUR);
    r.submit(HOUR + SECOND, {}, () => {
      r.submit(10 * HOUR, { name: "last", needs });
      r.engine().seal();
    });
    r.engine().seal(1);
    expect(r.finish()).toEqual(["succeeded"]);
    expect(r.sizes()).toEqual(sizes);
  });

  test("makes way for a smaller one when only a trickle of tasks keeps it", () => {
    const r = ranged({ cluster: waitOf(MINUTE) });
    const chain = (): void => void r.submit(2 * MINUTE, {}, chain);
    r.submitMany(31, 2 * MINUTE);
    chain();
    r.advance(5 * HOUR);
    expect(r.sizes()).toEqual([8, 1]);
    expect(r.nodeHours()).toBeLessThan(6.5);
  });

  test("is not what min_blocks keeps", () => {
    const r = ranged({ scaling: { minBlocks: 1, maxBlocks: 1 } });
    r.submitMany(32, MINUTE);
    r.advance(5 * HOUR);
    expect(r.sizes()).toEqual([8, 1]);
    expect(r.liveSizes()).toEqual([1]);
  });
});

test("seeded mixtures of widths, limits and arrivals all finish, in no more jobs than they have reason for", () => {
  for (let seed = 0; seed < Number(process.env.SIZE_SEEDS ?? 25); seed++) {
    const random = seeded(seed);
    const pick = <T>(items: readonly T[]) => items[Math.floor(random() * items.length)] as T;
    const [maxBlocks, minNodes, waitMs] = [pick([1, 2, 6]), pick([1, 1, 3]), pick([SECOND, 3 * MINUTE, HOUR])];
    const r = ranged({
      layout: { minNodes, ...(seed % 4 === 0 && { hints: {} }) },
      scaling: { maxBlocks, minBlocks: pick([0, 0, 1]), parallelism: pick([1, 1, 0.3]) },
      cluster: { queueWaitMs: () => between(random, waitMs / 2, waitMs), staggerMs: pick([0, SECOND]) },
    });
    const batches = 6;
    for (let batch = 0; batch < batches; batch++) {
      const { name, needs } = pick([
        { name: "one", needs: {} },
        { name: "three", needs: { cores: 3 } },
        mpi(6),
        mpi(12),
        mpi(32),
        mpi(5, 1),
      ]);
      const options = { name, needs: { ...needs, walltimeMs: pick([undefined, HOUR]) } };
      for (let left = pick([1, 3, 20]); left > 0; left--) r.submit(between(random, MINUTE, 20 * MINUTE), options);
      r.engine().seal(seed % 2 && batch < batches - 1 ? Infinity : 20 * (batches - 1 - batch));
      r.advance(pick([0, 10 * SECOND, 20 * MINUTE]));
    }
    expect(r.finish(), `seed ${seed}`).toEqual(["succeeded"]);
    expect(
      r.tasks.filter(({ runs }) => runs !== 1),
      `seed ${seed}`,
    ).toEqual([]);
    expect(
      r.sizes().filter((nodes) => nodes < minNodes || nodes > 8),
      `seed ${seed}`,
    ).toEqual([]);
    expect(r.sizes().length, `seed ${seed}`).toBeLessThanOrEqual(batches * (maxBlocks + 2));
  }
});

test("queued jobs that are each too narrow for a task do not draw it from an earlier executor", () => {
  const sketch = { layout: { minNodes: 3, nodes: 8 }, cluster: { queueWaitMs: () => 30 * SECOND } };
  const r = run([sketch, { ...sketch, name: "spare", scaling: { minBlocks: 2, maxBlocks: 2 } }]);
  r.advance(5 * SECOND);
  r.submit(10 * MINUTE, { needs: { mpi: { processes: 20, manual: false } }, executor: ["cpu", "spare"] });
  expect(r.finish()).toEqual(["succeeded"]);
  expect(r.blocks().map(({ executor, nodes }) => `${executor} ${nodes}`)).toEqual(["spare 3", "spare 3", "cpu 5"]);
});
