import type { Probe } from "../resources/probe.js";
import type { NodeShape } from "../resources/types.js";
import type { ExecutorPolicy } from "./executor.js";
import { asksForGpus, type OfferOptions } from "./offer.js";
import { mostBlocks } from "./schedule.js";

/** How many managers may come to divide the machine that this executor's managers run on. */
function countSharers(policy: ExecutorPolicy, all: readonly ExecutorPolicy[]): number {
  return all
    .filter((other) => other.layout.onHost && !other.layout.oversubscribe && other.hostName === policy.hostName)
    .reduce((sum, { layout, scaling }) => sum + layout.nodes * mostBlocks(scaling), 0);
}

/** Cores are divided among all managers, and devices only among those whose executors ask for any. */
export function sharersOf(
  policy: ExecutorPolicy,
  all: readonly ExecutorPolicy[],
): Pick<OfferOptions, "sharers" | "gpuSharers"> {
  const gpuSharers = countSharers(policy, all.filter(asksForGpus));
  return {
    sharers: countSharers(policy, all),
    gpuSharers: gpuSharers === 0 ? undefined : asksForGpus(policy) ? gpuSharers : 0,
  };
}

export function dividesMachine({ layout }: ExecutorPolicy): boolean {
  return Boolean(layout.onHost && !layout.oversubscribe);
}

/** The most blocks that there is room for, where they all stand on one machine or in one allocation. */
export function machineBlocks(policy: ExecutorPolicy, probe: Probe | undefined, node: Partial<NodeShape>): number {
  const limit = policy.layout.maxBlocks ?? Infinity;
  if (!dividesMachine(policy) || !probe || !node.cores) return limit;
  const cores = Math.min(probe.cores.length, Math.ceil(probe.coreQuota ?? Infinity));
  return Math.min(limit, Math.max(1, Math.floor(cores / node.cores / policy.layout.nodes)));
}
