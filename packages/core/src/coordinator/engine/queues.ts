import { BlockyardError } from "../../errors.js";
import { findRoutes } from "../../placement/routes.js";
import { Lengths } from "../../tasks/lengths.js";
import { ReadyQueue } from "../../tasks/ready-queue.js";
import { type ClassTraits, isReservation, type Task, type TaskClass } from "../../tasks/task.js";
import type { Settled } from "../../tasks/types.js";
import { changed, type State } from "./state.js";

/** A class that is not registered with the engine, for asking what would happen. */
export function looseClass(state: State, { name, needs, executor, atLeastMs, apart }: ClassTraits): TaskClass {
  const taskClass: TaskClass = {
    name,
    needs,
    executor,
    atLeastMs,
    apart,
    queue: new ReadyQueue(),
    lengths: state.lengths.get(name) ?? new Lengths(),
    routes: [],
    refusal: undefined,
    forecast: 0,
    placed: new Map(),
    grants: 0,
    blocked: false,
    claim: undefined,
    misfits: 0,
  };
  route(state, taskClass);
  return taskClass;
}

export function classOf(state: State, traits: ClassTraits): TaskClass {
  const key = JSON.stringify([traits.name, traits.needs, traits.executor, traits.atLeastMs, traits.apart]);
  let taskClass = state.classes.get(key);
  if (!taskClass) {
    taskClass = looseClass(state, traits);
    state.classes.set(key, taskClass);
    state.lengths.set(traits.name, taskClass.lengths);
  }
  return taskClass;
}

function route(state: State, taskClass: TaskClass): void {
  const found = findRoutes([...state.pools.values()], taskClass);
  taskClass.routes = found instanceof BlockyardError ? [] : found;
  taskClass.refusal = found instanceof BlockyardError ? found : undefined;
  taskClass.claim = undefined;
}

/** Called when the size of an executor's nodes has been learned, or it has stopped. */
export function reroute(state: State): void {
  for (const taskClass of state.classes.values()) {
    route(state, taskClass);
    if (taskClass.refusal) failWaiting(state, taskClass, taskClass.refusal);
  }
  changed(state);
}

export function failWaiting(state: State, taskClass: TaskClass, error: BlockyardError, cancel: boolean = false): void {
  for (let task = taskClass.queue.peek(); task; task = taskClass.queue.peek()) settleUnrun(state, task, error, cancel);
}

/** Puts a task where it waits: for its first attempt, or for another. */
export function enqueue(state: State, task: Task): void {
  const { taskClass, hold } = task;
  task.running = undefined;
  task.state = "held";
  if (state.closed) return settleUnrun(state, task, state.closed, true);
  if (hold && !isReservation(task)) {
    if (!hold.grant || hold.grant.released) {
      const message = "The reservation has been released, or its node is gone. Reserve again";
      return settleUnrun(state, task, new BlockyardError("STALE_SLOTS", message), false);
    }
    hold.waiting.push(task);
    state.touched.add(hold.grant);
  } else {
    if (taskClass.refusal) return settleUnrun(state, task, taskClass.refusal, false);
    if (taskClass.queue.size === 0) state.active.add(taskClass);
    taskClass.queue.add(task);
    state.shortlist.add(taskClass);
  }
  changed(state);
}

export function settle(state: State, task: Task, settled: Settled): void {
  if (task.state === "ready") task.taskClass.queue.remove(task, "settled");
  task.state = "settled";
  task.running = undefined;
  state.unsettled--;
  if (!isReservation(task)) state.counts[settled.state]++;
  state.effects.push({ type: "settled", task, identity: task.identity, settled });
  changed(state);
}

/** Settles a task that has no attempt to show for it. */
export function settleUnrun(state: State, task: Task, error: BlockyardError, cancel: boolean): void {
  settle(state, task, { state: cancel ? "cancelled" : "failed", error, attempts: task.attempts, ms: 0, cores: 0 });
}
