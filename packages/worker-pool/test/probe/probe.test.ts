import { availableParallelism, totalmem } from "node:os";
import { offerNode } from "@blockyard/core/engine";
import { formatCpuList, slotCpus, slotEnvironment, staleGpuVariables } from "@blockyard/core/resources";
import { describe, expect, test } from "vitest";
import { SCHEDULERS } from "../../../app/src/config/schedulers.js";
import { fillNode, type WorkerOptions, workersOf } from "../../../core/test/resources/samples.js";
import { probeNode } from "../../src/probe/probe.js";
import { amdFiles, type Files, intelFiles, machineOf, nvidiaFiles, Processor, range } from "./machines.js";

const GIB = 2 ** 30;
const small = new Processor(4);

/** Follows a machine from the probe to the CPUs and environment of every worker that it holds. */
async function workersOn(files: Files, env: Files = {}, options: WorkerOptions = {}) {
  const probe = await probeNode(SCHEDULERS, machineOf(files, env));
  const layout = { nodes: 1, hints: {} };
  const { node, notices, problem } = offerNode(probe, {
    schedulers: SCHEDULERS,
    name: "n",
    layout,
    workers: workersOf(options),
  });
  expect(problem).toBeUndefined();
  const inherited = Object.entries(env).filter(([name]) => !staleGpuVariables(node).includes(name));
  const workers = fillNode(node, options).map((slot) => ({
    cpus: formatCpuList(slotCpus(node, slot)),
    env: { ...Object.fromEntries(inherited), ...slotEnvironment(node, slot) },
  }));
  const cpusBy = (variable: string): Files => Object.fromEntries(workers.map(({ cpus, env }) => [env[variable], cpus]));
  return { probe, node, notices, workers, cpus: workers.map(({ cpus }) => cpus), cpusBy };
}

test("this machine is measured within what the system reports", async () => {
  const probe = await probeNode(SCHEDULERS);
  expect(probe.cores.flatMap(({ cpus }) => cpus).length).toBeGreaterThanOrEqual(availableParallelism());
  expect(probe.memoryMb).toBeGreaterThan(0);
  expect(probe.memoryMb).toBeLessThanOrEqual(totalmem() / 2 ** 20);
});

describe("cores", () => {
  test("a mask of 2 CPUs of a larger host gives 2 workers inside it", async () => {
    expect((await workersOn(new Processor(16).files("5,9"))).cpus).toEqual(["5", "9"]);
  });

  test("hyperthreads count as one core, and stay together", async () => {
    expect((await workersOn(new Processor(4, 2).files())).cpus).toEqual(["0,4", "1,5", "2,6", "3,7"]);
  });

  test("a sibling outside the mask is left alone", async () => {
    expect((await workersOn(new Processor(4, 2).files("0-1,4,6"))).cpus).toEqual(["0,4", "1", "6"]);
  });

  test("CPUs that are not plugged in do not count", async () => {
    expect((await workersOn(small.files("0-239"))).workers).toHaveLength(4);
  });

  test("NUMA domains that interleave still keep each worker in one", async () => {
    const numa = { "sys/devices/system/node/node0/cpulist": "0,2", "sys/devices/system/node/node1/cpulist": "1,3" };
    expect((await workersOn({ ...small.files(), ...numa }, {}, { coresPerWorker: 2 })).cpus).toEqual(["0,2", "1,3"]);
  });

  test("without /proc or taskset, as on macOS, there is one notice and no pinning", async () => {
    const machine = machineOf({});
    const probe = await probeNode(SCHEDULERS, {
      ...machine,
      run: async (program, args) =>
        program.endsWith("sysctl") ? { type: "output", stdout: "6\n" } : machine.run(program, args),
    });
    const { node, notices } = offerNode(probe, {
      schedulers: SCHEDULERS,
      name: "n",
      layout: { nodes: 1, hints: {} },
      workers: workersOf(),
    });
    expect([node.cores.length, node.pinned, node.memoryMb]).toEqual([6, false, machine.memoryMb]);
    expect(notices).toEqual([expect.stringMatching(/^taskset was not found/)]);
  });
});

