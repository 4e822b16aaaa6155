// Lines of bash that start one manager on each node.
import { shellJoin } from "@blockyard/core";
import { type BlockJob, userLaunchLine } from "@blockyard/core/providers";

export interface LaunchOptions {
  readonly nodes: number;
  /** The user's own line, in place of srun's. */
  readonly launcher?: string;
  /** A word of shell text that asks for each node's GPUs, where a step would not be given them all unasked. */
  readonly gpuFlag?: string;
}

// srun reads these as its own options. They would narrow the step to one task's share, empty its environment, or
// take its output from the block's log. With a token for the REST API, srun cannot reach the nodes.
const UNWANTED = [
  ...["SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_CPUS_PER_GPU", "SLURM_TRES_PER_TASK", "SLURM_NTASKS_PER_GPU"],
  ...["SLURM_GPU_BIND", "SLURM_TRES_BIND", "SLURM_HINT", "SLURM_EXPORT_ENV", "SRUN_OUTPUT", "SRUN_ERROR", "SLURM_JWT"],
];

/** Starts one manager on each node, with all that the node was granted. */
export function launchLines(job: BlockJob, { nodes, launcher, gpuFlag }: LaunchOptions): string[] {
  if (launcher !== undefined) return [userLaunchLine(launcher, nodes, job.managerCommand)];
  return [
    `unset ${UNWANTED.join(" ")}`,
    // A site's OOMKillStep would end every manager when one task runs out of memory. Slurm before 24.11 has no flag.
    "export SLURM_OOM_KILL_STEP=0",
    [
      `exec srun --nodes=${nodes} --ntasks=${nodes} --ntasks-per-node=1`,
      // --overlap leaves room for the steps of MPI tasks.
      "--whole --overlap --cpu-bind=none --mpi=none --export=ALL",
      // One manager's death, or one node's, must not end the others, whatever the site's defaults are.
      "--no-kill --kill-on-bad-exit=0 --wait=0",
      ...(gpuFlag === undefined ? [] : [gpuFlag]),
      // --mpi=none removes the user's choice of plugin, which MPI tasks need.
      '${SLURM_MPI_TYPE:+env "SLURM_MPI_TYPE=$SLURM_MPI_TYPE"}',
      shellJoin(job.managerCommand),
    ].join(" \\\n  "),
  ];
}
