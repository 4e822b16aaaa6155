import type { Host } from "@blockyard/core/providers";
import { PLUGIN_PATTERNS } from "@blockyard/core/resources";
import { askGrant, launchLines } from "@blockyard/providers-slurm";
import type { EnclosingJob } from "./job.js";

// Under `srun --pty bash`, these describe that one step, and srun would read them as options for the managers' step.
const STEP_VARIABLES = [
  "${!SLURM_STEP*} ${!SLURM_CPU_BIND*} ${!SLURM_NTASKS*} ${!SLURM_PTY_*} ${!PMI_*}",
  ...PLUGIN_PATTERNS.map((name) => (name.endsWith("*") ? `\${!${name}}` : name)),
  "SLURM_NPROCS SLURM_NNODES SLURM_JOB_NUM_NODES SLURM_TASKS_PER_NODE SLURM_DISTRIBUTION",
].join(" ");

export async function slurmJob(host: Host, jobId: string, launcher: string | undefined): Promise<EnclosingJob> {
  const { gpusPerNode, ...grant } = await askGrant(host, jobId);
  const { nodes } = grant;
  // Left to itself, a step gets one task's GPUs of those asked per task, and none of those that came with a whole node.
  const gpuFlag = gpusPerNode && launcher === undefined ? `--gres=gpu:${gpusPerNode}` : undefined;
  return {
    name: `Slurm job ${jobId}`,
    ...grant,
    script: (job) => ({
      setup: [`unset ${STEP_VARIABLES}`],
      launch: [...(gpuFlag ? ["unset ${!SLURM_GPUS*}"] : []), ...launchLines(job, { nodes, launcher, gpuFlag })],
    }),
  };
}
