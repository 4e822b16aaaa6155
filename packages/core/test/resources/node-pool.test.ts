import { describe, expect, test, vi } from "vitest";
import { NodeLedger } from "../../src/resources/node-ledger.js";
import { NodePool } from "../../src/resources/node-pool.js";
import { positions } from "../../src/resources/topology.js";
import { type Resources, type Slot, WHOLE } from "../../src/resources/types.js";
import { fillNode, gpuIds, nodeOf, poolOf, requestOf, type WorkerOptions } from "./samples.js";

function take(pool: NodePool, resources: Resources = {}): Slot[] {
  const slots = pool.take(requestOf(resources));
  if (!slots) throw new Error(`${JSON.stringify(resources)} did not fit`);
  return slots;
}

function nodesOf(slots: Slot[]): string {
  return slots.map(({ node }) => node).join("");
}

describe("which cores", () => {
  test.each<[WorkerOptions["cpuAffinity"], string[]]>([
    ["block", ["0,1", "2,3", "4,5", "6,7"]],
    ["block-reverse", ["6,7", "4,5", "2,3", "0,1"]],
    ["alternating", ["0,4", "1,5", "2,6", "3,7"]],
    ["auto", ["0,1", "4,5", "2,3", "6,7"]],
  ])("%s gives %j", (cpuAffinity, cores) => {
    const slots = fillNode(nodeOf("a", { domains: 2 }), { coresPerWorker: 2, cpuAffinity });
    expect(slots.map((slot) => slot.cores.join())).toEqual(cores);
  });

  test("auto keeps a worker in one NUMA domain where block would straddle two", () => {
    const node = nodeOf("a", { domains: 2 });
    expect(fillNode(node, { coresPerWorker: 3 }).map((slot) => slot.cores.join())).toEqual(["0,1,2", "4,5,6"]);
  });

  test("auto straddles domains rather than leave cores idle", () => {
    expect(fillNode(nodeOf("a", { cores: 10, domains: 2 }), { coresPerWorker: 3 })).toHaveLength(3);
  });

  test("fractions of a core are spread before any core is shared", () => {
    const slots = fillNode(nodeOf("a", { cores: 3 }), { coresPerWorker: 0.5 });
    expect(slots.map((slot) => slot.cores.join())).toEqual(["0", "1", "2", "0", "1", "2"]);
  });

  test("max_workers_per_node holds with cores to spare", () => {
    expect(fillNode(nodeOf("a"), { maxWorkersPerNode: 3 })).toHaveLength(3);
  });
});

describe("which devices", () => {
  const node = nodeOf("a", { cores: 16, gpus: 4 });

  test("workers are spread evenly over devices", () => {
    expect(fillNode(node, { gpusPerWorker: 0.25 }).map(gpuIds).join("")).toBe("0123012301230123");
  });

  test("two ranks at 1.5 use three devices and share the middle one", () => {
    expect(take(poolOf(node), { processes: 2, gpusPerProcess: 1.5 }).map(({ gpus }) => gpus)).toEqual([
      [
        { id: "0", shares: WHOLE },
        { id: "1", shares: WHOLE / 2 },
      ],
      [
        { id: "1", shares: WHOLE / 2 },
        { id: "2", shares: WHOLE },
      ],
    ]);
  });

  test("twelve ranks at 0.25 use three devices", () => {
    expect(take(poolOf(node), { processes: 12, gpusPerProcess: 0.25 }).map(gpuIds).join("")).toBe("000011112222");
  });

  test("a share below one is never pieced together from two devices", () => {
    const pool = poolOf(nodeOf("a", { gpus: 2 }));
    take(pool, { gpus: 0.75 });
    take(pool, { gpus: 0.75 });
    expect(pool.take(requestOf({ gpus: 0.5 }))).toBeUndefined();
  });

  test("a pair is not split while a whole pair is free", () => {
    const pool = poolOf(node);
    take(pool, { gpus: 1 });
    expect(take(pool, { gpus: 2 }).map(gpuIds)).toEqual(["2,3"]);
  });
});