describe("limits", () => {
  const v2 = {
    "proc/self/mountinfo": "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw\n",
    "proc/self/cgroup": "0::/slurm/job_7/step_0\n",
    "sys/fs/cgroup/slurm/job_7/step_0/memory.max": "max\n",
    "sys/fs/cgroup/slurm/job_7/step_0/cpu.max": "max 100000\n",
    "sys/fs/cgroup/slurm/job_7/memory.max": `${8 * GIB}\n`,
    "sys/fs/cgroup/slurm/memory.max": `${400 * GIB}\n`,
  };
  const v1 = {
    "proc/self/mountinfo": [
      "31 25 0:27 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw",
      "32 25 0:28 / /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct",
      "33 25 0:29 / /sys/fs/cgroup/memory rw shared:10 - cgroup cgroup rw,memory",
    ].join("\n"),
    "proc/self/cgroup": "5:cpuset:/\n4:memory:/slurm/job_7/step_0\n3:cpu,cpuacct:/job\n0::/\n",
    "sys/fs/cgroup/memory/slurm/job_7/step_0/memory.limit_in_bytes": "9223372036854771712\n",
    "sys/fs/cgroup/memory/slurm/job_7/memory.limit_in_bytes": `${8 * GIB}\n`,
    "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us": "-1\n",
    "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us": "100000\n",
  };
  const container = {
    "proc/self/mountinfo": "33 25 0:29 /docker/ab /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n",
    "proc/self/cgroup": "4:memory:/docker/ab\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": `${8 * GIB}\n`,
  };
  const job = { SLURM_JOB_ID: "7", SLURM_CPUS_ON_NODE: "4" };

  test.each<[string, Files, Files]>([
    ["/sys/fs/cgroup/slurm/job_7/memory.max", v2, {}],
    ["/sys/fs/cgroup/memory/slurm/job_7/memory.limit_in_bytes", v1, {}],
    ["/sys/fs/cgroup/memory/memory.limit_in_bytes", container, {}],
    ["SLURM_MEM_PER_NODE", {}, { ...job, SLURM_MEM_PER_NODE: "8192" }],
    ["SLURM_MEM_PER_CPU x SLURM_CPUS_ON_NODE", {}, { ...job, SLURM_MEM_PER_CPU: "2048" }],
    ["SLURM_MEM_PER_GPU x SLURM_GPUS_ON_NODE", {}, { ...job, SLURM_MEM_PER_GPU: "4096", SLURM_GPUS_ON_NODE: "2" }],
  ])("8 GiB of a 512 GiB host, set by %s, holds two 3 GiB workers", async (source, files, env) => {
    const { probe, workers } = await workersOn({ ...small.files(), ...files }, env, { memPerWorker: "3G" });
    expect([workers.length, probe.memoryMb, probe.sources.memory, probe.coreQuota]).toEqual([
      2,
      8192,
      source,
      undefined,
    ]);
  });

  test("with --mem=0 the whole node counts, under Slurm's name for it", async () => {
    const { probe } = await workersOn(small.files(), { ...job, SLURM_MEM_PER_NODE: "0", SLURMD_NODENAME: "n07" });
    expect([probe.memoryMb, probe.hostname]).toEqual([512 * 1024, "n07"]);
  });

  test.each<[string, Files]>([
    ["v2", { ...v2, "sys/fs/cgroup/slurm/cpu.max": "250000 100000\n" }],
    ["v1", { ...v1, "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us": "250000\n" }],
  ])("a %s CPU quota of 2.5 holds two workers", async (_, files) => {
    expect((await workersOn({ ...small.files(), ...files })).workers).toHaveLength(2);
  });

  test("under PBS, workers keep to NCPUS and are not pinned", async () => {
    const { node, workers } = await workersOn(small.files(), { PBS_JOBID: "1.head", NCPUS: "2", OMP_NUM_THREADS: "2" });
    expect([node.pinned, workers.map(({ env }) => env.OMP_NUM_THREADS)]).toEqual([false, ["1", "1"]]);
  });
});

