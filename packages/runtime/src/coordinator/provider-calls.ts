import { inspect } from "node:util";
import { BlockyardError, hasCode, messageOf } from "@blockyard/core";
import type { Executor, ProviderAnswer, ProviderCall, SubmitCall } from "@blockyard/core/engine";
import type { JobStatus, Provider, Submission } from "@blockyard/core/providers";
import * as z from "zod";
import { jobOf, type OpenHost } from "./open-hosts.js";

const IDS_PER_CALL = 100;

// A provider may be the user's own, in plain JavaScript. Only what the engine relies on is checked.
const SUBMISSION = z.union([
  z.object({ type: z.literal("accepted"), jobId: z.union([z.string().min(1), z.number()]) }),
  z.object({ type: z.enum(["rejected", "busy", "unknown"]) }),
]);
const STATUS = z.object({ type: z.enum(["queued", "running", "suspended", "ending", "gone", "unknown"]) });
const JOB_IDS = z.array(z.union([z.string().min(1), z.number()]));

function unreadable({ type }: Provider, method: keyof Provider, answer: unknown, expected: string): string {
  const given = inspect(answer, { breakLength: Infinity, maxArrayLength: 3, maxStringLength: 100 });
  return `The ${method} method of provider "${type}" gave ${given}, where it must give ${expected}`;
}

/** Keeps the command line of a status or cancel call short. */
export function* batches(jobIds: readonly string[]): Generator<string[]> {
  for (let start = 0; start < jobIds.length; start += IDS_PER_CALL) yield jobIds.slice(start, start + IDS_PER_CALL);
}

async function submit(opened: OpenHost, executor: Executor, effect: SubmitCall): Promise<Submission> {
  const { block, avoidHosts, neededMs } = effect;
  const job = { ...jobOf(opened, executor, block), avoidHosts, neededMs };
  try {
    await opened.host.writeFile(job.scriptPath, executor.provider.render(job), { mode: 0o700 });
  } catch (error) {
    return { type: hasCode(error, "HOST_UNREACHABLE") ? "busy" : "rejected", message: messageOf(error) };
  }
  try {
    const submission = await executor.provider.submit(opened.host, job);
    if (!SUBMISSION.safeParse(submission).success) {
      // It may have made a job, so the block is looked for before anything else is decided.
      const expected = '{ type: "accepted", jobId } or another Submission';
      return { type: "unknown", message: unreadable(executor.provider, "submit", submission, expected) };
    }
    if (submission.type !== "rejected" || submission.limit) return submission;
    return { type: "rejected", message: `${submission.message.trim()}\nThe job script is ${job.scriptPath}` };
  } catch (error) {
    const passing = hasCode(error, "HOST_UNREACHABLE") || hasCode(error, "SCHEDULER_UNAVAILABLE");
    return { type: passing ? "unknown" : "rejected", message: messageOf(error) };
  }
}

/** One status per id. An answer that cannot be read costs only its own job's. */
async function askStatus({ host }: OpenHost, provider: Provider, jobIds: readonly string[]): Promise<JobStatus[]> {
  try {
    const answers = await provider.status(host, jobIds);
    return jobIds.map((_, i) => {
      if (Array.isArray(answers) && STATUS.safeParse(answers[i]).success) return answers[i] as JobStatus;
      return { type: "unknown", message: unreadable(provider, "status", answers, "a list of one JobStatus per id") };
    });
  } catch (error) {
    return jobIds.map(() => ({ type: "unknown", message: messageOf(error) }));
  }
}

async function find({ host }: OpenHost, provider: Provider, tag: string): Promise<string[]> {
  const jobIds = await provider.find(host, tag);
  if (JOB_IDS.safeParse(jobIds).success) return jobIds;
  throw new BlockyardError("SCHEDULER_UNAVAILABLE", unreadable(provider, "find", jobIds, "a list of job ids"));
}

async function poll(
  opened: OpenHost,
  { provider }: Executor,
  jobIds: readonly string[],
): Promise<Map<string, JobStatus>> {
  const statuses = new Map<string, JobStatus>();
  for (const batch of batches(jobIds)) {
    const answers = await askStatus(opened, provider, batch);
    batch.forEach((id, i) => void statuses.set(id, answers[i] as JobStatus));
    // A scheduler that has stopped answering is not asked about the rest.
    if (answers.every((answer) => answer.type === "unknown")) break;
  }
  return statuses;
}

/** Carries out what a tracker asks. Whatever goes wrong is part of the answer. */
export async function callProvider(
  opened: OpenHost,
  executor: Executor,
  effect: ProviderCall,
): Promise<ProviderAnswer> {
  const { name, provider } = executor;
  switch (effect.type) {
    case "submit": {
      const submission = await submit(opened, executor, effect);
      return { type: "submitted", executor: name, block: effect.block.id, submission };
    }
    case "poll":
      return { type: "polled", executor: name, statuses: await poll(opened, executor, effect.jobIds) };
    case "find":
      try {
        const jobIds = await find(opened, provider, effect.block.tag);
        return { type: "found", executor: name, block: effect.block.id, jobIds };
      } catch (error) {
        return { type: "not-searched", executor: name, block: effect.block.id, message: messageOf(error) };
      }
    case "cancel":
      try {
        for (const batch of batches(effect.jobIds)) await provider.cancel(opened.host, batch);
        return { type: "cancelled", executor: name, jobIds: effect.jobIds };
      } catch (error) {
        return { type: "cancelled", executor: name, jobIds: effect.jobIds, problem: messageOf(error) };
      }
  }
}
