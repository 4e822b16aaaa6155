import { nowMs } from "../../clock.js";
import type { AttemptEnd } from "../../workers/runner.js";
import type { WarmProcess } from "../../workers/warm-process.js";

export const BATCH_SIZE = 48;
/** Well within what the shell's socket holds. */
export const MOST_BATCH_BYTES: number = 2 ** 16;
const QUICK_MS = 20;
const QUIET_CHARACTERS = 1024;

/** Whether a batch of such commands would save time, and not fill a pipe that nobody is reading. */
export function isQuickAndQuiet({ ms, failure, output }: AttemptEnd): boolean {
  if (failure || !output || ms > QUICK_MS) return false;
  return output.stdout.length + output.stderr.length <= QUIET_CHARACTERS;
}

export interface BatchOptions {
  /** What the shell writes to both streams after each command that it has seen to a clean end. */
  readonly mark: Buffer;
  readonly isExact: boolean | undefined;
  readonly untilMs: number;
  /** Tells the shell to start no more. */
  stop(): void;
  /** For each marked command, in order, and one at a time. */
  onSuccess(index: number, outcome: AttemptEnd): Promise<void>;
}

/** Commands that a warm shell runs one after another without waking the manager, which is most of what it saves. */
export class Batch {
  /** How many have been marked, and how long they took. */
  marked = 0;
  markedMs = 0;
  isStopped = false;

  readonly #process: WarmProcess;
  readonly #options: BatchOptions;
  readonly #timer: NodeJS.Timeout;
  #reported = 0;
  #reporting: Promise<void> = Promise.resolve();

  constructor(process: WarmProcess, options: BatchOptions) {
    this.#process = process;
    this.#options = options;
    for (const stream of [process.stdout, process.stderr]) stream.divideAt(options.mark, options.isExact);
    this.#timer = setTimeout(() => this.collect(), options.untilMs - nowMs());
  }

  /** Stops the batch, so that only the first command without a mark can be running. Gives whether the rest are reported. */
  collect(): boolean {
    if (!this.isStopped) {
      this.isStopped = true;
      // Before the marks are read, since the shell writes each before it looks for this.
      this.#options.stop();
      for (const stream of [this.#process.stdout, this.#process.stderr]) stream.keepReading();
    }
    this.#readMarks();
    return this.#reported === this.marked;
  }

  /** Once the shell has answered or gone. Resolves when all the marked commands are reported. */
  async end(): Promise<void> {
    clearTimeout(this.#timer);
    this.#readMarks();
    this.#process.stderr.takeMarks();
    for (const stream of [this.#process.stdout, this.#process.stderr]) stream.stopDividing();
    await this.#reporting;
  }

  #readMarks(): void {
    for (const times of this.#process.stdout.takeMarks()) {
      const index = this.marked++;
      const ms = msBetween(times);
      this.markedMs += ms;
      this.#reporting = this.#reporting.then(async () => {
        const output = Object.assign(await this.#process.takeOutput(), { exitCode: 0 });
        await this.#options.onSuccess(index, { ms, output });
        this.#reported += 1;
      });
    }
  }
}

/** Two of bash's `$EPOCHREALTIME`, whose decimal sign is the locale's, and whose clock may be set back. */
function msBetween(times: string): number {
  const [began = 0, ended = 0] = times.split(" ").map((time) => Number(time.replace(/\D/g, "")));
  return Math.max(ended - began, 0) / 1000;
}
