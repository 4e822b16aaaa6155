import { CHECKPOINT_VARIABLE, LAUNCHER_VARIABLE } from "../protocol/checkpoint.js";
import { RANK_TAG_VARIABLE } from "../protocol/usage.js";
import { passingVariables } from "../resources/container.js";
import { shortName } from "../resources/hostname.js";
import { rankVariables } from "../resources/job-environment.js";
import { slotCpus, slotEnvironment, staleGpuVariables } from "../resources/slot-environment.js";
import { rankThreadCounts } from "../resources/threads.js";
import { tally } from "../resources/worker-lists.js";
import { shellQuote } from "../shell-quote.js";
import type { MpiScheduler, Rank } from "./scheduler-mpi.js";

/** The number of ranks on each host, in rank order. */
export function ranksByHost(ranks: readonly Rank[]): Map<string, number> {
  return tally(ranks.map(({ node }) => node.hostname));
}

/**
 * What the launcher starts for each rank: it takes up the rank's slot and becomes the program. No launcher can give
 * each rank its own devices and thread count, or different cores on different nodes, in a way that the others share.
 * Its arguments each carry a leading `+`. `env` is the task's own, which wins over the slot's.
 */
export function rankScript(
  ranks: readonly Rank[],
  wrapper: readonly string[],
  env: Readonly<Record<string, string>>,
  schedulers: readonly MpiScheduler[],
  { tag, checkpoints }: { readonly tag?: string; readonly checkpoints?: boolean },
): string {
  const rank = firstSet(rankVariables(schedulers), "");
  const names = [
    ...["BLOCKYARD_RANK", "BLOCKYARD_TASK", "BLOCKYARD_ATTEMPT", "BLOCKYARD_BLOCK", ...Object.keys(env)],
    ...(checkpoints ? [CHECKPOINT_VARIABLE, "BLOCKYARD_RESTARTS"] : []),
    ...ranks.flatMap(({ node, slot }) => Object.keys(slotEnvironment(node, slot))),
  ];
  const program = ['"${_pin[@]}"', ...passingVariables(wrapper, names).map(shellQuote), '"${@#+}"'].join(" ");
  return [
    "#!/bin/bash",
    `unset ${LAUNCHER_VARIABLE}`,
    `export BLOCKYARD_RANK=${rank}`,
    "case $BLOCKYARD_RANK in",
    ...ranks.map((each, index) => `${index}) ${takeUp(each, env)} ;;`),
    `*) echo "The MPI launcher gave this process the rank '$BLOCKYARD_RANK', not one of 0 to ${ranks.length - 1}." \\`,
    '  "Check mpi.launcher or mpi.template" >&2; exit 1 ;;',
    "esac",
    ...checkHost(ranks, schedulers),
    ...(tag ? [`export ${RANK_TAG_VARIABLE}=${shellQuote(tag)}"@$_host"`] : []),
    rankThreadCounts(env),
    ...(checkpoints ? supervised(program) : [`exec ${program}`]),
    "",
  ].join("\n");
}

/**
 * A launcher ends every rank when one fails, and the others may still be saving their state. So this shell stays, and
 * hides how a rank has ended once the task has been warned. It passes no signal on: the node's manager does.
 */
function supervised(program: string): string[] {
  const flag = (name: string): string => `-e $${CHECKPOINT_VARIABLE}/${name}`;
  return [
    "_waits=0; trap _waits=30 TERM USR1 USR2",
    // It would report a rank's death by a signal on the task's stderr.
    `{ (exec 2>&27 27>&-; exec ${program}); } 27>&2 2>/dev/null`,
    "_status=$?",
    // A scheduler's signal may end a rank before the manager has heard of it.
    `while ((_status && _waits--)) && [[ ! ${flag("warned")} ]]; do sleep 0.1; done`,
    `[[ ${flag("warned")} && ! ${flag("finished")} ]] || exit $_status`,
  ];
}

/** Shell text for the first of these variables that is set. */
function firstSet(names: readonly string[], otherwise: string): string {
  return names.reduceRight((rest, name) => `\${${name}:-${rest}}`, otherwise);
}

function takeUp({ node, slot }: Rank, env: Readonly<Record<string, string>>): string {
  const variables = Object.entries(slotEnvironment(node, slot)).map(
    ([name, value]) => `${name}=${shellQuote(env[name] ?? value)}`,
  );
  const pin = node.pinned ? `taskset -c ${slotCpus(node, slot).join(",")}` : "--";
  // A new job step sets these again.
  const stale = staleGpuVariables(node).filter((name) => !(name in env));
  const host = shellQuote(shortName(node.hostname));
  return `unset ${stale.join(" ")}; export ${variables.join(" ")}; _host=${host} _pin=(${pin})`;
}

/** A rank on another of the task's nodes would take cores and devices that other tasks hold there. */
function checkHost(ranks: readonly Rank[], schedulers: readonly MpiScheduler[]): string[] {
  const hosts = [...ranksByHost(ranks).keys()].map(shortName);
  if (hosts.length === 1) return [];
  const names = schedulers.flatMap(({ nodeNameVariable }) => nodeNameVariable ?? []);
  return [
    `_here=${firstSet(names, "$(uname -n)")}`,
    `case \${_here%%.*} in "$_host") ;; ${hosts.map(shellQuote).join(" | ")})`,
    '  echo "The MPI launcher put rank $BLOCKYARD_RANK on $_here, and its slot is on $_host." \\',
    '    "Make it follow the host file, or choose another mpi.launcher" >&2; exit 1 ;;',
    "esac",
  ];
}
