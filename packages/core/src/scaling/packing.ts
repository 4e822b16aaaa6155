// Which blocks an amount of waiting work fills: those already asked for, then new ones of the sizes that are allowed.
import type { Sizes } from "../providers/block-size.js";
import { type Demand, roundUp, SLIVER } from "./demand.js";

/** A demand's blocks, which are of the largest size, as nodes that can be asked for. */
export function nodesFor(blocks: number, { min, max }: Sizes): number {
  return min === max ? roundUp(blocks) * max : roundUp(blocks * max);
}

export function nodesIn(blocks: readonly { readonly nodes: number }[]): number {
  return blocks.reduce((sum, { nodes }) => sum + nodes, 0);
}

/** A block to ask for. With fewer nodes than `least` it would not hold the task that it is meant for. */
export interface NewBlock {
  readonly nodes: number;
  readonly least: number;
}

export interface Order {
  /** How many nodes of the waiting work to find a place for. The widest tasks come first. */
  readonly nodes: number;
  /** The sizes of the blocks to fill before any new one. */
  readonly existing: readonly number[];
  /** The fewest new blocks, even if the work would fit fewer. */
  readonly fewest?: number;
  /** Work that would take more new blocks than this is left out. */
  readonly most: number;
}

export interface Packing {
  /** The nodes filled in each of the existing blocks, or nothing if there was no work. */
  readonly filled: readonly number[];
  readonly added: readonly NewBlock[];
}

interface Bin {
  readonly room: number;
  used: number;
  widest: number;
}

const NOTHING: Packing = { filled: [], added: [] };

/** First fit, widest first. A task of several processes cannot be split between blocks, and the rest fill any gap. */
export function pack(demand: Pick<Demand, "spans" | "plain">, order: Order, sizes: Sizes): Packing {
  const { existing, fewest = 0, most } = order;
  // Most rounds have nothing to place.
  if (order.nodes <= 0 && fewest <= 0) return NOTHING;
  const bins: Bin[] = existing.map((room) => ({ room, used: 0, widest: 0 }));

  /** Puts in up to `count` pieces of `nodes` each, and says how many. Without `nodes`, it is nodes that divide anywhere. */
  const put = (count: number, nodes?: number): number => {
    let left = count;
    for (let at = 0; left > SLIVER && at < existing.length + most; at++) {
      const bin = bins[at] ?? { room: sizes.max, used: 0, widest: 0 };
      const free = bin.room - bin.used;
      const taken = Math.min(left, nodes === undefined ? free : Math.floor(free / nodes + SLIVER));
      bins[at] = bin;
      bin.used += taken * (nodes ?? 1);
      if (taken > 0) bin.widest = Math.max(bin.widest, nodes ?? 0);
      left -= taken;
    }
    return count - left;
  };

  let left = order.nodes;
  for (const { nodes, count } of demand.spans) {
    const taken = Math.min(count, Math.ceil(left / nodes - SLIVER));
    if (taken <= 0) break;
    const placed = put(taken, nodes);
    // With no new block to be had, the share of tasks that find no place goes to narrower ones.
    left -= (most > 0 ? taken : placed) * nodes;
  }
  put(Math.min(left, nodesFor(demand.plain, sizes)));

  const added = bins.slice(existing.length).map(({ used, widest }) => ({
    nodes: Math.max(sizes.min, roundUp(used)),
    least: Math.max(sizes.min, roundUp(widest)),
  }));
  while (added.length < Math.min(fewest, most)) added.push({ nodes: sizes.min, least: sizes.min });
  return {
    filled: bins.slice(0, existing.length).map(({ used }) => used),
    added:
      demand.spans.length > 0
        ? added
        : withoutExcess(added, order.nodes - existing.reduce((sum, nodes) => sum + nodes, 0)),
  };
}

/** Where the last blocks are larger than their work, to reach `min`, the earlier ones are that much smaller. */
function withoutExcess(blocks: readonly NewBlock[], neededNodes: number): NewBlock[] {
  let excess = Math.max(0, nodesIn(blocks) - neededNodes);
  const trimmed = blocks.toReversed().map(({ nodes, least }) => {
    const cut = Math.min(excess, nodes - least);
    excess -= cut;
    return { nodes: nodes - cut, least };
  });
  return trimmed.reverse();
}
