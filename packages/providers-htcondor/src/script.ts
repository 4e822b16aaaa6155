import { posix } from "node:path";
import { invalidConfig, shellJoin, shellQuote } from "@blockyard/core";
import { type BlockJob, jobScript, userLaunchLine } from "@blockyard/core/providers";
import { THREAD_VARIABLES } from "@blockyard/core/resources";
import { descriptionOf, type HtcondorRequest } from "./request.js";

/** A job starts with none of what a login sets, and without HOME no profile would be read. */
const IDENTITY = [
  // Bash's own default, which it does not export, may end in the current folder.
  "[[ $(declare -p PATH) == *-x\\ PATH=* ]] || export PATH=/usr/local/bin:/usr/bin:/bin",
  "export USER=${USER:-$(id -un)}",
  "export LOGNAME=${LOGNAME:-$USER}",
  // Where files are transferred, HTCondor may make the scratch folder the home.
  '[[ ${HOME-} && $HOME != "${_CONDOR_SCRATCH_DIR-}" ]] || export HOME=$(getent passwd "$USER" | cut -d : -f 6)',
];

/** HTCondor reads nothing from a script. The description is repeated in it for `plan`, and for whoever looks. */
export function renderScript(request: HtcondorRequest, job: BlockJob): string {
  const { options, layout } = request;
  const folder = posix.dirname(job.logPath);
  if (/[\r\n]|\$\$\(/.test(folder)) {
    throw invalidConfig(
      `HTCondor cannot work in ${JSON.stringify(folder)}, which has a line break or $$(. Use another name`,
    );
  }
  const unshared = ` does not have the folder ${folder}. Blockyard needs a file system that the pool's machines share`;
  const { launcher } = options;
  return jobScript({
    job,
    directives: descriptionOf(request, job).map((line) => `#CONDOR ${line}`),
    prologue: [
      `[[ -d ${shellQuote(folder)} ]] || { echo "$HOSTNAME"${shellQuote(unshared)} >&2; exit 1; }`,
      `exec >>${shellQuote(job.logPath)} 2>&1`,
      ...IDENTITY,
    ],
    walltimeMs: job.walltimeMs ?? layout.walltimeMs,
    setup: [
      `cd ${shellQuote(job.workDir)} || exit`,
      "# HTCondor sets these to the whole job's CPUs, and they would outrank what a task sets.",
      `unset ${THREAD_VARIABLES.join(" ")}`,
    ],
    workerInit: options.workerInit,
    launch: [launcher ? userLaunchLine(launcher, 1, job.managerCommand) : `exec ${shellJoin(job.managerCommand)}`],
  });
}
