// Holds failures against nodes, and keeps work off those that are suspected until they come back.
import { BlockyardError } from "../errors.js";
import type { Probe } from "../resources/probe.js";
import { recall } from "./grants.js";
import type { Manager } from "./model/grant.js";
import type { Task } from "./model/task.js";
import { changed, notify, type Pool, poolOf, type State } from "./state.js";

export function updateStanding(state: State, manager: Manager): void {
  const standing = poolOf(state, manager.block.executor).suspects.standingOf(manager.spec.hostname, state.nowMs);
  if (standing === manager.standing) return;
  manager.standing = standing;
  if (standing) state.suspected.add(manager);
  else state.suspected.delete(manager);
  for (const grant of manager.grants) {
    if (standing) recall(state, grant);
    state.touched.add(grant);
  }
  changed(state);
}

function managersIn({ fleet }: Pool): Manager[] {
  return [...fleet.blocks.values()].flatMap((block) => [...block.use.managers]);
}

function isAlone({ fleet }: Pool, host: string): boolean {
  for (const { use } of fleet.blocks.values()) {
    for (const { standing, spec } of use.managers) if (standing === undefined && spec.hostname !== host) return false;
  }
  return true;
}

function tellSetAside(state: State, { policy }: Pool, host: string, why: string): void {
  notify(state, policy.name, `Node ${host} is set aside for half an hour: ${why}`);
}

export function setAside(state: State, pool: Pool, host: string, why: string): void {
  pool.suspects.setAside(host, state.nowMs);
  tellSetAside(state, pool, host, why);
  for (const manager of managersIn(pool)) updateStanding(state, manager);
}

export function onTaskSucceeded(state: State, manager: Manager, task: Task | undefined): void {
  poolOf(state, manager.block.executor).suspects.succeeded(manager.spec.hostname, task?.id ?? 0);
  if (manager.standing) updateStanding(state, manager);
}

/** Gives true if the task was only trying out a node that is known to be bad. */
export function onTaskFailed(state: State, manager: Manager, task: Task, ms: number): boolean {
  const pool = poolOf(state, manager.block.executor);
  const { suspects } = pool;
  const { hostname } = manager.spec;
  const onTrial = manager.standing === "on-trial";
  // A retry that fails again says no more about a node than its first failure did.
  const telling = onTrial || (task.failures === 0 && task.taskClass.lengths.finished > 0);
  if (!telling || pool.policy.layout.onHost) return false;
  const blamed = suspects.isBlamed(hostname);
  const alone = isAlone(pool, hostname);
  if (suspects.taskFailed(hostname, { taskId: task.id, ms, alone }, state.nowMs)) {
    for (const other of managersIn(pool)) updateStanding(state, other);
    const why = "tasks of a kind that succeeds elsewhere keep failing on it";
    if (!blamed && suspects.isBlamed(hostname)) tellSetAside(state, pool, hostname, why);
  }
  return blamed && onTrial;
}

/** Holds a manager's unexplained end against its node. */
export function suspectNode(state: State, { block, spec }: Manager): void {
  const pool = poolOf(state, block.executor);
  if (pool.suspects.managerLost(spec.hostname)) setAside(state, pool, spec.hostname, "its managers keep dying");
}

/**
 * A node does not have what the executor's settings need, and this says so. The node is at fault if another has had
 * it. Until then the settings may be, so no more blocks are asked for.
 */
export function onUnusable(state: State, pool: Pool, { hostname }: Probe, problem: string): string {
  const { name, layout } = pool.policy;
  const message = `Executor ${name} cannot use ${problem}`;
  if (pool.measured && !layout.onHost) setAside(state, pool, hostname, message);
  else {
    if (!layout.onHost) pool.unusable.set(hostname, message);
    pool.fleet.halt(new BlockyardError("INVALID_CONFIG", message, { executor: name }), state.nowMs);
  }
  return message;
}

/** A node has what the settings need, so those that did not were the odd ones. */
export function onUsable(state: State, pool: Pool): void {
  if (pool.unusable.size === 0 || pool.stopped) return;
  for (const [host, message] of pool.unusable) setAside(state, pool, host, message);
  pool.unusable.clear();
  if (pool.fleet.halted?.code === "INVALID_CONFIG") pool.fleet.halted = undefined;
}

/** Brings back the nodes whose time is up, or whose trial is going well. Says when the next pause ends. */
export function reviewNodes(state: State): number {
  let nextMs = Infinity;
  for (const manager of state.suspected) {
    const { suspects } = poolOf(state, manager.block.executor);
    const { hostname } = manager.spec;
    const pausedUntilMs = suspects.pausedUntilMs(hostname);
    if (pausedUntilMs > state.nowMs) nextMs = Math.min(nextMs, pausedUntilMs);
    for (const { inFlight, busySinceMs } of manager.up ? manager.grants : []) {
      if (inFlight > 0 && busySinceMs >= pausedUntilMs) suspects.taskRunning(hostname, state.nowMs - busySinceMs);
    }
    updateStanding(state, manager);
  }
  return nextMs;
}
