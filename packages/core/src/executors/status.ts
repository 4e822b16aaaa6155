import type { FreeShares } from "../resources/node-pool.js";
import type { Limit, Needs, NodeSpec, Slot } from "../resources/types.js";

export type BlockEnd =
  /** We let it go: it was idle, surplus, or the run ended. */
  | "released"
  | "walltime"
  /** Cancelled from outside, preempted, or its node failed. */
  | "lost"
  | "failed"
  | "never-connected"
  /** The scheduler refused it, or could never start it. */
  | "rejected";

/** A block at one moment. Times are milliseconds since the epoch. */
export interface BlockStatus {
  readonly id: string;
  readonly executor: string;
  readonly tag: string;
  /**
   * `starting`: its job runs, and no manager has connected yet. `suspended`: the scheduler has stopped its job for
   * now, and its tasks wait in it. `releasing`: its end is not yet confirmed.
   */
  readonly state: "submitting" | "queued" | "starting" | "running" | "suspended" | "releasing" | "ended";
  readonly jobId?: string;
  /** Why it is queued, or why it ended. */
  readonly reason?: string;
  readonly end?: BlockEnd;
  readonly nodes: number;
  /** The host names of its connected managers. */
  readonly hosts: readonly string[];
  /** The cores that its managers have offered. */
  readonly cores: number;
  readonly walltimeMs?: number;
  readonly submittedAtMs: number;
  readonly startedAtMs?: number;
  readonly endedAtMs?: number;
  /** How long its job has been seen to be suspended. That time is not counted as used. */
  readonly suspendedMs?: number;
}

/** What a later coordinator needs to know of a block. */
export interface RecordedBlock extends BlockStatus {
  /** The protocol version of the managers that its script starts. The first release recorded none. */
  readonly protocol?: number;
}

type Timed = Pick<BlockStatus, "nodes" | "walltimeMs" | "startedAtMs" | "endedAtMs" | "suspendedMs">;

/** Node time used so far. An end is often noticed late, so the wall time bounds it. */
export function spentMs(block: Timed, nowMs: number): number {
  const { nodes, walltimeMs = Infinity, startedAtMs, endedAtMs = nowMs, suspendedMs = 0 } = block;
  if (startedAtMs === undefined) return 0;
  return nodes * Math.max(0, Math.min(walltimeMs, endedAtMs - startedAtMs - suspendedMs));
}

export type ScalingCap =
  | "max_blocks"
  /** At other times the schedule allows more. */
  | "schedule"
  | "max_node_hours"
  | "max_queued_blocks"
  | "max_submits_per_minute"
  | "machine"
  /** Nothing says how large a node is until the first block has been measured. */
  | "unmeasured"
  /** More blocks would arrive after the work is done. */
  | "too-late"
  /** The work fills less than the largest block, and more may be about to join it. */
  | "gathering"
  /** Waiting after a failure or a busy scheduler. */
  | "backoff";

export interface ScalingDecision {
  readonly atMs: number;
  readonly executor: string;
  readonly action: "scale-out" | "scale-in" | "hold";
  /** How many blocks are asked for, or let go. */
  readonly blocks: number;
  /** The nodes in each of them, where `nodesPerBlock` is a range. */
  readonly sizes?: readonly number[];
  readonly reason: {
    readonly cause:
      | "demand"
      | "init_blocks"
      | "min_blocks"
      | "successor"
      | "idle"
      | "surplus"
      | "expiring"
      | "outgrown"
      | "oversized";
    /** Ready and running. */
    readonly tasks: number;
    readonly wantedBlocks: number;
    /** Queued and running, before the decision. */
    readonly heldBlocks: number;
    /** The same in nodes, where `nodesPerBlock` is a range. */
    readonly wantedNodes?: number;
    readonly heldNodes?: number;
    readonly cappedBy?: ScalingCap;
  };
  /** The same, as a sentence. */
  readonly message: string;
}

export interface ExecutorStatus {
  /** Absent while the size of a node is unknown. */
  readonly workersPerNode?: number;
  readonly limitedBy: readonly Limit[];
  readonly lastDecision?: ScalingDecision;
  /** Why the scheduler or its host is not answering, or why the executor has stopped. */
  readonly problem?: string;
}

export interface TaskCounts {
  readonly total: number;
  readonly succeeded: number;
  readonly failed: number;
  readonly cancelled: number;
  readonly running: number;
  readonly waiting: number;
}

interface LongTask {
  readonly name: string;
  readonly key?: string;
  readonly node: string;
  readonly startedAtMs: number;
}

export interface RunStatus {
  /** Of the tasks submitted to this coordinator. */
  readonly tasks: TaskCounts;
  /** Why tasks wait, for the largest classes. */
  readonly waits: readonly { readonly tasks: number; readonly executor: string; readonly reason: string }[];
  /** The few running tasks that began first. */
  readonly longest: readonly LongTask[];
  readonly executors: Readonly<Record<string, ExecutorStatus>>;
  /** Those of earlier coordinators of the same run too. */
  readonly blocks: readonly BlockStatus[];
  readonly nodeHours: number;
  /** What tasks really kept busy in the last few seconds. Absent until a node has reported. */
  readonly busyCores?: number;
}

/** Of the blocks that have ended, it lists only the most recent. */
export interface BriefStatus extends RunStatus {
  readonly blocksLeftOut?: number;
  /** While the run is ending: the latest that it waits for tasks to checkpoint. */
  readonly savingUntilMs?: number;
}

export interface Notice {
  readonly executor?: string;
  readonly message: string;
}

export interface Reservation {
  readonly executor: string;
  readonly slots: readonly Slot[];
  /** Set if it is for the ranks of one program. */
  readonly mpi?: Needs["mpi"];
  /** The application has let go of it. */
  readonly released: boolean;
}

export interface NodeStatus {
  readonly executor: string;
  readonly block: string;
  readonly spec: NodeSpec;
  readonly free: FreeShares;
  /** What tasks really kept busy in the last few seconds. Absent until it has reported. */
  readonly busyCores?: number;
}

export type Availability = "fits" | "busy" | "needs-block" | "never";
