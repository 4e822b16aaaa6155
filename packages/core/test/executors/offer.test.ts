import { describe, expect, test } from "vitest";
import { SCHEDULERS } from "../../../app/src/config/schedulers.js";
import { type Offer, offerNode, shapeOf } from "../../src/executors/offer.js";
import type { BlockLayout } from "../../src/providers/provider.js";
import { formatCpuList } from "../../src/resources/cpu-list.js";
import type { Probe } from "../../src/resources/probe.js";
import { slotCpus, slotEnvironment } from "../../src/resources/slot-environment.js";
import type { NodeSpec, Slot } from "../../src/resources/types.js";
import { devices, fillNode, gpuIds, nodeOf, probeOf, type WorkerOptions, workersOf } from "../resources/samples.js";

type Layout = Partial<BlockLayout>;

function offer(probe: Probe, layout: Layout = {}, workers: WorkerOptions = {}, more = {}): Offer {
  return offerNode(probe, {
    schedulers: SCHEDULERS,
    name: "n",
    layout: { nodes: 1, hints: {}, ...layout },
    workers: workersOf(workers),
    ...more,
  });
}

/** Local managers that connect one after another. */
function arrive(count: number, probe: Probe, layout: Layout = {}, workers: WorkerOptions = {}): Offer[] {
  const offers: Offer[] = [];
  while (offers.length < count) {
    const taken = offers.map(({ node }) => node);
    offers.push(offer(probe, { onHost: true, ...layout }, workers, { sharers: count, taken }));
  }
  return offers;
}

const cpusOf = ({ node }: Offer): string => formatCpuList(node.cores.flatMap(({ cpus }) => cpus));
const idsOf = ({ node }: Offer): string => node.gpus.map(({ id }) => id).join();

describe("cores and memory", () => {
  test("hints cap a node, evenly across its NUMA domains", () => {
    const capped = offer(probeOf({ domains: 2, gpus: 4 }), { hints: { cores: 4, memoryMb: 1024, gpus: 1 } });
    expect(shapeOf(capped.node)).toEqual({ cores: 4, memoryMb: 1024, gpus: 1 });
    expect([cpusOf(capped), capped.notices]).toEqual(["0-1,4-5", []]);
  });

  test("hints above the node give what is there, and say so", () => {
    const { node, notices } = offer(probeOf(), { hints: { cores: 64, memoryMb: 131_072, gpus: 2 } });
    expect(shapeOf(node)).toEqual({ cores: 8, memoryMb: 65_536, gpus: 0 });
    expect(notices.join("\n")).toMatch(
      /cores_per_node is 64.* 8 cores.*\nmem_per_node is 128G.* 64G.*\ngpus_per_node is 2/,
    );
  });

  test("a CPU quota caps the cores", () => {
    expect(offer(probeOf({}, { coreQuota: 2.5 })).node.cores).toHaveLength(2);
    expect(offer(probeOf({}, { coreQuota: 0.5 })).node.cores).toHaveLength(1);
  });

  test("oversubscribe offers the hints, else the grant, wrapped onto the real cores", () => {
    const probe = probeOf({ cores: 2 }, { job: { scheduler: "slurm", cpus: 3, memoryMb: 99_999 } });
    const hinted = offer(probe, { oversubscribe: true, hints: { cores: 5, memoryMb: 1e6, gpus: 2 } });
    expect(hinted.node.cores.flatMap(({ cpus }) => cpus)).toEqual([0, 1, 0, 1, 0]);
    expect([shapeOf(hinted.node), hinted.notices]).toEqual([{ cores: 5, memoryMb: 1e6, gpus: 2 }, []]);
    expect(shapeOf(offer(probe, { oversubscribe: true }).node)).toEqual({ cores: 3, memoryMb: 99_999, gpus: 0 });
  });

  test.each<[string, Probe["job"], Layout, number, boolean]>([
    ["PBS, part of a node", { scheduler: "pbs", cpus: 2 }, {}, 2, false],
    ["PBS, where NCPUS is ompthreads", { scheduler: "pbs", cpus: 1 }, { hints: { cores: 4 } }, 4, false],
    ["PBS, counting threads", { scheduler: "pbs", cpus: 4 }, { hints: { threadsPerCore: 2 } }, 2, false],
    ["PBS, every core", { scheduler: "pbs", cpus: 8 }, {}, 8, true],
    ["PBS, an exclusive node without ncpus", { scheduler: "pbs", cpus: 1 }, { exclusive: true }, 8, true],
    ["Slurm, with a mask of the grant", { scheduler: "slurm", cpus: 8 }, {}, 8, true],
    ["Slurm, without task/affinity", { scheduler: "slurm", cpus: 3 }, {}, 3, false],
  ])("%s", (_, job, layout, cores, pinned) => {
    const { node, notices } = offer(probeOf({}, { job }), layout);
    expect([node.cores.length, node.pinned]).toEqual([cores, pinned]);
    expect(notices).toEqual(pinned ? [] : [expect.stringMatching(/not pinned/)]);
  });

  test("cpu_affinity: none neither pins nor misses taskset", () => {
    const { node, notices } = offer(probeOf({}, { canPin: false }), {}, { cpuAffinity: "none" });
    expect([node.pinned, notices]).toEqual([false, []]);
    expect(offer(probeOf(), {}, { cpuAffinity: "none" }).node.pinned).toBe(false);
  });

  test("a list gives each worker its entry, in the order written", () => {
    const workers = { cpuAffinity: ["6-7", "0,3"] };
    const { node } = offer(probeOf(), {}, workers);
    expect(fillNode(node, workers).map((slot) => slotCpus(node, slot).join())).toEqual(["6,7", "0,3"]);
  });

  test("a list that goes outside the mask is a problem", () => {
    expect(offer(probeOf(), {}, { cpuAffinity: ["0-7", "8-15"] }).problem).toMatch(/names CPUs 8-15, but only 0-7/);
  });
});

