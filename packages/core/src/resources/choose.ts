import { positions, type Topology } from "./topology.js";
import { WHOLE } from "./types.js";
import type { Workers } from "./workers.js";

/** Some of a node's cores or devices: ascending positions, and the shares taken of each. */
export interface Choice {
  readonly positions: number[];
  readonly shares: number[];
}

/** The free shares of each core or device. */
type Free = readonly number[];

/**
 * Takes `amount` from the units in `order`, which lists them all, best first, and may repeat them. It must fit.
 * `split` is the unit that the task's previous rank took a fraction of.
 */
export function choose(free: Free, amount: number, order: readonly number[], split: number | undefined): Choice {
  const wholes = Math.floor(amount / WHOLE);
  const fraction = amount % WHOLE;
  const taken = new Set<number>();
  for (const position of order) {
    if (taken.size === wholes) break;
    if (free[position] === WHOLE) taken.add(position);
  }
  let shared: number | undefined;
  if (fraction > 0) {
    const roomy = order.filter((position) => !taken.has(position) && (free[position] as number) >= fraction);
    // Ranks of one task fill a unit together. A lone fraction goes to the emptiest unit, which spreads workers evenly.
    // A fraction beside whole units goes to the fullest, or the next such process would find too few whole ones.
    const sign = wholes === 0 ? 1 : -1;
    shared =
      split !== undefined && roomy.includes(split)
        ? split
        : roomy.reduce((best, next) => (sign * ((free[next] as number) - (free[best] as number)) > 0 ? next : best));
    taken.add(shared);
  }
  const sorted = [...taken].sort((a, b) => a - b);
  return { positions: sorted, shares: sorted.map((position) => (position === shared ? fraction : WHOLE)) };
}

/** Cuts `order` into sets of `size`, as runs or interleaved, and puts the first set that is all free in front. */
function setFirst(free: Free, order: readonly number[], size: number, interleaved: boolean): readonly number[] {
  if (size < 2) return order;
  const sets = Math.floor(order.length / size);
  const [gap, step] = interleaved ? [1, sets] : [size, 1];
  for (let set = 0; set < sets; set++) {
    const members: number[] = [];
    while (members.length < size) {
      const position = order[set * gap + members.length * step] as number;
      if (free[position] !== WHOLE) break;
      members.push(position);
    }
    if (members.length === size) return members.concat(order);
  }
  return order;
}

/** Several devices come as an aligned run, which is how groups are laid out. One comes with free cores near it. */
export function orderGpus(
  free: Free,
  amount: number,
  cores: { readonly free: Free; readonly amount: number; readonly topology?: Topology },
): readonly number[] {
  const all = positions(free.length);
  if (amount > WHOLE) return amount % WHOLE === 0 ? setFirst(free, all, amount / WHOLE, false) : all;
  const hasRoom = (device: number): boolean =>
    freeIn(cores.free, cores.topology?.near[device]?.own ?? []) >= cores.amount;
  return all.filter(hasRoom).concat(all);
}

export function orderCores(
  free: Free,
  amount: number,
  node: { readonly affinity: Workers["cpuAffinity"]; readonly topology: Topology },
  devices: readonly number[],
): readonly number[] {
  const { affinity, topology } = node;
  if (affinity !== "auto") {
    const order = affinity === "block-reverse" ? topology.all.toReversed() : topology.all;
    return setFirst(free, order, Math.floor(amount / WHOLE), affinity === "alternating");
  }
  if (devices.length === 0 && topology.domains.length === 1) return topology.all;
  const near = devices.flatMap((device) => topology.near[device] ?? []);
  const own = near.flatMap((cores) => cores.own);
  const nearby = own.concat(near.flatMap((cores) => cores.others));
  if (amount < WHOLE) {
    // A fraction goes to the emptiest core on offer, so far ones are offered only when the near ones are full.
    const offer = [own, nearby].find((cores) => cores.some((position) => (free[position] as number) >= amount));
    if (offer) return offer;
  }
  return nearby.concat(...emptiestFirst(free, topology.domains));
}

/** The emptiest domain is the likeliest to hold a whole worker, and has the most memory bandwidth to spare. */
function emptiestFirst(free: Free, domains: Topology["domains"]): Topology["domains"] {
  if (domains.length === 1) return domains;
  return domains
    .map((cores) => ({ cores, room: freeIn(free, cores) }))
    .sort((a, b) => b.room - a.room)
    .map(({ cores }) => cores);
}

function freeIn(free: Free, cores: readonly number[]): number {
  let sum = 0;
  for (const position of cores) sum += free[position] as number;
  return sum;
}
