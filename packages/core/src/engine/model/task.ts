import type { BlockyardError } from "../../errors.js";
import type { Route } from "../../executors/routes.js";
import type { Spent } from "../../protocol/checkpoint.js";
import type { Identity, Work } from "../../protocol/messages.js";
import type { Needs } from "../../resources/types.js";
import type { OnSettled, Prepared } from "../../tasks/types.js";
import type { Amounts } from "../../tasks/uses.js";
import type { Claim } from "./claims.js";
import type { LiveAttempt, LiveReservation } from "./grant.js";
import type { Lengths } from "./lengths.js";
import type { ReadyQueue } from "./ready-queue.js";

export interface ClassTraits {
  readonly name: string;
  readonly needs: Needs;
  readonly executor?: string | readonly string[];
  readonly uses?: Amounts;
  /** Its tasks were cut short by a wall time, and start only where at least this long remains. */
  readonly atLeastMs?: number;
  /** Its tasks may be taking nodes down, so no two such tasks share a node. */
  readonly apart?: boolean;
}

/** Tasks of one name and equal needs. Queues, demand and grants are kept per class, never per task. */
export interface TaskClass extends ClassTraits {
  readonly queue: ReadyQueue;
  readonly lengths: Lengths;
  /** Where its tasks may run, best first. Demand falls on the first, and what `overflow` says on the others. */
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
  /** If it has `uses`: how many more tasks the limits allowed at the last placement, and the one that allowed fewest. */
  allowed?: { readonly tasks: number; readonly limit: string };
  /** The part of `uses` that its next task has had to wait for. */
  inLineFor?: Amounts;
  /** If it `overflows`: the ready tasks that fall on each executor after the first. */
  overflow?: Map<string, number>;
}

/** The tasks that need no other to end first. */
export function backlogOf({ queue, forecast }: TaskClass): number {
  return queue.size + Math.max(0, forecast);
}

/** Those of the backlog that lack only room. No others are demand for blocks. */
export function readyOf(taskClass: TaskClass): number {
  return taskClass.uses ? Math.min(taskClass.queue.size, taskClass.allowed?.tasks ?? 0) : backlogOf(taskClass);
}

export function readyOn(taskClass: TaskClass, executor: string): number {
  return taskClass.routes[0]?.executor === executor ? readyOf(taskClass) : (taskClass.overflow?.get(executor) ?? 0);
}

export function overflows({ executor, routes }: TaskClass): boolean {
  return typeof executor === "object" && routes.length > 1;
}

export function waitsForLimit({ allowed }: TaskClass): boolean {
  return allowed?.tasks === 0;
}

export interface PreparedTask extends Prepared {
  readonly taskClass: TaskClass;
  readonly priority: number;
}

/**
 * A task that waits for `room`, on a node and within the limits, is in its class's queue. One that waits for its turn
 * in a `reservation` is in that one's list, and is no demand for blocks.
 */
export type WaitCause = "room" | "reservation";

export interface Task {
  /** Also its age: lower is older. */
  readonly id: number;
  readonly prepared: PreparedTask;
  /** The prepared one, until a retry or `setUses` changes its traits. */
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
  /** Of a task that checkpoints: how often it has carried on here, and what its last manager had on record. */
  restarts: number;
  spent?: Spent;
}

export function isReservation(task: Task): task is Task & { reservation: LiveReservation } {
  return task.work === undefined;
}
