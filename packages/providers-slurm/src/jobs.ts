import type { CommandResult } from "@blockyard/core/hosts/host";
import { type Refusal, submissionOf } from "@blockyard/core/providers/batch/submission";
import type { Submission } from "@blockyard/core/providers/provider";
import { jobIdOf } from "./commands.js";

const JOB_ID = /^(?:Submitted batch job )?(\d+)(?:(?:;| on cluster )(\S+))?\s*$/gm;

/** The request may have arrived, and a controller that wakes up later still makes the job. */
const UNANSWERED =
  /socket timed out|connection timed out|(send|receive|shutdown) failure|zero bytes were|connection reset|broken pipe|unexpected (message|missing)/i;

/** The controller was not reached, or has no room now. */
const BUSY =
  /connect(ion)? failure|connection refused|standby mode|temporarily (unable|unavailable)|job record, try again|rate limit|munge|authentication error|(Max|Grp)SubmitJob|inactive or drain/i;

/** Slurm gives this for every limit, and names the limit on the line before when it can. */
const ANY_POLICY = /violates accounting\/QOS policy/;
const NAMED_LIMIT = /\b(QOS|Assoc|Max)[A-Z]\w+/;

export function readSubmission(result: CommandResult): Submission {
  // A site's wrapper or submit plugin may print lines of its own.
  const [, number, cluster] = [...result.stdout.matchAll(JOB_ID)].at(-1) ?? [];
  return submissionOf("sbatch", result, number && jobIdOf(number, cluster), refusalOf);
}

function refusalOf(message: string): Refusal {
  if (UNANSWERED.test(message)) return "unknown";
  return BUSY.test(message) || (ANY_POLICY.test(message) && !NAMED_LIMIT.test(message)) ? "busy" : "rejected";
}
