import type { BlockEnd, BlockStatus, RecordedBlock } from "../../executors/status.js";
import { PROTOCOL_VERSION } from "../../protocol/messages.js";
import { shortJobId } from "../../providers/job-ids.js";
import type { JobEnd } from "../../providers/provider.js";
import type { Manager } from "./grant.js";

const STEADY_MS = 5 * 60_000;
/** That of the first release, whose records of blocks name none. */
const FIRST_PROTOCOL = 2;

export interface Ending {
  readonly end: BlockEnd;
  readonly reason: string;
}

/** Where a block is in its life. A state with an `ending` belongs to a block that has been let go. */
export type BlockState =
  /** `tried`: an earlier submit made no job, so the block is on record. */
  | { readonly type: "unsent"; readonly tried: boolean }
  | { readonly type: "submitting"; readonly ending?: Ending }
  /** The submit may or may not have made a job. `misses` counts the searches by tag that found none. */
  | { readonly type: "unconfirmed"; readonly misses: number; readonly findAtMs: number; readonly ending?: Ending }
  | { readonly type: "queued"; readonly reason?: string }
  /** Until `connectByMs`, it waits for the managers that have not connected. */
  | { readonly type: "running"; readonly connectByMs: number }
  | { readonly type: "suspended"; readonly sinceMs: number; readonly seenAtMs: number }
  /** `cancelled`: the scheduler has taken our cancel. */
  | { readonly type: "releasing"; readonly ending: Ending; readonly cancelAtMs: number; readonly cancelled: boolean }
  /** Its job is over, and what it left behind is being read. */
  | {
      readonly type: "gone";
      readonly endedAtMs: number;
      readonly ending?: Ending;
      readonly end?: JobEnd;
      readonly exitCode?: number;
      readonly host?: string;
      readonly reason?: string;
    }
  | { readonly type: "ended"; readonly endedAtMs: number; readonly ending: Ending };

/** What placement has put in a block. */
export interface BlockUse {
  readonly managers: Set<Manager>;
  grants: number;
  idleSinceMs: number;
  /** It has been given a task. */
  used: boolean;
  /** It takes nothing new, and is released once empty. */
  draining: boolean;
  /** Since when some of its nodes have been lost or set aside. */
  shortSinceMs?: number;
  /** Since when a block of half its size would have done. */
  slackSinceMs?: number;
  /** Inherited MPI attempts. Their other ranks' slots are unknown, so nothing joins them in the block. */
  inheritedMpi: number;
}

/** Only its executor's `BlockTracker` changes a block. The rest of the engine keeps its books in `use`. */
export interface Block {
  readonly id: string;
  readonly executor: string;
  readonly tag: string;
  readonly nodes: number;
  readonly walltimeMs: number | undefined;
  /** An earlier coordinator submitted it. */
  readonly inherited: boolean;
  /** The version that its managers speak. */
  readonly protocol: number;
  readonly state: BlockState;
  readonly use: BlockUse;

  /** One, unless a scheduler made a second job out of one submit. */
  readonly jobIds: readonly string[];
  readonly submittedAtMs: number;
  /** When its job was last known not to have started. */
  readonly queuedAtMs: number;
  readonly startedAtMs?: number;
  readonly suspendedMs?: number;
  /** When its first manager connected. */
  readonly connectedAtMs?: number;
  /** When its managers stop their tasks for the wall time. */
  readonly deadlineMs: number;
  /** Every host that has connected to this coordinator. */
  readonly hosts: string[];
  /** What they offered or, until the first has, what an earlier coordinator was offered. */
  readonly cores: number;
  /** A task has ended in it, other than by the loss of its node. */
  readonly proven: boolean;
}

export type BlockRequest = Pick<Block, "id" | "executor" | "tag" | "nodes" | "walltimeMs" | "submittedAtMs">;

