// Lines of bash that start one manager on each node.
import { shellJoin, shellQuote } from "@blockyard/core";
import { type BlockJob, NOTE_GIVEN_VARIABLES, nodeScriptLines, userLaunchLine } from "@blockyard/core/providers";

export interface LaunchOptions {
  readonly nodes: number;
  /** `pbsdsh`, `mpiexec`, or the user's own line. */
  readonly launcher?: string;
  /** Whether `PBS_NODEFILE` is known to name each node once. */
  readonly linePerNode: boolean;
  /** By short host name. PBS's own `NCPUS` is the thread count of a host's first chunk, which may be far less. */
  readonly cpus?: ReadonlyMap<string, number>;
}

/** The lines before `workerInit`. */
export function setupLines(job: BlockJob, options: LaunchOptions): string[] {
  return [
    `exec >>${shellQuote(job.logPath)} 2>&1`,
    `cd ${shellQuote(job.workDir)} || exit`,
    // PBS sets it to the whole node's count, and each task has its own.
    "unset OMP_NUM_THREADS",
    ...(isDirect(options) ? [] : [NOTE_GIVEN_VARIABLES]),
  ];
}

/** Starts one manager on each node, and fails if any of them does. */
export function launchLines(job: BlockJob, options: LaunchOptions): string[] {
  if (isDirect(options)) return [...cpuLines(options), `exec ${shellJoin(job.managerCommand)}`];
  return nodeScriptLines(job, {
    jobVariables: "PBS_* | NCPUS",
    onNode: cpuLines(options),
    start: (command) => [
      // It is beside qsub, which a node's own PATH may not reach.
      "hash pbsdsh 2>/dev/null || PATH=$PATH:$PBS_O_PATH",
      ...startLines(options, command),
    ],
  });
}

function isDirect({ nodes, launcher }: LaunchOptions): boolean {
  return nodes === 1 && launcher === undefined;
}

function cpuLines({ cpus }: LaunchOptions): string[] {
  if (cpus === undefined) return [];
  const cases = [...new Set(cpus.values())].map((count) => {
    const hosts = [...cpus].filter(([, each]) => each === count).map(([host]) => shellQuote(host));
    return `${hosts.join(" | ")}) export NCPUS=${count} ;;`;
  });
  return ["case $(uname -n | cut -d . -f 1) in", ...cases, "esac"];
}

function startLines({ nodes, launcher = "pbsdsh", linePerNode }: LaunchOptions, command: readonly string[]): string[] {
  const words = shellJoin(command);
  if (launcher === "mpiexec") {
    return [
      "case $(mpiexec --version 2>&1) in",
      '*"Open MPI"* | *OpenRTE*) spread=(--hostfile "$PBS_NODEFILE" --map-by ppr:1:node --bind-to none) ;;',
      // Hydra would lay this node's variables, its GPUs among them, over those that PBS gave each of the others.
      "*HYDRA*) spread=(-ppn 1 -bind-to none -genvnone) ;;",
      "*Intel*) spread=(-ppn 1 -genvnone -genv I_MPI_PIN off) ;;",
      "*) spread=(--ppn 1 --cpu-bind none) ;;",
      "esac",
      `mpiexec -n ${nodes} "\${spread[@]}" ${words} || exit`,
    ];
  }
  if (launcher !== "pbsdsh") return [userLaunchLine(launcher, nodes, command), "code=$?; ((code == 0)) || exit $code"];
  const start = linePerNode
    ? `start -- ${words}`
    : `for line in $(awk '!seen[$0]++ { print NR - 1 }' "$PBS_NODEFILE"); do start -n $line -- ${words} & done; wait`;
  return [
    'start() { pbsdsh "$@" 2>&1 || echo "pbsdsh: exit status $?"; }',
    `said=$(${start})`,
    "# pbsdsh exits with 0 even when it could not start a task.",
    '[[ ! $said ]] || echo "$said"',
    '[[ $said != *"exit status"* && $said != *"on spawn"* ]] || exit 1',
  ];
}
