// How many nodes a block has: always the same number, or any from a range, as the strategy chooses for each block.
import * as z from "zod";
import { positiveCount } from "../config/fields.js";
import type { BlockJob, BlockLayout } from "./provider.js";

/** In a parsed range, `min` is below `max`. */
export type NodesPerBlock = number | { readonly min: number; readonly max: number };

const range = z
  .strictObject({
    min: positiveCount.default(1).describe("The fewest nodes in a block"),
    max: positiveCount.describe("The most nodes in a block"),
  })
  .refine(({ min, max }) => min <= max, "`min` is above `max`. Swap them");

/** Such as `1-8`, as Slurm has it, or `[1, 8]`. */
const isMistypedRange = (input: unknown): boolean =>
  Array.isArray(input) || /^\d+[^\d]+\d+$/.test(typeof input === "string" ? input : "");

export const nodesPerBlock: z.ZodType<NodesPerBlock, number | { min?: number; max: number }> = z
  .union([positiveCount, range], {
    error: ({ input }) => (isMistypedRange(input) ? "write a range as { min: 1, max: 8 }" : undefined),
  })
  .transform((given) => (typeof given === "object" && given.min === given.max ? given.max : given));

/** The part of a layout that `nodesPerBlock` decides. */
export function sizesOf(given: NodesPerBlock): Pick<BlockLayout, "nodes" | "minNodes"> {
  return typeof given === "number" ? { nodes: given } : { nodes: given.max, minNodes: given.min };
}

/** The fewest and the most nodes in a block. They are equal where the size is fixed. */
export interface Sizes {
  readonly min: number;
  readonly max: number;
}

export function sizesIn({ nodes, minNodes = nodes }: BlockLayout): Sizes {
  return { min: minNodes, max: nodes };
}

export function varyInSize({ nodes, minNodes = nodes }: BlockLayout): boolean {
  return minNodes < nodes;
}

/** The size of the largest block, if the key was given. */
export function mostNodes(given: NodesPerBlock | undefined): number | undefined {
  return given === undefined ? undefined : sizesOf(given).nodes;
}

/** The layout of one job, whose `nodes` is that job's own count. */
export function layoutFor(layout: BlockLayout, job: Pick<BlockJob, "nodes">): BlockLayout {
  return { ...layout, nodes: job.nodes ?? layout.nodes, minNodes: undefined };
}

/** Such as `2 nodes`, or `1 to 8 whole nodes`. */
export function describeSizes({ nodes, minNodes }: Pick<BlockLayout, "nodes" | "minNodes">, noun = "node"): string {
  return `${minNodes === undefined ? "" : `${minNodes} to `}${nodes} ${noun}${nodes === 1 ? "" : "s"}`;
}

/** The end of a message about a directive that holds for one size of block only. Nothing where the size is fixed. */
export function rangeConflict(given: NodesPerBlock | undefined, remedy = "Remove it"): string | undefined {
  if (typeof given !== "object") return undefined;
  const sizes = describeSizes(sizesOf(given));
  return `suits one size of block, and \`nodesPerBlock\` allows ${sizes}. ${remedy}, or give \`nodesPerBlock\` one number`;
}
