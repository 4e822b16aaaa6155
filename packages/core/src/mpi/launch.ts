import type { CommandWork } from "../protocol/messages.js";
import { LAUNCHER_PATTERNS, PLUGIN_PATTERNS, RANK_VARIABLES } from "../resources/job-environment.js";
import { NOTE_THREAD_COUNTS } from "../resources/threads.js";
import { shellJoin } from "../shell-quote.js";
import { splitSharedOutput } from "./command.js";
import { launchOf } from "./launchers.js";
import type { MpiOptions } from "./options.js";
import { rankScript } from "./ranks.js";
import type { MpiScheduler, Rank } from "./scheduler-mpi.js";

export interface MpiPlacement {
  /** In rank order. The work runs on the first one's node. */
  readonly ranks: readonly Rank[];
  readonly manual: boolean;
  readonly options?: MpiOptions;
  /** The `type` of the one whose job this is. */
  readonly scheduler?: string;
  readonly schedulers?: readonly MpiScheduler[];
}

// The manager was itself started by a launcher. What that left behind would size and bind the new launch, or stop it.
// A step asks for the manager's GPUs: by default it has none of a whole node's, and asks for all of a job's total.
const SETUP = `BLOCKYARD_GRES=\${SLURM_GPUS_ON_NODE:+gpu:$SLURM_GPUS_ON_NODE}
for BLOCKYARD_NAME in $(compgen -e); do
  case $BLOCKYARD_NAME in
  SLURM_CONF* | SLURM_JOB_* | SLURM_JOBID | SLURM_CLUSTER_NAME | SLURM_NODELIST | SLURM_NNODES) ;;
  ${PLUGIN_PATTERNS.join(" | ")}) unset "$BLOCKYARD_NAME" ;;
  SLURM_TASKS_PER_NODE | SLURM_MPI_TYPE | SLURM_PMI* | SLURM_NETWORK | PMIX_MCA_*) ;;
  SLURM_TMPDIR | SLURM_SCRATCH | SLURM_SUBMIT_* | SLURM_ARRAY_*) ;;
  SLURM_* | SRUN_* | ${LAUNCHER_PATTERNS.join(" | ")}) unset "$BLOCKYARD_NAME" ;;
  esac
done
[[ ! $BLOCKYARD_GRES ]] || export SLURM_GRES=$BLOCKYARD_GRES
unset BLOCKYARD_NAME BLOCKYARD_GRES ${RANK_VARIABLES.join(" ")}
[[ ! \${SLURM_JOB_ID-} ]] || export SLURM_OVERLAP=1
`;

// PBS starts a process only on a host that is spelt as in its node file, which may add a domain or leave one out.
const SPELL_AS_PBS = `if [[ -r \${PBS_NODEFILE-} ]]; then
  BLOCKYARD_NAME=$(awk '
    { short = $1; sub(/[.].*/, "", short) }
    FILENAME == ARGV[1] { listed[$1]; if (!(short in spelt)) spelt[short] = $1; next }
    { print (($1 in listed) || !(short in spelt) ? $1 : spelt[short]) }' "$PBS_NODEFILE" "$BLOCKYARD_HOSTFILE")
  echo "$BLOCKYARD_NAME" >"$BLOCKYARD_HOSTFILE"
  unset BLOCKYARD_NAME
fi
`;

// As one plain word, BLOCKYARD_LAUNCH works quoted or not, and from any language, whatever the run's folder is called.
const OFFER_LAUNCH = `chmod +x "$BLOCKYARD_LAUNCH"
if [[ $BLOCKYARD_LAUNCH == *[![:alnum:]/._-]* ]]; then
  export PATH=$PATH:\${BLOCKYARD_LAUNCH%/*} BLOCKYARD_LAUNCH=\${BLOCKYARD_LAUNCH##*/}
fi
`;

/** Turns a task's command into one that starts its ranks on their slots. A `wrapper` goes round each rank. */
export function launchMpi(work: CommandWork, placement: MpiPlacement): CommandWork {
  const { manual, options = {}, scheduler } = placement;
  const ranks = inLaunchOrder(placement);
  const { wrapper = [], command, ...rest } = work;
  const launch = launchOf(ranks, options, scheduler);
  // The marks keep an empty argument, or a lone colon, from meaning something to the launcher.
  const launchScript = [
    "#!/bin/bash",
    NOTE_THREAD_COUNTS,
    'set -- "$BASH" "$BLOCKYARD_MPI_RANK" "${@/#/+}"',
    ...launch.lines,
    "",
  ];
  return {
    ...rest,
    command: `source "$BLOCKYARD_MPI_SETUP"; ${manual ? runOnce(command) : runOnEachRank(command)}`,
    files: {
      ...work.files,
      ...launch.files,
      BLOCKYARD_HOSTFILE: ranks.map(({ node }) => `${node.hostname}\n`).join(""),
      BLOCKYARD_LAUNCH: launchScript.join("\n"),
      BLOCKYARD_MPI_RANK: rankScript(ranks, wrapper, work.surroundings?.env ?? {}),
      BLOCKYARD_MPI_SETUP: SETUP + (scheduler === "pbs" ? SPELL_AS_PBS : "") + (manual ? OFFER_LAUNCH : ""),
    },
  };
}

/** Slurm sorts the nodes of any step but ours, and Hydra, which starts its daemons as one, deals ranks in that order. */
function inLaunchOrder({ ranks, options = {}, scheduler }: MpiPlacement): readonly Rank[] {
  if (scheduler !== "slurm" || (options.launcher !== "mpich" && options.template === undefined)) return ranks;
  const { compare } = new Intl.Collator("en", { numeric: true });
  return ranks.toSorted((a, b) => compare(a.node.hostname, b.node.hostname));
}

function runOnce(command: CommandWork["command"]): string {
  return typeof command === "string" ? command : `exec -- ${shellJoin(command)}`;
}

function runOnEachRank(command: CommandWork["command"]): string {
  const launch = 'exec "$BASH" "$BLOCKYARD_LAUNCH"';
  if (typeof command !== "string") return `${launch} ${shellJoin(command)}`;
  const { each, shared } = splitSharedOutput(command);
  return `${launch} ${shellJoin(["bash", "-euo", "pipefail", "-c", each])} ${shared}`.trimEnd();
}
