// How many nodes a block has: always the same number, or any from a range, as the strategy chooses for each block.
import type * as z from "zod";
import { positiveCount } from "../config/fields.js";
import type { BlockJob, BlockLayout } from "./provider.js";

/** In a parsed range, `min` is below `max`. */
export type NodesPerBlock = number | { readonly min: number; readonly max: number };

export const nodesPerBlock: z.ZodType<NodesPerBlock, number> = positiveCount;

/** The part of a layout that `nodesPerBlock` decides. */
export function sizesOf(given: NodesPerBlock): Pick<BlockLayout, "nodes" | "minNodes"> {
  return typeof given === "number" ? { nodes: given } : { nodes: given.max, minNodes: given.min };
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
