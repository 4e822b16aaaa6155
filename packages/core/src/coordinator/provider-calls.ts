import type { FleetEffect, FleetEvent } from "../blocks/fleet.js";
import { hasCode, messageOf } from "../errors.js";
import type { JobStatus, Submission } from "../providers/provider.js";
import type { Executor } from "./executor.js";
import { jobOf, type Site } from "./sites.js";
import type { BlockStatus } from "./status.js";

const IDS_PER_CALL = 100;

/** Keeps the command line of a status or cancel call short. */
export function* batches(jobIds: readonly string[]): Generator<string[]> {
  for (let start = 0; start < jobIds.length; start += IDS_PER_CALL) yield jobIds.slice(start, start + IDS_PER_CALL);
}

async function submit(site: Site, executor: Executor, block: BlockStatus, avoidHosts: string[]): Promise<Submission> {
  const job = { ...jobOf(site, executor, block), avoidHosts };
  try {
    await site.host.writeFile(job.scriptPath, executor.provider.render(job), { mode: 0o700 });
  } catch (error) {
    return { type: hasCode(error, "HOST_UNREACHABLE") ? "busy" : "rejected", message: messageOf(error) };
  }
  try {
    const submission = await executor.provider.submit(site.host, job);
    if (submission.type !== "rejected" || submission.limit) return submission;
    return { type: "rejected", message: `${submission.message.trim()}\nThe job script is ${job.scriptPath}` };
  } catch (error) {
    const passing = hasCode(error, "HOST_UNREACHABLE") || hasCode(error, "SCHEDULER_UNAVAILABLE");
    return { type: passing ? "unknown" : "rejected", message: messageOf(error) };
  }
}

async function poll(site: Site, { provider }: Executor, jobIds: readonly string[]): Promise<Map<string, JobStatus>> {
  const statuses = new Map<string, JobStatus>();
  for (const batch of batches(jobIds)) {
    let answers: JobStatus[];
    try {
      answers = await provider.status(site.host, batch);
    } catch (error) {
      answers = batch.map(() => ({ type: "unknown", message: messageOf(error) }));
    }
    batch.forEach((id, i) => void statuses.set(id, answers[i] ?? { type: "unknown", message: "no answer" }));
    // A scheduler that has stopped answering is not asked about the rest.
    if (answers.every((answer) => answer.type === "unknown")) break;
  }
  return statuses;
}

/** Carries out what a fleet asks. Whatever goes wrong is part of the answer. */
export async function callProvider(
  site: Site,
  executor: Executor,
  effect: FleetEffect,
  avoidHosts: string[],
): Promise<FleetEvent> {
  const { name, provider } = executor;
  switch (effect.type) {
    case "submit": {
      const submission = await submit(site, executor, effect.block, avoidHosts);
      return { type: "submitted", executor: name, block: effect.block.id, submission };
    }
    case "poll":
      return { type: "polled", executor: name, statuses: await poll(site, executor, effect.jobIds) };
    case "find":
      try {
        const jobIds = await provider.find(site.host, effect.block.tag);
        return { type: "found", executor: name, block: effect.block.id, jobIds };
      } catch (error) {
        return { type: "not-searched", executor: name, block: effect.block.id, message: messageOf(error) };
      }
    case "cancel":
      try {
        for (const batch of batches(effect.jobIds)) await provider.cancel(site.host, batch);
        return { type: "cancelled", executor: name, jobIds: effect.jobIds };
      } catch (error) {
        return { type: "cancelled", executor: name, jobIds: effect.jobIds, problem: messageOf(error) };
      }
  }
}
