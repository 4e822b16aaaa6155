import { count, parseConfig } from "@blockyard/core/config";
import { type Slot as HeldSlot, toShares, WHOLE } from "@blockyard/core/resources";
import * as z from "zod";

/** Particular cores, GPU shares and memory on one node: what one process gets. */
export interface Slot {
  readonly node: string;
  /** Positions in the node's `cores`. */
  readonly cores: readonly number[];
  /** The share held of each of `cores`. Absent when all are whole. */
  readonly coreShares?: readonly number[];
  readonly gpus: readonly { readonly id: string; readonly share: number }[];
  /** Absent when none was asked for. */
  readonly memoryMb?: number;
}

/** A slot as a program may write it. */
export interface PickedSlot extends Omit<Slot, "gpus"> {
  /** A share is 1 unless stated. */
  readonly gpus?: readonly { readonly id: string; readonly share?: number }[];
}

const share = z.number().gt(0).max(1);

function distinct(items: readonly unknown[]): boolean {
  return new Set(items).size === items.length;
}

const slotsSchema = z
  .array(
    z
      .strictObject({
        node: z.string(),
        cores: z.array(count).min(1).refine(distinct, "names a core twice"),
        coreShares: z.array(share).optional(),
        gpus: z
          .array(z.strictObject({ id: z.string(), share: share.default(1) }))
          .refine((gpus) => distinct(gpus.map(({ id }) => id)), "names a device twice")
          .default([]),
        memoryMb: count.default(0),
      })
      .refine(({ cores, coreShares = cores }) => coreShares.length === cores.length, {
        path: ["coreShares"],
        message: "needs one share for each of `cores`",
      }),
  )
  .min(1);

/** Throws `INVALID_TASK`. */
export function parseSlots(slots: unknown): HeldSlot[] {
  const parsed = parseConfig(slotsSchema, slots, { keys: "camel", code: "INVALID_TASK", at: ["slots"] });
  return parsed.map(({ node, cores, coreShares, gpus, memoryMb }) => ({
    node,
    cores,
    coreShares: cores.map((_, i) => toShares(coreShares?.[i] ?? 1)),
    gpus: gpus.map(({ id, share }) => ({ id, shares: toShares(share) })),
    memoryMb,
  }));
}

export function publicSlot({ node, cores, coreShares, gpus, memoryMb }: HeldSlot): Slot {
  return {
    node,
    cores: [...cores],
    ...(coreShares.some((shares) => shares < WHOLE) && { coreShares: coreShares.map((shares) => shares / WHOLE) }),
    gpus: gpus.map(({ id, shares }) => ({ id, share: shares / WHOLE })),
    ...(memoryMb > 0 && { memoryMb }),
  };
}
