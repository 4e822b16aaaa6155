// Lines of bash that start one manager on each node.
import { shellJoin, shellQuote } from "@blockyard/core";
import { type BlockJob, userLaunchLine } from "@blockyard/core/providers";

export interface LaunchOptions {
  readonly nodes: number;
  /** `pbsdsh`, `mpiexec`, or the user's own line. */
  readonly launcher?: string;
  /** Whether `PBS_NODEFILE` is known to name each node once. */
  readonly linePerNode: boolean;
  /** By short host name. PBS's own `NCPUS` is the thread count of a host's first chunk, which may be far less. */
  readonly cpus?: ReadonlyMap<string, number>;
}

// Files beside the job script, as shell words.
/** What each node runs. */
const NODE_SCRIPT = '"$blockyard_job.node"';
/** The exit code of each manager that failed. */
const FAILED = '"$blockyard_job.failed"';
/** Rewritten at each beat by every node whose manager runs. */
const ALIVE = '"$blockyard_job.alive"';
/** Exists once any manager has left. */
const LEFT = '"$blockyard_job.left"';

const BEAT_SECONDS = 30;
/** Several times what NFS may take to show another node's write. */
const QUIET_BEATS = 6;

/** What PBS and its hooks give each node for itself. */
const NODE_VARIABLES = "TMPDIR | HOST | HOSTNAME | *_VISIBLE_DEVICES | ZE_AFFINITY_MASK | GPU_DEVICE_ORDINAL";
const JOB_VARIABLES = "PBS_* | NCPUS";
const SHELL_VARIABLES = "PWD | OLDPWD | SHLVL | SHELLOPTS | BASHOPTS | _";

/** The lines before `workerInit`. */
export function setupLines(job: BlockJob, options: LaunchOptions): string[] {
  return [
    `exec >>${shellQuote(job.logPath)} 2>&1`,
    `cd ${shellQuote(job.workDir)} || exit`,
    // PBS sets it to the whole node's count, and each task has its own.
    "unset OMP_NUM_THREADS",
    ...(isDirect(options) ? [] : ["blockyard_given=$(declare -px)"]),
  ];
}

/** Starts one manager on each node, and fails if any of them does. */
export function launchLines(job: BlockJob, options: LaunchOptions): string[] {
  if (isDirect(options)) return [...cpuLines(options), `exec ${shellJoin(job.managerCommand)}`];
  const onNode = [
    ...cpuLines(options),
    // Reading a pipe that only this shell holds is a sleep that ends when it does.
    `exec 9> >(while read -r -t ${BEAT_SECONDS}; (($? > 128)); do echo $RANDOM $SECONDS >${ALIVE}; done)`,
    "trap : TERM",
    // Exiting with 0 keeps mpiexec from ending the other nodes' managers.
    `${shellJoin(job.managerCommand)} 9>&- || {`,
    `  code=$?; echo "The manager on $(uname -n) exited with code $code"; echo $code >>${FAILED}`,
    "}",
    `: >${LEFT}`,
  ];
  return [
    "# PBS passes nothing of this shell to other nodes, so it is written down for them.",
    `blockyard_job=${shellQuote(job.scriptPath)}`,
    `trap 'rm -f ${NODE_SCRIPT}' EXIT`,
    `(umask 077 && : >${NODE_SCRIPT}) || exit`,
    "{",
    `  echo ${shellQuote(`exec >>${shellQuote(job.logPath)} 2>&1`)}`,
    ...SHELL_STATE.map((line) => `  ${line}`),
    "  declare -p blockyard_job",
    "  cat <<'BLOCKYARD_NODE'",
    ...onNode,
    "BLOCKYARD_NODE",
    `} >${NODE_SCRIPT}`,
    "",
    ...WATCH,
    "",
    // It is beside qsub, which a node's own PATH may not reach.
    "hash pbsdsh 2>/dev/null || PATH=$PATH:$PBS_O_PATH",
    ...startLines(options, ["/bin/bash", `${job.scriptPath}.node`]),
    `[[ ! -s ${FAILED} ]] || exit "$(head -n 1 ${FAILED})"`,
  ];
}

const WATCH = [
  "# A launcher waits for ever for a node that has died, and would keep the job after its last manager has left.",
  "( (",
  "  quiet=0 last=",
  `  while ((quiet < ${QUIET_BEATS})) && sleep ${BEAT_SECONDS}; do`,
  `    beat=$(cat ${ALIVE} 2>/dev/null)`,
  `    if [[ -e ${LEFT} && $beat == "$last" ]]; then quiet=$((quiet + 1)); else quiet=0 last=$beat; fi`,
  "  done",
  `  ((quiet < ${QUIET_BEATS})) || { echo "Every manager has left or lost its node, so the job ends"; kill $$; }`,
  ") & )",
];

function isDirect({ nodes, launcher }: LaunchOptions): boolean {
  return nodes === 1 && launcher === undefined;
}

/** Prints a script that makes another shell like this one: variables, functions such as `module`, limits and folder. */
const SHELL_STATE = [
  // What a launcher adds would make every task look like one of its ranks.
  `echo 'for by_name in $(compgen -e); do case $by_name in ${NODE_VARIABLES} | ${JOB_VARIABLES} | ${SHELL_VARIABLES}) ;; *) unset $by_name ;; esac; done'`,
  "for by_name in $(compgen -e); do",
  "  case $by_name in",
  `  ${SHELL_VARIABLES}) continue ;;`,
  `  ${NODE_VARIABLES}) [[ $blockyard_given != *"$(declare -p $by_name)"* ]] || continue ;;`,
  `  ${JOB_VARIABLES}) printf '[[ \${%s+set} ]] || ' $by_name ;;`,
  "  esac",
  `  printf 'export %s=%q\\n' $by_name "\${!by_name}"`,
  "done",
  // A launcher that uses ssh brings none, and the job's folder has one name on every node.
  `[[ ! -d \${TMPDIR-} ]] || printf '[[ \${TMPDIR+set} || ! -d %q ]] || export TMPDIR=%q\\n' "$TMPDIR" "$TMPDIR"`,
  "echo 'shopt -s extglob'",
  "declare -fx",
  'for limit in c l n s; do echo "ulimit -S -$limit $(ulimit -S -$limit) 2>/dev/null"; done',
  "umask -p",
  `printf 'cd %q || exit\\n' "$PWD"`,
];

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
