import { type Environment, type Probe, positive } from "@blockyard/core/resources";

export interface JobGrant {
  readonly job: NonNullable<Probe["job"]>;
  /** The variables that `job.memoryMb` came from. */
  readonly memorySource?: string;
}

/** What the scheduler's variables say was granted on this node. */
export function probeJob(env: Environment): JobGrant | undefined {
  if (env.SLURM_JOB_ID) return slurmGrant(env);
  // PBS exports neither memory nor GPUs.
  if (env.PBS_JOBID) return { job: { scheduler: "pbs", cpus: positive(env.NCPUS) } };
  return undefined;
}

function slurmGrant(env: Environment): JobGrant {
  const cpus = positive(env.SLURM_CPUS_ON_NODE);
  const gpus = positive(env.SLURM_GPUS_ON_NODE);
  const memory = slurmMemory(env, cpus, gpus);
  return { job: { scheduler: "slurm", cpus, gpus, memoryMb: memory?.mb }, memorySource: memory?.source };
}

/** The memory of a node with so many CPUs and GPUs. With `--mem=0`, which means all of it, Slurm says nothing. */
export function slurmMemory(env: Environment, cpus = 0, gpus = 0): { mb: number; source: string } | undefined {
  return [
    { source: "SLURM_MEM_PER_NODE", each: env.SLURM_MEM_PER_NODE, times: 1 },
    { source: "SLURM_MEM_PER_GPU x SLURM_GPUS_ON_NODE", each: env.SLURM_MEM_PER_GPU, times: gpus },
    { source: "SLURM_MEM_PER_CPU x SLURM_CPUS_ON_NODE", each: env.SLURM_MEM_PER_CPU, times: cpus },
  ]
    .map(({ source, each, times }) => ({ source, mb: (positive(each) ?? 0) * times }))
    .find(({ mb }) => mb > 0);
}
