// Submits, follows, finds and cancels jobs. Their ids name their instance, since a run may be resumed in another.
import {
  type BlockJob,
  type CommandResult,
  cancelByPlace,
  complaintOf,
  couldNotAsk,
  couldNotRead,
  expandHostlist,
  type Host,
  type JobEnd,
  type JobStatus,
  jobIdAt,
  judgeBy,
  needingScheduler,
  placeOf,
  type Submission,
  statusesByPlace,
  submissionOf,
} from "@blockyard/core/providers";
import * as z from "zod";
import { askInstance, jsonIn, runFlux, runFluxAt } from "./commands.js";

const judge = judgeBy({
  cutOff: /timed out|connection reset|broken pipe|no route to host|disconnect/i,
  // The instance was not reached, is starting or stopping, or has no room now.
  busy: /unable to connect to flux|submission (to \S+ )?is disabled|not implemented|no service matching|offline|max active jobs/i,
});
const ALREADY_GONE = /: (unknown job id|job is inactive)$/;

/** Its `id` is not read, since it can be too large for a number. */
const jobSchema = z.object({
  jobid: z.string().transform(plainId),
  state: z.string(),
  urgency: z.number().optional(),
  result: z.string().optional(),
  returncode: z.number().optional(),
  waitstatus: z.number().optional(),
  nodelist: z.string().optional(),
  dependencies: z.array(z.string()).optional(),
  exception: z.object({ type: z.string().optional(), note: z.string().optional() }).optional(),
  annotations: z.object({ sched: z.object({ reason_pending: z.string().optional() }).optional() }).optional(),
});
type FluxJob = z.output<typeof jobSchema>;

/** Asked about one id, Flux gives the job without a list round it. */
const listSchema = z.union([
  z.object({ jobs: z.array(jobSchema) }).transform(({ jobs }) => jobs),
  jobSchema.transform((job) => [job]),
]);

const ENDS: Readonly<Record<string, JobEnd>> = { COMPLETED: "completed", CANCELED: "cancelled", TIMEOUT: "walltime" };
const EXCEPTIONS: Readonly<Record<string, JobEnd>> = { preempt: "preempted", "node-failure": "node-failure" };

function plainId(id: string): string {
  return id.replace(/^ƒ/, "f");
}

export async function submitJob(host: Host, job: BlockJob): Promise<Submission> {
  const uri = await askInstance(host);
  return readSubmission(await needingScheduler("Flux", runFlux(host, ["batch", job.scriptPath])), uri);
}

export function readSubmission(result: CommandResult, uri = ""): Submission {
  // A site's wrapper may print lines of its own.
  const id = result.stdout.match(/^[fƒ][1-9A-HJ-NP-Za-km-z]{1,11}$/gm)?.at(-1);
  return submissionOf("flux batch", result, id && jobIdAt(plainId(id), uri), judge);
}

export function askStatus(host: Host, jobIds: readonly string[]): Promise<JobStatus[]> {
  return statusesByPlace(jobIds, async (uri, ids) =>
    readStatuses(await runFluxAt(host, uri, ["jobs", "--json", ...ids]), ids),
  );
}

/** With no id known, Flux fails as it does without a broker. So a job is forgotten only if Flux says that of it. */
export function readStatuses(result: CommandResult, jobIds: readonly string[]): JobStatus[] {
  const listed = listSchema.safeParse(jsonIn(result.stdout)).data;
  const forgotten = [...result.stderr.matchAll(/^JobID (\S+) unknown$/gm)].map(([, id = ""]) => plainId(id));
  const unread = result.exitCode === 0 && couldNotRead("flux jobs", result.stderr || result.stdout).message;
  return jobIds.map((id) => {
    const job = listed?.find(({ jobid }) => jobid === id);
    if (job) return statusOf(job);
    if (forgotten.includes(id)) return { type: "gone" };
    return { type: "unknown", message: unread || complaintOf("flux jobs", result) };
  });
}

function statusOf(job: FluxJob): JobStatus {
  const { state, urgency, dependencies, annotations } = job;
  if (state === "INACTIVE") return endOf(job);
  if (state === "CLEANUP") return { type: "ending" };
  if (state === "RUN") return { type: "running" };
  if (!["NEW", "DEPEND", "PRIORITY", "SCHED"].includes(state)) {
    return { type: "unknown", message: `Flux reports a job state that is not known here: ${state}` };
  }
  const reason = urgency === 0 ? "held" : dependencies?.join(", ") || annotations?.sched?.reason_pending;
  return { type: "queued", ...(reason && { reason }) };
}

function endOf({ result = "", returncode, waitstatus, exception = {}, nodelist }: FluxJob): JobStatus {
  const end = EXCEPTIONS[exception.type ?? ""] ?? ENDS[result] ?? "failed";
  if (end !== "failed") return { type: "gone", end, ...(end === "completed" && { exitCode: 0 }) };
  const [host] = expandHostlist(nodelist ?? "");
  return {
    type: "gone",
    end,
    // A job that never ran has a code too.
    ...(waitstatus !== undefined &&
      returncode !== undefined && { exitCode: returncode < 0 ? 128 - returncode : returncode }),
    ...(host && { host }),
    ...(exception.note && { reason: exception.note }),
  };
}

export async function findJobs(host: Host, tag: string, jobId?: string): Promise<string[]> {
  const uri = jobId === undefined ? await askInstance(host) : placeOf(jobId);
  const result = await runFluxAt(host, uri, ["jobs", "--json", "-a", `--name=${tag}`]);
  if (result.exitCode !== 0) throw couldNotAsk("flux jobs", result);
  // "No such job" lets the block be submitted again, so it takes an answer that can be read.
  const listed = listSchema.safeParse(jsonIn(result.stdout)).data;
  if (!listed) throw couldNotRead("flux jobs", result.stdout);
  return listed.map(({ jobid }) => jobIdAt(jobid, uri));
}

export function cancelJobs(host: Host, jobIds: readonly string[]): Promise<void> {
  return cancelByPlace(jobIds, async (uri, ids) => {
    const result = await runFluxAt(host, uri, ["cancel", ...ids]);
    const errors = result.stderr.split("\n").filter((line) => /^flux-cancel: ERROR: /.test(line));
    const onlyGone = result.exitCode === 1 && errors.length > 0 && errors.every((line) => ALREADY_GONE.test(line));
    if (result.exitCode !== 0 && !onlyGone) throw couldNotAsk("flux cancel", result);
  });
}
