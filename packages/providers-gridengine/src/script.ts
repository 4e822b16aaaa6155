import { invalidConfig, shellJoin, shellQuote } from "@blockyard/core";
import {
  type BlockJob,
  jobScript,
  layoutFor,
  NOTE_GIVEN_VARIABLES,
  nodeScriptLines,
  userLaunchLine,
} from "@blockyard/core/providers";
import { directivesOf, type GridRequest } from "./request.js";

export interface GridLaunch {
  readonly nodes: number;
  readonly launcher?: string;
}

/** Below this, Node.js aborts with words about a CodeRange, or fails to start a thread. */
const LEAST_ADDRESS_SPACE_KB = 1000 * 1024;

const CHECK_ADDRESS_SPACE = [
  'ulimit -S -v "$(ulimit -H -v)"',
  `if [[ $(ulimit -v) != unlimited ]] && (($(ulimit -v) < ${LEAST_ADDRESS_SPACE_KB})); then`,
  '  echo "$(uname -n) limits each process to $(($(ulimit -v) / 1024))M of address space, too little for Node.js to start." \\',
  '    "Ask for more h_vmem: 2G for the slots of a node together" >&2',
  "  exit 1",
  "fi",
];

/**
 * Unless the site says otherwise, Grid Engine kills only a job's first process group, and each task has its own.
 * This waits outside that group for the job to end on this host, and then kills whatever has the job's environment.
 */
const CLEAN_UP_AFTER = [
  "(",
  "  set -m",
  '  first=$(cat "$SGE_JOB_SPOOL_DIR/job_pid") mark=SGE_JOB_SPOOL_DIR=$SGE_JOB_SPOOL_DIR',
  '  grep -qzxF "$mark" "/proc/$first/environ" || exit',
  "  (",
  "    while [[ -d /proc/$first ]]; do sleep 1; done",
  "    for _ in 1 2; do",
  '      for pid in $(grep -lzxF "$mark" /proc/[0-9]*/environ | cut -d / -f 3); do ((pid == BASHPID)) || kill -KILL "$pid"; done',
  "    done",
  "  ) &",
  ") </dev/null &>/dev/null",
];

const BEFORE_MANAGER = [...CHECK_ADDRESS_SPACE, ...CLEAN_UP_AFTER];

/** These warn of a limit or a deletion. They are for the manager, and would end the shells round it. */
const OUTLIVE_WARNINGS = "trap : USR1 USR2";

export function renderScript(request: GridRequest, job: BlockJob): string {
  const { options, layout } = request;
  const { setup, launch } = startLines(job, { nodes: layoutFor(layout, job).nodes, launcher: options.launcher });
  const directives = directivesOf(request, job).map((line) => `#$ ${line}`);
  const script = jobScript({
    job,
    directives,
    prologue: [
      "# Grid Engine runs a job again if it exits with 99, and keeps it in the queue if with 100. So the rest runs apart.",
      "if [[ ! ${BLOCKYARD_APART-} ]]; then",
      `  exec >>${shellQuote(job.logPath)} 2>&1 || exit 1`,
      `  ${OUTLIVE_WARNINGS}`,
      `  env BLOCKYARD_APART=1 SECONDS=$SECONDS /bin/bash ${shellQuote(job.scriptPath)}`,
      "  code=$?",
      '  ((code != 99 && code != 100)) || { echo "The job\'s script exited with code $code"; code=1; }',
      "  exit $code",
      "fi",
    ],
    walltimeMs: job.walltimeMs ?? layout.walltimeMs,
    setup: ["unset BLOCKYARD_APART", "export -n SECONDS", ...setup],
    workerInit: options.workerInit,
    launch,
  });
  // qsub obeys such a line wherever it stands, even inside quotes.
  const stray = script.match(/^#\$.*/gm)?.[directives.length];
  if (stray === undefined) return script;
  throw invalidConfig(
    `A path or the launcher has a line that starts with #$, which qsub would obey: ${stray}. Change it`,
  );
}

/** The lines before and after `workerInit` that start one manager on each node. */
export function startLines(job: BlockJob, { nodes, launcher }: GridLaunch): { setup: string[]; launch: string[] } {
  const setup = [`cd ${shellQuote(job.workDir)} || exit`];
  if (nodes === 1 && launcher === undefined) {
    return { setup, launch: [...BEFORE_MANAGER, `exec ${shellJoin(job.managerCommand)}`] };
  }
  const hostFile = shellQuote(`${job.scriptPath}.hosts`);
  const launch = nodeScriptLines(job, {
    jobVariables: "SGE_* | QRSH_* | QUEUE | TMP",
    onNode: [OUTLIVE_WARNINGS, ...BEFORE_MANAGER],
    start: (command) =>
      launcher === undefined
        ? inherit(command)
        : [userLaunchLine(launcher, nodes, command), "code=$?; ((code == 0)) || exit $code"],
  });
  return {
    setup: [...setup, OUTLIVE_WARNINGS, NOTE_GIVEN_VARIABLES],
    launch: [
      "# Only the first host has the list of hosts, and managers and MPI need it on each.",
      `[[ ! \${PE_HOSTFILE-} ]] || { cat "$PE_HOSTFILE" >${hostFile} && export PE_HOSTFILE=${hostFile}; } || exit`,
      "hash qrsh 2>/dev/null || PATH=$PATH:$SGE_BINARY_PATH",
      ...launch,
    ],
  };
}

/** The first host is this one. qrsh hands its words to a shell, which reads them again. */
function inherit(command: readonly string[]): string[] {
  return [
    "pids=()",
    `for host in $(awk '!seen[$1]++ && NR > 1 { print $1 }' "$PE_HOSTFILE"); do`,
    `  (trap '' USR1 USR2; exec qrsh -inherit -nostdin "$host" ${shellQuote(shellJoin(command))}) &`,
    "  pids+=($!)",
    "done",
    shellJoin(command),
    "code=$?",
    "# A signal ends a wait early.",
    'for pid in "${pids[@]}"; do',
    '  while wait "$pid"; ended=$?; kill -0 "$pid" 2>/dev/null; do :; done',
    "  ((ended == 0)) || code=$ended",
    "done",
    "((code == 0)) || exit $code",
  ];
}