describe("GPUs", () => {
  const perGpu = { gpusPerWorker: 1 };
  const four = ["0-3", "0-3", "0-3", "0-3"];

  /** The devices that a HIP program sees: each variable picks by position from what the one before has left. */
  function seenByHip(env: Files, all: number[]): (number | undefined)[] {
    const filters = [
      env.ROCR_VISIBLE_DEVICES,
      env.HIP_VISIBLE_DEVICES ?? env.CUDA_VISIBLE_DEVICES,
      env.GPU_DEVICE_ORDINAL,
    ];
    const pick = (left: (number | undefined)[], list?: string) =>
      list?.split(",").map((at) => left[Number(at)]) ?? left;
    return filters.reduce(pick, all);
  }

  test.each<[Files, number[]]>([
    [{}, [0, 1, 2, 3]],
    [{ ROCR_VISIBLE_DEVICES: "2,3", CUDA_VISIBLE_DEVICES: "2,3", GPU_DEVICE_ORDINAL: "2,3" }, [2, 3]],
    [{ ROCR_VISIBLE_DEVICES: "1,2,3", HIP_VISIBLE_DEVICES: "0,2" }, [1, 3]],
    [{ HIP_VISIBLE_DEVICES: "3,1" }, [3, 1]],
  ])("with AMD devices and %j, all filters together leave each worker one of %j", async (env, expected) => {
    const { workers } = await workersOn({ ...small.files(), ...amdFiles(four) }, env, perGpu);
    expect(workers.map(({ env }) => seenByHip(env, [0, 1, 2, 3]))).toEqual(expected.map((device) => [device]));
  });

  test.each<[Files, string, string[]]>([
    [{}, "gt/gt", ["0", "1", "2", "3"]],
    [{ ZE_FLAT_DEVICE_HIERARCHY: "FLAT" }, "device/tile", ["0", "1", "2", "3"]],
    [{ ZE_FLAT_DEVICE_HIERARCHY: "COMPOSITE" }, "gt/gt", ["0.0", "0.1", "1.0", "1.1"]],
  ])("Intel tiles under %j, listed in %s, are %j", async (env, tiles, masks) => {
    const files = { ...small.files(), ...intelFiles(["0-3", "0-3"], tiles) };
    for (const options of [perGpu, { availableAccelerators: ["0.0", "0.1", "1.0", "1.1"] }]) {
      const { workers, notices } = await workersOn(files, env, options);
      expect(workers.map(({ env }) => env.ZE_AFFINITY_MASK)).toEqual(masks);
      expect(workers.map(({ env }) => env.ZE_FLAT_DEVICE_HIERARCHY)).toEqual(
        masks.map(() => env.ZE_FLAT_DEVICE_HIERARCHY),
      );
      expect(notices).toEqual([]);
    }
  });

  test("an inherited Intel mask that contradicts the mode is reported, and made to work", async () => {
    const env = { ZE_FLAT_DEVICE_HIERARCHY: "FLAT", ZE_AFFINITY_MASK: "1.0,1.1" };
    const { workers, notices } = await workersOn({ ...small.files(), ...intelFiles(["0-3", "0-3"]) }, env, perGpu);
    expect(notices).toEqual([expect.stringMatching(/ZE_FLAT_DEVICE_HIERARCHY=FLAT does not allow/)]);
    expect(workers.map(({ env }) => `${env.ZE_FLAT_DEVICE_HIERARCHY} ${env.ZE_AFFINITY_MASK}`)).toEqual([
      "COMPOSITE 1.0",
      "COMPOSITE 1.1",
    ]);
  });

  test("a laptop's integrated graphics are no accelerator", async () => {
    const card = {
      "sys/class/drm/card0/device/vendor": "0x8086",
      "sys/class/drm/card0/device/uevent": "PCI_SLOT_NAME=0000:00:02.0",
    };
    expect((await workersOn({ ...small.files(), ...card })).probe.foundGpus).toEqual([]);
  });

  test("an inherited UUID stays as written, and still gets its near cores", async () => {
    const files = { ...small.files(), ...nvidiaFiles(["0-1", "2-3"]) };
    const { cpusBy } = await workersOn(files, { CUDA_VISIBLE_DEVICES: "GPU-1abc" }, { ...perGpu, coresPerWorker: 2 });
    expect(cpusBy("CUDA_VISIBLE_DEVICES")).toEqual({ "GPU-1abc": "2-3" });
  });

  test("MIG instances stand in for their card", async () => {
    const instances = ["  MIG 3g.20gb     Device  0: (UUID: MIG-aa)", "  MIG 3g.20gb     Device  1: (UUID: MIG-bb)"];
    const { node } = await workersOn({ ...small.files(), ...nvidiaFiles(["0-1", "2-3"], instances) });
    expect(node.gpus.map(({ id }) => id)).toEqual(["MIG-aa", "MIG-bb", "1"]);
  });

  test("a failing nvidia-smi is reported only where there is a device", async () => {
    const files = {
      ...small.files(),
      "bin/nvidia-smi": "#!/bin/sh\necho 'Driver/library version mismatch'; exit 18\n",
    };
    expect((await workersOn(files)).notices).toEqual([]);
    const { notices } = await workersOn({ ...files, "proc/driver/nvidia/gpus/0000:07:00.0/information": "" });
    expect(notices).toEqual([expect.stringMatching(/nvidia-smi failed.*version mismatch/)]);
  });

  test.each(["", "-1", "NoDevFiles"])("CUDA_VISIBLE_DEVICES=%j means none, whatever is found", async (list) => {
    const { probe, node } = await workersOn({ ...small.files(), ...nvidiaFiles(four) }, { CUDA_VISIBLE_DEVICES: list });
    expect([probe.foundGpus.length, node.gpus]).toEqual([4, []]);
  });
});

