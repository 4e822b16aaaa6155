import { expect, test } from "vitest";
import { resultOf, slurmProgram } from "../slurm/programs.js";
import { LOAD, misses, totalOf } from "../usage-load.js";
import { project } from "./helpers.js";

test.for([
  ["srun", undefined],
  ["Open MPI's mpiexec", { launcher: "openmpi" }],
  ["Hydra", { template: "mpiexec.hydra -n {processes} -machinefile {hostfile}" }],
] as const)("ranks on two nodes are measured as they measure themselves, through %s", async ([, mpi]) => {
  const body = `
    let busyCores = 0;
    setInterval(() => (busyCores = Math.max(busyCores, yard.status().busyCores ?? 0)), 200).unref();
    const result = await yard.exec("node load.mjs load 300 3", { resources: { processes: 3 } });
    return { stdout: result.stdout, cpuSeconds: result.cpuSeconds, peakMemoryMb: result.peakMemoryMb, busyCores };`;
  const provider = { nodesPerBlock: 2, coresPerNode: 2, mpi };
  const result = await resultOf(project({ "load.mjs": LOAD }).program(slurmProgram({ provider }, body)));
  expect(result.stdout.trim().split("\n")).toHaveLength(3);
  expect(misses(result, totalOf(result.stdout))).toEqual([]);
  expect(result.busyCores).toBeGreaterThan(0);
});
