import type { Route } from "../placement/routes.js";
import { WHOLE } from "../resources/types.js";

/** Adds up tasks of different shapes in blocks. Shapes that lean on different resources share a block. */
export class BlockSum {
  #totals: number[] = [0, 0, 0, 0];

  add({ request, shape, perBlock, limitedBy }: Route, tasks: number): void {
    if (tasks <= 0) return;
    // Where nothing is known of a node, any number of tasks make one block, to be measured.
    const blocks = Number.isFinite(perBlock) ? tasks / perBlock : Number.EPSILON;
    const parts = [
      shape.cores ? request.coreShares / WHOLE / shape.cores : 0,
      shape.memoryMb ? request.memoryMb / shape.memoryMb : 0,
      shape.gpus ? request.gpuShares / WHOLE / shape.gpus : 0,
    ];
    const largest = Math.max(...parts);
    const shares = parts.map((part) => (part === largest ? 1 : part / largest));
    shares.push(limitedBy.includes("max_workers_per_node") ? 1 : 0);
    this.#totals = this.#totals.map((total, i) => (shares[i] ? total + blocks * (shares[i] as number) : total));
  }

  get blocks(): number {
    return Math.max(...this.#totals);
  }
}

/** Rounds up, but not for the error of adding up fractions. */
export function wholeBlocks(blocks: number): number {
  return blocks > 0 ? Math.max(1, Math.ceil(blocks - 1e-9)) : 0;
}

/** The work that falls on one executor. Amounts are in blocks unless named otherwise. */
export interface Demand {
  /** A count of those ready and running. */
  readonly tasks: number;
  readonly total: number;
  readonly waiting: number;
  /** The part of `waiting` for which placement has found no room. */
  readonly blocked: number;
  /** Block-milliseconds to start every waiting task. Infinity until tasks have been timed. */
  readonly workMs: number;
  /** A block that lasts less than this could start nothing that waits. */
  readonly shortestMs: number;
}
