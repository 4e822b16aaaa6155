import { type NodeScheduler, type Probe, positive } from "@blockyard/core/resources";
import { cpuQuota, memoryLimit } from "./cgroup.js";
import { probeCores } from "./cores.js";
import { probeGpus } from "./gpus.js";
import { type JobGrant, probeJob } from "./job.js";
import { probeLimits, workerLimit } from "./limits.js";
import { localMachine, type Machine } from "./machine.js";

/** Finds what this process was granted, which may be much less than the machine has. */
export async function probeNode(
  _schedulers: readonly NodeScheduler[] = [],
  machine: Machine = localMachine(),
): Promise<Probe> {
  const [cores, { source: gpuSource, ...gpus }, taskset] = await Promise.all([
    probeCores(machine),
    probeGpus(machine),
    // Reading a mask works wherever setting one does, and in BusyBox too, which has no --version.
    machine.run("taskset", ["-p", String(process.pid)]),
  ]);
  const grant = probeJob(machine.env);
  const memory = probeMemory(machine, grant);
  const coreQuota = cpuQuota(machine)?.amount;
  const limit = workerLimit(probeLimits(machine));
  return {
    hostname: nodeName(machine),
    cores: cores.cores,
    ...(coreQuota !== undefined && { coreQuota }),
    memoryMb: memory.mb,
    ...(limit && { workerLimit: limit }),
    canPin: taskset.type === "output",
    ...gpus,
    ...(grant && { job: grant.job }),
    sources: { cores: cores.source, memory: memory.source, gpus: gpuSource },
  };
}

/** Launchers must be given Slurm's name for a node, which need not be its host name. */
function nodeName({ env, hostname }: Machine): string {
  return (env.SLURM_JOB_ID && env.SLURMD_NODENAME) || hostname;
}

function probeMemory(machine: Machine, grant: JobGrant | undefined): { mb: number; source: string } {
  const totalKb = positive(/^MemTotal:\s*(\d+)/m.exec(machine.read("/proc/meminfo") ?? "")?.[1]);
  const limits = [{ mb: totalKb ? Math.floor(totalKb / 1024) : machine.memoryMb, source: "the machine's memory" }];
  const cgroup = memoryLimit(machine);
  if (cgroup) limits.push({ mb: cgroup.amount, source: cgroup.path });
  if (grant?.job.memoryMb && grant.memorySource) limits.push({ mb: grant.job.memoryMb, source: grant.memorySource });
  return limits.reduce((least, limit) => (limit.mb < least.mb ? limit : least));
}
