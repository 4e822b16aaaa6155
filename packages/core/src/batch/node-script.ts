// Starts one manager on each node of a job, where the scheduler's launcher passes on nothing of the script's shell.
import type { BlockJob } from "../providers/provider.js";
import { shellJoin, shellQuote } from "../shell-quote.js";

interface NodeLaunch {
  /** A shell pattern for the scheduler's variables. A node keeps its own, and takes the first node's where it has none. */
  readonly jobVariables: string;
  /** Runs on each node before its manager. */
  readonly onNode: readonly string[];
  /** Runs `command` once on each node, waits for them all, and exits if it could not. */
  start(command: readonly string[]): readonly string[];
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

/** What a scheduler and its hooks give each node for itself. */
const NODE_VARIABLES = "TMPDIR | HOST | HOSTNAME | *_VISIBLE_DEVICES | ZE_AFFINITY_MASK | GPU_DEVICE_ORDINAL";
const SHELL_VARIABLES = "PWD | OLDPWD | SHLVL | SHELLOPTS | BASHOPTS | _";

/** For before `workerInit`, so that what it sets can be told from what the scheduler gave the first node. */
export const NOTE_GIVEN_VARIABLES = "blockyard_given=$(declare -px)";

/** One manager's death leaves the others running, and fails the job once they have left. */
export function nodeScriptLines(job: BlockJob, launch: NodeLaunch): string[] {
  const onNode = [
    ...launch.onNode,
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
    "# The scheduler passes nothing of this shell to other nodes, so it is written down for them.",
    `blockyard_job=${shellQuote(job.scriptPath)}`,
    `trap 'rm -f ${NODE_SCRIPT}' EXIT`,
    `(umask 077 && : >${NODE_SCRIPT}) || exit`,
    "{",
    `  echo ${shellQuote(`exec >>${shellQuote(job.logPath)} 2>&1`)}`,
    ...shellState(launch.jobVariables).map((line) => `  ${line}`),
    "  declare -p blockyard_job",
    "  cat <<'BLOCKYARD_NODE'",
    ...onNode,
    "BLOCKYARD_NODE",
    `} >${NODE_SCRIPT}`,
    "",
    ...WATCH,
    "",
    ...launch.start(["/bin/bash", `${job.scriptPath}.node`]),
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

/** Prints a script that makes another shell like this one: variables, functions such as `module`, limits and folder. */
function shellState(jobVariables: string): string[] {
  return [
    // What a launcher adds would make every task look like one of its ranks.
    `echo 'for by_name in $(compgen -e); do case $by_name in ${NODE_VARIABLES} | ${jobVariables} | ${SHELL_VARIABLES}) ;; *) unset $by_name ;; esac; done'`,
    "for by_name in $(compgen -e); do",
    "  case $by_name in",
    `  ${SHELL_VARIABLES}) continue ;;`,
    `  ${NODE_VARIABLES}) [[ $blockyard_given != *"$(declare -p $by_name)"* ]] || continue ;;`,
    `  ${jobVariables}) printf '[[ \${%s+set} ]] || ' $by_name ;;`,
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
}
