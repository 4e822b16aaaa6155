// The classes of a run: finding a task's class, keeping its routes current, and forgetting those no longer in use.
import { BlockyardError } from "../errors.js";
import { findRoutes } from "../executors/routes.js";
import { Lengths } from "./model/lengths.js";
import { ReadyQueue } from "./model/ready-queue.js";
import type { ClassTraits, TaskClass } from "./model/task.js";
import type { State } from "./state.js";

/** An idle class is kept for what it has learned, but tasks that all differ must not fill memory. */
export const MAX_IDLE_CLASSES = 4096;

/** A class that is not registered with the engine, for asking what would happen. */
export function looseClass(state: State, { name, needs, executor, uses, atLeastMs, apart }: ClassTraits): TaskClass {
  const taskClass: TaskClass = {
    name,
    needs,
    executor,
    uses,
    atLeastMs,
    apart,
    queue: new ReadyQueue(),
    lengths: state.lengths.get(name) ?? new Lengths(),
    routes: [],
    refusal: undefined,
    routesVersion: 0,
    forecast: 0,
    placed: new Map(),
    grants: 0,
    blocked: false,
    claim: undefined,
    uselessBlocks: 0,
    allowed: undefined,
    inLineFor: undefined,
    overflow: undefined,
  };
  refreshRoutes(state, taskClass);
  return taskClass;
}

export function classOf(state: State, traits: ClassTraits): TaskClass {
  const key = JSON.stringify([traits.name, traits.needs, traits.executor, traits.uses, traits.atLeastMs, traits.apart]);
  const taskClass = state.classes.get(key) ?? looseClass(state, traits);
  state.classes.set(key, taskClass);
  state.lengths.set(traits.name, taskClass.lengths);
  refreshRoutes(state, taskClass);
  return taskClass;
}

/** Finds its routes again, if an executor has changed since they were found. */
export function refreshRoutes(state: State, taskClass: TaskClass): void {
  if (taskClass.routesVersion === state.routesVersion) return;
  const found = findRoutes([...state.executors.values()], taskClass);
  taskClass.routes = found instanceof BlockyardError ? [] : found;
  taskClass.refusal = found instanceof BlockyardError ? found : undefined;
  taskClass.routesVersion = state.routesVersion;
  taskClass.claim = undefined;
}

/** Call it before a class gains a task, a forecast or a grant. A forgotten class can be taken up again like this. */
export function activate(state: State, taskClass: TaskClass): void {
  refreshRoutes(state, taskClass);
  state.active.add(taskClass);
}

export function retireIdleClasses(state: State): void {
  const { active, classes, lengths } = state;
  for (const taskClass of active) {
    if (taskClass.queue.size === 0 && taskClass.grants === 0 && taskClass.forecast <= 0) active.delete(taskClass);
  }
  if (classes.size <= active.size + MAX_IDLE_CLASSES) return;
  for (const [key, taskClass] of classes) if (!active.has(taskClass)) classes.delete(key);
  lengths.clear();
  for (const taskClass of active) lengths.set(taskClass.name, taskClass.lengths);
}
