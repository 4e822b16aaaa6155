// What follows from an attempt's end: its task settles, or runs again.

import { BlockyardError } from "../errors.js";
import { blockLifeMs } from "../executors/routes.js";
import type { Failure, Result } from "../protocol/messages.js";
import { EncodedCause } from "../protocol/thrown.js";
import { type LastAttempt, settledAs } from "../tasks/settled.js";
import { recover } from "./adoption.js";
import { afterFailure } from "./after-failure.js";
import { onTaskFailed, onTaskSucceeded } from "./bad-nodes.js";
import { nearItsState } from "./checkpoints.js";
import { classOf } from "./classes.js";
import { coresOf, managersOf, nextBegan, removeAttempt } from "./grants.js";
import type { Grant, LiveAttempt, Manager } from "./model/grant.js";
import type { ClassTraits, Task } from "./model/task.js";
import { enqueue, settle, settleUnrun } from "./queues.js";
import { changed, executorOf, type State } from "./state.js";
import { heldBy, wholeUsage } from "./usage.js";

function lastAttempt(attempt: LiveAttempt, { value, output, stamps, ms, usage: own }: Result): LastAttempt {
  const { grant } = attempt;
  const usage = wholeUsage(own, attempt);
  // Of an MPI task that an earlier coordinator launched, only the first slot is known.
  const held = usage?.peakMemoryMb !== undefined && (attempt.ranks || !grant.lane.mpi) ? heldBy(grant) : undefined;
  const { block, spec } = grant.manager;
  const cores = coresOf(grant);
  return {
    value,
    output,
    stamps,
    usage,
    held,
    ms,
    cores,
    executor: block.executor,
    block: block.id,
    node: spec.hostname,
  };
}

function errorOf({ manager: { block, spec } }: Grant, result: Result, failure: Failure, task: Task): BlockyardError {
  const message = `Task ${task.taskClass.name} failed on ${spec.hostname}: ${failure.message}`;
  return new BlockyardError(failure.code, message, {
    ...result.output,
    executor: block.executor,
    block: block.id,
    jobId: block.jobIds[0],
    node: spec.hostname,
    attempts: task.attempts,
    cause: failure.thrown === undefined ? undefined : new EncodedCause(failure.thrown, failure.stack),
  });
}

/** A launcher fails in its own way when one of its nodes goes, and that is no fault of the task. */
function causeOf(state: State, { grant, stopping }: LiveAttempt, failure: Failure): Failure {
  if (stopping?.code === "NODE_LOST") return { code: "NODE_LOST", message: stopping.message };
  const gone = grant.slots.length > 1 && managersOf(state, grant.slots).find((other) => !other.up || other.leaving);
  return gone ? { code: "NODE_LOST", message: `node ${gone.spec.hostname} went away` } : failure;
}

/** Over the executors that the task fits. A hint may promise more than any node turns out to have. */
function largestMemoryMb(state: State, { taskClass }: Task, ranOn: string): number {
  const executors = [ranOn, ...taskClass.routes.map(({ executor }) => executor)].map((name) => executorOf(state, name));
  return Math.max(...executors.map(({ measured, size }) => (measured ?? size).largest.memoryMb ?? 0));
}

/** Unless no executor would take it then. */
function reclass(state: State, task: Task, traits: Partial<ClassTraits>): void {
  const next = classOf(state, { ...task.taskClass, ...traits });
  if (!next.refusal) task.taskClass = next;
}