// The expected maps are the sites' own. The fixtures say no more than Linux does: which NUMA domain a device is near.
describe("workers get the cores nearest their GPU", () => {
  const perGpu = { gpusPerWorker: 1 };

  test("on Frontier, where the first core of every eight is reserved", async () => {
    const cpu = new Processor(64, 2, 4);
    const mask = cpu.cpus(range(0, 64).filter((core) => core % 8 > 0));
    const files = { ...cpu.files(mask), ...amdFiles([3, 3, 1, 1, 0, 0, 2, 2].map((numa) => cpu.domain(numa))) };
    const map = [4, 5, 2, 3, 6, 7, 0, 1].map((gpu, i) => [gpu, cpu.cpus(range(8 * i + 1, 7))]);
    expect((await workersOn(files, {}, perGpu)).cpusBy("ROCR_VISIBLE_DEVICES")).toEqual(Object.fromEntries(map));
  });

  describe("on Polaris, where the order is reversed", () => {
    const cpu = new Processor(32, 2, 4);
    const files = { ...cpu.files(), ...nvidiaFiles([3, 2, 1, 0].map((numa) => cpu.domain(numa))) };

    test.each(["auto", "block-reverse"] as const)("with %s", async (cpuAffinity) => {
      const { cpusBy } = await workersOn(files, {}, { availableAccelerators: 4, cpuAffinity });
      const map = { 3: "0-7,32-39", 2: "8-15,40-47", 1: "16-23,48-55", 0: "24-31,56-63" };
      expect(cpusBy("CUDA_VISIBLE_DEVICES")).toEqual(map);
    });

    test("with four workers on each device", async () => {
      const { workers } = await workersOn(files, {}, { gpusPerWorker: 0.25 });
      expect(workers).toHaveLength(16);
      for (const { cpus, env } of workers)
        expect(Math.floor(Number.parseInt(cpus, 10) / 8)).toBe(3 - Number(env.BLOCKYARD_GPUS));
    });
  });

  describe("on Aurora, with twelve tiles", () => {
    const cpu = new Processor(104, 2, 2);
    const gpus = intelFiles([0, 0, 0, 1, 1, 1].map((numa) => cpu.domain(numa)));
    const env = { ZE_FLAT_DEVICE_HIERARCHY: "COMPOSITE" };
    const lists = [1, 9, 17, 25, 33, 41, 53, 61, 69, 77, 85, 93].map((first) => cpu.cpus(range(first, 8)));
    const map = Object.fromEntries(lists.map((cpus, tile) => [`${tile >> 1}.${tile % 2}`, cpus]));

    test("with auto, where cores 0 and 52 are outside the mask", async () => {
      const mask = cpu.cpus(range(0, 104).filter((core) => core % 52 > 0));
      expect((await workersOn({ ...cpu.files(mask), ...gpus }, env, perGpu)).cpusBy("ZE_AFFINITY_MASK")).toEqual(map);
    });

    test("with the site's own lists", async () => {
      const options = { cpuAffinity: lists, availableAccelerators: Object.keys(map) };
      expect((await workersOn({ ...cpu.files(), ...gpus }, env, options)).cpusBy("ZE_AFFINITY_MASK")).toEqual(map);
    });
  });
});
