import type { Route } from "../executors/routes.js";
import { type Limit, WHOLE } from "../resources/types.js";

/** Adds up tasks of different shapes in blocks. Shapes that lean on different resources share a block. */
export class BlockSum {
  readonly #blocksBy: Record<Limit, number> = { cores: 0, memory: 0, gpus: 0, max_workers_per_node: 0 };

  add({ request, shape, perBlock, limitedBy }: Route, tasks: number): void {
    if (tasks <= 0) return;
    // Where nothing is known of a node, any number of tasks make one block, to be measured.
    const blocks = Number.isFinite(perBlock) ? tasks / perBlock : Number.EPSILON;
    const partsOfNode: [Limit, number][] = [
      ["cores", shape.cores ? request.coreShares / WHOLE / shape.cores : 0],
      ["memory", shape.memoryMb ? request.memoryMb / shape.memoryMb : 0],
      ["gpus", shape.gpus ? request.gpuShares / WHOLE / shape.gpus : 0],
    ];
    // The tasks use up these blocks' scarcest resource, and the others in proportion.
    const largest = Math.max(...partsOfNode.map(([, part]) => part));
    for (const [limit, part] of partsOfNode) {
      if (part === largest) this.#blocksBy[limit] += blocks;
      else if (part > 0) this.#blocksBy[limit] += blocks * (part / largest);
    }
    if (limitedBy.includes("max_workers_per_node")) this.#blocksBy.max_workers_per_node += blocks;
  }

  get blocks(): number {
    return Math.max(...Object.values(this.#blocksBy));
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
