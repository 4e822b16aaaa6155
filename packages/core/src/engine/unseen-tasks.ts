// A share that a silent node may hold is free only once its job has ended, so a job that would go on is ended sooner.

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
      if (!isLive(block) || block.use.managers.size === 0) continue;
      const problem = `Tasks wait for limit ${allowed.limit}, as a node of ${nameOf(block)} does not answer and may still be using it`;
      const remedy = "They go on when that job ends. To go on now, cancel the job, whose tasks then run again";
      notify(state, block.executor, `${problem}. ${remedy}`);
      const { tracker, policy } = executorOf(state, block.executor);
      // Where no other block is to be had, this one is let go only when it is idle.
      if (tracker.halted || policy.layout.lastBlock || block.use.draining) continue;
      if (state.nowMs < sinceMs + PATIENCE_MS) continue;
      notify(state, block.executor, `Replacing ${nameOf(block)} once its tasks have ended, as it has lost nodes`);
      drainBlock(state, block);
    }
  }
}
