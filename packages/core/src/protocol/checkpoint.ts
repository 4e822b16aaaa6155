// A task that saves its state when warned, and carries on in a later attempt.

import type { Checkpoint } from "../resources/types.js";
import { formatDuration, plural } from "../units.js";

/** Names a folder of the task's own, which is kept from one attempt to the next. */
export const CHECKPOINT_VARIABLE = "BLOCKYARD_CHECKPOINT_DIR";
/** Set for an MPI launcher, which is not signalled while its ranks are. */
export const LAUNCHER_VARIABLE = "BLOCKYARD_LAUNCHING";

const DEFAULT_BEFORE_MS = 5 * 60_000;

/** What an attempt is sent with. Its `timeoutMs` is then the total over all of the task's attempts. */
export interface AttemptCheckpoint extends Required<Checkpoint> {
  readonly run: string;
  /** The same for all the attempts that one coordinator makes at the task. */
  readonly submission: string;
}

/** What the user has said of a task that may have state from an earlier run. */
export interface Asked {
  /** It is to start anew, once for each value of this. */
  readonly rerun?: string;
  /** It is to carry on with its inputs as they are now. */
  readonly accept?: boolean;
}

/** What counts against a task's bounds. Managers keep it on disk, since attempts also end while no coordinator looks. */
export interface Spent {
  /** Attempts that were stopped unfinished. */
  readonly stops: number;
  readonly ms: number;
}

export interface CheckpointEnd extends Spent {
  /** `restart`: it was stopped unfinished, and may carry on. `give-up`: it has reached a bound. */
  readonly next?: "restart" | "give-up";
}

/** How long before its manager's deadline a task is warned, in a block that lasts `lifeMs`. */
export function beforeMsOf({ beforeMs }: Checkpoint, lifeMs: number): number {
  return beforeMs ?? Math.min(DEFAULT_BEFORE_MS, lifeMs / 10);
}

/** Why a task that is unfinished may not carry on, if it may not. */
export function boundReached(spent: Spent, maxRestarts: number, walltimeMs: number = Infinity): string | undefined {
  const remedy = "The next run carries it on with a new allowance, if it has a key or is in a run file";
  if (spent.ms >= walltimeMs) {
    return `It is unfinished after its walltime of ${formatDuration(walltimeMs)}, which is the total over all its attempts. ${remedy}`;
  }
  if (spent.stops <= maxRestarts) return undefined;
  return `It is unfinished after ${plural(maxRestarts, "restart")} and ${formatDuration(spent.ms)}. If it is making progress, raise max_restarts in its checkpoint. ${remedy}`;
}
