import { nameOf } from "../../blocks/block.js";
import { WALLTIME_ENDING } from "../../blocks/ending.js";
import { BlockyardError } from "../../errors.js";
import type { Manager } from "../../placement/grant.js";
import { stop } from "./adoption.js";
import { releaseGrant } from "./grants.js";
import { recall } from "./place.js";
import { ended } from "./results.js";
import { changed, notify, type Pool, poolOf, type State } from "./state.js";

/** It gets nothing new, and hands back what it has not started. */
export function closeManager(state: State, manager: Manager): void {
  if (manager.closed) return;
  manager.closed = true;
  poolOf(state, manager.block.executor).nodes.close(manager.spec.name);
  for (const grant of manager.grants) {
    recall(state, grant);
    state.touched.add(grant);
  }
  changed(state);
}

export function setAside(state: State, { block, spec }: Manager, why: string): void {
  notify(state, block.executor, `Node ${spec.hostname} is set aside for half an hour: ${why}`);
  for (const other of state.managers.values()) if (other.spec.hostname === spec.hostname) closeManager(state, other);
}

/** The socket has closed. A live manager dials again at once, so it is given less time than a silent one has had. */
export function onAway(state: State, manager: Manager, silent: boolean): void {
  const { fleet } = poolOf(state, manager.block.executor);
  manager.up = false;
  manager.lostAtMs = state.nowMs + (silent || manager.leaving ? 0 : state.options.heartbeatTimeoutMs / 4);
  state.away.add(manager);
  fleet.clock.hurry(state.nowMs);
  changed(state);
}

/** Gives a manager up. Its tasks may run again, and whatever it still runs is stopped if it returns. */
export function loseManager(state: State, manager: Manager, why: string): void {
  const { block, spec } = manager;
  const pool = poolOf(state, block.executor);
  const message = `node ${spec.hostname} of ${nameOf(block)} was lost: ${why}`;
  manager.up = false;
  manager.closed = true;
  for (const running of [...manager.attempts.values()].reverse()) {
    const ms = state.nowMs - running.grant.busySinceMs;
    ended(state, running, { attempt: running.id, ms, failure: { code: "NODE_LOST", message } });
  }
  for (const grant of [...manager.grants]) {
    if (grant.inFlight === 0) releaseGrant(state, grant);
    else {
      const ranks = [...grant.manager.attempts.values()].filter((running) => running.grant === grant);
      for (const running of ranks) stop(state, running, new BlockyardError("NODE_LOST", message));
    }
  }
  pool.nodes.remove(spec.name);
  state.nodes.delete(spec.name);
  state.managers.delete(manager.id);
  state.away.delete(manager);
  block.managers.delete(manager);
  changed(state);
}

/** Gives up the managers that have stayed away too long, and says when the next will have. */
export function loseOverdue(state: State): number {
  let nextMs = Infinity;
  for (const manager of state.away) {
    const { block, spec, leaving } = manager;
    const { hostDown, suspects, fleet, policy } = poolOf(state, block.executor);
    // What is behind a broken link is unknown, not dead; and a job that is gone is about to be inspected.
    if (hostDown !== undefined || block.job.type === "gone") continue;
    if (manager.lostAtMs > state.nowMs) {
      nextMs = Math.min(nextMs, manager.lostAtMs);
      continue;
    }
    const expired = leaving === "walltime" || state.nowMs >= manager.deadlineMs;
    const reason = leaving ? "its job was told to stop, as by a cancel or preemption" : "its manager stopped answering";
    loseManager(state, manager, expired ? WALLTIME_ENDING.reason : reason);
    if (block.managers.size === 0)
      fleet.release(block, expired ? WALLTIME_ENDING : { end: "lost", reason }, state.nowMs);
    else if (!expired && !leaving)
      notify(state, policy.name, `Lost node ${spec.hostname} of ${nameOf(block)}: ${reason}`);
    if (!expired && !leaving) suspect(state, manager, suspects);
  }
  return nextMs;
}

export function suspect(state: State, manager: Manager, suspects: Pool["suspects"]): void {
  if (suspects.managerLost(manager.spec.hostname, state.nowMs)) setAside(state, manager, "its managers keep dying");
}
