import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { resetPeak } from "../../usage/readings.js";

// Held here because a task may replace them with fakes.
const { cpuUsage, uptime } = process;
const { rss } = process.memoryUsage;

const LOOK_EVERY_MS = 10;
const GROWTH_BYTES = 24 * 2 ** 20;
/** Collecting may take this long, and then this share of the worker's life. */
const FIRST_BUDGET_MS = 500;
const BUDGET_SHARE = 0.02;

/** V8 frees memory only when it wants more, so what one call has dropped would be measured as the next call's. */
export class Garbage {
  #isDue = false;
  #cleanBytes: number = rss();
  #lookedAtMs = 0;
  #spentMs = 0;
  #gc: (() => void) | undefined;

  /** Whether the call that has just ended has left enough to collect. */
  hasPiledUp(atMs: number): boolean {
    if (atMs - this.#lookedAtMs < LOOK_EVERY_MS) return this.#isDue;
    this.#lookedAtMs = atMs;
    this.#isDue = this.#hasGrown() && this.#spentMs < FIRST_BUDGET_MS + BUDGET_SHARE * 1000 * uptime();
    return this.#isDue;
  }

  afterBatch(): void {
    if (!this.#isDue) return;
    this.#collect();
    this.#isDue = this.#hasGrown();
  }

  /** The last call's arguments and result were still in use when it ended. What stays even now is kept on purpose. */
  beforeBatch(): void {
    if (!this.#isDue) return;
    this.#collect();
    this.#isDue = false;
    this.#cleanBytes = rss();
    resetPeak(process.pid);
  }

  #hasGrown(): boolean {
    const bytes = rss();
    this.#cleanBytes = Math.min(this.#cleanBytes, bytes);
    return bytes > this.#cleanBytes + GROWTH_BYTES;
  }

  #collect(): void {
    const before = cpuUsage();
    this.#gc ??= exposeGc();
    // The second waits for the buffers that the first frees in the background.
    this.#gc();
    this.#gc();
    const { user, system } = cpuUsage(before);
    this.#spentMs += (user + system) / 1000;
  }
}

function exposeGc(): () => void {
  if (globalThis.gc) return globalThis.gc;
  setFlagsFromString("--expose-gc");
  const gc: () => void = runInNewContext("gc");
  setFlagsFromString("--no-expose-gc");
  return gc;
}
