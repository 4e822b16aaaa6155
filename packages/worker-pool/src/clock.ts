// Held here because a task may replace it with a fake.
const { hrtime } = process;

const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Milliseconds on a clock that never jumps, and that every process of this machine shares. */
export function nowMs(): number {
  const [seconds, nanoseconds] = hrtime();
  return seconds * 1e3 + nanoseconds / 1e6;
}

/** Stops this whole thread, for a wait inside code that cannot yield. */
export function sleepSync(ms: number): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}

/**
 * Calls back at a time on `nowMs`, however far off, and never early. Input that is already waiting is read first, so
 * a process that was paused learns what happened meanwhile before it judges anything to be late.
 */
export class Alarm {
  atMs: number = Number.POSITIVE_INFINITY;

  readonly #ring: () => void;
  #timer: NodeJS.Timeout | undefined;

  constructor(ring: () => void) {
    this.#ring = ring;
  }

  set(atMs: number): void {
    this.clear();
    if (atMs === Number.POSITIVE_INFINITY) return;
    this.atMs = atMs;
    const waitMs = Math.min(Math.max(Math.ceil(atMs - nowMs()), 1), LONGEST_TIMER_MS);
    const timer = setTimeout(() => setImmediate(() => this.#timer === timer && this.#check()), waitMs);
    this.#timer = timer;
  }

  clear(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.atMs = Number.POSITIVE_INFINITY;
  }

  #check(): void {
    if (nowMs() < this.atMs) {
      this.set(this.atMs);
      return;
    }
    this.clear();
    this.#ring();
  }
}
