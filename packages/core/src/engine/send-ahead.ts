import type { Lengths } from "./model/lengths.js";

/** Work kept queued at a slot, beyond what the way there and back takes. */
const HORIZON_MS = 200;
const MAX_WINDOW = 1024;
/** Large arguments are better left where any slot can take them. */
export const MAX_BYTES_AHEAD: number = 2 ** 20;

function horizonMs(roundTripMs: number): number {
  return HORIZON_MS + 2 * (Number.isFinite(roundTripMs) ? Math.min(roundTripMs, 500) : 0);
}

/** How many attempts one slot may hold: one, unless the tasks have been measured to be short. */
export function windowOf(lengths: Lengths, roundTripMs: number): number {
  return Math.max(1, Math.min(Math.floor(horizonMs(roundTripMs) / lengths.recentMs), lengths.finished, MAX_WINDOW));
}

/** An attempt that has waited this long at its slot is behind a long task, and comes back. */
export function startWithinMs(roundTripMs: number): number {
  return 2 * horizonMs(roundTripMs);
}
