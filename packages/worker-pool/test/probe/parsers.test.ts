import fc from "fast-check";
import { expect, test } from "vitest";
import { SCHEDULERS } from "../../../app/src/config/schedulers.js";
import { memoryLimit } from "../../src/probe/cgroup.js";
import { nvidiaDevices } from "../../src/probe/devices.js";
import { parseDeviceList } from "../../src/probe/gpus.js";
import type { Machine } from "../../src/probe/machine.js";
import { probeNode } from "../../src/probe/probe.js";

const seeded = { seed: 5, numRuns: 200 };

/** A machine with nothing on it but `parts`. */
function machineWith(parts: Partial<Machine>): Machine {
  const bare = { hostname: "n", env: {}, cpus: 2, memoryMb: 1024 };
  return { ...bare, read: () => undefined, list: () => [], run: async () => ({ type: "missing" }), ...parts };
}

test("the memory limit is the least of a cgroup's and its parents', whatever they are called", () => {
  const level = fc.record({
    name: fc.stringMatching(/^[a-z][\w.:@ -]{0,8}$/),
    mb: fc.option(fc.integer({ min: 1, max: 1e6 }), { nil: undefined }),
  });
  const property = fc.property(fc.array(level), (levels) => {
    const files = new Map([["/proc/self/mountinfo", "30 1 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw"]]);
    let path = "";
    for (const { name, mb } of levels) {
      path += `/${name}`;
      files.set(`/cg${path}/memory.max`, mb === undefined ? "max" : String(mb * 2 ** 20));
    }
    files.set("/proc/self/cgroup", `0::${path || "/"}`);
    const limit = memoryLimit(machineWith({ read: (file) => files.get(file) }));
    expect(limit?.amount ?? Infinity).toBe(Math.min(...levels.map(({ mb }) => mb ?? Infinity)));
  });
  fc.assert(property, seeded);
});

test("nvidia-smi's cards are found whatever their models are called, and MIG instances stand in for theirs", async () => {
  const card = fc.record({ model: fc.stringMatching(/^[\w ():.-]{1,20}$/), instances: fc.nat(3) });
  const property = fc.asyncProperty(fc.array(card), async (cards) => {
    const migIds = (i: number): string[] => Array.from({ length: cards[i]?.instances ?? 0 }, (_, j) => `MIG-${i}-${j}`);
    const lines = cards.flatMap(({ model }, i) => [
      `GPU ${i}: ${model} (UUID: GPU-${i})`,
      ...migIds(i).map((id) => `  MIG 1g.5gb     Device  0: (UUID: ${id})`),
    ]);
    const { gpus } = await nvidiaDevices(
      machineWith({ run: async () => ({ type: "output", stdout: lines.join("\n") }) }),
    );
    expect(gpus.map(({ id }) => id)).toEqual(
      cards.flatMap(({ instances }, i) => (instances ? migIds(i) : [String(i)])),
    );
  });
  await fc.assert(property, seeded);
});

test("whatever the scheduler's variables and the tools say, a node has cores and memory", async () => {
  const noise = fc.string({ unit: fc.constantFrom(..."01-,.:x (\n") });
  const name = fc.constantFrom(
    ...["SLURM_JOB_ID", "SLURM_CPUS_ON_NODE", "SLURM_MEM_PER_CPU", "SLURM_MEM_PER_NODE", "PBS_JOBID", "NCPUS"],
    ...["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"],
  );
  const property = fc.asyncProperty(fc.dictionary(name, noise), noise, async (env, stdout) => {
    const probe = await probeNode(SCHEDULERS, machineWith({ env, run: async () => ({ type: "output", stdout }) }));
    expect(probe.memoryMb).toBeGreaterThan(0);
    expect(probe.cores).not.toEqual([]);
  });
  await fc.assert(property, seeded);
});

test("any list of ids reads back as itself, up to the first that is none", () => {
  const ids = fc.uniqueArray(fc.stringMatching(/^(\d{1,2}|\d\.\d|(GPU|MIG)-[0-9a-f/-]{1,12})$/));
  const property = fc.property(ids, fc.constantFrom(",", " , "), (list, comma) => {
    expect(parseDeviceList(list.join(comma))).toEqual(list);
    expect(parseDeviceList([...list, "-1", "77"].join(comma))).toEqual(list);
  });
  fc.assert(property, { seed: 5 });
});
