// What the strategy is told of an executor's blocks and limits.
import type { ScalingCap } from "../executors/status.js";
import type { Sizes } from "../providers/block-size.js";

/** A block whose managers have connected. */
export interface RunningBlock {
  readonly id: string;
  readonly nodes: number;
  /** Absent while it holds a grant. */
  readonly idleMs?: number;
  /** Some of its managers are yet to connect, or to reconnect, so it may have room that placement cannot see. */
  readonly partial?: boolean;
  /** Until it stops its tasks for the wall time. */
  readonly lifeMs: number;
  /** The share of its nodes that are paid for and of no use. */
  readonly missing?: number;
  /** How long a block of half its size would have done. Absent where sizes are fixed, as are the next two. */
  readonly slackMs?: number;
  /** How long it should take to empty if it were given nothing new. */
  readonly emptiesInMs?: number;
  /** It holds a reservation, whose owner may be waiting for tasks that need the rest of the block. */
  readonly reserved?: boolean;
}

/** A block that has been asked for, and has not connected. */
export interface PendingBlock {
  readonly id: string;
  readonly nodes: number;
  readonly queuedMs: number;
}

export interface Supply {
  readonly running: readonly RunningBlock[];
  /** Oldest first. */
  readonly pending: readonly PendingBlock[];
  /** How many blocks are on their way out. Each will free a place. */
  readonly leaving: number;
  /** How long a block asked for now is expected to take to connect. */
  readonly waitMs: number;
  /** How many more blocks each limit lets be asked for. */
  readonly room: Partial<Record<ScalingCap, number>>;
  /** The largest block that could be had in place of one that is given up now. */
  readonly obtainable: number;
}

export interface Rules {
  readonly sizes: Sizes;
  readonly floor: number;
  readonly floorCause: "min_blocks" | "init_blocks";
  readonly maxBlocks: number;
  readonly parallelism: number;
  readonly idleTimeoutMs: number;
  /** The most tasks that may yet become ready. No more idle blocks than that wait out the timeout. */
  readonly upcoming: number;
  /** How long the run has been going. */
  readonly elapsedMs: number;
  /** Work that fills less than the largest block waits for more to join it. */
  readonly gathering: boolean;
}
