import { shellQuote } from "@blockyard/core";
import {
  execLine,
  HOSTFILE,
  HYDRA,
  type Launcher,
  type MpiScheduler,
  OPEN_MPI,
  ranksByHost,
} from "@blockyard/core/providers";
import { WHOLE } from "@blockyard/core/resources";
import { PLUGIN_PATTERNS } from "./node.js";

// A step asks for the manager's GPUs: by default it has none of a whole node's, and asks for all of a job's total.
const RESET = `BLOCKYARD_GRES=\${SLURM_GPUS_ON_NODE:+gpu:$SLURM_GPUS_ON_NODE}
for BLOCKYARD_NAME in $(compgen -e); do
  case $BLOCKYARD_NAME in
  SLURM_CONF* | SLURM_JOB_* | SLURM_JOBID | SLURM_CLUSTER_NAME | SLURM_NODELIST | SLURM_NNODES) ;;
  ${PLUGIN_PATTERNS.join(" | ")}) unset "$BLOCKYARD_NAME" ;;
  SLURM_TASKS_PER_NODE | SLURM_MPI_TYPE | SLURM_PMI* | SLURM_NETWORK) ;;
  SLURM_TMPDIR | SLURM_SCRATCH | SLURM_SUBMIT_* | SLURM_ARRAY_*) ;;
  SLURM_* | SRUN_*) unset "$BLOCKYARD_NAME" ;;
  esac
done
[[ ! $BLOCKYARD_GRES ]] || export SLURM_GRES=$BLOCKYARD_GRES
unset BLOCKYARD_GRES
[[ ! \${SLURM_JOB_ID-} ]] || export SLURM_OVERLAP=1
`;

// The user's choice stands, and then the site's. But most sites leave MpiDefault at none, under which Open MPI aborts
// and MPICH runs each rank as a world of one.
const CHOOSE_PLUGIN = [
  "_site_has_default() { [[ $(scontrol show config 2>/dev/null) =~ MpiDefault\\ *=\\ *([a-z][a-z0-9_]*) && ${BASH_REMATCH[1]} != none ]]; }",
  "if [[ ! ${SLURM_MPI_TYPE-} ]] && ! _site_has_default; then",
  `  case $(mpiexec --version 2>&1) in ${OPEN_MPI}) _plugin=pmix ;; ${HYDRA}) _plugin=pmi2 ;; *) _plugin= ;; esac`,
  '  if [[ $_plugin && $(srun --mpi=list 2>&1) == *"$_plugin"* ]]; then export SLURM_MPI_TYPE=$_plugin; fi',
  "fi",
];

/**
 * On SIGTERM srun kills its ranks at once. Where Slurm finds a job's processes by their parents, a cancel would send it
 * one, so it runs as an orphan, and this shell waits for its exit code. The manager still knows it by its session.
 */
function asOrphan(line: string): string[] {
  return [
    "exec 25<&0 26>&1",
    `exec 24< <({ (${line}) <&25 >&26 25<&- 26>&-; echo $?; } &)`,
    "trap : TERM USR1 USR2",
    "while read -r -u 24 _status; (($? > 128)); do :; done",
    'exit "${_status:-143}"',
  ];
}

const srun: Launcher = (ranks, args) => {
  const hosts = [...ranksByHost(ranks).keys()];
  // Only an arbitrary distribution keeps our order of ranks, and Slurm refuses --nodes beside it.
  const where =
    hosts.length === 1
      ? ["--nodes=1", ...hosts.map((host) => shellQuote(`--nodelist=${host}`))]
      : ["--distribution=arbitrary", `--nodelist=${HOSTFILE}`];
  const sharesCores = ranks.some(({ slot }) => slot.coreShares.some((shares) => shares < WHOLE));
  const words = [
    ...["srun", "--quiet", "--overlap", "--export=ALL", "--kill-on-bad-exit=1", "--cpu-bind=none"],
    ...(sharesCores ? ["--overcommit"] : []),
    ...[`--ntasks=${ranks.length}`, ...where],
  ];
  const plugin = args.some((arg) => arg.startsWith("--mpi")) ? [] : CHOOSE_PLUGIN;
  return { lines: ["unset SLURM_JOB_NUM_NODES SLURM_NNODES", ...plugin, ...asOrphan(execLine(words, args))] };
};

export const mpi: MpiScheduler["mpi"] = {
  launcher: { name: "srun", launch: srun },
  variables: "SLURM*",
  reset: RESET,
  // Slurm sorts the nodes of any step but ours, and Hydra starts its daemons as one.
  sortsNodes: true,
};
