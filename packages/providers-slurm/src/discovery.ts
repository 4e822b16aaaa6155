// What the nodes that sinfo lists mean for a block.
import { formatDuration } from "@blockyard/core";
import { type Discovery, grantedRange, idleCoreNotices, shapeRange, shapesHolding } from "@blockyard/core/providers";
import { longestTimeMs, type SlurmNode } from "./nodes.js";
import type { Learned, SlurmRequest } from "./request.js";

const NO_ACCOUNTING = "Slurm's accounting is off here, so jobs are followed with squeue alone";

/** A whole node's hints only cap it, so they rule out no node. Its GPUs are asked for, though. */
function candidates(rows: readonly SlurmNode[], { layout }: SlurmRequest): SlurmNode[] {
  return shapesHolding(rows, layout.exclusive ? { gpus: layout.hints.gpus } : layout.hints);
}

/** `request` is the one made from the options alone. */
export function learnFrom(rows: readonly SlurmNode[], request: SlurmRequest): Learned {
  const nodes = candidates(rows, request);
  if (nodes.length === 0) return {};
  const { options, own, layout } = request;
  const byDefault = options.walltime === undefined && own.walltimeMs === undefined;
  const limitMs = longestTimeMs(nodes);
  return {
    // Too many CPUs on some nodes is better than too few cores on the others.
    threadsPerCore: Math.max(...nodes.map((row) => row.threadsPerCore)),
    gpusOnEveryNode: Math.min(...nodes.map((row) => row.gpus ?? 0)),
    walltimeMs: byDefault && limitMs < (layout.walltimeMs ?? 0) ? limitMs : undefined,
  };
}

/** What a block could get on one node. `request` includes what was learned. */
export function discoveryOf(rows: readonly SlurmNode[], request: SlurmRequest): Discovery {
  const { options, own, layout, learned } = request;
  const nodes = candidates(rows, request);
  // Without sinfo's answer this may be no Slurm machine at all, and sbatch will have more to say.
  const accountingNotices = learned.accounting === false && rows.length > 0 ? [NO_ACCOUNTING] : [];
  if (nodes.length === 0) return { notices: accountingNotices };

  const nodeType = nodes.every((row) => row.wholeNodes) ? "wholenode" : options.nodeType;
  const notices = idleCoreNotices(nodeType, layout, shapeRange(nodes).smallest?.cores);
  if (learned.walltimeMs !== undefined) {
    notices.push(`Blocks last ${formatDuration(learned.walltimeMs)}, the most that the partition allows`);
  }
  const { smallest, largest } = grantedRange(nodes, layout);
  // Memory that is not asked for comes at the site's default rate, which only a manager can measure.
  const memoryKnown = layout.hints.memoryMb !== undefined || (options.memoryFlag !== "none" && !own.memoryMb);
  const { memoryMb: _, ...withoutMemory } = smallest;
  return { smallest: memoryKnown ? smallest : withoutMemory, largest, notices: [...notices, ...accountingNotices] };
}
