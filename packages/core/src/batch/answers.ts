import { BlockyardError, hasCode } from "../errors.js";
import type { CommandResult } from "../providers/host.js";
import type { JobStatus } from "../providers/provider.js";

/** The scheduler's own words for why `program` did not succeed. */
export function complaintOf(program: string, result: CommandResult): string {
  const said = result.stderr.trim() || result.stdout.trim();
  if (result.exitCode !== undefined) return said || `${program} exited with code ${result.exitCode} and said nothing`;
  return `${program} ${result.timedOut ? "did not answer in time" : "was ended by a signal"}${said && `: ${said}`}`;
}

/** What `find`, `cancel` and `discover` reject with when they could not ask. */
export function couldNotAsk(program: string, result: CommandResult): BlockyardError {
  return new BlockyardError("SCHEDULER_UNAVAILABLE", complaintOf(program, result), {
    exitCode: result.exitCode,
    stderr: result.stderr,
  });
}

/** The same, for an answer that is no error, and not what was asked for either. */
export function couldNotRead(program: string, text: string): BlockyardError {
  const message = `The answer of ${program} could not be read: ${text.trim().slice(0, 200) || "it was empty"}`;
  return new BlockyardError("SCHEDULER_UNAVAILABLE", message);
}

/** Gives what `asking` does, or `unknown` for each job if the scheduler could not be asked. */
export function statusesOrUnknown(jobIds: readonly string[], asking: Promise<JobStatus[]>): Promise<JobStatus[]> {
  return asking.catch((error: unknown) => {
    if (!hasCode(error, "SCHEDULER_UNAVAILABLE")) throw error;
    return jobIds.map(() => ({ type: "unknown", message: error.message }));
  });
}

/** The environment says that this process is inside a job, and the scheduler says that the job is not running. */
export function notRunning(variable: string, jobId: string): BlockyardError {
  const message = `${variable} names job ${jobId}, which is not running. Start a new job, and run this inside it`;
  return new BlockyardError("INVALID_CONFIG", message, { jobId });
}
