import { expect, test } from "vitest";
import { offerNode } from "../../src/executors/offer.js";
import { fillNode, poolOf, probeOf, requestOf, type WorkerOptions, workersOf } from "../resources/samples.js";

const workerLimit = { workers: 96, source: "the limit of 1024 open files (ulimit -n)" };
const offer = (cores: number, workers?: WorkerOptions) =>
  offerNode(probeOf({ cores }, { workerLimit }), {
    name: "n",
    layout: { nodes: 1, hints: {} },
    workers: workersOf(workers),
  });

test("a system's limit caps a node's workers and says so, but not the ranks of an MPI task", () => {
  const { node, notices } = offer(192);
  expect(notices).toEqual([`${workerLimit.source} allows 96 workers on a node, not 192. Raise it to use them all`]);
  expect(fillNode(node)).toHaveLength(96);
  expect(poolOf(node).take(requestOf({ processes: 192 }))).toHaveLength(192);
});

test("a limit that the workers would not reach is not mentioned", () => {
  const offers = [offer(96), offer(192, { coresPerWorker: 2 }), offer(192, { maxWorkersPerNode: 8 })];
  expect(offers.flatMap(({ notices }) => notices)).toEqual([]);
});
