import { BlockyardError, invalidTask } from "@blockyard/core";
import { parseConfig } from "@blockyard/core/config";
import type { Availability, Reservation } from "@blockyard/core/engine";
import {
  coreSharesOf,
  describeNeeds,
  gpuSharesOf,
  type Slot as HeldSlot,
  type Needs,
  parseNeeds,
  type Resources,
  resourcesSchema,
  toShares,
} from "@blockyard/core/resources";
import type { Coordinator } from "@blockyard/runtime";
import * as z from "zod";
import { abortSignalSchema } from "../config/abort-signal.js";
import type { Holdings } from "./holdings.js";
import { type NodeList, nodeListOf } from "./node-list.js";
import { type PickedSlot, parseSlots, publicSlot, type Slot } from "./slots.js";

/** A task that might be submitted. */
export interface Candidate<Id = string> {
  readonly id: Id;
  readonly resources?: Resources;
  readonly priority?: number;
  readonly executor?: string | readonly string[];
}

/** `busy`: when running tasks end. `needs-block`: when another block has started. `never`: no executor could hold it. */
export type WaitReason = Exclude<Availability, "fits">;

export interface FitAnswer<Id = string> {
  /** Those that would start now, all together. */
  readonly fits: Id[];
  readonly waits: { readonly id: Id; readonly reason: WaitReason }[];
}

export interface ReserveOptions {
  readonly executor?: string | readonly string[];
  readonly priority?: number;
  /** Gives up the wait. It has no effect once the slots are held. */
  readonly signal?: AbortSignal;
}

/** Slots kept for the tasks that name it as their `reservation`. */
export interface HeldReservation extends Disposable {
  readonly executor: string;
  /** One per process. */
  readonly slots: readonly Slot[];
  /** Frees the slots once the tasks already submitted to them have ended. */
  release(): void;
}

export interface SchedulingMethods {
  /** Which candidates would start now, taken by priority and then in order. Changes nothing. */
  wouldFit<Id>(candidates: readonly Candidate<Id>[]): FitAnswer<Id>;
  /** A snapshot of the connected nodes. Taking slots from it changes only the snapshot. */
  nodes(): NodeList;
  /** Waits its turn like a task, asking for a block if it needs one, and then holds the slots. */
  reserve(resources: Resources, options?: ReserveOptions): Promise<HeldReservation>;
  /** Holds slots picked from `nodes()`, or rejects with `STALE_SLOTS` if any is no longer free. */
  reserve(slots: readonly PickedSlot[]): Promise<HeldReservation>;
}

export const executorNames: z.ZodType<string | string[]> = z.union([z.string(), z.array(z.string()).min(1)]);
const routing = { executor: executorNames.optional(), priority: z.number().optional() };
const candidatesSchema = z.array(
  z.strictObject({
    id: z.custom((id) => id !== undefined, "is missing. The answer names each candidate by it"),
    resources: resourcesSchema.optional(),
    ...routing,
  }),
);
const reserveSchema = z.strictObject({
  ...routing,
  signal: abortSignalSchema.optional(),
});

const reservations = new WeakMap<object, { reservation: Reservation; owner: Coordinator; released: boolean }>();

function check<Schema extends z.ZodType>(name: string, schema: Schema, input: unknown): z.output<Schema> {
  return parseConfig(schema, input, { keys: "camel", code: "INVALID_TASK", at: [name] });
}

export function schedulingMethods(coordinator: Coordinator, holdings: Holdings): SchedulingMethods {
  function wouldFit<Id>(candidates: readonly Candidate<Id>[]): FitAnswer<Id> {
    const checked = check("candidates", candidatesSchema, candidates);
    const availability = coordinator.wouldFit(
      checked.map(({ resources = {}, executor, priority }) => ({ needs: resources, executor, priority })),
    );
    const answer: FitAnswer<Id> = { fits: [], waits: [] };
    candidates.forEach(({ id }, i) => {
      const reason = availability[i] as Availability;
      if (reason === "fits") answer.fits.push(id);
      else answer.waits.push({ id, reason });
    });
    return answer;
  }

  async function reserve(
    wanted: Resources | readonly PickedSlot[],
    options: ReserveOptions = {},
  ): Promise<HeldReservation> {
    const checked = check("options", reserveSchema, options);
    if (wanted === undefined) {
      // Left to the defaults, a `findSlots` that found nothing would quietly reserve one worker instead.
      throw invalidTask("reserve needs resources or slots. Did findSlots find none?");
    }
    const reservation = Array.isArray(wanted)
      ? coordinator.reserveSlots(parseSlots(wanted))
      : await coordinator.reserve(parseNeeds(wanted), checked);
    const entry = { reservation, owner: coordinator, released: false };
    const release = (): void => {
      if (entry.released) return;
      entry.released = true;
      holdings.delete(reservation);
      coordinator.release(reservation);
    };
    const slots = reservation.slots.map(publicSlot);
    const held: HeldReservation = { executor: reservation.executor, slots, release, [Symbol.dispose]: release };
    reservations.set(held, entry);
    holdings.add(reservation, release);
    return held;
  }

  return { wouldFit, nodes: () => nodeListOf(coordinator.nodes()), reserve };
}

/** The coordinator's side of the `reservation` of a task with these needs. Throws `INVALID_TASK` or `STALE_SLOTS`. */
export function reservationOf(held: unknown, needs: Needs, coordinator: Coordinator): Reservation {
  const entry = reservations.get(held as object);
  if (!entry || entry.owner !== coordinator) {
    const message = "options.reservation: expected the result of `await yard.reserve(…)`, from the same yard";
    throw invalidTask(message);
  }
  const { reservation, released } = entry;
  if (released) throw new BlockyardError("STALE_SLOTS", "This reservation has been released. Reserve again");
  const { slots } = reservation;
  if ((needs.mpi?.processes ?? slots.length) !== slots.length || !slots.every((slot) => covers(slot, needs))) {
    const message = `The task asks for ${describeNeeds(needs)}, which is not what its reservation holds`;
    throw invalidTask(`${message}. Reserve that, or leave \`resources\` out`);
  }
  return reservation;
}

function covers(slot: HeldSlot, { cores = 0, gpus = 0, memoryMb = 0 }: Needs): boolean {
  return toShares(cores) <= coreSharesOf(slot) && toShares(gpus) <= gpuSharesOf(slot) && memoryMb <= slot.memoryMb;
}