export function newBlock(request: BlockRequest, used: boolean = false): Block {
  const idleSinceMs = request.submittedAtMs;
  return {
    ...request,
    inherited: false,
    protocol: PROTOCOL_VERSION,
    state: { type: "unsent", tried: false },
    use: { managers: new Set(), grants: 0, idleSinceMs, used, draining: false, inheritedMpi: 0 },
    jobIds: [],
    queuedAtMs: request.submittedAtMs,
    deadlineMs: Infinity,
    hosts: [],
    cores: 0,
    proven: false,
  };
}

/** Takes back a block that an earlier coordinator left unfinished. */
export function inheritBlock(status: RecordedBlock, nowMs: number): Block {
  const { id, executor, tag, nodes, walltimeMs, jobId, end, reason = "", suspendedMs, cores } = status;
  // The earlier coordinator's clock may have been ahead of ours.
  const submittedAtMs = Math.min(status.submittedAtMs, nowMs);
  const ending = end && { end, reason };
  const withJob: BlockState = ending ? releasing(ending, nowMs) : { type: "queued" };
  return {
    ...newBlock({ id, executor, tag, nodes, walltimeMs, submittedAtMs }, cores > 0),
    inherited: true,
    protocol: status.protocol ?? FIRST_PROTOCOL,
    state: jobId === undefined ? { type: "unconfirmed", misses: 0, findAtMs: nowMs, ending } : withJob,
    jobIds: jobId === undefined ? [] : [jobId],
    startedAtMs: status.startedAtMs && Math.min(status.startedAtMs, nowMs),
    suspendedMs,
    cores,
  };
}

export function releasing(ending: Ending, cancelAtMs: number): BlockState {
  return { type: "releasing", ending, cancelAtMs, cancelled: false };
}

/** Absent until we have let it go, or know why it ended. */
export function knownEnding({ state }: Block): Ending | undefined {
  return "ending" in state ? state.ending : undefined;
}

/** It has not been let go, and its job is not over. */
export function isLive(block: Block): boolean {
  return block.state.type !== "gone" && knownEnding(block) === undefined;
}

/** The scheduler has its job, and has not said that it is over. */
export function hasJob({ state: { type } }: Block): boolean {
  return type === "queued" || type === "running" || type === "suspended" || type === "releasing";
}

/** A submit has been tried, so it is on record. */
export function wasSent({ state }: Block): boolean {
  return state.type !== "unsent" || state.tried;
}

/** It has been connected for long enough to show that blocks can start, though its tasks may have hours to go. */
export function isSteady({ connectedAtMs = Infinity }: Block, nowMs: number): boolean {
  return nowMs - connectedAtMs >= STEADY_MS;
}

export function statusOf(block: Block): BlockStatus {
  const { id, executor, tag, nodes, walltimeMs, submittedAtMs, startedAtMs, state, cores, suspendedMs } = block;
  const ending = knownEnding(block);
  return {
    id,
    executor,
    tag,
    state: shownState(block),
    jobId: block.jobIds[0],
    reason: ending?.reason ?? (state.type === "queued" ? state.reason : undefined),
    end: ending?.end,
    nodes,
    hosts: [...block.hosts],
    cores,
    walltimeMs,
    submittedAtMs,
    startedAtMs,
    endedAtMs: "endedAtMs" in state ? state.endedAtMs : undefined,
    suspendedMs,
  };
}

function shownState(block: Block): BlockStatus["state"] {
  const { type } = block.state;
  if (type === "ended" || type === "suspended") return type;
  if (!isLive(block)) return type === "gone" && knownEnding(block) ? "ended" : "releasing";
  if (block.hosts.length > 0) return "running";
  if (type === "running") return "starting";
  return type === "queued" ? "queued" : "submitting";
}

export function nameOf(block: Block): string {
  return `block ${block.id}${block.jobIds[0] ? ` (job ${shortJobId(block.jobIds[0])})` : ""}`;
}
