// Reservations, which the engine calls holds.

import { BlockyardError } from "../errors.js";
import type { Slot } from "../resources/types.js";
import { settledAs } from "../tasks/settled.js";
import { activate, classOf } from "./classes.js";
import { dispatch, makeGrant, managersOf, releaseGrant } from "./grants.js";
import type { Grant, Hold } from "./model/grant.js";
import type { Task } from "./model/task.js";
import { settle } from "./queues.js";
import { changed, poolOf, type State } from "./state.js";
import { isOpen } from "./supply.js";

export const RESERVATION_NAME = "reservation";

export function newHold(): Hold {
  return { executor: "", slots: [], waiting: [], released: false };
}

function bind(state: State, grant: Grant, hold: Hold): void {
  grant.hold = hold;
  Object.assign(hold, {
    grant,
    slots: grant.slots,
    executor: grant.manager.block.executor,
    mpi: grant.taskClass?.needs.mpi,
  });
  state.holds.add(hold);
}

/** A pending reservation has had its turn. */
export function startHold(state: State, grant: Grant, task: Task & { hold: Hold }): void {
  bind(state, grant, task.hold);
  settle(state, task, settledAs("succeeded", 0));
}

/** Reserves slots that the application picked itself. */
export function holdSlots(state: State, slots: readonly Slot[]): Hold {
  const managers = managersOf(state, slots);
  const block = managers[0]?.block;
  const stale = (why: string): BlockyardError =>
    new BlockyardError("STALE_SLOTS", `These slots cannot be reserved: ${why}. Pick again from a new snapshot`);
  if (!block || managers.length < slots.length || managers.some((manager) => !isOpen(manager))) {
    throw stale("a node of theirs is gone, or on its way out");
  }
  if (managers.some((manager) => manager.block !== block)) throw stale("they are not all in one block");
  if (!poolOf(state, block.executor).nodes.takeExact(slots)) throw stale("they are no longer all free");
  const needs = slots.length > 1 ? { mpi: { processes: slots.length, manual: false } } : {};
  const hold = newHold();
  const taskClass = classOf(state, { name: RESERVATION_NAME, needs, executor: block.executor });
  activate(state, taskClass);
  bind(state, makeGrant(state, taskClass, slots), hold);
  changed(state);
  return hold;
}

/** A reservation runs its tasks one at a time, and gives up its slots once it is both released and empty. */
export function feedHold(state: State, grant: Grant, hold: Hold): void {
  if (grant.inFlight > 0 || !grant.manager.up) return;
  const intact = grant.slots.every((slot) => state.nodes.get(slot.node)?.grants.has(grant));
  if (!intact || grant.manager.leaving) return releaseGrant(state, grant);
  let task = hold.waiting.shift();
  while (task && task.state !== "waiting") task = hold.waiting.shift();
  if (task) dispatch(state, grant, [task]);
  else if (hold.released) releaseGrant(state, grant);
}

export function releaseHold(state: State, hold: Hold): void {
  hold.released = true;
  if (hold.grant) state.touched.add(hold.grant);
  changed(state);
}
