// Submits, finds and cancels jobs.
import type { BlockyardError } from "@blockyard/core";
import {
  type BlockJob,
  type CommandResult,
  couldNotAsk,
  type Host,
  needingScheduler,
  type Refusal,
  type Submission,
  submissionOf,
} from "@blockyard/core/providers";
import { destinationOf, type PbsRequest } from "./request.js";

const JOB_ID = /^\d+(\.[\w.@:-]+)?$/;

/** No job was made, and waiting may help. qsub's exit codes are error numbers modulo 256, so its words are used. */
const BUSY =
  /cannot connect to server|would exceed|Maximum number of jobs|Server shutting down|temporarily unavailable|too many (open )?connections/i;
/** The request was sent, and the answer lost. */
const CUT_OFF = /communication failure|end of file|protocol error|system error|broken pipe|connection reset|timed out/i;
const ERROR_LINE = /^(?!.*\bwarning\b)(qselect:|.*(error|fail|cannot|could not|unable|refused|denied|timed out))/im;
/** How another scheduler's qsub answers ours. */
const GRID_ENGINE = 'invalid option argument "-f"';
/** The job is over or already on its way out. */
const ALREADY_GONE = /Unknown Job Id|Job has finished|Request invalid for state of job/;

export async function submitJob(host: Host, job: BlockJob): Promise<Submission> {
  // Without `-f`, qsub leaves a copy of itself running. PBS_DPREFIX would make it ignore every `#PBS` line.
  const running = host.run(["qsub", "-f", job.scriptPath], { cwd: job.workDir, dropEnv: "PBS_DPREFIX" });
  return readSubmission(await needingScheduler("PBS", running));
}

export function readSubmission(result: CommandResult): Submission {
  if (result.stderr.includes(GRID_ENGINE)) {
    return { type: "rejected", message: "The qsub on the PATH is Grid Engine's, and not PBS's. Use type: gridengine" };
  }
  // Sites wrap qsub in scripts that print advice.
  const jobId = jobIdsIn(result.stdout).at(-1);
  return submissionOf("qsub", { ...result, stderr: result.stderr.replace(/\nusage: .*/s, "") }, jobId, refusalOf);
}

function refusalOf(message: string): Refusal {
  if (BUSY.test(message)) return "busy";
  return CUT_OFF.test(message) ? "unknown" : "rejected";
}

export async function findJobs(host: Host, request: PbsRequest, tag: string): Promise<string[]> {
  const { server } = destinationOf(request);
  const user = await host.run(["id", "-un"]);
  if (user.exitCode !== 0) throw couldNotAsk("id", user);
  const where = server === undefined ? [] : ["-q", `@${server}`];
  const result = await host.run(["qselect", "-u", user.stdout.trim(), "-N", tag, ...where]);
  const jobIds = jobIdsIn(result.stdout);
  // A site's wrapper may lose the exit code, and an empty list is taken as proof that a submit made no job.
  const doubtful = jobIds.length === 0 && ERROR_LINE.test(`${result.stderr}\n${result.stdout}`);
  if (result.exitCode !== 0 || doubtful) throw couldNotAsk("qselect", result);
  return jobIds;
}

/** One id per call: several, with an unknown one among them, can crash the server. */
export async function cancelJobs(host: Host, jobIds: readonly string[]): Promise<void> {
  let refusal: BlockyardError | undefined;
  for (const jobId of jobIds) {
    const result = await host.run(["qdel", jobId]);
    if (result.exitCode === 0 || ALREADY_GONE.test(result.stderr)) continue;
    refusal ??= couldNotAsk("qdel", result);
    // One job's refusal must not leave the others running, but a server that is away would stall every call.
    if (result.exitCode === undefined || /connect to/.test(result.stderr)) break;
  }
  if (refusal !== undefined) throw refusal;
}

function jobIdsIn(stdout: string): string[] {
  return stdout
    .split("\n")
    .map((line) => line.trim())
    .filter((line) => JOB_ID.test(line));
}