describe("which nodes", () => {
  test("work gathers on the fullest node, then in the oldest block", () => {
    const pool = new NodePool();
    for (const [name, block] of ["a1", "b2", "c1"]) pool.add(nodeOf(name as string, { cores: 2 }), block as string);
    const slots = positions(6).flatMap(() => take(pool));
    expect(nodesOf(slots)).toBe("aaccbb");
    pool.release(slots.slice(0, 5));
    expect(nodesOf(take(pool))).toBe("b");
  });

  test("a task without GPUs spares the node that has them", () => {
    expect(nodesOf(take(poolOf(nodeOf("g", { cores: 2, gpus: 1 }), nodeOf("c"))))).toBe("c");
  });

  test("ranks take as few nodes as they can, and the rest go where they fit best", () => {
    const pool = poolOf(
      nodeOf("a", { cores: 1 }),
      nodeOf("b", { cores: 2 }),
      nodeOf("c", { cores: 4 }),
      nodeOf("d", { cores: 4 }),
    );
    expect(nodesOf(take(pool, { processes: 6 }))).toBe("ccccbb");
  });

  test("processes_per_node is exact, and the last node takes what is left", () => {
    const pool = poolOf(nodeOf("a"), nodeOf("b"), nodeOf("c"));
    expect(nodesOf(take(pool, { processes: 5, processesPerNode: 2 }))).toBe("aabbc");
  });

  test("a task never spans blocks", () => {
    const pool = new NodePool();
    for (const name of "ab") pool.add(nodeOf(name), name);
    expect(pool.take(requestOf({ processes: 9 }))).toBeUndefined();
  });

  test("closed and refused nodes take nothing, and slots outlive their node harmlessly", () => {
    const pool = poolOf(nodeOf("a"), nodeOf("b"), nodeOf("c"));
    const onA = take(pool);
    pool.close("a");
    expect(nodesOf(pool.take(requestOf(), (name) => name !== "b") ?? [])).toBe("c");
    pool.release(onA);
    expect(pool.takeExact(onA)).toBe(false);
    pool.remove("a");
    pool.release(onA);
    expect(pool.countFitting(requestOf())).toBe(15);
  });

  test("slots that are partly taken or do not exist are refused whole", () => {
    const pool = poolOf(nodeOf("a"));
    const [held] = take(pool) as [Slot];
    const free = { ...held, cores: [1] };
    const before = pool.free("a");
    const faults = [held, free, { ...held, cores: [8] }, { ...held, node: "z" }];
    for (const fault of [...faults, { ...held, cores: [2], gpus: [{ id: "0", shares: 1 }] }]) {
      expect(pool.takeExact([free, fault])).toBe(false);
    }
    expect(() => pool.release([held, held])).toThrow(/not held/);
    expect(pool.free("a")).toEqual(before);
  });
});

// Counts the nodes that are looked at. The time is the placement benchmark's business.
test.each<[string, Resources, Resources]>([
  ["cores", { cores: 7 }, { cores: 2 }],
  ["memory", { memory: "60G" }, { memory: "8G" }],
  ["GPUs", { gpus: 2 }, { gpus: 0.5 }],
  ["whole cores", { processes: 8, threadsPerProcess: 1 }, { processes: 16 }],
])("with 2,000 nodes short of %s, placing a task looks only at nodes that can serve", (_, filler, wanted) => {
  const pool = poolOf(...positions(2002).map((i) => nodeOf(`n${i}`, { gpus: 2 })));
  for (let i = 0; i < 2000; i++) take(pool, filler);
  const looked = vi.spyOn(NodeLedger.prototype, "count");
  take(pool, wanted);
  expect(looked.mock.calls.length).toBeOneOf([1, 2]);
  looked.mockRestore();
});
