import type { Environment, NodeScheduler } from "./node-scheduler.js";
import type { NodeSpec, Slot } from "./types.js";

const RANK_VARIABLES = [
  "OMPI_COMM_WORLD_RANK",
  "PALS_RANKID",
  "JSM_NAMESPACE_RANK",
  "MV2_COMM_WORLD_RANK",
  "ALPS_APP_PE",
  "PMI_RANK",
  "PMIX_RANK",
];

/** Where launchers put the rank. The schedulers' come last, because other launchers start their daemons through those. */
export function rankVariables(schedulers: readonly NodeScheduler[]): string[] {
  return [...RANK_VARIABLES, ...schedulers.flatMap(({ rankVariable }) => rankVariable ?? [])];
}

/** Shell patterns for the other variables by which a launcher makes a process one of its ranks. */
export const LAUNCHER_PATTERNS: readonly string[] = [
  ...["PMIX_*", "HYDI_*", "PMI_SIZE", "PMI_FD", "PMI_PORT", "PMI_ID", "PMI_JOBID", "PMI_LOCAL_*"],
  ...["OMPI_COMM_*", "OMPI_UNIVERSE_SIZE", "OMPI_APP_*", "OMPI_MCA_ess*", "OMPI_MCA_orte_*", "OMPI_MCA_pmix"],
  ...["PALS_AP*", "PALS_LOCAL_*", "PALS_NODEID", "PALS_DEPTH", "PALS_SPOOL_DIR", "PALS_FD"],
];

/** Left to itself, each task's mpirun would bind its ranks to the same first cores of the node. */
const KEEP_THE_MASK = { OMPI_MCA_hwloc_base_binding_policy: "none", PRTE_MCA_hwloc_default_binding_policy: "none" };

/**
 * The inherited variables that would make a one-process task a rank of the managers' launch. With them, a program that
 * is linked with MPI aborts or waits for the other nodes, and so do libraries that look for a cluster to join.
 */
export function rankVariablesIn(inherited: Environment, schedulers: readonly NodeScheduler[]): string[] {
  const ofSteps = schedulers.flatMap(({ stepVariables = [] }) => stepVariables);
  const patterns = [...rankVariables(schedulers), ...LAUNCHER_PATTERNS, ...ofSteps];
  const ofARank = new RegExp(`^(?!PMIX_MCA_)(${patterns.join("|").replaceAll("*", ".*")})$`);
  return Object.keys(inherited).filter((name) => ofARank.test(name));
}

/** Shows a one-process task its slot as the whole job, so that a launcher inside it keeps off other tasks' cores. */
export function slotAsJob(
  node: NodeSpec,
  slot: Slot,
  inherited: Environment,
  schedulers: readonly NodeScheduler[],
): Record<string, string> {
  const binding = Object.entries(node.pinned ? KEEP_THE_MASK : {}).filter(([name]) => inherited[name] === undefined);
  const asJobs = schedulers.map((scheduler) => scheduler.slotAsJob?.(node, slot, inherited));
  return Object.assign(Object.fromEntries(binding), ...asJobs);
}
