// Makes and releases grants, and keeps the books of the attempts that are sent to them.

import { BlockyardError } from "../errors.js";
import { launchMpi } from "../mpi/launch.js";
import type { Attempt, Lane, Work } from "../protocol/messages.js";
import { coreSharesOf } from "../resources/shares.js";
import { type Slot, WHOLE } from "../resources/types.js";
import { checkpointFor } from "./checkpoints.js";
import { type Claim, changeSpare } from "./model/claims.js";
import type { Grant, LiveAttempt, Manager } from "./model/grant.js";
import type { Task, TaskClass } from "./model/task.js";
import { settleUnrun } from "./queues.js";
import { startWithinMs } from "./send-ahead.js";
import { changed, executorOf, type State, send } from "./state.js";
import { rankTagOf, unwatchRanks, watchRanks } from "./usage.js";

/**
 * Once a Map is in V8's old generation, so is every table that it outgrows, with all that the table held. That garbage
 * comes to 80 bytes a task, and stays until a full collection. A copy is young again.
 */
const RENEW_EVERY = 512;
/** A larger one would take too long to copy so often. */
const MOST_RENEWED = 4096;

export function managersOf(state: State, slots: readonly Slot[]): Manager[] {
  return slots.flatMap((slot) => state.nodes.get(slot.node) ?? []);
}

export function coresOf({ slots }: Grant): number {
  let total = 0;
  for (const slot of slots) total += coreSharesOf(slot);
  return total / WHOLE;
}

/** The slots have been taken from the pool already. `lane` is given where the manager has one running. */
export function makeGrant(
  state: State,
  taskClass: TaskClass | undefined,
  slots: readonly Slot[],
  { claims = [], lane }: { claims?: readonly Claim[]; lane?: Lane } = {},
): Grant {
  const slot = lane?.slot ?? (slots[0] as Slot);
  const manager = state.nodes.get(slot.node) as Manager;
  const { block } = manager;
  const uses = taskClass?.uses ?? lane?.uses;
  const grant: Grant = {
    taskClass,
    slots,
    manager,
    lane: lane ?? { id: ++manager.lastId, slot, mpi: taskClass?.needs.mpi ? true : undefined, ...(uses && { uses }) },
    madeAtMs: state.nowMs,
    claims,
    uses,
    inFlight: 0,
    busySinceMs: state.nowMs,
    priority: Infinity,
    stalled: false,
    released: false,
    reservation: undefined,
  };
  manager.grants.add(grant);
  if (slots.length > 1) for (const other of managersOf(state, slots)) other.grants.add(grant);
  for (const claim of claims) changeSpare(claim, slots, -1);
  if (uses) state.limits.change(uses, 1);
  block.use.grants++;
  if (grant.lane.mpi && !taskClass) block.use.inheritedMpi++;
  if (!block.use.used) {
    block.use.used = true;
    state.unscaled = true;
  }
  if (taskClass) countGrant(taskClass, block.executor, 1);
  return grant;
}

function countGrant(taskClass: TaskClass, executor: string, change: number): void {
  taskClass.grants += change;
  taskClass.placed.set(executor, (taskClass.placed.get(executor) ?? 0) + change);
}

export function releaseGrant(state: State, grant: Grant): void {
  if (grant.released) return;
  const { manager, slots, taskClass, reservation } = grant;
  const { block } = manager;
  grant.released = true;
  // A lost node's name may since have gone to another manager, whose slots these are not.
  const ours = slots.filter((slot) => state.nodes.get(slot.node)?.grants.has(grant));
  manager.grants.delete(grant);
  if (slots.length > 1) for (const other of managersOf(state, ours)) other.grants.delete(grant);
  executorOf(state, block.executor).nodes.release(ours);
  for (const claim of grant.claims) changeSpare(claim, slots, 1);
  if (grant.uses) state.limits.change(grant.uses, -1);
  if (--block.use.grants === 0) block.use.idleSinceMs = state.nowMs;
  if (grant.lane.mpi && !taskClass) block.use.inheritedMpi--;
  if (taskClass) countGrant(taskClass, block.executor, -1);
  if (reservation) {
    state.reservations.delete(reservation);
    const error = new BlockyardError("NODE_LOST", "The node that held the task's reservation is gone. Reserve again");
    for (const task of reservation.waiting.splice(0))
      if (task.state === "waiting") settleUnrun(state, task, "failed", error);
  }
  changed(state);
}

