import TinyQueue from "tinyqueue";

interface Timer {
  readonly atMs: number;
  readonly order: number;
  action: (() => void) | undefined;
}

/** A virtual clock. Timers due at the same moment fire in the order that they were set. */
export class Clock {
  nowMs: number;
  readonly #timers: TinyQueue<Timer> = new TinyQueue<Timer>([], (a, b) => a.atMs - b.atMs || a.order - b.order);
  #order: number = 0;

  constructor(startMs: number) {
    this.nowMs = startMs;
  }

  /** Gives the function that cancels the timer. */
  after(delayMs: number, action: () => void): () => void {
    const timer: Timer = { atMs: this.nowMs + Math.max(0, delayMs), order: this.#order++, action };
    if (Number.isFinite(delayMs)) this.#timers.push(timer);
    return () => {
      timer.action = undefined;
    };
  }

  /** Fires timers until `done` holds. Gives false if they, or the time, ran out first. */
  runUntil(done: () => boolean, limitMs: number = Infinity): boolean {
    while (!done()) {
      const timer = this.#timers.peek();
      if (!timer || timer.atMs > limitMs) return false;
      this.#timers.pop();
      if (!timer.action) continue;
      this.nowMs = timer.atMs;
      timer.action();
    }
    return true;
  }
}

/** A job's own time, which stands still while the job is suspended. */
export class JobClock {
  readonly #world: Clock;
  #behindMs: number = 0;
  #suspendedAtMs?: number;
  #held: (() => void)[] = [];

  constructor(world: Clock) {
    this.#world = world;
  }

  get nowMs(): number {
    return (this.#suspendedAtMs ?? this.#world.nowMs) - this.#behindMs;
  }

  get isSuspended(): boolean {
    return this.#suspendedAtMs !== undefined;
  }

  after(delayMs: number, action: () => void): () => void {
    const atMs = this.nowMs + delayMs;
    let cancel: () => void;
    const arm = (): void => {
      const behindMs = this.#behindMs;
      cancel = this.#world.after(atMs - this.nowMs, () => {
        if (!this.isSuspended) return behindMs === this.#behindMs ? action() : arm();
        this.#held.push(arm);
        cancel = () => {
          this.#held = this.#held.filter((held) => held !== arm);
        };
      });
    };
    arm();
    return () => cancel();
  }

  suspend(): void {
    this.#suspendedAtMs ??= this.#world.nowMs;
  }

  resume(): void {
    this.#behindMs = this.#world.nowMs - this.nowMs;
    this.#suspendedAtMs = undefined;
    for (const arm of this.#held.splice(0)) arm();
  }
}
