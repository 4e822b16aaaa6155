/** What has been learned about how long the tasks of one name take. */
export class Lengths {
  finished: number = 0;
  /** Follows the last few tasks, so that sending ahead stops soon after they turn long. */
  recentMs: number = Infinity;
  #totalMs: number = 0;
  #totalSquares: number = 0;
  #running: number = 0;
  /** Start times are summed from `#originMs`, since a sum of many clock readings would lose its last digits. */
  #totalStartMs: number = 0;
  #originMs: number = 0;

  /** Only successes are added: a task that fails at once says nothing of those that work. */
  add(ms: number): void {
    this.recentMs = this.finished === 0 ? ms : this.recentMs + (ms - this.recentMs) / 8;
    this.finished++;
    this.#totalMs += ms;
    this.#totalSquares += ms * ms;
  }

  started(atMs: number): void {
    if (this.#running++ === 0) this.#originMs = atMs;
    this.#totalStartMs += atMs - this.#originMs;
  }

  stopped(startedAtMs: number): void {
    this.#running--;
    this.#totalStartMs = this.#running === 0 ? 0 : this.#totalStartMs - (startedAtMs - this.#originMs);
  }

  /** The first tasks to finish are the shortest, so time spent in unfinished ones counts too. */
  meanMs(nowMs: number): number {
    if (this.finished === 0) return Infinity;
    return (this.#totalMs + this.#unfinishedMs(nowMs)) / this.finished;
  }

  /** The mean or, while none has finished, how long the running ones have taken so far. */
  leastMs(nowMs: number): number {
    return this.finished > 0 ? this.meanMs(nowMs) : this.#unfinishedMs(nowMs) / Math.max(1, this.#running);
  }

  #unfinishedMs(nowMs: number): number {
    return Math.max(0, this.#running * (nowMs - this.#originMs) - this.#totalStartMs);
  }

  /** A length that few tasks exceed; 0 while none has finished. */
  longMs(): number {
    if (this.finished === 0) return 0;
    const meanMs = this.#totalMs / this.finished;
    const spreadMs = Math.sqrt(Math.max(0, this.#totalSquares / this.finished - meanMs * meanMs));
    return meanMs * 1.1 + 2 * spreadMs;
  }
}
