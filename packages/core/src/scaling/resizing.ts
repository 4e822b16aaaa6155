// Blocks that are of the wrong size for the work. A job cannot grow or shrink, so they make way for others.
import { type Demand, narrowestIn, roundUp } from "./demand.js";
import { nodesFor, nodesIn, pack } from "./packing.js";
import type { PendingBlock, Rules, RunningBlock, Supply } from "./situation.js";

/** A queued job is given up for a larger one only while it has little of its wait to lose. */
const YOUNG_MS = 60_000;
const YOUNG_SHARE_OF_WAIT = 1 / 4;
/** With less, demand that creeps up would have a job submitted for each node. */
const LEAST_GROWTH = 1.5;
/** Lengths and waits are estimates, and a block that was given up cannot be had back. */
const MARGIN = 1.25;
/** Idle nodes are put up with for this long, and for this many waits in the queue. */
const LEAST_SLACK_MS = 5 * 60_000;
const SLACK_WAITS = 4;
/** A task waits for a block of its own size only if it lasts this many times as long as that takes. */
const LENGTH_IN_WAITS = 10;

/** Whether a smaller block would do with at least as many nodes to spare as are used. */
export function hasSlack(nodes: number, used: number, { min }: Rules["sizes"]): boolean {
  return nodes - Math.max(min, used) >= Math.max(1, used);
}

/** Whether it counts as supply. An idle block that is too narrow for all that waits does not. */
export function isOfUse(block: RunningBlock, demand: Demand): boolean {
  return block.idleMs === undefined || block.nodes >= narrowestIn(demand);
}

/** The nodes that the widest waiting task needs, unless one of these blocks has them. */
export function missingWidth({ spans }: Demand, blocks: readonly (RunningBlock | PendingBlock)[]): number {
  const width = roundUp(spans[0]?.nodes ?? 0);
  if (width === 0) return 0;
  const usable = (block: RunningBlock | PendingBlock): number =>
    "lifeMs" in block ? Math.round(block.nodes * (1 - (block.missing ?? 0))) : block.nodes;
  return blocks.some((block) => usable(block) >= width) ? 0 : width;
}

/**
 * The block that should give up its place under the cap to a larger one. `neededNodes` is what the waiting work calls
 * for beside the running blocks, and `places` how many more blocks the cap allows, which is none or fewer.
 */
export function outgrown(
  demand: Demand,
  supply: Supply,
  rules: Rules,
  neededNodes: number,
  places: number,
): string | undefined {
  const { running, pending, waitMs, obtainable } = supply;
  const { sizes } = rules;
  const freed = places + supply.leaving;
  if (freed < 0 || demand.waiting === 0) return undefined;
  const queued = pending.toReversed().sort((a, b) => a.nodes - b.nodes);

  const width = missingWidth(demand, [...running, ...pending]);
  if (width > 0 && freed === 0 && width <= obtainable) {
    // One that is still connecting has not had its chance to start the task that it was asked for.
    const spare = running.filter(({ partial, reserved }) => !partial && !reserved);
    // Two blocks whose tasks may never end differ by NaN.
    const soonest = spare.sort((a, b) => (a.emptiesInMs ?? 0) - (b.emptiesInMs ?? 0) || a.nodes - b.nodes);
    return (pending.at(-1) ?? soonest[0])?.id;
  }

  // This must foresee what will be asked for, or `min_blocks` would bring the same block back again and again.
  if (neededNodes <= 0) return undefined;
  const replacement = (block: RunningBlock | PendingBlock): number => {
    const existing = pending.filter((other) => other !== block).map(({ nodes }) => nodes);
    const lost = "lifeMs" in block && isOfUse(block, demand) ? block.nodes : 0;
    const nodes = Math.min(nodesFor(demand.waiting, sizes), neededNodes + lost);
    return Math.min(obtainable, pack(demand, { nodes, existing, most: freed + 1 }, sizes).added[freed]?.nodes ?? 0);
  };
  const young = queued.find(({ queuedMs }) => queuedMs < Math.max(YOUNG_MS, waitMs * YOUNG_SHARE_OF_WAIT));
  if (young && young.nodes < sizes.max && replacement(young) >= Math.min(sizes.max, young.nodes * LEAST_GROWTH)) {
    return young.id;
  }

  // The work ends sooner if what the added nodes do outweighs what all of the new ones miss while they are awaited.
  const leftMs = (demand.leastWorkMs * sizes.max) / (nodesIn(running) + nodesIn(pending) + freed * sizes.max);
  const pays = (block: RunningBlock, nodes: number): boolean =>
    (nodes - block.nodes) * Math.min(leftMs, block.lifeMs) > MARGIN * nodes * ((block.emptiesInMs ?? 0) + waitMs);
  const [smallest] = running
    .filter((block) => !block.partial && pays(block, sizes.max))
    .sort((a, b) => a.nodes - b.nodes);
  return smallest && pays(smallest, replacement(smallest)) ? smallest.id : undefined;
}

/** The block that has been mostly idle for longer than it would take to empty it and get a smaller one. */
export function underused({ running, leaving, waitMs, obtainable }: Supply, rules: Rules): string | undefined {
  // One at a time, since its tasks may fill the next.
  if (leaving > 0 || obtainable < rules.sizes.min) return undefined;
  const patienceMs = Math.max(LEAST_SLACK_MS, SLACK_WAITS * waitMs, rules.idleTimeoutMs);
  return running.findLast(
    ({ slackMs = 0, emptiesInMs = 0, lifeMs, idleMs }) =>
      Math.min(slackMs, lifeMs) > Math.max(patienceMs, emptiesInMs) && (rules.upcoming > 0 || idleMs !== undefined),
  )?.id;
}

/** Whether every task that waits is known to be long enough to wait for a block of its own size. */
export function isWorthWaiting({ waiting, briefestMs }: Demand, waitMs: number): boolean {
  return waiting > 0 && briefestMs >= Math.max(LEAST_SLACK_MS, LENGTH_IN_WAITS * waitMs);
}

/** Of blocks that hold no task, those that the waiting tasks would leave mostly idle. They are filled in this order. */
export function oversized<Block extends { readonly nodes: number }>(
  demand: Demand,
  empty: readonly Block[],
  sizes: Rules["sizes"],
): Block[] {
  const order = { nodes: nodesFor(demand.waiting, sizes), existing: empty.map(({ nodes }) => nodes), most: 0 };
  const { filled } = pack(demand, order, sizes);
  return empty.filter(({ nodes }, at) => hasSlack(nodes, roundUp(filled[at] ?? 0), sizes));
}
