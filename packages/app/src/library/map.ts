import { type BlockyardError, invalidTask } from "@blockyard/core";
import { holdsEnough, type Settled } from "@blockyard/core/engine";
import { payloadBytes } from "@blockyard/core/protocol";
import { neverRan, type Recipient, type Run, type RunTask } from "@blockyard/runtime";
import { cancellation, watchAbort } from "./aborts.js";
import { atIndex, readValue } from "./results.js";
import { isEnding } from "./shutdown.js";
import type { Submissions } from "./submissions.js";
import type { Template } from "./templates.js";
import type { MapOptions } from "./types.js";
import { callWork, isPromise } from "./work.js";

type Items = Iterable<unknown> | AsyncIterable<unknown>;

/** How many results, and how many bytes of them, may wait behind a straggler. */
const MOST_HELD = 100_000;
const MOST_HELD_BYTES = 256 * 2 ** 20;
/** The room for items grows as blocks connect, even while no task settles. */
const RECHECK_MS = 200;

/** One call of `map`: a reader that keeps the coordinator fed, and results for the user's loop. */
export class Mapping {
  readonly #run: Run;
  readonly #submissions: Submissions;
  readonly #template: Template;
  readonly #options: MapOptions<unknown>;
  /** By the position of each one's item. */
  readonly #running = new Map<number, RunTask>();
  /** By the position at which each is to be yielded. */
  readonly #held = new Map<number, Settled>();
  #heldBytes = 0;
  /** Of the arguments of those that are running or waiting. */
  #runningBytes = 0;
  #read = 0;
  #settled = 0;
  #yielded = 0;
  /** The items not yet read, where the input has a size, and how many of them the coordinator counts as demand. */
  #unread = 0;
  #forecast = 0;
  #reading = true;
  /** Thrown after the results that are due, if the input failed; or at once, if the map was stopped. */
  #inputError: { readonly error: unknown } | undefined;
  #stopped: BlockyardError | undefined;
  #stalled = false;
  #loopWaits = false;
  #resumeReader: (() => void) | undefined;
  #resumeLoop: (() => void) | undefined;
  #unwatch: (() => void) | undefined;
  #removeSource: (() => void) | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(run: Run, submissions: Submissions, template: Template, options: MapOptions<unknown>) {
    this.#run = run;
    this.#submissions = submissions;
    this.#template = { ...template, signal: undefined };
    this.#options = options;
  }

  start(items: Items): void {
    const { signal, key, reservation } = this.#options;
    if (signal?.aborted) throw cancellation(signal.reason);
    this.#unwatch = signal && watchAbort(signal, () => this.#stop(cancellation(signal.reason)));
    this.#removeSource = this.#submissions.addSource(this.#template, (error) => this.#stop(error));
    this.#timer = setInterval(() => this.#wakeReader(), RECHECK_MS).unref();
    // Keyed items may be done already, and reserved slots are there already: neither should rent a block.
    if (!key && !reservation) this.#unread = readySize(items);
    void this.#readAll(items);
  }

  hasNext(): boolean {
    return this.#held.has(this.#yielded);
  }

  /** Resolves to false once there are no more results. */
  async waitForNext(): Promise<boolean> {
    this.#loopWaits = true;
    this.#wakeReader();
    while (!this.hasNext() && !this.#stopped && (this.#reading || this.#running.size > 0)) {
      await new Promise<void>((resolve) => {
        this.#resumeLoop = resolve;
      });
    }
    this.#loopWaits = false;
    if (this.hasNext()) return true;
    if (this.#stopped) throw this.#stopped;
    if (this.#inputError) throw this.#inputError.error;
    return false;
  }

  /** Throws if that task failed. */
  takeNext(): unknown {
    const position = this.#yielded++;
    const settled = this.#held.get(position) ?? neverRan(this.#stopped);
    this.#held.delete(position);
    this.#heldBytes -= payloadBytes(settled.value);
    if (this.#stalled) this.#wakeReader();
    return readValue(settled);
  }

  leave(): void {
    this.#stop(cancellation("the loop over `map` was left"));
  }

  async #readAll(items: Items): Promise<void> {
    let room = this.#room();
    const take = (item: unknown): boolean => {
      if (this.#reading) this.#submit(item);
      return --room > 0 && this.#reading && !this.#holdsEnough();
    };
    const refill = async (): Promise<boolean> => {
      for (room = this.#room(); room <= 0 && this.#reading; room = this.#room()) {
        await new Promise<void>((resolve) => {
          this.#resumeReader = resolve;
        });
      }
      return this.#reading;
    };
    try {
      if (Symbol.asyncIterator in Object(items)) {
        for await (const item of items) if (!take(item) && !(await refill())) break;
      } else {
        for (const item of items as Iterable<unknown>) if (!take(item) && !(await refill())) break;
      }
    } catch (error) {
      this.#inputError = { error };
    }
    this.#stopReading();
  }

  /** How many more items to read now. Also tells the coordinator how many are to come. */
  #room(): number {
    const lookAhead = Math.max(1, this.#run.coordinator.lookAhead());
    // A loop that is waiting is held up by a straggler. One that is not is slow itself, and more would only pile up.
    const mostHeld = this.#loopWaits ? Math.max(MOST_HELD, lookAhead) : lookAhead;
    this.#stalled = this.#held.size >= mostHeld || this.#heldBytes >= MOST_HELD_BYTES;
    const room = this.#stalled || this.#holdsEnough() ? 0 : lookAhead - this.#running.size;
    this.#expect(this.#stalled || !this.#reading ? 0 : Math.max(0, this.#unread - Math.max(0, room)));
    return room;
  }

  #holdsEnough(): boolean {
    return holdsEnough(this.#template.prepared, this.#running.size, this.#runningBytes);
  }

  #expect(tasks: number): void {
    if (tasks !== this.#forecast) this.#run.coordinator.forecast(this.#template.prepared, tasks - this.#forecast);
    this.#forecast = tasks;
  }

  #submit(item: unknown): void {
    const index = this.#read++;
    const key = this.#options.key && (this.#options.key(item, index) ?? "");
    this.#unread--;
    let bytes = 0;
    const recipient: Recipient = {
      settle: (settled) => {
        if (isEnding()) return;
        this.#running.delete(index);
        this.#runningBytes -= bytes;
        this.#hold(index, settled);
      },
    };
    try {
      const work = callWork(this.#template, [item]);
      this.#running.set(index, this.#submissions.submit(this.#template, work, key, recipient));
      bytes = work instanceof Promise ? 0 : payloadBytes(work.args);
      this.#runningBytes += bytes;
    } catch (error) {
      this.#hold(index, neverRan(error));
    }
  }

  #hold(index: number, settled: Settled): void {
    if (this.#stopped) return;
    this.#held.set(this.#options.ordered === false ? this.#settled++ : index, atIndex(settled, index));
    this.#heldBytes += payloadBytes(settled.value);
    // The loop will end at this failure, so nothing after it is worth starting.
    if (settled.error) this.#stopReading();
    this.#wake();
  }

  #stopReading(): void {
    this.#reading = false;
    this.#expect(0);
    clearInterval(this.#timer);
    this.#removeSource?.();
    this.#wake();
  }

  #stop(error: BlockyardError): void {
    // Like a task's promise, the loop hears nothing more once the process is on its way out.
    if (this.#stopped || isEnding()) return;
    this.#unwatch?.();
    this.#stopped = error;
    this.#held.clear();
    this.#stopReading();
    for (const task of this.#running.values()) this.#run.cancel(task, error);
  }

  #wake(): void {
    this.#wakeReader();
    this.#resumeLoop?.();
    this.#resumeLoop = undefined;
  }

  #wakeReader(): void {
    this.#resumeReader?.();
    this.#resumeReader = undefined;
  }
}

export function checkItems(items: unknown): asserts items is Items {
  if (typeof items === "string") {
    const remedy = "Pass a list, or [...text] for a task per character";
    throw invalidTask(`\`map\` was given a string as its items. ${remedy}`);
  }
  if (Symbol.iterator in Object(items) || Symbol.asyncIterator in Object(items)) return;
  const hint = isPromise(items) ? "Await the promise first" : "Pass an array, a generator or a stream";
  throw invalidTask(`\`map\` needs items to iterate over. ${hint}`);
}

/** How many items are ready to run, as far as can be known without reading them. */
function readySize(items: Items): number {
  if (Array.isArray(items)) return items.some(isPromise) ? 0 : items.length;
  if (items instanceof Set || items instanceof Map) return items.size;
  return ArrayBuffer.isView(items) && "length" in items ? Number(items.length) : 0;
}
