import type { Environment, NodeScheduler } from "./node-scheduler.js";
import type { NodeSpec, Slot } from "./types.js";

// Where launchers put the rank. Slurm's is last, because other launchers start their own daemons with srun.
export const RANK_VARIABLES: readonly string[] = [
  "OMPI_COMM_WORLD_RANK",
  "PALS_RANKID",
  "JSM_NAMESPACE_RANK",
  "MV2_COMM_WORLD_RANK",
  "ALPS_APP_PE",
  "PMI_RANK",
  "PMIX_RANK",
  "SLURM_PROCID",
];

/** Shell patterns for the other variables by which a launcher makes a process one of its ranks. */
export const LAUNCHER_PATTERNS: readonly string[] = [
  ...["PMIX_*", "HYDI_*", "PMI_SIZE", "PMI_FD", "PMI_PORT", "PMI_ID", "PMI_JOBID", "PMI_LOCAL_*"],
  ...["OMPI_COMM_*", "OMPI_UNIVERSE_SIZE", "OMPI_APP_*", "OMPI_MCA_ess*", "OMPI_MCA_orte_*", "OMPI_MCA_pmix"],
  ...["PALS_AP*", "PALS_LOCAL_*", "PALS_NODEID", "PALS_DEPTH", "PALS_SPOOL_DIR", "PALS_FD"],
];

/** Shell patterns for what Slurm's MPI plugins set for one step. Any other `SLURM_PMI*` variable is a user's setting. */
export const PLUGIN_PATTERNS: readonly string[] = ["SLURM_PMI2_*", "SLURM_PMIXP_*", "SLURM_PMIX_MAPPING_SERV"];

const STEP_PATTERNS = [
  ...["SLURM_STEP*", "SLURM_SRUN_*", "SLURM_CPU_BIND*", "SLURM_NTASKS*", "SLURM_NPROCS"],
  ...["SLURM_LOCALID", "SLURM_NODEID", "SLURM_GTIDS", "SLURM_DISTRIBUTION"],
  ...PLUGIN_PATTERNS,
];

const OF_A_RANK = new RegExp(
  `^(?!PMIX_MCA_)(${[...RANK_VARIABLES, ...LAUNCHER_PATTERNS, ...STEP_PATTERNS].join("|").replaceAll("*", ".*")})$`,
);

/** Left to itself, each task's mpirun would bind its ranks to the same first cores of the node. */
const KEEP_THE_MASK = { OMPI_MCA_hwloc_base_binding_policy: "none", PRTE_MCA_hwloc_default_binding_policy: "none" };

/**
 * The inherited variables that would make a one-process task a rank of the managers' launch. With them, a program that
 * is linked with MPI aborts or waits for the other nodes, and so do libraries that look for a cluster to join.
 */
export function rankVariablesIn(inherited: Environment, _schedulers: readonly NodeScheduler[] = []): string[] {
  return Object.keys(inherited).filter((name) => OF_A_RANK.test(name));
}

/** Shows a one-process task its slot as the whole job, so that a launcher inside it keeps off other tasks' cores. */
export function slotAsJob(
  node: NodeSpec,
  slot: Slot,
  inherited: Environment,
  _schedulers: readonly NodeScheduler[] = [],
): Record<string, string> {
  const binding = Object.entries(node.pinned ? KEEP_THE_MASK : {}).filter(([name]) => inherited[name] === undefined);
  const cores = String(slot.cores.length);
  return {
    ...Object.fromEntries(binding),
    ...(inherited.SLURM_JOB_ID && {
      SLURM_NODELIST: node.hostname,
      SLURM_JOB_NODELIST: node.hostname,
      SLURM_NNODES: "1",
      SLURM_JOB_NUM_NODES: "1",
      SLURM_TASKS_PER_NODE: cores,
      SLURM_JOB_CPUS_PER_NODE: cores,
      SLURM_CPUS_ON_NODE: cores,
    }),
  };
}
