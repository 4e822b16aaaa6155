import Denque from "denque";
import { Alarm, nowMs } from "../clock.js";
import type { Turn } from "../workers/runner.js";

/** The turns of a lane that its worker has not been given. Those that wait too long are returned, to run elsewhere. */
export class Waiting {
  readonly #onReturned: (turn: Turn) => void;
  readonly #turns = new Denque<Turn>();
  readonly #expiry = new Alarm(() => this.#expire());
  /** Waiting is counted from here at the earliest, and so not at all while this is infinite, as it is at first. */
  #countFromMs: number = Number.POSITIVE_INFINITY;

  constructor(onReturned: (turn: Turn) => void) {
    this.#onReturned = onReturned;
  }

  get length(): number {
    return this.#turns.length;
  }

  get turns(): Turn[] {
    return this.#turns.toArray();
  }

  add(turns: readonly Turn[]): void {
    for (const turn of turns) this.#turns.push(turn);
    this.#watch(turns);
  }

  /** Takes back, at the front, turns that did not start after all. */
  putBack(turns: readonly Turn[]): void {
    for (const turn of turns.toReversed()) {
      if (turn.recalled || turn.verdict) this.#onReturned(turn);
      else this.#turns.unshift(turn);
    }
    this.#watch(turns);
  }

  shift(): Turn | undefined {
    return this.#turns.shift();
  }

  /** Fills a batch from the front, for as long as the turns suit it. */
  moveTo(batch: Turn[], size: number, suits: (turn: Turn) => boolean): void {
    while (batch.length < size && !this.#turns.isEmpty() && suits(this.#turns.peekFront() as Turn)) {
      batch.push(this.#turns.shift() as Turn);
    }
  }

  returnWhere(chosen: (turn: Turn) => boolean): void {
    for (let left = this.#turns.length; left > 0; left--) {
      const turn = this.#turns.shift() as Turn;
      if (chosen(turn)) this.#onReturned(turn);
      else this.#turns.push(turn);
    }
  }

  /** Stops the clock, as while a worker warms up. */
  pause(): void {
    this.#countFromMs = Number.POSITIVE_INFINITY;
    this.#expiry.clear();
  }

  resume(): void {
    this.#countFromMs = nowMs();
    this.#watch(this.turns);
  }

  #deadlineOf(turn: Turn): number {
    return Math.max(turn.arrivedAtMs, this.#countFromMs) + turn.startWithinMs;
  }

  #watch(turns: readonly Turn[]): void {
    const earliestMs = turns.reduce((least, turn) => Math.min(least, this.#deadlineOf(turn)), this.#expiry.atMs);
    if (earliestMs < this.#expiry.atMs) this.#expiry.set(earliestMs);
  }

  #expire(): void {
    const now = nowMs();
    this.returnWhere((turn) => this.#deadlineOf(turn) <= now);
    this.#watch(this.turns);
  }
}
