import { type Slot, WHOLE } from "./types.js";

/** Rounds down, so that 19 nineteenths fit in one, but not for the error in a float such as 0.35. */
export function toShares(amount: number): number {
  return amount > 0 ? Math.max(1, Math.floor(amount * WHOLE + 1e-4)) : 0;
}

export function coreSharesOf({ coreShares }: Slot): number {
  return coreShares.reduce((sum, shares) => sum + shares, 0);
}

export function gpuSharesOf({ gpus }: Slot): number {
  return gpus.reduce((sum, { shares }) => sum + shares, 0);
}

/** `2 cores`, `1 GPU`, `0.25 GPUs`. */
export function formatShares(shares: number, noun: string): string {
  return `${Number((shares / WHOLE).toPrecision(shares < WHOLE ? 3 : 7))} ${noun}${shares === WHOLE ? "" : "s"}`;
}

/**
 * How many processes of `shares` each fit in `untouched` whole cores or devices and the `remnants` of others.
 * A process takes its whole part as whole units, and its fraction from a single unit.
 */
export function countShares(shares: number, untouched: number, remnants: readonly number[] = []): number {
  if (shares === 0) return Infinity;
  const wholes = Math.floor(shares / WHOLE);
  const fraction = shares % WHOLE;
  if (fraction === 0) return Math.floor(untouched / wholes);

  const perUnit = Math.floor(WHOLE / fraction);
  const inRemnants = remnants.reduce((sum, free) => sum + Math.floor(free / fraction), 0);
  if (inRemnants * wholes > untouched) return Math.floor(untouched / wholes);
  // The rest come in rounds: one unit is split, and each of its parts is joined by whole units.
  const left = untouched - inRemnants * wholes;
  const round = 1 + perUnit * wholes;
  const inLastRound = left % round === 0 ? 0 : Math.floor(((left % round) - 1) / wholes);
  return inRemnants + Math.floor(left / round) * perUnit + inLastRound;
}

/** The free shares of a node's cores, or of its devices. */
export class ShareRow {
  readonly free: number[];
  /** How many units nobody holds any of. */
  untouched: number;
  total: number;
  #split = 0;

  constructor(units: number) {
    this.free = new Array<number>(units).fill(WHOLE);
    this.untouched = units;
    this.total = units * WHOLE;
  }

  /** Says whether the unit exists and is left with between none and all of its shares. It is changed regardless. */
  change(position: number, shares: number): boolean {
    const before = this.free[position];
    if (before === undefined) return false;
    const after = before + shares;
    this.free[position] = after;
    this.total += shares;
    this.untouched += Number(after === WHOLE) - Number(before === WHOLE);
    this.#split += Number(isRemnant(after)) - Number(isRemnant(before));
    return after >= 0 && after <= WHOLE;
  }

  /** The most that one more process could get. */
  get reach(): number {
    return this.untouched * WHOLE + Math.max(0, ...this.#remnants());
  }

  count(shares: number): number {
    return countShares(shares, this.untouched, this.#remnants());
  }

  #remnants(): number[] {
    return this.#split === 0 ? [] : this.free.filter(isRemnant);
  }
}

function isRemnant(free: number): boolean {
  return free > 0 && free < WHOLE;
}
