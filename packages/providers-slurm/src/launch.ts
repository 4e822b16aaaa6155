import { shellJoin } from "@blockyard/core/hosts/quote";

// srun reads these as its own options. They would narrow the step to one task's share, or empty its environment.
const NARROWING = [
  ...["SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_NTASKS_PER_GPU", "SLURM_GPU_BIND"],
  ...["SLURM_HINT", "SLURM_EXPORT_ENV"],
];

/** Lines of bash that start `command` once on each node, with all that the node was granted. `more` is shell text. */
export function managerStep(nodes: number, command: readonly string[], more: readonly string[] = []): string[] {
  return [
    `unset ${NARROWING.join(" ")}`,
    [
      `exec srun --nodes=${nodes} --ntasks=${nodes} --ntasks-per-node=1`,
      // --overlap leaves room for the steps of MPI tasks.
      "--whole --overlap --cpu-bind=none --mpi=none --export=ALL",
      // One manager's death, or one node's, must not end the others, whatever the site's defaults are.
      "--no-kill --kill-on-bad-exit=0 --wait=0",
      ...more,
      shellJoin(command),
    ].join(" \\\n  "),
  ];
}