export function addAttempt(state: State, attempt: LiveAttempt): void {
  const { grant } = attempt;
  const { manager } = grant;
  if (attempt.id % RENEW_EVERY === 0 && manager.attempts.size <= MOST_RENEWED) {
    manager.attempts = new Map(manager.attempts);
  }
  manager.attempts.set(attempt.id, attempt);
  if (++grant.inFlight === 2) state.streaming.add(grant);
  if (grant.inFlight > 1) return;
  grant.busySinceMs = state.nowMs;
  grant.taskClass?.lengths.started(state.nowMs);
  state.counts.running++;
  state.granted.change(coresOf(grant), state.nowMs);
}

/** The attempt has ended, come back or been given up. */
export function removeAttempt(state: State, attempt: LiveAttempt): void {
  const { grant } = attempt;
  grant.manager.attempts.delete(attempt.id);
  if (attempt.ranks) unwatchRanks(state, attempt);
  state.touched.add(grant);
  if (--grant.inFlight === 1) state.streaming.delete(grant);
  if (grant.inFlight > 0) return;
  grant.taskClass?.lengths.stopped(grant.busySinceMs);
  grant.stalled = false;
  grant.priority = Infinity;
  state.counts.running--;
  state.granted.change(-coresOf(grant), state.nowMs);
}

/** One attempt has ended, so the next at that slot has begun. */
export function nextBegan(state: State, grant: Grant): void {
  if (grant.inFlight > 0 && grant.busySinceMs !== state.nowMs) setBusySince(grant, state.nowMs);
}

export function setBusySince(grant: Grant, atMs: number): void {
  grant.taskClass?.lengths.stopped(grant.busySinceMs);
  grant.busySinceMs = atMs;
  grant.taskClass?.lengths.started(atMs);
}

/** Sends the tasks, which have left their queue, to the grant's worker. */
export function dispatch(state: State, grant: Grant, tasks: readonly Task[]): void {
  const { manager, lane } = grant;
  const attempts = tasks.map((task): Attempt => {
    const { identity, taskClass } = task;
    const attempt: LiveAttempt = { id: ++manager.lastId, grant, identity, task, stopping: undefined };
    addAttempt(state, attempt);
    task.state = "running";
    task.waitsFor = undefined;
    task.attempt = attempt;
    grant.priority = Math.min(grant.priority, task.prepared.priority);
    const work = lane.mpi ? launched(state, attempt, task) : (task.work as Work);
    const sent = { id: attempt.id, name: taskClass.name, number: ++task.attempts, work };
    const timeoutMs = taskClass.needs.walltimeMs;
    const checkpoint = checkpointFor(state, task, manager);
    if (lane.mpi) return { ...sent, timeoutMs, identity, checkpoint, ranks: watchRanks(state, attempt) };
    if (checkpoint) return { ...sent, timeoutMs, identity, checkpoint };
    return identity === undefined && timeoutMs === undefined ? sent : { ...sent, timeoutMs, identity };
  });
  send(state, manager, { type: "run", lane, attempts, startWithinMs: startWithinMs(manager.roundTripMs) });
}

/** The command, wrapped in the launch line for its ranks. */
function launched(state: State, attempt: LiveAttempt, task: Task): Work {
  const { slots, manager, taskClass } = attempt.grant;
  const work = task.work as Work;
  if (work.kind === "call") return work;
  const { surroundings } = work;
  const command = work.kind === "command" ? work : { command: [], init: work.interpreter.init, surroundings };
  const launch = launchMpi(command, {
    ranks: slots.map((slot) => ({ node: (state.nodes.get(slot.node) as Manager).spec, slot })),
    manual: (task.prepared.options.needs.mpi ?? taskClass?.needs.mpi)?.manual ?? false,
    options: executorOf(state, manager.block.executor).policy.mpi,
    tag: rankTagOf(attempt),
    checkpoints: task.taskClass.needs.checkpoint !== undefined,
    scheduler: manager.scheduler,
    schedulers: executorOf(state, manager.block.executor).policy.schedulers,
  });
  return work.kind === "command"
    ? { ...launch, kind: "command" }
    : { ...work, launch: { work: launch, ranks: slots.length } };
}

/** Asks for the attempts that were sent ahead. They move only once the manager has handed them back. */
export function recall(state: State, grant: Grant): void {
  if (grant.stalled || grant.inFlight < 2) return;
  grant.stalled = true;
  send(state, grant.manager, { type: "recall", lane: grant.lane.id });
}

/** The attempt stays on the books until its manager says that it has ended. */
export function stopAttempt(state: State, attempt: LiveAttempt, reason: BlockyardError): void {
  attempt.stopping ??= reason;
  send(state, attempt.grant.manager, { type: "cancel", attempts: [attempt.id] });
}
