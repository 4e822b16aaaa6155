// Lines of bash that start one manager on each node.
import { shellJoin } from "@blockyard/core/hosts/quote";
import { userLaunchLine } from "@blockyard/core/providers/batch/script";
import type { BlockJob } from "@blockyard/core/providers/provider";

export interface LaunchOptions {
  readonly nodes: number;
  /** The user's own line, in place of srun's. */
  readonly launcher?: string;
  /** A word of shell text that asks for each node's GPUs, where a step would not be given them all unasked. */
  readonly gpuFlag?: string;
}

// srun reads these as its own options. They would narrow the step to one task's share, or empty its environment.
const NARROWING = [
  ...["SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_NTASKS_PER_GPU", "SLURM_GPU_BIND"],
  ...["SLURM_HINT", "SLURM_EXPORT_ENV"],
];

/** Starts one manager on each node, with all that the node was granted. */
export function launchLines(job: BlockJob, { nodes, launcher, gpuFlag }: LaunchOptions): string[] {
  if (launcher !== undefined) return [userLaunchLine(launcher, nodes, job.managerCommand)];
  return [
    `unset ${NARROWING.join(" ")}`,
    [
      `exec srun --nodes=${nodes} --ntasks=${nodes} --ntasks-per-node=1`,
      // --overlap leaves room for the steps of MPI tasks.
      "--whole --overlap --cpu-bind=none --mpi=none --export=ALL",
      // One manager's death, or one node's, must not end the others, whatever the site's defaults are.
      "--no-kill --kill-on-bad-exit=0 --wait=0",
      ...(gpuFlag === undefined ? [] : [gpuFlag]),
      shellJoin(job.managerCommand),
    ].join(" \\\n  "),
  ];
}
