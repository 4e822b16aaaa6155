import type { BlockLayout } from "../providers/provider.js";
import type { SchedulerRules } from "../providers/scheduler.js";
import type { Probe } from "../resources/probe.js";
import type { NodeShape, NodeSpec } from "../resources/types.js";
import type { Workers } from "../resources/workers.js";
import { formatMemory, plural } from "../units.js";
import { offerCores } from "./offer-cores.js";
import { offerGpus } from "./offer-gpus.js";

export interface OfferOptions {
  readonly name: string;
  readonly layout: BlockLayout;
  readonly workers: Workers;
  readonly schedulers?: readonly SchedulerRules[];
  /** For `onHost` layouts: how many managers may come to divide the machine. */
  readonly sharers?: number;
  /** How many of them divide its GPUs, or 0 if those are for other executors. Default `sharers`. */
  readonly gpuSharers?: number;
  /** For `onHost` layouts: what the other managers on the machine hold now. */
  readonly taken?: readonly NodeSpec[];
}

/** What the user should hear. A `problem` means that the node cannot be used as configured. */
export interface Remarks {
  readonly notices: string[];
  readonly problem?: string;
}

export interface Offer extends Remarks {
  readonly node: NodeSpec;
}

/** Decides what tasks may use of a node. Notices name no node, so a thousand equal nodes give one. */
export function offerNode(probe: Probe, given: OfferOptions): Offer {
  const { onHost, oversubscribe } = given.layout;
  const options = { ...given, sharers: onHost && !oversubscribe ? Math.max(1, given.sharers ?? 1) : 1 };
  const gpus = offerGpus(probe, options);
  const cores = offerCores(probe, options);
  const memory = offerMemory(probe, options, cores.cores.length);
  const { workerLimit, notices: limitNotices } = offerWorkers(probe, options, cores.cores.length);
  const problem = cores.problem ?? gpus.problem;
  return {
    node: {
      name: options.name,
      hostname: probe.hostname,
      cores: cores.cores,
      memoryMb: memory.memoryMb,
      gpus: gpus.gpus,
      gpuVendor: probe.gpuVendor,
      pinned: cores.pinned,
      ...(workerLimit !== undefined && { workerLimit }),
    },
    notices: [...probe.notices, ...cores.notices, ...memory.notices, ...gpus.notices, ...limitNotices],
    ...(problem !== undefined && { problem: `${probe.hostname}: ${problem}` }),
  };
}

function offerMemory(probe: Probe, options: OfferOptions, cores: number): Remarks & { memoryMb: number } {
  const { layout, workers, sharers = 1 } = options;
  const hintMb = layout.hints.memoryMb;
  if (layout.oversubscribe) return { memoryMb: hintMb ?? probe.job?.memoryMb ?? probe.memoryMb, notices: [] };

  const foundMb = Math.min(probe.memoryMb, probe.job?.memoryMb ?? probe.memoryMb);
  // Where the cores run out before the sharers do, fewer managers come and each may have more.
  const partMb = Math.floor(foundMb * Math.max(1 / sharers, cores / probe.cores.length));
  const memoryMb = Math.min(foundMb, hintMb ?? Math.max(partMb, workers.memPerWorker ?? 0));
  const found = `a node has ${formatMemory(foundMb)} (${probe.sources.memory})`;
  // The system's own share of the memory is no disagreement.
  const short = hintMb !== undefined && foundMb < hintMb * 0.9;
  return { memoryMb, notices: short ? [`mem_per_node is ${formatMemory(hintMb)}, but ${found}. Using that`] : [] };
}

function offerWorkers(
  { workerLimit }: Probe,
  { workers }: OfferOptions,
  cores: number,
): Remarks & { workerLimit?: number } {
  const wanted = Math.min(workers.maxWorkersPerNode ?? Infinity, Math.floor(cores / (workers.coresPerWorker ?? 1)));
  if (!workerLimit || workerLimit.workers >= wanted) return { notices: [] };
  const allowed = `${plural(workerLimit.workers, "worker")} on a node, not ${wanted}`;
  return {
    workerLimit: workerLimit.workers,
    notices: [`${workerLimit.source} allows ${allowed}. Raise it to use them all`],
  };
}

export function shapeOf(spec: NodeSpec): NodeShape {
  return { cores: spec.cores.length, memoryMb: spec.memoryMb, gpus: spec.gpus.length };
}
