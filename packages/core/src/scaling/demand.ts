import type { Route } from "../executors/routes.js";
import { type Limit, WHOLE } from "../resources/types.js";

/** `count` pieces of work, each of which takes `nodes` of one block. */
interface Pieces {
  readonly nodes: number;
  readonly count: number;
}

/** Adds up tasks of different shapes in blocks. Shapes that lean on different resources share a block. */
export class BlockSum {
  readonly #blocksBy: Record<Limit, number> = { cores: 0, memory: 0, gpus: 0, max_workers_per_node: 0 };
  readonly #spans: Pieces[] = [];
  /** The blocks of the tasks that have no span, as if none shared a block with another shape. */
  plain: number = 0;

  add({ request, shape, perBlock, limitedBy, span }: Route, tasks: number): void {
    if (tasks <= 0) return;
    // Where nothing is known of a node, any number of tasks make one block, to be measured.
    const blocks = Number.isFinite(perBlock) ? tasks / (span?.perBlock ?? perBlock) : Number.EPSILON;
    if (span) this.#spans.push({ nodes: span.nodes, count: roundUp(tasks / span.tasks) || 1 });
    else this.plain += blocks;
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

  /** Widest first. */
  get spans(): Pieces[] {
    return this.#spans.sort((a, b) => b.nodes - a.nodes);
  }

  get blocks(): number {
    return Math.max(...Object.values(this.#blocksBy));
  }
}

/** Less than this is the error of adding up fractions. */
export const SLIVER = 1e-9;

/** Rounds up, but not for a sliver. */
export function roundUp(amount: number): number {
  return amount > 0 ? Math.max(1, Math.ceil(amount - SLIVER)) : 0;
}

/** The work that falls on one executor. Amounts are in blocks of the largest size, unless named otherwise. */
export interface Demand {
  /** A count of those ready and running. */
  readonly tasks: number;
  readonly total: number;
  readonly waiting: number;
  /** What waits, in two parts: the tasks whose routes have a `span`, widest first, and the rest. */
  readonly spans: readonly Pieces[];
  readonly plain: number;
  /** The part of `waiting` for which placement has found no room. */
  readonly blocked: number;
  /** Block-milliseconds to start every waiting task. Infinity until tasks have been timed. */
  readonly workMs: number;
  /** The same, with each untimed task taken to last as long as its like have run so far. */
  readonly leastWorkMs: number;
  /** A block that lasts less than this could start nothing that waits. */
  readonly shortestMs: number;
  /** The same for the tasks that need each size of block, where sizes vary. */
  readonly shortestMsBySize?: ReadonlyMap<number, number>;
  /** As `shortestMs`, but a task that checkpoints counts with its whole length, though it can start in less. */
  readonly briefestMs: number;
}

/** A block with fewer nodes than this could start none of the waiting tasks. */
export function narrowestIn({ spans, plain }: Demand): number {
  return plain > 0 ? 0 : roundUp(spans.at(-1)?.nodes ?? 0);
}
