// Holds failures against nodes, and keeps work off those that are suspected until they come back.
import { BlockyardError } from "../errors.js";
import type { Probe } from "../resources/probe.js";
import { recall } from "./grants.js";
import type { Manager } from "./model/grant.js";
import type { Task } from "./model/task.js";
import { changed, type ExecutorState, executorOf, notify, type State } from "./state.js";

export function updateRestriction(state: State, manager: Manager): void {
  const restriction = executorOf(state, manager.block.executor).health.restrictionOf(
    manager.spec.hostname,
    state.nowMs,
  );
  if (restriction === manager.restriction) return;
  manager.restriction = restriction;
  if (restriction) state.suspected.add(manager);
  else state.suspected.delete(manager);
  for (const grant of manager.grants) {
    if (restriction) recall(state, grant);
    state.touched.add(grant);
  }
  changed(state);
}

function managersIn({ tracker }: ExecutorState): Manager[] {
  return [...tracker.blocks.values()].flatMap((block) => [...block.use.managers]);
}

function isAlone({ tracker }: ExecutorState, host: string): boolean {
  for (const { use } of tracker.blocks.values()) {
    for (const { restriction, spec } of use.managers)
      if (restriction === undefined && spec.hostname !== host) return false;
  }
  return true;
}

/** Another node is about to connect, and will show whether the tasks are sound. */
function isAwaitingNodes({ tracker }: ExecutorState, nowMs: number): boolean {
  for (const { state, hosts, nodes } of tracker.blocks.values())
    if (state.type === "running" && hosts.length < nodes && nowMs < state.connectByMs) return true;
  return false;
}

function tellSetAside(state: State, { policy }: ExecutorState, host: string, why: string): void {
  notify(state, policy.name, `Node ${host} is set aside, and will be tried again later: ${why}`);
}

export function setAside(state: State, executor: ExecutorState, host: string, why: string): void {
  executor.health.setAside(host, state.nowMs);
  tellSetAside(state, executor, host, why);
  for (const manager of managersIn(executor)) updateRestriction(state, manager);
}

export function onTaskSucceeded(state: State, manager: Manager, ms: number): void {
  executorOf(state, manager.block.executor).health.succeeded(manager.spec.hostname, state.nowMs - ms);
  if (manager.restriction) updateRestriction(state, manager);
}

/** Gives true if the task was only trying out a node that is known to be bad. */
export function onTaskFailed(state: State, manager: Manager, task: Task, ms: number): boolean {
  const executor = executorOf(state, manager.block.executor);
  const { health } = executor;
  const { hostname } = manager.spec;
  const onTrial = manager.restriction === "on-trial";
  // A retry that fails again says no more about a node than its first failure did.
  const telling = onTrial || task.failures === 0;
  if (!telling || executor.policy.layout.onHost) return false;
  const blamed = health.isBlamed(hostname);
  const { taskClass } = task;
  const proven = taskClass.lengths.finished > 0;
  const grantsHere = [...manager.grants].filter((grant) => grant.taskClass === taskClass).length;
  const onlyHere = isAlone(executor, hostname) || (!proven && grantsHere >= taskClass.grants);
  const alone = onlyHere && !isAwaitingNodes(executor, state.nowMs);
  if (health.taskFailed(hostname, { ms, proven, alone }, state.nowMs)) {
    for (const other of managersIn(executor)) updateRestriction(state, other);
    const why = "tasks of a kind that succeeds elsewhere keep failing on it";
    if (!blamed && health.isBlamed(hostname)) tellSetAside(state, executor, hostname, why);
  }
  return blamed && onTrial;
}

/** Holds a manager's unexplained end against its node. */
export function suspectNode(state: State, { block, spec }: Manager): void {
  const executor = executorOf(state, block.executor);
  if (executor.health.managerLost(spec.hostname)) setAside(state, executor, spec.hostname, "its managers keep dying");
}

/** A job has died on this host before any manager connected. */
export function onFailedStart(state: State, { health, policy }: ExecutorState, host: string): void {
  if (health.startFailed(host, state.nowMs))
    notify(state, policy.name, `Jobs keep dying as they start on node ${host}, so new ones avoid it for a while`);
}

/**
 * A node does not have what the executor's settings need, and this says so. The node is at fault if another has had
 * it. Until then the settings may be, so no more blocks are asked for.
 */
export function onUnusable(state: State, executor: ExecutorState, { hostname }: Probe, problem: string): string {
  const { name, layout } = executor.policy;
  const message = `Executor ${name} cannot use ${problem}`;
  if (executor.measured && !layout.onHost) setAside(state, executor, hostname, message);
  else {
    if (!layout.onHost) executor.unusable.set(hostname, message);
    executor.tracker.halt(new BlockyardError("INVALID_CONFIG", message, { executor: name }), state.nowMs);
  }
  return message;
}

/** A node has what the settings need, so those that did not were the odd ones. */
export function onUsable(state: State, executor: ExecutorState): void {
  if (executor.unusable.size === 0 || executor.stopped) return;
  for (const [host, message] of executor.unusable) setAside(state, executor, host, message);
  executor.unusable.clear();
  if (executor.tracker.halted?.code === "INVALID_CONFIG") executor.tracker.halted = undefined;
}

/** Brings back the nodes whose time is up, or whose trial is going well. Says when the next pause ends. */
export function reviewNodes(state: State): number {
  let nextMs = Infinity;
  for (const manager of state.suspected) {
    const { health } = executorOf(state, manager.block.executor);
    const { hostname } = manager.spec;
    const pausedUntilMs = health.pausedUntilMs(hostname);
    if (pausedUntilMs > state.nowMs) nextMs = Math.min(nextMs, pausedUntilMs);
    for (const { inFlight, busySinceMs } of manager.up ? manager.grants : []) {
      if (inFlight > 0 && busySinceMs >= pausedUntilMs) health.taskRunning(hostname, state.nowMs - busySinceMs);
    }
    updateRestriction(state, manager);
  }
  return nextMs;
}
