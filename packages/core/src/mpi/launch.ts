import { LAUNCHER_VARIABLE } from "../protocol/checkpoint.js";
import type { CommandWork } from "../protocol/messages.js";
import { LAUNCHER_PATTERNS, rankVariables } from "../resources/job-environment.js";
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
  /** Marks the ranks, for the managers on their nodes to measure. */
  readonly tag?: string;
  readonly checkpoints?: boolean;
  readonly options?: MpiOptions;
  /** The `type` of the one whose job this is. */
  readonly scheduler?: string;
  readonly schedulers?: readonly MpiScheduler[];
}

/** The manager was itself started by a launcher. What that left behind would size and bind the new launch, or stop it. */
function resetLaunch(schedulers: readonly MpiScheduler[]): string {
  return `for BLOCKYARD_NAME in $(compgen -e); do
  case $BLOCKYARD_NAME in
  PMIX_MCA_*) ;;
  ${LAUNCHER_PATTERNS.join(" | ")}) unset "$BLOCKYARD_NAME" ;;
  esac
done
${schedulers.map(({ mpi }) => mpi?.reset ?? "").join("")}unset BLOCKYARD_NAME ${rankVariables(schedulers).join(" ")}
`;
}

// As one plain word, BLOCKYARD_LAUNCH works quoted or not, and from any language, whatever the run's folder is called.
const OFFER_LAUNCH = `chmod +x "$BLOCKYARD_LAUNCH"
if [[ $BLOCKYARD_LAUNCH == *[![:alnum:]/._-]* ]]; then
  export PATH=$PATH:\${BLOCKYARD_LAUNCH%/*} BLOCKYARD_LAUNCH=\${BLOCKYARD_LAUNCH##*/}
fi
`;

/** Turns a task's command into one that starts its ranks on their slots. A `wrapper` goes round each rank. */
export function launchMpi(work: CommandWork, placement: MpiPlacement): CommandWork {
  const { manual, options = {}, schedulers = [] } = placement;
  const { mpi: own = {} } = schedulers.find(({ type }) => type === placement.scheduler) ?? {};
  const ranks = own.sortsNodes ? inHydraOrder(placement.ranks, options) : placement.ranks;
  const { wrapper = [], command, ...rest } = work;
  const launch = launchOf(ranks, options, own, schedulers);
  // The marks keep an empty argument, or a lone colon, from meaning something to the launcher.
  const launchScript = [
    "#!/bin/bash",
    NOTE_THREAD_COUNTS,
    `export ${LAUNCHER_VARIABLE}=1`,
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
      BLOCKYARD_MPI_RANK: rankScript(ranks, wrapper, work.surroundings?.env ?? {}, schedulers, placement),
      BLOCKYARD_MPI_SETUP: resetLaunch(schedulers) + (own.respellHosts ?? "") + (manual ? OFFER_LAUNCH : ""),
    },
  };
}

/** A template may well be a line for Hydra. */
function inHydraOrder(ranks: readonly Rank[], options: MpiOptions): readonly Rank[] {
  if (options.launcher !== "mpich" && options.template === undefined) return ranks;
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
