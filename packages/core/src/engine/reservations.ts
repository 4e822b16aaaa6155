// Reservations: slots that the application keeps, and runs its own choice of tasks in.

import { BlockyardError } from "../errors.js";
import type { Slot } from "../resources/types.js";
import { settledAs } from "../tasks/settled.js";
import { activate, classOf } from "./classes.js";
import { dispatch, makeGrant, managersOf, releaseGrant } from "./grants.js";
import type { Grant, LiveReservation } from "./model/grant.js";
import type { Task } from "./model/task.js";
import { settle } from "./queues.js";
import { changed, executorOf, type State } from "./state.js";
import { isOpen } from "./supply.js";

export const RESERVATION_NAME = "reservation";

export function newReservation(): LiveReservation {
  return { executor: "", slots: [], waiting: [], released: false };
}

function bind(state: State, grant: Grant, reservation: LiveReservation): void {
  grant.reservation = reservation;
  Object.assign(reservation, {
    grant,
    slots: grant.slots,
    executor: grant.manager.block.executor,
    mpi: grant.taskClass?.needs.mpi,
  });
  state.reservations.add(reservation);
}

/** A pending reservation has had its turn. */
export function startReservation(state: State, grant: Grant, task: Task & { reservation: LiveReservation }): void {
  bind(state, grant, task.reservation);
  settle(state, task, settledAs("succeeded", 0));
}

/** Reserves slots that the application picked itself. */
export function reserveSlots(state: State, slots: readonly Slot[]): LiveReservation {
  const managers = managersOf(state, slots);
  const block = managers[0]?.block;
  const stale = (why: string): BlockyardError =>
    new BlockyardError("STALE_SLOTS", `These slots cannot be reserved: ${why}. Pick again from a new snapshot`);
  if (!block || managers.length < slots.length || managers.some((manager) => !isOpen(manager))) {
    throw stale("a node of theirs is gone, or on its way out");
  }
  if (managers.some((manager) => manager.block !== block)) throw stale("they are not all in one block");
  if (!executorOf(state, block.executor).nodes.takeExact(slots)) throw stale("they are no longer all free");
  const needs = slots.length > 1 ? { mpi: { processes: slots.length, manual: false } } : {};
  const reservation = newReservation();
  const taskClass = classOf(state, { name: RESERVATION_NAME, needs, executor: block.executor });
  activate(state, taskClass);
  bind(state, makeGrant(state, taskClass, slots), reservation);
  changed(state);
  return reservation;
}

/** A reservation runs its tasks one at a time, and gives up its slots once it is both released and empty. */
export function feedReservation(state: State, grant: Grant, reservation: LiveReservation): void {
  if (grant.inFlight > 0 || !grant.manager.up) return;
  const intact = grant.slots.every((slot) => state.nodes.get(slot.node)?.grants.has(grant));
  if (!intact || grant.manager.leaving) return releaseGrant(state, grant);
  let task = reservation.waiting.shift();
  while (task && task.state !== "waiting") task = reservation.waiting.shift();
  if (task) dispatch(state, grant, [task]);
  else if (reservation.released) releaseGrant(state, grant);
}

export function releaseReservation(state: State, reservation: LiveReservation): void {
  reservation.released = true;
  if (reservation.grant) state.touched.add(reservation.grant);
  changed(state);
}
