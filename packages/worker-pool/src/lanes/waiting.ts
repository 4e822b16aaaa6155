import Denque from "denque";
import { Alarm, nowMs } from "../clock.js";
import type { LiveAttempt } from "../workers/runner.js";

/** The attempts of a lane that its worker has not been given. Those that wait too long are returned, to run elsewhere. */
export class Waiting {
  readonly #onReturned: (live: LiveAttempt) => void;
  readonly #attempts = new Denque<LiveAttempt>();
  readonly #expiry = new Alarm(() => this.#expire());
  /** Waiting is counted from here at the earliest, and so not at all while this is infinite, as it is at first. */
  #countFromMs: number = Number.POSITIVE_INFINITY;

  constructor(onReturned: (live: LiveAttempt) => void) {
    this.#onReturned = onReturned;
  }

  get length(): number {
    return this.#attempts.length;
  }

  get attempts(): LiveAttempt[] {
    return this.#attempts.toArray();
  }

  add(attempts: readonly LiveAttempt[]): void {
    for (const live of attempts) this.#attempts.push(live);
    this.#watch(attempts);
  }

  /** Takes back, at the front, attempts that did not start after all. */
  putBack(attempts: readonly LiveAttempt[]): void {
    for (const live of attempts.toReversed()) {
      if (live.recalled || live.stopReason) this.#onReturned(live);
      else this.#attempts.unshift(live);
    }
    this.#watch(attempts);
  }

  shift(): LiveAttempt | undefined {
    return this.#attempts.shift();
  }

  /** Fills a batch from the front, for as long as the attempts suit it. */
  moveTo(batch: LiveAttempt[], size: number, suits: (live: LiveAttempt) => boolean): void {
    while (batch.length < size && !this.#attempts.isEmpty() && suits(this.#attempts.peekFront() as LiveAttempt)) {
      batch.push(this.#attempts.shift() as LiveAttempt);
    }
  }

  returnWhere(chosen: (live: LiveAttempt) => boolean): void {
    for (let left = this.#attempts.length; left > 0; left--) {
      const live = this.#attempts.shift() as LiveAttempt;
      if (chosen(live)) this.#onReturned(live);
      else this.#attempts.push(live);
    }
  }

  /** Stops the clock, as while a worker warms up. */
  pause(): void {
    this.#countFromMs = Number.POSITIVE_INFINITY;
    this.#expiry.clear();
  }

  resume(): void {
    this.#countFromMs = nowMs();
    this.#watch(this.attempts);
  }

  #deadlineOf(live: LiveAttempt): number {
    return Math.max(live.arrivedAtMs, this.#countFromMs) + live.startWithinMs;
  }

  #watch(attempts: readonly LiveAttempt[]): void {
    const earliestMs = attempts.reduce((least, live) => Math.min(least, this.#deadlineOf(live)), this.#expiry.atMs);
    if (earliestMs < this.#expiry.atMs) this.#expiry.set(earliestMs);
  }

  #expire(): void {
    const now = nowMs();
    this.returnWhere((live) => this.#deadlineOf(live) <= now);
    this.#watch(this.attempts);
  }
}
