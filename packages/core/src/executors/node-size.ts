import { impliedGpus, usableShape } from "../resources/request.js";
import { DIMENSIONS, type NodeShape } from "../resources/types.js";
import { formatMemory } from "../units.js";
import type { ExecutorPolicy } from "./executor.js";

/** What is known about the nodes of an executor. */
export interface NodeSize {
  /** What the next block is expected to have. */
  readonly expected: Partial<NodeShape>;
  /** A task that exceeds this can never run. */
  readonly largest: Partial<NodeShape>;
}

export interface Measured {
  readonly smallest: NodeShape;
  readonly largest: NodeShape;
}

function firstKnown(...shapes: (Partial<NodeShape> | undefined)[]): Partial<NodeShape> {
  const [cores, memoryMb, gpus] = DIMENSIONS.map((key) => shapes.find((shape) => shape?.[key] !== undefined)?.[key]);
  return { cores, memoryMb, gpus };
}

export function addMeasurement(measured: Measured | undefined, shape: NodeShape): Measured {
  const merge = (other: NodeShape, pick: (a: number, b: number) => number): NodeShape => ({
    cores: pick(other.cores, shape.cores),
    memoryMb: pick(other.memoryMb, shape.memoryMb),
    gpus: pick(other.gpus, shape.gpus),
  });
  return {
    smallest: merge(measured?.smallest ?? shape, Math.min),
    largest: merge(measured?.largest ?? shape, Math.max),
  };
}

/** Best first: measured by a manager, the user's hints, asked of the scheduler. */
export function nodeSize({ layout, workers, discovery }: ExecutorPolicy, measured?: Measured): NodeSize {
  const hints = firstKnown(layout.hints, { gpus: impliedGpus(workers) });
  // Part of a node gets the site's default memory unless it asks, and no later block will get more than the first.
  const byDefault = layout.exclusive === false && discovery?.smallest?.memoryMb === undefined;
  const siteDefault = byDefault ? { memoryMb: measured?.largest.memoryMb } : undefined;
  return {
    expected: usableShape(firstKnown(measured?.smallest, hints, discovery?.smallest), workers),
    // One small node says nothing of a cluster's others, but all of a host's managers stand on the same machine.
    largest: usableShape(
      firstKnown(
        layout.onHost ? measured?.largest : undefined,
        hints,
        siteDefault,
        discovery?.largest,
        measured?.largest,
      ),
      workers,
    ),
  };
}

export function describeShape({ cores, memoryMb, gpus }: NodeShape): string {
  return `${cores} cores, ${formatMemory(memoryMb)} and ${gpus} GPUs`;
}
