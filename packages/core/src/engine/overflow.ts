// Tasks with a list of executors: those that one cannot take become demand on the next.
//
// They stay demand on the earlier ones too, which keep their places in the queue. A task goes to whichever has room
// first, and the strategy then cancels the jobs that nothing waits for.

import type { Route } from "../executors/routes.js";
import { expectedWaitMs, isQueued, type Room, roomIn, roomNotStarted, roomStarting, takeNodes } from "./coming.js";
import { isLive } from "./model/block.js";
import { byNextTask } from "./model/shortlist.js";
import { backlogOf, overflows, readyOf, readyOn, type TaskClass } from "./model/task.js";
import { type ExecutorState, executorOf, type State } from "./state.js";

type Rooms = Map<ExecutorState, readonly Room[]>;

function noteTrouble({ nowMs }: State, executor: ExecutorState): void {
  const { tracker, hostDown, cappedBy } = executor;
  const lacksJob = [...tracker.blocks.values()].some((block) => isLive(block) && block.jobIds.length === 0);
  const isTroubled = hostDown !== undefined || cappedBy === "backoff" || lacksJob;
  executor.troubledSinceMs = isTroubled ? (executor.troubledSinceMs ?? nowMs) : undefined;
}

/** A job has sat in its queue for `overflow_after`, or it has been unable to submit for as long. */
function isStalled({ nowMs }: State, { tracker, policy, troubledSinceMs = nowMs }: ExecutorState): boolean {
  const asked = [...tracker.blocks.values()].filter(isQueued).map(({ submittedAtMs }) => submittedAtMs);
  return nowMs - Math.min(troubledSinceMs, ...asked) >= policy.scaling.overflowAfter;
}

/** How many nodes' worth of waiting tasks the executor can be left with. */
function capacityOf(state: State, executor: ExecutorState): Room[] {
  const { parallelism } = executor.policy.scaling;
  const coming = [
    ...roomStarting(state, executor),
    ...(isStalled(state, executor) ? [] : roomNotStarted(state, executor)),
  ];
  // Below a `parallelism` of 1, some tasks are meant to wait.
  const behindRunning = [...executor.tracker.blocks.values()].map(({ nodes, use: { managers } }) => ({
    size: nodes,
    nodes: managers.size / parallelism - managers.size,
  }));
  return [...coming.map(({ size, nodes }) => ({ size, nodes: nodes / parallelism })), ...behindRunning];
}

function take(left: Rooms, executor: ExecutorState, route: Route, most: number): number {
  return takeNodes(executor, route, left.get(executor) ?? [], most);
}

function spill(state: State, taskClass: TaskClass, capacity: Rooms): void {
  const { routes, placed, lengths } = taskClass;
  let left = readyOf(taskClass);
  const behind = backlogOf(taskClass) - left;
  let slots = 0;
  for (const route of overflows(taskClass) ? routes : routes.slice(0, 1)) {
    const executor = executorOf(state, route.executor);
    // No block is asked for on behalf of tasks that the earlier executors will have started before it arrives.
    const startedBy = slots > 0 ? Math.floor((slots * expectedWaitMs(executor)) / lengths.meanMs(state.nowMs)) : 0;
    const tasks = startedBy > behind ? Math.max(0, left + behind - startedBy) : left;
    if (route !== routes[0]) taskClass.overflow?.set(route.executor, tasks);
    left -= take(capacity, executor, route, tasks);
    slots += placed.get(route.executor) ?? 0;
  }
}

/**
 * A job is kept for as long as a task waits that could use it, even if an earlier executor seems able to take that
 * again. Otherwise it would be cancelled and asked for in turn, as the other's queue moves.
 */
function keepQueuedJobs(state: State, classes: readonly TaskClass[]): void {
  const spare: Rooms = new Map();
  for (const executor of state.executors.values()) {
    const pending = [...executor.tracker.blocks.values()].filter((block) => isLive(block) && block.hosts.length === 0);
    spare.set(executor, pending.map(roomIn));
  }
  for (const taskClass of classes) {
    for (const route of taskClass.routes)
      take(spare, executorOf(state, route.executor), route, readyOn(taskClass, route.executor));
  }
  for (const taskClass of classes.filter(overflows)) {
    for (const route of taskClass.routes.slice(1)) {
      const tasks = readyOn(taskClass, route.executor);
      const more = take(spare, executorOf(state, route.executor), route, readyOf(taskClass) - tasks);
      taskClass.overflow?.set(route.executor, tasks + more);
    }
  }
}

/** Works out how many of each class's ready tasks fall on the executors after its first. */
export function spreadOverflow(state: State): void {
  if (state.executors.size === 1) return;
  for (const executor of state.executors.values()) noteTrouble(state, executor);
  const listed = [...state.active].filter(overflows);
  if (listed.length === 0) return;
  for (const taskClass of listed) taskClass.overflow = new Map();
  const ready = [...state.active].filter((taskClass) => readyOf(taskClass) > 0);
  // New room goes to tasks in rank order, whether or not they could go elsewhere.
  const classes = [
    ...ready.filter(({ queue }) => queue.size > 0).sort(byNextTask),
    ...ready.filter(({ queue }) => queue.size === 0),
  ];
  const capacity: Rooms = new Map([...state.executors.values()].map((one) => [one, capacityOf(state, one)]));
  for (const taskClass of classes) spill(state, taskClass, capacity);
  keepQueuedJobs(state, classes);
}
