import { formatMemory } from "../config/units.js";
import type { ExecutorPolicy } from "../coordinator/executor.js";
import { impliedGpus } from "../resources/request.js";
import type { NodeShape } from "../resources/types.js";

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

const DIMENSIONS = ["cores", "memoryMb", "gpus"] as const;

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
  return {
    expected: firstKnown(measured?.smallest, hints, discovery?.smallest),
    // One small node says nothing of a cluster's others, but all of a host's managers stand on the same machine.
    largest: firstKnown(layout.onHost ? measured?.largest : undefined, hints, discovery?.largest, measured?.largest),
  };
}

/** Says where a node has less than its hints promise. The system's own share of the memory is no disagreement. */
export function shortfall({ layout: { hints } }: ExecutorPolicy, shape: NodeShape): string | undefined {
  const parts = [
    shape.cores < (hints.cores ?? 0) && `${shape.cores} of the ${hints.cores} hinted cores`,
    shape.memoryMb < (hints.memoryMb ?? 0) * 0.9 &&
      `${formatMemory(shape.memoryMb)} of the hinted ${formatMemory(hints.memoryMb ?? 0)}`,
    shape.gpus < (hints.gpus ?? 0) && `${shape.gpus} of the ${hints.gpus} hinted GPUs`,
  ].filter(Boolean);
  return parts.length > 0 ? `A node has only ${parts.join(" and ")}. Scaling goes by what was measured` : undefined;
}

export function describeShape({ cores, memoryMb, gpus }: NodeShape): string {
  return `${cores} cores, ${formatMemory(memoryMb)} and ${gpus} GPUs`;
}