function failed(state: State, attempt: LiveAttempt, task: Task, result: Result, failure: Failure): void {
  const { grant } = attempt;
  const { manager } = grant;
  const { policy } = executorOf(state, manager.block.executor);
  const expired =
    state.nowMs >= manager.deadlineMs || managersOf(state, grant.slots).some((other) => other.leaving === "walltime");
  const lifeMs = policy.layout.walltimeMs === undefined ? manager.lifeMs : blockLifeMs(policy.layout.walltimeMs);
  const onBadNode =
    failure.code !== "NODE_LOST" && !result.checkpoint?.next && onTaskFailed(state, manager, task, result.ms);
  const outcome = afterFailure(task, {
    onBadNode,
    next: result.checkpoint?.next,
    lastBlock: policy.layout.lastBlock,
    failure,
    ms: result.ms,
    memoryMb: grant.lane.slot.memoryMb,
    largestMemoryMb: largestMemoryMb(state, task, policy.name),
    warned: manager.leaving !== undefined,
    blockLifeMs: failure.code === "NODE_LOST" && expired ? lifeMs : undefined,
  });

  if (outcome.type === "fail") {
    const error = errorOf(grant, result, outcome.failure, task);
    return settle(state, task, settledAs("failed", task.attempts, lastAttempt(attempt, result), error));
  }
  if (task.identity && result.ms > 0) {
    const { key } = task.identity;
    const { name } = task.taskClass;
    state.effects.push({ type: "retried", attempt: { ...lastAttempt(attempt, result), key, name, failure } });
  }
  task.spent = result.checkpoint ?? task.spent;
  if (outcome.charge) task[outcome.charge]++;
  if (outcome.traits) reclass(state, task, outcome.traits);
  const executor = result.ms > 0 && nearItsState(state, task.taskClass, policy.name);
  if (executor) reclass(state, task, { executor });
  enqueue(state, task);
}

/** An attempt has ended, with a result from its manager or with one made up for its loss. */
export function ended(state: State, attempt: LiveAttempt, result: Result): void {
  const { grant, task, stopping, identity } = attempt;
  const { manager } = grant;
  const { failure } = result;
  removeAttempt(state, attempt);
  changed(state);
  if (!task) {
    if (identity && !stopping)
      recover(state, identity, failure ? undefined : settledAs("succeeded", 1, lastAttempt(attempt, result)));
  } else if (!failure) {
    task.taskClass.lengths.add(result.ms);
    settle(state, task, settledAs("succeeded", task.attempts, lastAttempt(attempt, result)));
  } else if (stopping && stopping.code !== "NODE_LOST") {
    settle(state, task, settledAs("cancelled", task.attempts, lastAttempt(attempt, result), stopping));
  } else failed(state, attempt, task, result, result.checkpoint?.next ? failure : causeOf(state, attempt, failure));

  // A block that has taken a task from one checkpoint to the next has done its work.
  if (failure?.code === "NODE_LOST" && !result.checkpoint?.next) return;
  if (!failure) onTaskSucceeded(state, manager, result.ms);
  if (!manager.block.proven) executorOf(state, manager.block.executor).tracker.prove(manager.block);
}

/** An attempt never started, so it does not count. */
export function returned(state: State, attempt: LiveAttempt): void {
  const { grant, task, stopping, identity } = attempt;
  grant.stalled = true;
  removeAttempt(state, attempt);
  changed(state);
  if (!task) {
    if (identity && !stopping) recover(state, identity, undefined);
    return;
  }
  task.attempts--;
  if (stopping && stopping.code !== "NODE_LOST") settleUnrun(state, task, "cancelled", stopping);
  else enqueue(state, task);
}

/** Attempts that the manager does not have on record were answered before, or given up. */
export function onResults(state: State, manager: Manager, results: readonly Result[], back: readonly number[]): void {
  for (const result of results) {
    const attempt = manager.attempts.get(result.attempt);
    if (!attempt) continue;
    const { grant } = attempt;
    // Only a grant's first attempt, sent alone, shows the way there and back.
    if (grant.inFlight === 1 && grant.madeAtMs === grant.busySinceMs && grant.taskClass) {
      manager.roundTripMs = Math.min(manager.roundTripMs, Math.max(0, state.nowMs - grant.madeAtMs - result.ms));
    }
    ended(state, attempt, result);
    nextBegan(state, grant);
  }
  // Youngest first, so that each goes straight to the front of its queue.
  for (const id of back.toSorted((a, b) => b - a)) {
    const attempt = manager.attempts.get(id);
    if (attempt) returned(state, attempt);
  }
}
