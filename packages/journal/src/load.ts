import type { LoadRecord } from "./records.js";

const SHORTEST_MS = 900;
const LONGEST_MS = 300_000;
/** A chart of the run so far has about this many steps, so shorter stretches would not show. */
const STRETCHES = 300;

export interface LoadReading extends Pick<LoadRecord, "succeeded" | "failed"> {
  /** Since the coordinator began. */
  readonly grantedCoreMs: number;
  readonly busyCores?: number;
}

/** Turns a reading a second into means over stretches, which lengthen so that a run of weeks has few. */
export class LoadMeter {
  /** The stretch that is not on record yet. Absent while no task ran in it. */
  open: LoadRecord | undefined;
  readonly #startedAtMs: number;
  #from: { readonly atMs: number; readonly grantedCoreMs: number };
  #readAtMs: number;
  #busy = { coreMs: 0, ms: 0 };

  constructor(startedAtMs: number) {
    this.#startedAtMs = this.#readAtMs = startedAtMs;
    this.#from = { atMs: startedAtMs, grantedCoreMs: 0 };
  }

  /** Gives the stretch that this reading completes, if any. */
  read({ grantedCoreMs, busyCores, ...counts }: LoadReading, atMs: number): LoadRecord | undefined {
    if (busyCores !== undefined) {
      this.#busy.coreMs += busyCores * (atMs - this.#readAtMs);
      this.#busy.ms += atMs - this.#readAtMs;
    }
    this.#readAtMs = atMs;
    const ms = atMs - this.#from.atMs;
    const coreMs = grantedCoreMs - this.#from.grantedCoreMs;
    const mean = (sum: number, over: number): number => Math.round((1000 * sum) / over) / 1000;
    const busy = this.#busy.ms > 0 ? mean(this.#busy.coreMs, this.#busy.ms) : undefined;
    const stretch: LoadRecord | undefined =
      coreMs > 0 && ms > 0
        ? { type: "load", at: atMs, ms, granted_cores: mean(coreMs, ms), busy_cores: busy, ...counts }
        : undefined;
    const isDue = !stretch || ms >= Math.min(LONGEST_MS, Math.max(SHORTEST_MS, (atMs - this.#startedAtMs) / STRETCHES));
    this.open = isDue ? undefined : stretch;
    if (!isDue) return undefined;
    this.#from = { atMs, grantedCoreMs };
    this.#busy = { coreMs: 0, ms: 0 };
    return stretch;
  }
}
