import type { AttemptEnd } from "../../workers/runner.js";

const BATCH_SIZE = 48;
/** Long enough to pay for a batch that turns out badly. */
const STREAK_NEEDED = 48;
/** Long enough to pay for starting Python. */
const BARE_STREAK_NEEDED = 200;
const QUICK_MS = 20;
/** A whole batch of such output fits in a pipe, which nobody reads meanwhile. */
const QUIET_CHARACTERS = 1024;

/** Decides how many commands a warm shell is given at once, from how its latest have gone. */
export class Pace {
  batchSize = 1;

  #streak = 0;
  #bareStreak = 0;
  #canBatch: boolean | undefined;

  /** Batches would help, and it is not yet known whether the shell can run them. */
  get wantsBatches(): boolean {
    return this.#streak >= STREAK_NEEDED && this.#canBatch === undefined;
  }

  get wantsSpawner(): boolean {
    return this.batchSize > 1 && this.#bareStreak >= BARE_STREAK_NEEDED;
  }

  noteCanBatch(canBatch: boolean): void {
    this.#canBatch = canBatch;
    this.update();
  }

  /** A bare program has arguments, and no variables, folder or files of its own. */
  noteRequest(isBareProgram: boolean): void {
    this.#bareStreak = isBareProgram ? this.#bareStreak + 1 : 0;
  }

  note({ ms, failure, output }: AttemptEnd): void {
    const isQuiet = output !== undefined && output.stdout.length + output.stderr.length <= QUIET_CHARACTERS;
    this.#streak = !failure && ms <= QUICK_MS && isQuiet ? this.#streak + 1 : 0;
  }

  /** Whatever has cut a batch short may well cut the next. */
  noteCutShort(): void {
    this.#streak = 0;
  }

  /** Only between runs, since the lane takes the size to be that of the batch whose outcomes it is given. */
  update(): void {
    this.batchSize = this.#streak >= STREAK_NEEDED && this.#canBatch ? BATCH_SIZE : 1;
  }
}
