// Takes over the attempts and results that an earlier coordinator of the run left behind.

import { BlockyardError } from "../errors.js";
import type { Hello, Identity, Result } from "../protocol/messages.js";
import { settledAs } from "../tasks/settled.js";
import type { Settled } from "../tasks/types.js";
import { addAttempt, makeGrant, stopAttempt } from "./grants.js";
import { holdAtLeast } from "./limits.js";
import type { Block } from "./model/block.js";
import type { LiveAttempt, Manager } from "./model/grant.js";
import type { Task } from "./model/task.js";
import { settle } from "./queues.js";
import { changed, executorOf, type State } from "./state.js";
import { wholeUsage } from "./usage.js";

function abandon(state: State, attempt: LiveAttempt): void {
  stopAttempt(state, attempt, new BlockyardError("CANCELLED", "The attempt was given up"));
}

function attach(state: State, task: Task, attempt: LiveAttempt): void {
  if (task.taskClass.uses) holdAtLeast(state, attempt.grant, task.taskClass.uses);
  if (task.waitsFor === "room") task.taskClass.queue.remove(task);
  task.state = "running";
  task.attempt = attempt;
  task.attempts++;
  attempt.task = task;
}

/** The task that waits with this identity, if it was submitted before its earlier attempt was heard of. */
function waitingFor(state: State, { key, fingerprint }: Identity): Task | undefined {
  const task = state.inheritance.tasks.get(key);
  return task?.waitsFor === "room" && task.identity?.fingerprint === fingerprint ? task : undefined;
}

/** Gives a newly submitted task what an earlier coordinator started for it. False if it has to run. */
export function inherit(state: State, task: Task, { key, fingerprint }: Identity): boolean {
  const { awaited, tasks, attempts, successes } = state.inheritance;
  if (awaited.size > 0) tasks.set(key, task);
  const success = successes.get(key);
  const attempt = attempts.get(key);
  successes.delete(key);
  attempts.delete(key);
  if (attempt?.identity?.fingerprint === fingerprint) {
    attach(state, task, attempt);
    return true;
  }
  if (attempt) abandon(state, attempt);
  if (success?.fingerprint !== fingerprint) return false;
  settle(state, task, success.settled);
  return true;
}

/** An inherited attempt is over. A success goes on record now, and to its task whenever that is submitted. */
export function recover(state: State, identity: Identity, success: Settled | undefined): void {
  state.inheritance.attempts.delete(identity.key);
  if (!success) return;
  const task = waitingFor(state, identity);
  if (task) return settle(state, task, success);
  state.inheritance.successes.set(identity.key, { fingerprint: identity.fingerprint, settled: success });
  state.effects.push({ type: "settled", identity, settled: success });
}

/** Results that come with their identity, from a hello or from a file that a manager left. */
export function recoverResults(
  state: State,
  results: readonly Result[],
  where: Pick<Settled, "executor" | "block" | "node">,
): void {
  for (const { identity, failure, value, output, stamps, ms, usage } of results) {
    if (!identity || failure) continue;
    recover(
      state,
      identity,
      settledAs("succeeded", 1, { value, output, stamps, ms, usage: wholeUsage(usage), ...where }),
    );
  }
}

/** Joins the attempt to its task, now or when that is submitted. If the task has changed or gone, the attempt is stopped. */
function adopt(state: State, attempt: LiveAttempt, identity: Identity): void {
  const task = waitingFor(state, identity);
  const isGone = state.options.isWanted?.(identity.key) === false;
  if (task) attach(state, task, attempt);
  else if (state.inheritance.tasks.has(identity.key) || isGone) abandon(state, attempt);
  else state.inheritance.attempts.set(identity.key, attempt);
}

/**
 * Accounts for what a manager that is new to this coordinator is already running. While its block is awaited, that
 * is adopted. Later, its tasks may be running elsewhere, so it is stopped; the slots stay taken until it has.
 */
export function adoptLanes(state: State, manager: Manager, hello: Hello): void {
  const { block, spec } = manager;
  const wanted = state.inheritance.awaited.has(block);
  for (const { attempts, ...lane } of hello.lanes) {
    if (attempts.length === 0) continue;
    const slot = { ...lane.slot, node: spec.name };
    const taken = executorOf(state, block.executor).nodes.takeExact([slot]);
    const grant = makeGrant(state, undefined, taken ? [slot] : [], { lane: { ...lane, slot } });
    for (const { id, identity } of attempts) {
      const attempt: LiveAttempt = { id, grant, identity, task: undefined };
      addAttempt(state, attempt);
      if (identity && wanted) adopt(state, attempt, identity);
      else abandon(state, attempt);
    }
  }
  state.limits.onReported(block, manager.id);
  if (wanted) recoverResults(state, hello.results, { executor: block.executor, block: block.id, node: spec.hostname });
}

export function stopAwaiting(state: State, block: Block): void {
  const { awaited, tasks } = state.inheritance;
  if (!awaited.delete(block)) return;
  if (awaited.size === 0) tasks.clear();
  changed(state);
}
