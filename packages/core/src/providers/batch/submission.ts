import type { CommandResult } from "../../hosts/host.js";
import type { Submission } from "../provider.js";
import { complaintOf } from "./answers.js";

export type Refusal = Exclude<Submission["type"], "accepted">;

/**
 * What a submit command's answer means, given the job id that it printed, if any. Only a command that failed in words
 * and named no job can have made none, so only those words are left to the scheduler's own `judge`.
 */
export function submissionOf(
  program: string,
  result: CommandResult,
  jobId: string | undefined,
  judge: (message: string) => Refusal,
): Submission {
  if (result.exitCode === 0 && jobId !== undefined) return { type: "accepted", jobId };
  const message = complaintOf(program, result);
  if (result.exitCode === 0) return { type: "unknown", message: `${program} gave no job id: ${message}` };
  const silent = `${result.stdout}${result.stderr}`.trim() === "";
  const doubtful = result.exitCode === undefined || jobId !== undefined || silent;
  return { type: doubtful ? "unknown" : judge(message), message };
}
