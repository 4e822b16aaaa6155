import { nowMs } from "../../clock.js";
import type { AttemptEnd } from "../../workers/runner.js";
import type { WarmProcess } from "../../workers/warm-process.js";

interface BatchOptions {
  /** What the shell writes to both streams after each command that it has seen to a clean end. */
  readonly divider: Buffer;
  readonly isExact: boolean | undefined;
  readonly untilMs: number;
  /** Tells the shell to start no more. */
  stop(): void;
  /** For each command that has a divider, in order, and one at a time. */
  onSuccess(index: number, outcome: AttemptEnd): Promise<void>;
}

/** Commands that a warm shell runs one after another without waking the manager, which is most of what it saves. */
export class CommandBatch {
  /** How many dividers have come, and how long their commands took. */
  ended = 0;
  endedMs = 0;

  readonly #process: WarmProcess;
  readonly #options: BatchOptions;
  readonly #timer: NodeJS.Timeout;
  #isStopped = false;
  #reported = 0;
  #reporting: Promise<void> = Promise.resolve();

  constructor(process: WarmProcess, options: BatchOptions) {
    this.#process = process;
    this.#options = options;
    for (const stream of [process.stdout, process.stderr]) stream.divideAt(options.divider, options.isExact);
    this.#timer = setTimeout(() => this.collect(), options.untilMs - nowMs());
  }

  /**
   * Tells the shell to start no more, after which only the first command without a divider can be running. Gives
   * whether all before that one have been reported.
   */
  collect(): boolean {
    if (!this.#isStopped) {
      this.#isStopped = true;
      // Before the dividers are read, since the shell writes each before it looks for this.
      this.#options.stop();
      for (const stream of [this.#process.stdout, this.#process.stderr]) stream.keepReading();
    }
    this.#readDividers();
    return this.#reported === this.ended;
  }

  /** Once the shell has answered or gone. Resolves when all that have a divider are reported. */
  async end(): Promise<void> {
    clearTimeout(this.#timer);
    this.#readDividers();
    this.#process.stderr.takeLabels();
    for (const stream of [this.#process.stdout, this.#process.stderr]) stream.stopDividing();
    await this.#reporting;
  }

  #readDividers(): void {
    for (const times of this.#process.stdout.takeLabels()) {
      const index = this.ended++;
      const ms = msBetween(times);
      this.endedMs += ms;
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
