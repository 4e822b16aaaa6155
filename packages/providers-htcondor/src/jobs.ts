// Submits, checks, finds and cancels jobs.
import { posix } from "node:path";
import {
  type BlockJob,
  type CheckResult,
  type CommandResult,
  cancelByPlace,
  complaintOf,
  couldNotAsk,
  type Host,
  jobIdAt,
  judgeBy,
  needingScheduler,
  placeOf,
  type Submission,
  submissionOf,
} from "@blockyard/core/providers";
import { describeMatches, descriptionOf, type HtcondorRequest } from "./request.js";
import { askSchedd, flagsFor, scheddIn } from "./schedd.js";
import { askQueue, idOf, isOver } from "./status.js";

const DESCRIPTION = "job.sub";
const judge = judgeBy({
  // The schedd answers a refused commit with its reason. Without one, the answer may have been lost.
  cutOff: /Failed to commit job submission into the queue\.?\s*$|timed? ?out|connection (reset|closed)/i,
  busy: /Failed to connect|Can't find address|MAX_JOBS_(SUBMITTED|PER_OWNER)/i,
});

async function condorSubmit(
  host: Host,
  request: HtcondorRequest,
  job: BlockJob,
  flags: string[],
): Promise<CommandResult> {
  const cwd = posix.dirname(job.scriptPath);
  await host.writeFile(posix.join(cwd, DESCRIPTION), `${descriptionOf(request, job).join("\n")}\n`);
  return needingScheduler("HTCondor", host.run(["condor_submit", ...flags, DESCRIPTION], { cwd }));
}

export async function submitJob(host: Host, request: HtcondorRequest, job: BlockJob): Promise<Submission> {
  const schedd = await askSchedd(host);
  if (schedd.exitCode !== 0) return { type: "busy", message: complaintOf("condor_q", schedd) };
  const result = await condorSubmit(host, request, job, ["-terse"]);
  // It prints the first and the last job that it made.
  const id = /^(\d+\.\d+) - \d+\.\d+\s*$/m.exec(result.stdout)?.[1];
  return submissionOf("condor_submit", result, id && jobIdAt(id, scheddIn(schedd)), judge);
}

export async function checkRequest(host: Host, request: HtcondorRequest, job: BlockJob): Promise<CheckResult> {
  const result = await condorSubmit(host, request, job, ["-dry-run", "/dev/null"]);
  if (result.exitCode !== 0) return { ok: false, message: complaintOf("condor_submit", result) };
  // A misspelt key is only warned of, and the job would run without it.
  const unused = `${result.stdout}\n${result.stderr}`.match(/the line .* was unused.*/g);
  if (unused) return { ok: false, message: `condor_submit says that ${unused.join(" ")}` };
  const unchecked = "Your own requirements and the site's rules are checked only once the job is queued";
  return { ok: true, message: `condor_submit accepts the description${describeMatches(request)}. ${unchecked}` };
}

export async function findJobs(host: Host, tag: string, jobId = ""): Promise<string[]> {
  const schedd = placeOf(jobId) || scheddIn(await askSchedd(host));
  const tagged = ["-constraint", `BlockyardTag =?= ${JSON.stringify(tag)}`];
  const ads = await askQueue(host, [...(await flagsFor(host, placeOf(jobId))), ...tagged]);
  return ads.map((ad) => jobIdAt(idOf(ad), schedd));
}

export function cancelJobs(host: Host, jobIds: readonly string[]): Promise<void> {
  return cancelByPlace(jobIds, (schedd, ids) => cancelAt(host, schedd, ids));
}

async function cancelAt(host: Host, schedd: string, ids: readonly string[]): Promise<void> {
  const selection = [...(await flagsFor(host, schedd)), ...ids];
  const result = await host.run(["condor_rm", ...selection]);
  // It fails in the same words for a job that is gone as for a schedd that is down, so the queue has to say which.
  if (result.exitCode !== 0 && !(await askQueue(host, selection)).every(isOver)) throw couldNotAsk("condor_rm", result);
}
