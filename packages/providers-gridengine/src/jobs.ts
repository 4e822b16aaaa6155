// Submits, checks, finds and cancels jobs.
import {
  type BlockJob,
  type CheckResult,
  type CommandResult,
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
import { askCell, type Commands, inCell } from "./cell.js";
import { type GridEngineOptions, ownLines } from "./options.js";
import { listJobs } from "./queue.js";
import { kindsOf } from "./syntax.js";

const judge = judgeBy({
  cutOff: /failed (receiving|sending) gdi|got read error|timeout|timed out|connection reset/i,
  busy: /unable to (send message to|contact) qmaster|jobs are allowed per (user|cluster)|rejected_wait/i,
});
/** Verification pretends that the cluster is empty, and then does not know what hosts only measure, such as free memory. */
const UNVERIFIABLE = /job requests unknown resource/;
const NO_QUEUE = 'No queue could ever run this job. If hosts start on demand, add "-w n" to scheduler_options';

function qsub(host: Host, job: BlockJob, ...flags: string[]): Promise<CommandResult> {
  return needingScheduler("Grid Engine", host.run(["qsub", ...flags, job.scriptPath], { cwd: job.workDir }));
}

const saidBy = ({ stdout, stderr }: CommandResult): string => `${stdout}\n${stderr}`;
const verifies = (options: GridEngineOptions): boolean => !ownLines(options).flatMap(kindsOf).includes("-w");

export async function submitJob(host: Host, options: GridEngineOptions, job: BlockJob): Promise<Submission> {
  const cell = await askCell(host);
  // Without `-w e`, a job that can never run is accepted, and waits for ever.
  let result = await qsub(host, job, "-terse", ...(verifies(options) ? ["-w", "e"] : []));
  if (result.exitCode === 1 && saidBy(result).includes("no suitable queues")) {
    // Only a dry run says why.
    const why = await qsub(host, job, "-w", "v");
    if (UNVERIFIABLE.test(saidBy(why))) result = await qsub(host, job, "-terse");
    else if (saidBy(why).includes("no suitable queues")) result = why;
  }
  // Sites wrap qsub in scripts that print advice, and may drop `-terse`.
  const id = [...result.stdout.matchAll(/^(?:(\d+)\s*$|Your job (\d+) )/gm)].map(([, a, b]) => a ?? b).at(-1);
  const submission = submissionOf("qsub", result, id && jobIdAt(id, cell), judge);
  return submission.type === "rejected" ? { ...submission, message: explained(submission.message) } : submission;
}

/** A large cluster gives a line for each host. */
function explained(message: string): string {
  const lines = message.split("\n").filter((line) => line.trim() !== "Exiting.");
  const brief = lines.length > 8 ? [...lines.slice(0, 6), "...", ...lines.slice(-1)] : lines;
  return [...brief, ...(message.includes("no suitable queues") ? [NO_QUEUE] : [])].join("\n");
}

export async function checkRequest(host: Host, options: GridEngineOptions, job: BlockJob): Promise<CheckResult> {
  const result = await qsub(host, job, "-w", "v");
  if (result.exitCode === 0) return { ok: true, message: `Grid Engine could run this job (${result.stdout.trim()})` };
  if (UNVERIFIABLE.test(saidBy(result)) || (!verifies(options) && saidBy(result).includes("no suitable queues"))) {
    return {
      ok: true,
      message: "qsub accepts these options, but cannot tell beforehand whether a host will suit them",
    };
  }
  return { ok: false, message: explained(complaintOf("qsub", result)) };
}

export async function findJobs(host: Host, tag: string, jobId?: string): Promise<string[]> {
  const cell = jobId === undefined ? await askCell(host) : placeOf(jobId);
  return (await listJobs(inCell(host, cell))).flatMap(({ id, name }) => (name === tag ? jobIdAt(id, cell) : []));
}

/** Gives the ids of the jobs that it has ended itself. */
export async function cancelJobs(host: Commands, jobIds: readonly string[]): Promise<string[]> {
  const result = await host.run(["qdel", ...jobIds]);
  // It fails if any job is gone already, and deletes the others.
  if (result.exitCode !== 0) {
    const left = (await listJobs(host)).filter(({ id, state }) => jobIds.includes(id) && !state.includes("d"));
    if (left.length > 0) throw couldNotAsk("qdel", result);
  }
  return jobIds.filter((id) => !saidBy(result).includes(`"${id}" does not exist`));
}
