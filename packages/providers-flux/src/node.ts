// What a manager knows of Flux. In its bundle, this file stands for the whole package.
import type { NodeScheduler } from "@blockyard/core/resources";

/**
 * Set by a block's script, where the instance is ours to start ranks in. Flux's own variables do not show that: they
 * also reach a guest of the site's instance, and any other scheduler's job that was submitted from inside Flux.
 */
export const OWN_INSTANCE = "BLOCKYARD_IN_FLUX";

/** What makes a process a task of a Flux job. With FLUX_JOB_ID, a lone Open MPI program waits for the other nodes. */
export const JOB_VARIABLES: readonly string[] = [
  ...["FLUX_JOB_ID", "FLUX_JOB_SIZE", "FLUX_JOB_NNODES", "FLUX_JOB_RANKS", "FLUX_TASK_LOCAL_ID"],
  ...["FLUX_KVS_NAMESPACE", "FLUX_PMI_LIBRARY_PATH"],
];

export const flux: NodeScheduler = {
  type: "flux",
  // Flux binds a manager to its cores and names its GPUs, and grants no memory.
  probe: (env) => (env[OWN_INSTANCE] ? {} : undefined),
  rankVariable: "FLUX_TASK_RANK",
  stepVariables: [...JOB_VARIABLES, OWN_INSTANCE],
};
