import { setTimeout as sleep } from "node:timers/promises";
import { BlockyardError, formatDuration, hasCode, messageOf, plural, shortJobId } from "@blockyard/core";
import { type BlockStatus, type Executor, ORPHANED_SUBMIT_MS } from "@blockyard/core/engine";
import type { JobStatus } from "@blockyard/core/providers";
import { nowMs } from "@blockyard/hosts/system";
import { type Journal, readSnapshot } from "@blockyard/journal";
import { batches } from "@blockyard/runtime";
import { type Notify, withRecordedExecutor } from "./recorded.js";

const END_DEADLINE_MS = 120_000;

export type BlockLedger = Pick<Journal, "history" | "recordBlock" | "flush">;

async function statusOf({ provider, host }: Executor, ids: readonly string[]): Promise<Map<string, JobStatus>> {
  const found = new Map<string, JobStatus>();
  for (const batch of batches(ids)) {
    for (const [at, status] of (await provider.status(host, batch)).entries()) found.set(batch[at] as string, status);
  }
  return found;
}

async function waitUntilGone(executor: Executor, ids: readonly string[], notify: Notify): Promise<void> {
  const startedAtMs = nowMs();
  // Looking at processes troubles no scheduler.
  const longestPauseMs = executor.provider.layout.onHost ? 400 : 5000;
  let left = ids;
  for (let tries = 0; ; tries++) {
    const statuses = await statusOf(executor, left);
    left = left.filter((id) => statuses.get(id)?.type !== "gone");
    if (left.length === 0) return;
    if (nowMs() - startedAtMs > END_DEADLINE_MS) {
      const message = `Still there ${formatDuration(END_DEADLINE_MS)} after being cancelled: ${left.map(shortJobId).join(", ")}`;
      throw new BlockyardError("SCHEDULER_UNAVAILABLE", message);
    }
    if (tries === 4) notify?.(`Waiting for ${plural(left.length, "job")} to end`);
    await sleep(Math.min(100 * 2 ** tries, longestPauseMs));
  }
}

/** The submit command of a coordinator that has only just died may still be on its way to making the job. */
async function findJobs({ provider, host }: Executor, block: BlockStatus, notify: Notify): Promise<string[]> {
  const inDoubt = block.jobId === undefined && !provider.layout.onHost;
  const untilMs = inDoubt ? Math.min(block.submittedAtMs, nowMs()) + ORPHANED_SUBMIT_MS : 0;
  for (let tries = 0; ; tries++) {
    const ids = await provider.find(host, block.tag, block.jobId);
    if (ids.length > 0 || nowMs() >= untilMs) return ids;
    if (tries === 0) notify?.(`Waiting to see whether the interrupted submit of block ${block.id} makes a job`);
    await sleep(2000);
  }
}

async function endBlocks(
  journal: BlockLedger,
  executor: Executor,
  blocks: readonly BlockStatus[],
  notify: Notify,
): Promise<string[]> {
  const { provider, host } = executor;
  const lastSeenAtMs = readSnapshot(journal.history.runDir)?.atMs ?? nowMs();
  const statuses = await statusOf(
    executor,
    blocks.flatMap(({ jobId }) => jobId ?? []),
  );
  const ours = new Map<BlockStatus, string[]>();
  for (const block of blocks) {
    const status = statuses.get(block.jobId ?? "")?.type;
    // Schedulers reuse ids, so a job is cancelled only if it still carries the block's tag.
    const ids = status === "gone" ? [] : await findJobs(executor, block, notify);
    ours.set(block, ids);
    if (ids.length === 0 && (status === "queued" || status === "running" || status === "suspended")) {
      notify?.(`Job ${shortJobId(block.jobId ?? "")} was left alone: it does not carry this run's tag ${block.tag}`);
    }
  }
  const ids = [...ours.values()].flat();
  try {
    journal.flush();
  } catch (error) {
    // The jobs have passed to another process with the run. A full disk, though, is no reason to spare them.
    if (hasCode(error, "RUN_LOCKED")) throw error;
  }
  for (const batch of batches(ids)) await provider.cancel(host, batch);
  await waitUntilGone(executor, ids, notify);

  for (const [block, [jobId]] of ours) {
    const { startedAtMs, walltimeMs, suspendedMs = 0 } = block;
    const latestMs =
      startedAtMs && walltimeMs ? Math.min(nowMs(), startedAtMs + walltimeMs + suspendedMs) : lastSeenAtMs;
    const ending = jobId
      ? ({ jobId, end: "released", reason: "cancelled", endedAtMs: nowMs() } as const)
      : ({ end: "lost", reason: "ended while no coordinator was running", endedAtMs: latestMs } as const);
    journal.recordBlock({ ...block, state: "ended", ...ending });
  }
  return ids;
}

/** Ends the jobs that earlier coordinators left, going by the journal alone, and gives the ids that it cancelled. */
export async function endJobs(journal: BlockLedger, notify?: Notify): Promise<string[]> {
  const { history } = journal;
  const groups = new Map<string, BlockStatus[]>();
  for (const block of history.blocks.values()) {
    if (block.state === "ended") continue;
    const key = JSON.stringify([block.executor, history.submitters.get(block.id)?.executors]);
    groups.set(key, [...(groups.get(key) ?? []), block]);
  }

  const cancelled: string[] = [];
  const problems: string[] = [];
  // One scheduler being down must not spare the jobs of another.
  for (const blocks of groups.values()) {
    const first = blocks[0] as BlockStatus;
    try {
      const end = (executor: Executor): Promise<string[]> => endBlocks(journal, executor, blocks, notify);
      cancelled.push(...(await withRecordedExecutor(history, first, notify, end)));
    } catch (error) {
      const jobs = blocks
        .map((block) => (block.jobId ? shortJobId(block.jobId) : `the one tagged ${block.tag}`))
        .join(", ");
      problems.push(`Could not end the jobs of executor ${first.executor} (${jobs}): ${messageOf(error)}`);
    }
  }
  if (problems.length > 0) throw new BlockyardError("SCHEDULER_UNAVAILABLE", problems.join("\n"));
  return cancelled;
}
