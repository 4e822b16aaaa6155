import { suspensions } from "./suspensions.js";

// Held here because a task may replace it with a fake.
const { hrtime } = process;

const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Milliseconds on a clock that never jumps, and that every process of this machine shares. */
export function nowMs(): number {
  const [seconds, nanoseconds] = hrtime();
  return seconds * 1e3 + nanoseconds / 1e6;
}

/** A deadline that moves by the time for which the job is suspended from now on. */
export function deadlineIn(ms: number): () => number {
  const fromMs = nowMs();
  return () => Math.max(fromMs + ms + suspensions.within(fromMs), ms > 0 ? suspensions.knownAtMs : 0);
}

/**
 * Calls back at a time on `nowMs`, however far off, and never early. Input that is already waiting is read first, so
 * a process that was paused learns what happened meanwhile before it judges anything to be late. The time moves by
 * as long as the job is suspended.
 */
export class Alarm {
  readonly #ring: () => void;
  #atMs: number = Number.POSITIVE_INFINITY;
  #fromMs = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(ring: () => void) {
    this.#ring = ring;
  }

  get atMs(): number {
    return this.#timer ? this.#atMs + suspensions.within(this.#fromMs) : Number.POSITIVE_INFINITY;
  }

  /** `fromMs` is when the wait began, if that was before now. */
  set(atMs: number, fromMs: number = nowMs()): void {
    this.clear();
    if (atMs === Number.POSITIVE_INFINITY) return;
    this.#atMs = atMs;
    this.#fromMs = fromMs;
    this.#checkAt(atMs);
  }

  clear(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  #checkAt(atMs: number): void {
    const waitMs = Math.min(Math.max(Math.ceil(atMs - nowMs()), 1), LONGEST_TIMER_MS);
    const timer = setTimeout(() => setImmediate(() => this.#timer === timer && this.#check()), waitMs);
    this.#timer = timer;
  }

  #check(): void {
    const dueMs = Math.max(this.atMs, suspensions.knownAtMs);
    if (nowMs() < dueMs) {
      this.#checkAt(dueMs);
      return;
    }
    this.clear();
    this.#ring();
  }
}
