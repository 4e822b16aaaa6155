// Lines of bash that start processes through `flux run`, on nodes that we name.
import { shellJoin, shellQuote } from "@blockyard/core";
import { type BlockJob, userLaunchLine } from "@blockyard/core/providers";
import { OWN_INSTANCE } from "./node.js";

/**
 * Slots are ours to hand out, so our jobs go past the instance's scheduler, which could only make them wait for each
 * other. The plugin changes nothing for other jobs. Loading it again fails, and does no harm.
 */
export const LOAD_BYPASS =
  '_said=$(flux jobtap load alloc-bypass.so 2>&1) || [[ $_said == *"already loaded"* ]] || { echo "$_said" >&2; exit 1; }';

/** A login profile may set FLUX_URI to the instance round this one. `uri` is shell text for the block's own. */
export function setupLines(uri: string): string[] {
  return [
    `export FLUX_URI=${uri}`,
    // An instance inside another scheduler's job may keep that one's name for the first node, and would give it to all.
    "unset ${!SLURM*}",
    `export ${OWN_INSTANCE}=1`,
  ];
}

interface FluxRun {
  /** Shell text for the resources, in Flux's JSON. */
  readonly resources: string;
  /** Shell text. */
  readonly options: readonly string[];
  /** Bash that each process runs first, to start something in the background. `$0` is the launcher's process id. */
  readonly beside: readonly string[];
  /** Bash that then runs `"$@"`. */
  readonly run: readonly string[];
}

/** Becomes a `flux run` of `"$@"`. The words travel in a variable, since Flux fills in any `{{name}}` in arguments. */
export function fluxRun({ resources, options, beside, run }: FluxRun): string[] {
  const start = [
    "(",
    ...beside,
    ") </dev/null &>/dev/null",
    'eval "unset BLOCKYARD_WORDS; set -- $BLOCKYARD_WORDS"',
    ...run,
  ].join("\n");
  return [
    `export BLOCKYARD_WORDS=$(printf '%q ' "$@")`,
    [
      `exec flux run --setattr=system.alloc-bypass.R=${resources}`,
      // Otherwise all are killed half a minute after the first has ended.
      ["-o exit-timeout=none", ...options].join(" "),
      `"$BASH" -c ${shellQuote(start)} $$`,
    ].join(" \\\n  "),
  ];
}

// By default the loss of any node ends a job. This is how Flux's own brokers say that they can do without the others.
const SURVIVE_NODES = String.raw`[[ $FLUX_TASK_RANK != 0 ]] || flux python -c "import flux, flux.job
flux.Flux().rpc(\"job-exec.critical-ranks\", dict(id=flux.job.JobID(\"$FLUX_JOB_ID\"), ranks=\"0\")).get()" &`;

// Flux ends only a task's own process group. What else a manager leaves is known by this variable, which is the job's
// and the node's alone. The pause is for the manager's own cleaning up.
const END_LEFTOVERS = String.raw`mark=FLUX_JOB_TMPDIR=$FLUX_JOB_TMPDIR manager=$$ env -u FLUX_JOB_TMPDIR setsid sh -c "
while kill -0 \$manager; do sleep 1; done; sleep 5
grep -lzxF \"\$mark\" /proc/[0-9]*/environ | cut -d/ -f3 | xargs -r kill -KILL" &`;

interface ManagerLaunch {
  readonly nodes: number;
  /** The user's own line, in place of ours. */
  readonly launcher?: string;
  /** As `--signal` takes it. */
  readonly warning?: string;
}

/** Starts one manager on each node of the instance, with all of the node's cores and GPUs. */
export function launchLines(job: BlockJob, { nodes, launcher, warning }: ManagerLaunch): string[] {
  if (launcher !== undefined) return [LOAD_BYPASS, userLaunchLine(launcher, nodes, job.managerCommand)];
  const options = [
    `--job-name=${job.tag}-managers --nodes=${nodes} --tasks-per-node=1 --input=/dev/null -o pmi=off`,
    ...(warning === undefined ? [] : [shellQuote(`--signal=${warning}`)]),
  ];
  return [
    LOAD_BYPASS,
    `set -- ${shellJoin(job.managerCommand)}`,
    ...fluxRun({
      resources: '"$(flux resource R --states=up)"',
      options,
      beside: [END_LEFTOVERS, ...(nodes > 1 ? [SURVIVE_NODES] : [])],
      run: ['exec "$@"'],
    }),
  ];
}
