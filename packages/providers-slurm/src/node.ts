// What a manager knows of Slurm. In its bundle, this file stands for the whole package.
import { type Environment, type NodeScheduler, type NodeShare, positive } from "@blockyard/core/resources";

/** Shell patterns for what the MPI plugins set for one step. Any other `SLURM_PMI*` variable is a user's setting. */
export const PLUGIN_PATTERNS: readonly string[] = ["SLURM_PMI2_*", "SLURM_PMIXP_*", "SLURM_PMIX_MAPPING_SERV"];

export const slurm: NodeScheduler = {
  type: "slurm",
  probe(env) {
    if (!env.SLURM_JOB_ID) return undefined;
    const cpus = positive(env.SLURM_CPUS_ON_NODE);
    const gpus = positive(env.SLURM_GPUS_ON_NODE);
    return { cpus, gpus, memory: nodeMemory(env, cpus, gpus) };
  },
  nodeNameVariable: "SLURMD_NODENAME",
  rankVariable: "SLURM_PROCID",
  stepVariables: [
    ...["SLURM_STEP*", "SLURM_SRUN_*", "SLURM_CPU_BIND*", "SLURM_NTASKS*", "SLURM_NPROCS"],
    ...["SLURM_LOCALID", "SLURM_NODEID", "SLURM_GTIDS", "SLURM_DISTRIBUTION"],
    ...PLUGIN_PATTERNS,
  ],
  slotAsJob(node, slot, env) {
    if (!env.SLURM_JOB_ID) return undefined;
    const cores = String(slot.cores.length);
    return {
      SLURM_NODELIST: node.hostname,
      SLURM_JOB_NODELIST: node.hostname,
      SLURM_NNODES: "1",
      SLURM_JOB_NUM_NODES: "1",
      SLURM_TASKS_PER_NODE: cores,
      SLURM_JOB_CPUS_PER_NODE: cores,
      SLURM_CPUS_ON_NODE: cores,
    };
  },
  signalledLauncher: "srun",
};

/** The memory of a node with so many CPUs and GPUs. With `--mem=0`, which means all of it, Slurm says nothing. */
export function nodeMemory(env: Environment, cpus = 0, gpus = 0): NodeShare["memory"] {
  return [
    { source: "SLURM_MEM_PER_NODE", each: env.SLURM_MEM_PER_NODE, times: 1 },
    { source: "SLURM_MEM_PER_GPU x SLURM_GPUS_ON_NODE", each: env.SLURM_MEM_PER_GPU, times: gpus },
    { source: "SLURM_MEM_PER_CPU x SLURM_CPUS_ON_NODE", each: env.SLURM_MEM_PER_CPU, times: cpus },
  ]
    .map(({ source, each, times }) => ({ source, mb: (positive(each) ?? 0) * times }))
    .find(({ mb }) => mb > 0);
}
