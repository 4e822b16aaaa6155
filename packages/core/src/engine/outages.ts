// Times when the coordinator could not hear its managers, which must not be held against them.

import type { BlockyardError } from "../errors.js";
import { stopAwaiting } from "./adoption.js";
import { setBusySince } from "./grants.js";
import { loseManager } from "./managers.js";
import { type Block, nameOf } from "./model/block.js";
import { reroute } from "./queues.js";
import { changed, type ExecutorState, notify, type State } from "./state.js";

/** One that is no longer waited for, or is being inspected, stays so. */
function awaitUntil({ inheritance: { awaited } }: State, block: Block, untilMs: number): void {
  if (Number.isFinite(awaited.get(block))) awaited.set(block, untilMs);
}

/** Whoever is being waited for gets a whole heartbeat timeout from now. */
export function restartWaits(state: State): void {
  const untilMs = state.nowMs + state.options.heartbeatTimeoutMs;
  for (const manager of state.away) manager.lostAtMs = untilMs;
  for (const block of state.inheritance.awaited.keys()) awaitUntil(state, block, untilMs);
  for (const { tracker } of state.executors.values()) {
    for (const block of tracker.blocks.values()) {
      if (block.state.type === "running") tracker.waitForManagers(block, Math.max(block.state.connectByMs, untilMs));
    }
  }
}

/** Its wall time and its tasks' clocks stand still. Its managers say exactly how long they have when they are back. */
export function onSuspended(state: State, block: Block, forMs: number): void {
  notify(state, block.executor, `The scheduler has suspended ${nameOf(block)}. Its tasks wait until it is resumed`);
  for (const manager of block.use.managers) {
    manager.deadlineMs += forMs;
    for (const grant of manager.grants) {
      if (grant.manager !== manager || grant.inFlight === 0) continue;
      setBusySince(grant, Math.min(state.nowMs, grant.busySinceMs + forMs));
    }
  }
}

export function onResumed(state: State, block: Block): void {
  const untilMs = state.nowMs + state.options.heartbeatTimeoutMs;
  awaitUntil(state, block, untilMs);
  for (const manager of block.use.managers) {
    if (!manager.up) manager.lostAtMs = untilMs;
    for (const grant of manager.grants) state.touched.add(grant);
  }
  changed(state);
}

export function onHostUp(state: State, executor: ExecutorState): void {
  executor.hostDown = undefined;
  executor.tracker.clock.reset(state.nowMs);
  restartWaits(state);
}

/** Its jobs are out of reach, and stay on record as they are for a later coordinator to take back. */
export function onHostFailed(state: State, executor: ExecutorState, error: BlockyardError): void {
  executor.hostDown = error.message;
  executor.stopped = error;
  executor.tracker.halt(error, state.nowMs);
  reroute(state);
  for (const block of executor.tracker.blocks.values()) {
    stopAwaiting(state, block);
    for (const manager of [...block.use.managers]) loseManager(state, manager, error.message);
  }
}
