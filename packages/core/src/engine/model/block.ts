import type { BlockEnd, BlockStatus } from "../../executors/status.js";
import type { JobEnd } from "../../providers/provider.js";
import type { Manager } from "./grant.js";

/** What we know of a block's job. */
type Job =
  | { readonly type: "unsent" }
  | { readonly type: "sending" }
  /** The submit may or may not have made a job; `misses` counts the searches by tag that found none. */
  | { readonly type: "unconfirmed"; readonly misses: number; readonly findAtMs: number }
  | { readonly type: "queued"; readonly reason?: string }
  | { readonly type: "running" }
  | { readonly type: "suspended"; readonly seenAtMs: number }
  | { readonly type: "gone"; readonly end?: JobEnd; readonly exitCode?: number };

const STEADY_MS = 5 * 60_000;

export interface Ending {
  readonly end: BlockEnd;
  readonly reason: string;
}

export interface Block {
  readonly id: string;
  readonly executor: string;
  readonly tag: string;
  readonly nodes: number;
  readonly walltimeMs: number | undefined;
  job: Job;
  /** One, unless a scheduler made a second job out of one submit. */
  jobIds: readonly string[];
  submittedAtMs: number;
  /** When its job was last known not to have started. */
  queuedAtMs: number;
  startedAtMs?: number;
  /** When its first manager connected. */
  connectedAtMs?: number;
  /** Until then, the block is waiting for managers. */
  connectByMs?: number;
  /** Set once we have let it go, or know why it ended. */
  ending?: Ending;
  cancelAtMs?: number;
  /** The scheduler has taken our cancel, or the job is gone. */
  cancelled?: boolean;
  endedAtMs?: number;
  suspendedMs?: number;

  readonly managers: Set<Manager>;
  /** Every host that has connected, and the cores that they offered. */
  readonly hosts: string[];
  cores: number;
  /** When its managers stop their tasks for the wall time. */
  deadlineMs: number;
  grants: number;
  idleSinceMs: number;
  /** It has been given a task. */
  used: boolean;
  /** A task has ended in it, other than by the loss of its node. */
  proven: boolean;
  /** It takes nothing new, and is released once empty. */
  draining: boolean;
  /** Since when some of its nodes have been lost or set aside. */
  shortSinceMs?: number;
  /** Inherited MPI attempts. Their other ranks' slots are unknown, so nothing joins them in the block. */
  fenced: number;
  /** A submit has been tried, so it is on record. */
  sent: boolean;
  /** An earlier coordinator submitted it. */
  inherited: boolean;
  /** Until then, its managers may come back with the tasks that they were running. */
  awaitedUntilMs?: number;
}

export function newBlock(
  facts: Pick<Block, "id" | "executor" | "tag" | "nodes" | "walltimeMs" | "submittedAtMs">,
): Block {
  return {
    ...facts,
    job: { type: "unsent" },
    jobIds: [],
    queuedAtMs: facts.submittedAtMs,
    managers: new Set(),
    hosts: [],
    cores: 0,
    deadlineMs: Infinity,
    grants: 0,
    idleSinceMs: facts.submittedAtMs,
    used: false,
    proven: false,
    draining: false,
    fenced: 0,
    sent: false,
    inherited: false,
  };
}

/** Takes back a block that an earlier coordinator left unfinished. */
export function inheritBlock(status: BlockStatus, nowMs: number): Block {
  const { id, executor, tag, nodes, walltimeMs, jobId, end, reason = "", suspendedMs } = status;
  // The earlier coordinator's clock may have been ahead of ours.
  const submittedAtMs = Math.min(status.submittedAtMs, nowMs);
  return {
    ...newBlock({ id, executor, tag, nodes, walltimeMs, submittedAtMs }),
    job: jobId === undefined ? { type: "unconfirmed", misses: 0, findAtMs: nowMs } : { type: "queued" },
    jobIds: jobId === undefined ? [] : [jobId],
    startedAtMs: status.startedAtMs && Math.min(status.startedAtMs, nowMs),
    suspendedMs,
    ending: end && { end, reason },
    used: status.cores > 0,
    sent: true,
    inherited: true,
  };
}

export function statusOf(block: Block): BlockStatus {
  const { id, executor, tag, nodes, walltimeMs, submittedAtMs, startedAtMs, endedAtMs, job, ending, cores } = block;
  return {
    id,
    executor,
    tag,
    state: stateOf(block),
    jobId: block.jobIds[0],
    reason: ending?.reason ?? (job.type === "queued" ? job.reason : undefined),
    end: ending?.end,
    nodes,
    hosts: [...block.hosts],
    // Keeps it on record that an inherited block may hold tasks, until its managers are back.
    cores: cores || Number(block.used),
    walltimeMs,
    submittedAtMs,
    startedAtMs,
    endedAtMs,
    suspendedMs: block.suspendedMs,
  };
}

function stateOf({ job, ending, endedAtMs, hosts }: Block): BlockStatus["state"] {
  if (endedAtMs !== undefined && ending) return "ended";
  if (ending || job.type === "gone") return "releasing";
  if (job.type === "suspended") return "suspended";
  if (hosts.length > 0) return "running";
  if (job.type === "running") return "starting";
  return job.type === "queued" ? "queued" : "submitting";
}

type Timed = Pick<BlockStatus, "nodes" | "walltimeMs" | "startedAtMs" | "endedAtMs" | "suspendedMs">;

/** Node time used so far. An end is often noticed late, so the wall time bounds it. */
export function spentMs(block: Timed, nowMs: number): number {
  const { nodes, walltimeMs = Infinity, startedAtMs, endedAtMs = nowMs, suspendedMs = 0 } = block;
  if (startedAtMs === undefined) return 0;
  return nodes * Math.max(0, Math.min(walltimeMs, endedAtMs - startedAtMs - suspendedMs));
}

/** The scheduler has its job, and has not said that it is over. */
export function hasJob({ job }: Block): boolean {
  return job.type === "queued" || job.type === "running" || job.type === "suspended";
}

/** It has been connected for long enough to show that blocks can start, though its tasks may have hours to go. */
export function isSteady({ connectedAtMs = Infinity }: Block, nowMs: number): boolean {
  return nowMs - connectedAtMs >= STEADY_MS;
}

export function nameOf(block: Block): string {
  return `block ${block.id}${block.jobIds.length > 0 ? ` (job ${block.jobIds[0]})` : ""}`;
}
