// A share that a lost node may hold is free only once its job has ended, so a job that would go on is ended sooner.

import { drainBlock } from "./managers.js";
import { isLive, nameOf } from "./model/block.js";
import { executorOf, notify, type State } from "./state.js";

/** A manager that has been given up may yet come back. */
const PATIENCE_MS = 3 * 60_000;

export function drainForShares(state: State): void {
  if (state.limits.unseen.length === 0) return;
  for (const { allowed, queue } of state.active) {
    if (!allowed || queue.size <= allowed.tasks) continue;
    for (const { block, sinceMs } of state.limits.unseenOf(allowed.limit)) {
      const { tracker, policy } = executorOf(state, block.executor);
      // Where no other block is to be had, this one is let go only when it is idle.
      if (tracker.halted || policy.layout.lastBlock || state.nowMs < sinceMs + PATIENCE_MS) continue;
      if (!isLive(block) || block.use.draining || block.use.managers.size === 0) continue;
      const why = `as a node that it has lost may still hold some of limit ${allowed.limit}`;
      notify(state, block.executor, `Replacing ${nameOf(block)} once its tasks have ended, ${why}`);
      drainBlock(state, block);
    }
  }
}
