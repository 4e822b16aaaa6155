const HURRIED_MS = 400;
/** Connected managers vouch for their jobs, so these are asked about less often. */
const CALM_FACTOR = 10;
const MAX_DOUBLINGS = 3;

/** When the scheduler may next be asked about its jobs. */
export class PollClock {
  readonly intervalMs: number;
  #lastMs: number = -Infinity;
  #hurriedMs: number = Infinity;
  #hurriedAtMs: number = -Infinity;
  #failures: number = 0;

  constructor(intervalMs: number) {
    this.intervalMs = intervalMs;
  }

  get isFailing(): boolean {
    return this.#failures > 0;
  }

  dueAtMs(calm: boolean): number {
    const usualMs = this.intervalMs * (calm ? CALM_FACTOR : 1);
    if (this.#failures > 0) return this.#lastMs + this.intervalMs * 2 ** Math.min(this.#failures - 1, MAX_DOUBLINGS);
    return this.#lastMs + Math.min(usualMs, this.#hurriedMs);
  }

  /** A job is likely to change soon: ask soon, then at growing gaps. It takes effect once per interval. */
  hurry(nowMs: number): void {
    if (nowMs - this.#hurriedAtMs < this.intervalMs) return;
    this.#hurriedAtMs = nowMs;
    this.#hurriedMs = Math.min(HURRIED_MS, this.intervalMs / 4);
    this.#lastMs = Math.max(this.#lastMs, nowMs - this.#hurriedMs / 2);
  }

  answered(nowMs: number, ok: boolean): void {
    this.#lastMs = nowMs;
    this.#hurriedMs *= 2;
    this.#failures = ok ? 0 : this.#failures + 1;
  }

  /** The way to the scheduler is back, or the run is ending: forget the waiting. */
  reset(nowMs: number): void {
    this.#failures = 0;
    this.#hurriedAtMs = -Infinity;
    this.hurry(nowMs);
  }
}
