import type { CommandResult } from "../providers/host.js";
import type { Submission } from "../providers/provider.js";
import { complaintOf } from "./answers.js";

export type Refusal = Exclude<Submission["type"], "accepted">;

/** A few words about the jobs themselves: "queued jobs" are counted, and "nodes for jobs" are not. */
const FEW = String.raw`((?!(for|in|on|per) )\w+ ){0,4}`;
/** How sites' own filters and wrappers say that there is no room now, whatever the scheduler. */
const NO_ROOM = [
  `too many ${FEW}(jobs|submissions)`,
  String.raw`(reached|exceed\w*) ${FEW}(max\w*|limit) ${FEW}jobs`,
  String.raw`(\b(jobs?|submit|submission|queue) limit|max\w* ${FEW}jobs)( \S+){0,4} (reached|exceeded)`,
  String.raw`queue (is )?full|try again (later|in \d)|temporarily (disabled|suspended|closed|unavailable)`,
].map((words) => new RegExp(words, "i"));
/** A filter may list the checks that passed, such as "Enforcing max jobs per user...OK". */
const PASSED_CHECK = /^.*\.\.\. ?OK\s*$/gm;

/** A judge for `submissionOf`. Words of both kinds mean a lost answer, since a job that is not looked for is an orphan. */
export function judgeBy(words: { readonly cutOff: RegExp; readonly busy: RegExp }): (message: string) => Refusal {
  return (message) => (words.cutOff.test(message) ? "unknown" : words.busy.test(message) ? "busy" : "rejected");
}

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
  // A filter may give its reason on stdout, while stderr has only a warning or the scheduler's general words.
  const said = [result.stdout.trim(), result.stderr.trim()].filter(Boolean).join("\n");
  const message = complaintOf(program, { ...result, stderr: said });
  if (result.exitCode === 0) return { type: "unknown", message: `${program} gave no job id: ${message}` };
  if (result.exitCode === undefined || jobId !== undefined || said === "") return { type: "unknown", message };
  const reason = said.replace(PASSED_CHECK, "");
  const refusal = judge(reason);
  return { type: refusal === "rejected" && NO_ROOM.some((words) => words.test(reason)) ? "busy" : refusal, message };
}
