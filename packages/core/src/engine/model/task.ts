import type { BlockyardError } from "../../errors.js";
import type { Route } from "../../executors/routes.js";
import type { Identity, Work } from "../../protocol/messages.js";
import type { Needs } from "../../resources/types.js";
import type { OnSettled, Prepared } from "../../tasks/types.js";
import type { Claim } from "./claims.js";
import type { LiveAttempt, LiveReservation } from "./grant.js";
import type { Lengths } from "./lengths.js";
import type { ReadyQueue } from "./ready-queue.js";

export interface ClassTraits {
  readonly name: string;
  readonly needs: Needs;
  readonly executor?: string;
  /** Its tasks were cut short by a wall time, and start only where at least this long remains. */
  readonly atLeastMs?: number;
  /** Its tasks may be taking nodes down, so no two such tasks share a node. */
  readonly apart?: boolean;
}

/** Tasks of one name and equal needs. Queues, demand and grants are kept per class, never per task. */
export interface TaskClass extends ClassTraits {
  readonly queue: ReadyQueue;
  readonly lengths: Lengths;
  /** Where its tasks may run, best first. Demand falls on the first. */
  routes: readonly Route[];
  /** Why there is no route. */
  refusal?: BlockyardError;
  /** The engine's `routesVersion` when those two were found. */
  routesVersion: number;
  /** Ready, but not yet submitted. */
  forecast: number;
  /** Grants held, by executor. */
  readonly placed: Map<string, number>;
  grants: number;
  /** The last placement found no room for its next task. */
  blocked: boolean;
  claim?: Claim;
  /** New blocks in a row that turned out unable to hold its tasks. */
  uselessBlocks: number;
}

export interface PreparedTask extends Prepared {
  readonly taskClass: TaskClass;
  readonly priority: number;
}

/**
 * Only a task that waits for `room` is in its class's queue, and so only such tasks are demand for blocks. One that
 * waits for its turn in a `reservation` is in that one's list.
 */
export type WaitCause = "room" | "reservation";

export interface Task {
  /** Also its age: lower is older. */
  readonly id: number;
  readonly prepared: PreparedTask;
  /** The prepared one, until a retry needs more memory or time. */
  taskClass: TaskClass;
  /** Absent for a pending reservation, which waits its turn as a task does. */
  readonly work: Work | undefined;
  readonly identity: Identity | undefined;
  /** The reservation that it runs in, or that it stands for. */
  readonly reservation: LiveReservation | undefined;
  readonly onSettled: OnSettled;
  readonly context: unknown;
  state: "waiting" | "running" | "settled";
  /** Set while it waits. */
  waitsFor: WaitCause | undefined;
  attempt: LiveAttempt | undefined;
  attempts: number;
  /** The attempts that counted against `retries`, and against `maxNodeLosses`. */
  failures: number;
  losses: number;
}

export function isReservation(task: Task): task is Task & { reservation: LiveReservation } {
  return task.work === undefined;
}