describe("local managers", () => {
  test("split the machine's cores, memory and GPUs", () => {
    const offers = arrive(2, probeOf({ gpus: 4 }));
    expect(offers.map((each) => [cpusOf(each), each.node.memoryMb, idsOf(each), each.notices])).toEqual([
      ["0-3", 32_768, "0,1", []],
      ["4-7", 32_768, "2,3", []],
    ]);
  });

  test("take the cores that a manager has left", () => {
    const [first, , third] = arrive(3, probeOf(), { hints: { cores: 2 } });
    const next = offer(probeOf(), { onHost: true, hints: { cores: 2 } }, {}, { taken: [first?.node, third?.node] });
    expect(cpusOf(next)).toBe("2-3");
  });

  test("have room for one worker, sharing cores only when they must and saying so", () => {
    const offers = arrive(3, probeOf({ cores: 4 }), {}, { coresPerWorker: 2, memPerWorker: "40G" });
    expect(offers.map((each) => [cpusOf(each), each.node.memoryMb, each.notices.length])).toEqual([
      ["0-1", 40_960, 0],
      ["2-3", 40_960, 0],
      ["0-1", 40_960, 1],
    ]);
  });

  test("leave the GPUs to the executors that ask for them", () => {
    const ids = (gpuSharers: number) =>
      idsOf(offer(probeOf({ gpus: 4 }), { onHost: true }, {}, { sharers: 2, gpuSharers }));
    expect([ids(0), ids(1)]).toEqual(["", "0,1,2,3"]);
  });

  test("each get everything with oversubscribe", () => {
    expect(arrive(2, probeOf(), { oversubscribe: true }).map(cpusOf)).toEqual(["0-7", "0-7"]);
  });
});

