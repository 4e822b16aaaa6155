const SAMPLE_MS = 500;
const WINDOW_MS = 60_000;
/** Slow tasks end in waves, so the window widens until it holds this many. */
const WINDOW_TASKS = 200;
const MAX_SAMPLES = 1000;

/** How fast tasks have lately been ending. Time spent in the queue before anything ran does not count. */
export class Rate {
  readonly #samples: { atMs: number; done: number }[] = [];

  /** Tasks per second, once there is something to go by. */
  measure(atMs: number, done: number, running: number): number | undefined {
    const samples = this.#samples;
    const last = samples.at(-1);
    // A reload takes tasks back that had ended.
    if ((done === 0 && running === 0) || done < (last?.done ?? 0)) samples.splice(0, samples.length, { atMs, done });
    else if (!last || (done > last.done && atMs - last.atMs >= SAMPLE_MS)) samples.push({ atMs, done });
    for (let next = samples[1]; next; next = samples[1]) {
      const enough = atMs - next.atMs >= WINDOW_MS && done - next.done >= WINDOW_TASKS;
      if (!enough && samples.length <= MAX_SAMPLES) break;
      samples.shift();
    }
    const first = samples[0];
    if (!first || done === first.done || atMs - first.atMs < SAMPLE_MS) return undefined;
    return ((done - first.done) * 1000) / (atMs - first.atMs);
  }
}
