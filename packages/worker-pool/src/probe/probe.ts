import { type NodeScheduler, type NodeShare, type Probe, positive } from "@blockyard/core/resources";
import { cpuQuota, memoryLimit } from "./cgroup.js";
import { probeCores } from "./cores.js";
import { probeGpus } from "./gpus.js";
import { probeLimits, workerLimit } from "./limits.js";
import { localMachine, type Machine } from "./machine.js";

/** Finds what this process was granted, which may be much less than the machine has. */
export async function probeNode(
  schedulers: readonly NodeScheduler[],
  machine: Machine = localMachine(),
): Promise<Probe> {
  const [job] = schedulers.flatMap((scheduler) => {
    const share = scheduler.probe(machine.env, machine.read);
    return share ? { ...share, scheduler } : [];
  });
  const [cores, { source: gpuSource, ...gpus }, taskset] = await Promise.all([
    probeCores(machine),
    probeGpus(machine, job !== undefined),
    // Reading a mask works wherever setting one does, and in BusyBox too, which has no --version.
    machine.run("taskset", ["-p", String(process.pid)]),
  ]);
  const nameVariable = job?.scheduler.nodeNameVariable;
  const memory = probeMemory(machine, job?.memory);
  const coreQuota = cpuQuota(machine)?.amount;
  const limit = workerLimit(probeLimits(machine));
  return {
    hostname: (nameVariable && machine.env[nameVariable]) || machine.hostname,
    cores: cores.cores,
    ...(coreQuota !== undefined && { coreQuota }),
    memoryMb: memory.mb,
    ...(limit && { workerLimit: limit }),
    canPin: taskset.type === "output",
    ...gpus,
    ...(job && { job: { scheduler: job.scheduler.type, cpus: job.cpus, gpus: job.gpus, memoryMb: job.memory?.mb } }),
    sources: { cores: cores.source, memory: memory.source, gpus: gpuSource },
  };
}

function probeMemory(machine: Machine, granted: NodeShare["memory"]): { mb: number; source: string } {
  const totalKb = positive(/^MemTotal:\s*(\d+)/m.exec(machine.read("/proc/meminfo") ?? "")?.[1]);
  const limits = [{ mb: totalKb ? Math.floor(totalKb / 1024) : machine.memoryMb, source: "the machine's memory" }];
  const cgroup = memoryLimit(machine);
  if (cgroup) limits.push({ mb: cgroup.amount, source: cgroup.path });
  if (granted) limits.push(granted);
  return limits.reduce((least, limit) => (limit.mb < least.mb ? limit : least));
}
