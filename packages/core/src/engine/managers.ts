// The ways in which a manager stops being of use: it is closed, goes away, or is given up.

import { BlockyardError } from "../errors.js";
import { suspectNode } from "./bad-nodes.js";
import { SIGNALLED_ENDING, SILENT_ENDING, WALLTIME_ENDING } from "./blocks/ending.js";
import { recall, releaseGrant, stopAttempt } from "./grants.js";
import { type Block, type Ending, nameOf } from "./model/block.js";
import type { Manager } from "./model/grant.js";
import { ended } from "./results.js";
import { changed, executorOf, notify, type State } from "./state.js";

/** While the scheduler cannot say whether a job is suspended, its silent managers get this many more timeouts. */
const TIMEOUTS_WITHOUT_SCHEDULER = 10;

/** It gets nothing new, and hands back what it has not started. */
export function closeManager(state: State, manager: Manager): void {
  if (manager.closed) return;
  manager.closed = true;
  executorOf(state, manager.block.executor).nodes.close(manager.spec.name);
  for (const grant of manager.grants) {
    recall(state, grant);
    state.touched.add(grant);
  }
  changed(state);
}

/** It takes nothing new, and is released once it is empty. */
export function drainBlock(state: State, block: Block): void {
  block.use.draining = true;
  for (const manager of block.use.managers) closeManager(state, manager);
}

/** The socket has closed. A live manager dials again at once, so it is given less time than a silent one has had. */
export function onAway(state: State, manager: Manager, silent: boolean): void {
  const { tracker } = executorOf(state, manager.block.executor);
  manager.up = false;
  manager.silent = silent;
  manager.lostAtMs = state.nowMs + (silent || manager.leaving ? 0 : state.options.heartbeatTimeoutMs / 4);
  state.away.add(manager);
  tracker.clock.hurry(state.nowMs);
  changed(state);
}

/** Gives a manager up. Its tasks may run again, and whatever it still runs is stopped if it returns. */
export function loseManager(state: State, manager: Manager, why: string): void {
  const { block, spec } = manager;
  const executor = executorOf(state, block.executor);
  const message = `node ${spec.hostname} of ${nameOf(block)} was lost: ${why}`;
  manager.up = false;
  manager.closed = true;
  // Out of sight is not stopped, so what its tasks use stays held until it returns or its job ends.
  for (const { uses, inFlight } of manager.grants)
    if (uses && inFlight > 0)
      state.limits.addUnseen({ type: "lost", block, manager: manager.id, uses, sinceMs: state.nowMs });
  for (const attempt of [...manager.attempts.values()].reverse()) {
    // Those behind the first at a slot were sent ahead, and never began.
    const ms = attempt.grant.inFlight > 1 ? 0 : state.nowMs - attempt.grant.busySinceMs;
    ended(state, attempt, { attempt: attempt.id, ms, failure: { code: "NODE_LOST", message } });
  }
  // What is still in flight is an MPI task that another manager runs, with ranks on this node.
  for (const grant of [...manager.grants]) {
    if (grant.inFlight === 0) releaseGrant(state, grant);
    else {
      const attempts = [...grant.manager.attempts.values()].filter((attempt) => attempt.grant === grant);
      for (const attempt of attempts) stopAttempt(state, attempt, new BlockyardError("NODE_LOST", message));
    }
  }
  executor.nodes.remove(spec.name);
  state.nodes.delete(spec.name);
  state.managers.delete(manager.id);
  state.away.delete(manager);
  state.suspected.delete(manager);
  block.use.managers.delete(manager);
  changed(state);
}

function endingFor({ leaving, deadlineMs }: Manager, nowMs: number): Ending {
  if (leaving === "walltime" || nowMs >= deadlineMs) return WALLTIME_ENDING;
  return leaving ? SIGNALLED_ENDING : SILENT_ENDING;
}

function giveUp(state: State, manager: Manager): void {
  const { block, spec } = manager;
  const ending = endingFor(manager, state.nowMs);
  loseManager(state, manager, ending.reason);
  if (block.use.managers.size === 0) executorOf(state, block.executor).tracker.release(block, ending, state.nowMs);
  if (ending !== SILENT_ENDING) return;
  if (block.use.managers.size > 0) {
    notify(state, block.executor, `Lost node ${spec.hostname} of ${nameOf(block)}: ${ending.reason}`);
  }
  suspectNode(state, manager);
}

/**
 * When to stop waiting for a block's manager that is due by `dueAtMs`. The scheduler is asked first, since a suspended
 * job is as silent as a dead node.
 */
export function giveUpAtMs(state: State, block: Block, dueAtMs: number, silent: boolean = true): number {
  const { tracker, hostDown } = executorOf(state, block.executor);
  // What is behind a broken link is unknown, not dead; and a job that is gone is about to be inspected.
  if (hostDown !== undefined || block.state.type === "gone" || block.state.type === "suspended") return Infinity;
  if (dueAtMs > state.nowMs) return dueAtMs;
  if (tracker.clock.isFailing)
    return dueAtMs + (silent ? TIMEOUTS_WITHOUT_SCHEDULER * state.options.heartbeatTimeoutMs : 0);
  if (tracker.polledAtMs >= dueAtMs) return dueAtMs;
  tracker.clock.hurry(state.nowMs);
  return dueAtMs + tracker.clock.intervalMs + state.options.heartbeatTimeoutMs;
}

/** Gives up the managers that have stayed away too long, and says when the next will have. */
export function loseOverdue(state: State): number {
  let nextMs = Infinity;
  for (const manager of state.away) {
    const { block, lostAtMs, leaving } = manager;
    const reachable = executorOf(state, block.executor).hostDown === undefined;
    const hasLeft = leaving !== undefined && reachable && block.state.type !== "gone";
    const dueAtMs = hasLeft ? lostAtMs : giveUpAtMs(state, block, lostAtMs, manager.silent);
    if (dueAtMs > state.nowMs) nextMs = Math.min(nextMs, dueAtMs);
    else giveUp(state, manager);
  }
  return nextMs;
}
