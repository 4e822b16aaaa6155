import fc from "fast-check";
import { expect, test } from "vitest";
import { combine } from "../../src/scheduling/combine.js";
import { NodeList } from "../../src/scheduling/node-list.js";
import type { Slot } from "../../src/scheduling/slots.js";

const stale = expect.objectContaining({ code: "STALE_SLOTS" });

function oneNode(): NodeList {
  return new NodeList([{ name: "n1", cores: 8, gpus: 4, memory: "64G" }]);
}

test("slots are taken, counted and given back", () => {
  const nodes = oneNode();
  const empty = nodes.toJSON();
  const slots = nodes.findSlots({ processes: 2, gpusPerProcess: 1.5 }) as Slot[];
  expect(slots).toEqual([
    {
      node: "n1",
      cores: [0],
      gpus: [
        { id: "0", share: 1 },
        { id: "1", share: 0.5 },
      ],
    },
    {
      node: "n1",
      cores: [1],
      gpus: [
        { id: "1", share: 0.5 },
        { id: "2", share: 1 },
      ],
    },
  ]);
  expect([nodes.countFitting({ cores: 2 }), nodes.countFitting({ gpus: 0.5 })]).toEqual([3, 2]);
  expect([...nodes][0]?.gpus.map(({ free }) => free)).toEqual([0, 0, 0, 1]);
  expect(nodes.findSlots({ gpus: 2 })).toBeUndefined();
  nodes.releaseSlots(slots);
  expect(nodes.toJSON()).toEqual(empty);
});

test("a second release cannot free what another task holds by now", () => {
  const nodes = oneNode();
  const first = nodes.findSlots({ cores: 8 }) as Slot[];
  nodes.releaseSlots(first);
  const second = nodes.findSlots({ cores: 8 }) as Slot[];
  for (const slots of [first, [...second, ...second], [...second, ...first], undefined as never]) {
    expect(() => nodes.releaseSlots(slots)).toThrow(stale);
  }
  expect(nodes.countFitting()).toBe(0);
});

test("changing a slot does not change the books", () => {
  const nodes = oneNode();
  const slots = nodes.findSlots({ cores: 2 }) as Slot[];
  (slots[0] as unknown as { cores: number[] }).cores.pop();
  nodes.releaseSlots(slots);
  expect(nodes.countFitting()).toBe(8);
});

test("a copy starts with the same things free, and goes its own way", () => {
  const nodes = oneNode();
  nodes.findSlots({ cores: 2.5, gpus: 0.25, memory: "60G" });
  const copy = new NodeList(nodes);
  expect(copy.toJSON()).toEqual(nodes.toJSON());
  expect(copy.findSlots({ memory: "4G" })).toHaveLength(1);
  expect([nodes, copy].map((list) => list.countFitting({ memory: "4G" }))).toEqual([1, 0]);
});

test("slots of one list can be taken exactly from another, once", () => {
  const slots = oneNode().findSlots({ cores: 1 + 1 / 3, gpus: 0.1, memory: "1G" }) as Slot[];
  const nodes = oneNode();
  expect(nodes.takeSlots(slots)).toEqual(slots);
  expect(nodes.takeSlots(slots)).toBeUndefined();
  expect(nodes.takeSlots([{ node: "n1", cores: [7], gpus: [{ id: "3" }] }])).toHaveLength(1);
  expect(() => nodes.takeSlots([{ node: "n1", cores: [5, 5] }])).toThrow(/slots\[0\].cores: names a core twice/);
});

test("memory that was not stated limits nothing, across nodes too", () => {
  const nodes = new NodeList(["a", "b"].map((name) => ({ name, cores: 2, gpus: ["GPU-x"] })));
  expect(nodes.findSlots({ processes: 4, memoryPerProcess: "2T" })).toHaveLength(4);
  expect([...nodes][0]).not.toHaveProperty("memoryMb");
});

test.each([
  [[{ name: "a", core: 8 }], /Did you mean cores/],
  [[{ name: "a", cores: 8, memory: 64_000 }], /probably megabytes/],
  [[{ name: "a", cores: 8, gpus: ["0", "0"] }], /names a device twice/],
  [Array(2).fill({ name: "a", cores: 8 }), /two nodes are named a/],
])("%j is refused", (nodes, message) => {
  expect(() => new NodeList(nodes as never)).toThrow(message);
});

test("serial takes the largest and sums the time; parallel sums and takes the longest", () => {
  const tasks = [
    { cores: 4, memory: "2G", walltime: "1h" },
    { processes: 3, threadsPerProcess: 2, gpusPerProcess: 0.1, memoryPerProcess: "500M", walltime: "30m10s" },
  ];
  expect(combine(tasks, "serial")).toEqual({ cores: 6, memory: "2G", gpus: 0.3, walltime: "1h30m10s" });
  expect(combine(tasks, "parallel")).toEqual({ cores: 10, memory: "3548M", gpus: 0.3, walltime: "1h" });
  expect(oneNode().findSlots(combine(tasks, "serial"))).toHaveLength(1);
});

test("a total has no wall time unless every task has one", () => {
  expect(combine([{ walltime: "1h" }, {}], "parallel")).toEqual({ cores: 2 });
  expect(combine([], "serial")).toEqual({ cores: 0 });
  expect(() => combine([{}], "both" as never)).toThrow(/serial/);
});

test("whatever stands in a node, a request or a slot is used, or refused with a code and nothing taken", () => {
  const value = fc.oneof(fc.nat(4), fc.double(), fc.constantFrom("2G", "1h", "n1", [0], ["0"]), fc.anything());
  const withOdd = (base: object, keys: string[]) =>
    fc.dictionary(fc.constantFrom(...keys), value, { maxKeys: 2 }).map((odd) => ({ ...base, ...odd }) as never);
  const calls = fc.oneof(
    withOdd({ name: "a", cores: 2 }, ["name", "cores", "gpus", "memory"]).map((node) => () => new NodeList([node])),
    withOdd({}, ["cores", "memory", "gpus", "walltime", "processes", "processesPerNode", "memoryPerCpu"]).map(
      (resources) => (nodes: NodeList) => nodes.findSlots(resources),
    ),
    withOdd({ node: "n1", cores: [0] }, ["node", "cores", "coreShares", "gpus", "memoryMb"]).map(
      (slot) => (nodes: NodeList) => nodes.takeSlots([slot]),
    ),
  );
  const property = fc.property(calls, (call) => {
    const nodes = oneNode();
    try {
      const slots = call(nodes);
      if (Array.isArray(slots)) nodes.releaseSlots(slots);
    } catch (error) {
      expect(error).toMatchObject({ name: "BlockyardError", code: expect.stringMatching(/^INVALID_/) });
    }
    expect(nodes.toJSON()).toEqual(oneNode().toJSON());
  });
  fc.assert(property, { seed: 3, numRuns: 1000 });
});