describe("GPUs", () => {
  const slurm = { scheduler: "slurm" } as const;

  test.each<[string, Partial<Probe>, Layout, string]>([
    ["outside a scheduler, all that are found", {}, {}, "0,1,2,3"],
    ["what the job inherited, as opaque text", { job: slurm, inheritedGpus: devices("GPU-b", 3) }, {}, "GPU-b,3"],
    ["none from an empty list", { inheritedGpus: [] }, { exclusive: true }, ""],
    ["none of a shared node's", { job: slurm }, {}, ""],
    ["none when more are found than granted", { job: { scheduler: "pbs" } }, { hints: { gpus: 2 } }, ""],
    ["none even in a rehearsal", { job: { scheduler: "pbs" } }, { hints: { gpus: 2 }, oversubscribe: true }, ""],
    [
      "no invented ones beside a grant",
      { job: slurm, inheritedGpus: devices(2) },
      { hints: { gpus: 2 }, oversubscribe: true },
      "2",
    ],
    ["all when the count equals the request", { job: { scheduler: "pbs" } }, { hints: { gpus: 4 } }, "0,1,2,3"],
    ["all when the count equals the grant", { job: { ...slurm, gpus: 4 } }, {}, "0,1,2,3"],
    ["all of an exclusive node's", { job: slurm }, { exclusive: true }, "0,1,2,3"],
    [
      "none for a local manager inside a job",
      { job: slurm },
      { onHost: true, exclusive: true, hints: { gpus: 4 } },
      "",
    ],
  ])("%s", (_, probe, layout, ids) => {
    expect(idsOf(offer(probeOf({ gpus: 4 }, probe), layout))).toBe(ids);
  });

  test.each<[WorkerOptions["availableAccelerators"], string[]]>([
    [2, ["4", "5"]],
    [
      [3, 1],
      ["7", "5"],
    ],
    [
      ["0,1", "2,3"],
      ["4,5", "6,7"],
    ],
    [
      ["0,2", "1,3"],
      ["4,6", "5,7"],
    ],
    [
      ["0", "0", "1", "1"],
      ["4", "5", "4", "5"],
    ],
    [["GPU-c"], ["6"]],
  ])("%j of the granted 4-7 gives workers %j", (availableAccelerators, expected) => {
    const inheritedGpus = [...devices(4, 5), { id: "6", aliases: ["GPU-c"] }, ...devices(7)];
    const { node, problem } = offer(probeOf({}, { job: slurm, inheritedGpus }), {}, { availableAccelerators });
    expect(problem).toBeUndefined();
    expect(fillNode(node, { availableAccelerators }).map(gpuIds)).toEqual(expected);
  });

  test("a device that does not exist is a problem, never a worker", () => {
    const { node, problem } = offer(probeOf({ gpus: 2 }), {}, { availableAccelerators: [1, 2, "GPU-x"] });
    expect(problem).toMatch(/available_accelerators names 2, GPU-x, but the node has 2 GPUs \(nvidia-smi\)/);
    expect(node.gpus).toEqual(devices(1));
  });

  test("workers that need GPUs are told why there are none", () => {
    const { problem } = offer(probeOf({ gpus: 4 }, { job: slurm }), {}, { gpusPerWorker: 1 });
    expect(problem).toMatch(/nvidia-smi shows 4, but the scheduler does not say which are this job's/);
  });
});

describe("a task's environment", () => {
  const node = nodeOf("n1", { gpus: 4 });

  test("states its share", () => {
    const [, slot] = fillNode(node, { gpusPerWorker: 2, memPerWorker: "2G" });
    expect(slotEnvironment(node, slot as Slot)).toEqual({
      BLOCKYARD_NODE: "n1",
      BLOCKYARD_CORES: "4",
      BLOCKYARD_MEMORY_MB: "2048",
      BLOCKYARD_GPUS: "2,3",
      OMP_NUM_THREADS: "4",
      CUDA_VISIBLE_DEVICES: "2,3",
    });
  });

  test.each<[NodeSpec["gpuVendor"], object]>([
    ["nvidia", { CUDA_VISIBLE_DEVICES: "" }],
    ["amd", { ROCR_VISIBLE_DEVICES: "" }],
    ["intel", { ZE_AFFINITY_MASK: "9999" }],
  ])("hides every %s device from a task that asked for none", (gpuVendor, hiding) => {
    const [slot] = fillNode(node);
    expect(slotEnvironment({ ...node, gpuVendor }, slot as Slot)).toEqual({
      BLOCKYARD_NODE: "n1",
      BLOCKYARD_CORES: "1",
      BLOCKYARD_MEMORY_MB: "8192",
      BLOCKYARD_GPUS: "",
      OMP_NUM_THREADS: "1",
      ...hiding,
    });
  });
});
