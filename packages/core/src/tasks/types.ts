import type { BlockyardError } from "../errors.js";
import type { Failure, Identity, Output } from "../protocol/messages.js";
import type { Payload } from "../protocol/payload.js";
import type { TaskStamps } from "../protocol/stamps.js";
import type { LiveUsage, Usage } from "../protocol/usage.js";
import type { Needs, Slot } from "../resources/types.js";
import type { Amounts } from "./uses.js";

/** What many tasks have in common. */
export interface TaskOptions {
  /** Tasks of one name are taken to be of similar length. They see it as `BLOCKYARD_TASK`. */
  readonly name: string;
  readonly needs: Needs;
  /** A list overflows in its order. */
  readonly executor?: string | readonly string[];
  /** What each task holds of the run's limits while it runs. */
  readonly uses?: Amounts;
  /** Higher runs first. Default 0. */
  readonly priority?: number;
  /** Default 0. */
  readonly retries?: number;
  /** Default 3. */
  readonly maxNodeLosses?: number;
}

/** What an attempt held beside its cores, over all its processes. */
export interface Held {
  /** 0 where none was asked for. */
  readonly memoryMb: number;
  /** Of an MPI task. */
  readonly processes?: number;
  readonly threadsPerCore: number;
}

/** How a task ended. Where it ran, and for how long, are those of its last attempt. */
export interface Settled {
  readonly state: "succeeded" | "failed" | "cancelled";
  readonly value?: Payload;
  readonly output?: Output;
  readonly stamps?: TaskStamps;
  readonly usage?: Usage;
  /** Present where there is a peak of memory to compare it with. */
  readonly held?: Held;
  /** Present unless it succeeded. */
  readonly error?: BlockyardError;
  readonly attempts: number;
  readonly ms: number;
  /** The cores that it held. */
  readonly cores: number;
  readonly executor?: string;
  readonly block?: string;
  readonly node?: string;
}

/** An attempt that failed or was lost, after which its task waits for another. */
export interface RetriedAttempt extends Partial<Pick<Settled, "cores" | "block" | "node" | "usage">> {
  readonly key: string;
  readonly name: string;
  readonly ms: number;
  readonly failure: Failure;
}

/** Checked `TaskOptions`, which many tasks can share. */
export interface Prepared {
  readonly options: TaskOptions;
}

export interface TaskHandle {
  readonly id: number;
  readonly prepared: Prepared;
  readonly identity: Identity | undefined;
  /** Whatever was submitted with it, so that a million tasks can share one `OnSettled`. */
  readonly context: unknown;
}

export type OnSettled = (settled: Settled, task: TaskHandle) => void;

/** Where a task is running, and since when. */
export interface RunningAttempt {
  /** Counts from 1. */
  readonly attempt: number;
  readonly executor: string;
  readonly block: string;
  /** Of its first rank. */
  readonly node: string;
  readonly startedAtMs: number;
  /** Over all its ranks. */
  readonly cores: number;
  readonly slots: readonly Slot[];
}

export interface UnsettledTask {
  readonly task: TaskHandle;
  readonly state: "waiting" | "running";
  /** As last reported, if it is running. */
  readonly usage?: LiveUsage;
  /** Why it waits. */
  readonly reason?: string;
  readonly running?: RunningAttempt;
}
