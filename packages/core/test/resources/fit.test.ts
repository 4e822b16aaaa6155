import { expect, test } from "vitest";
import { fit } from "../../src/resources/fit.js";
import type { Limit, NodeShape, Resources } from "../../src/resources/types.js";
import { requestOf } from "./samples.js";

const G = 1024;

test.each<[Resources, Partial<NodeShape>, number, Limit[]]>([
  [{ cores: 2, memory: "2G" }, { cores: 64, memoryMb: 128 * G }, 32, ["cores"]],
  [{ cores: 1, memory: "3G" }, { cores: 4, memoryMb: 12 * G }, 4, ["cores", "memory"]],
  [{ memory: "3G" }, { cores: 64, memoryMb: 8 * G }, 2, ["memory"]],
  [{ memory: "3G" }, { cores: 64 }, 64, ["cores"]],
  [{ cores: 0.1 }, { cores: 3 }, 30, ["cores"]],
  [{ cores: 1 / 3 }, { cores: 1 }, 3, ["cores"]],
  [{ cores: 1 / 19 }, { cores: 1 }, 19, ["cores"]],
  [{ gpus: 0.25 }, { cores: 64, gpus: 3 }, 12, ["gpus"]],
  // No device has room for a third, though the sum would.
  [{ gpus: 0.4 }, { gpus: 2 }, 4, ["gpus"]],
  [{ gpus: 1.5 }, { gpus: 3 }, 2, ["gpus"]],
  [{ gpus: 1.5 }, { gpus: 5 }, 3, ["gpus"]],
  [{ gpus: 1 }, { cores: 8, gpus: 0 }, 0, ["gpus"]],
  [{ cores: 4 }, {}, Number.POSITIVE_INFINITY, []],
])("%j fits %j %d times, limited by %j", (resources, shape, perNode, limitedBy) => {
  expect(fit(requestOf(resources), shape, { nodes: 2 })).toMatchObject({ perNode, perBlock: 2 * perNode, limitedBy });
});

test("max_workers_per_node binds like any other limit, and the sums are shown", () => {
  const shape = { cores: 64, memoryMb: 128 * G, gpus: 4 };
  expect(fit(requestOf({ cores: 2, memory: "2G", gpus: 0.5 }), shape, { nodes: 1, maxWorkersPerNode: 6 })).toEqual({
    perNode: 6,
    perBlock: 6,
    limitedBy: ["max_workers_per_node"],
    arithmetic: "64 cores / 2 cores = 32; 128G / 2G = 64; 4 GPUs / 0.5 GPUs = 8; max_workers_per_node = 6",
  });
});

test("a near miss is not rounded into nonsense", () => {
  expect(fit(requestOf({ memory: "8G" }), { memoryMb: 8191 }, { nodes: 1 }).arithmetic).toBe("8191M / 8192M = 0");
});

test.each<[Resources, number, RegExp]>([
  [{ processes: 16 }, 1, /8 x 2 nodes per block \/ 16 processes = 1/],
  [{ processes: 17 }, 0, /17 processes = 0/],
  [{ processes: 4 }, 4, /= 4$/],
  [{ processes: 4, processesPerNode: 2 }, 4, /take 2 nodes/],
  [{ processes: 3, processesPerNode: 1 }, 0, /take 3 nodes, and a block has 2/],
  [{ processes: 9, processesPerNode: 9 }, 0, /8 is less than processes_per_node = 9/],
])("%j fits two 8-core nodes %d times", (resources, perBlock, arithmetic) => {
  const answer = fit(requestOf(resources), { cores: 8 }, { nodes: 2 });
  expect(answer).toMatchObject({ perBlock, arithmetic: expect.stringMatching(arithmetic) });
});

test("too few nodes is known before their size is", () => {
  expect(fit(requestOf({ processes: 3, processesPerNode: 1 }), {}, { nodes: 2 }).perBlock).toBe(0);
});
