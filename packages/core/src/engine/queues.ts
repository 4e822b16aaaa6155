// A task's way into its queue, and out of the run.

import { BlockyardError } from "../errors.js";
import { settledAs } from "../tasks/settled.js";
import type { Settled } from "../tasks/types.js";
import { activate, refreshRoutes } from "./classes.js";
import { isReservation, type Task, type TaskClass } from "./model/task.js";
import { changed, type State } from "./state.js";

type Unsuccessful = Exclude<Settled["state"], "succeeded">;

/** Call it when an executor has been measured, has stopped, or has new scaling rules. */
export function reroute(state: State): void {
  state.routesVersion++;
  for (const taskClass of state.active) {
    refreshRoutes(state, taskClass);
    if (taskClass.refusal) settleQueued(state, taskClass, "failed", taskClass.refusal);
  }
  changed(state);
}

export function settleQueued(state: State, { queue }: TaskClass, as: Unsuccessful, error: BlockyardError): void {
  for (let task = queue.peek(); task; task = queue.peek()) settleUnrun(state, task, as, error);
}

/** Puts a task where it waits: for its first attempt, or for another. */
export function enqueue(state: State, task: Task): void {
  const { taskClass, reservation } = task;
  task.attempt = undefined;
  task.state = "waiting";
  if (state.closed) return settleUnrun(state, task, "cancelled", state.closed);
  if (reservation && !isReservation(task)) {
    if (!reservation.grant || reservation.grant.released) {
      const message = "The reservation has been released, or its node is gone. Reserve again";
      return settleUnrun(state, task, "failed", new BlockyardError("STALE_SLOTS", message));
    }
    task.waitsFor = "reservation";
    reservation.waiting.push(task);
    state.touched.add(reservation.grant);
  } else {
    if (taskClass.queue.size === 0) activate(state, taskClass);
    if (taskClass.refusal) return settleUnrun(state, task, "failed", taskClass.refusal);
    taskClass.queue.add(task);
    state.shortlist.add(taskClass);
  }
  changed(state);
}

export function settle(state: State, task: Task, settled: Settled): void {
  if (task.waitsFor === "room") task.taskClass.queue.remove(task);
  task.state = "settled";
  task.waitsFor = undefined;
  task.attempt = undefined;
  state.unsettled--;
  if (!isReservation(task)) state.counts[settled.state]++;
  const onSettled = (): void => task.onSettled(settled, task);
  state.effects.push({ type: "settled", onSettled, identity: task.identity, settled });
  changed(state);
}

/** Settles a task that has no attempt to show for it. */
export function settleUnrun(state: State, task: Task, as: Unsuccessful, error: BlockyardError): void {
  settle(state, task, settledAs(as, task.attempts, undefined, error));
}
