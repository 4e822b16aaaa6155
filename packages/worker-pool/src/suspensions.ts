const LOOK_EVERY_MS = 250;
/** The kernel may hand SIGCONT to another thread, so it can be heard this long after the process runs again. */
const SIGNAL_DELAY_MS = 250;

interface Pause {
  readonly fromMs: number;
  readonly toMs: number;
}

/**
 * When this process was suspended. A stopped process is not told, and sees only a gap in time that ends with SIGCONT.
 * Both are needed: a gap alone is a stall, which the scheduler charges for, and `scancel` sends SIGCONT alone.
 */
export class Suspensions {
  readonly #past: Pause[] = [];
  /** The latest gap, until SIGCONT explains it. */
  #gap: Pause | undefined;
  #lookedAtMs: number = Number.POSITIVE_INFINITY;

  /** Watches this process from now on. */
  watch(nowMs: () => number, onResumed: (suspendedMs: number) => void): void {
    this.look(nowMs());
    setInterval(() => this.look(nowMs()), LOOK_EVERY_MS).unref();
    process.on("SIGCONT", () => {
      const suspendedMs = this.continued(nowMs());
      if (suspendedMs > 0) onResumed(suspendedMs);
    });
  }

  look(nowMs: number): void {
    // The gap is counted from when the next look was due, since a deadline must not move further than the job's end.
    const fromMs = this.#lookedAtMs + LOOK_EVERY_MS;
    if (nowMs - fromMs > LOOK_EVERY_MS) this.#gap = { fromMs, toMs: nowMs };
    this.#lookedAtMs = nowMs;
  }

  /** Takes a SIGCONT, and gives the length of the suspension that it ends, or 0. */
  continued(nowMs: number): number {
    this.look(nowMs);
    const gap = this.#gap;
    this.#gap = undefined;
    if (!gap || nowMs - gap.toMs > SIGNAL_DELAY_MS) return 0;
    this.#past.push(gap);
    return gap.toMs - gap.fromMs;
  }

  /** From when it is known whether the latest gap was a suspension. */
  get knownAtMs(): number {
    return this.#gap ? this.#gap.toMs + SIGNAL_DELAY_MS : 0;
  }

  /** For how much of this time the process was suspended. */
  within(fromMs: number, toMs: number = Number.POSITIVE_INFINITY): number {
    let sumMs = 0;
    for (let index = this.#past.length - 1; index >= 0; index--) {
      const pause = this.#past[index] as Pause;
      if (pause.toMs <= fromMs) break;
      sumMs += Math.max(Math.min(pause.toMs, toMs) - Math.max(pause.fromMs, fromMs), 0);
    }
    return sumMs;
  }
}

/** Only a manager watches, so in any other process there are none. */
export const suspensions: Suspensions = new Suspensions();
