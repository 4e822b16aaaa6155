import type { BlockyardError } from "@blockyard/core";
import type { Work } from "@blockyard/core/protocol";
import type { Recipient, Run, RunTask, SubmitOptions } from "@blockyard/runtime";
import { Holdings } from "../scheduling/holdings.js";
import { cancellation, watchAbort } from "./aborts.js";
import { fingerprintOf } from "./fingerprint.js";
import { followerOf } from "./output.js";
import { isEnding } from "./shutdown.js";
import type { Template } from "./templates.js";

/** Takes a yard's tasks to its run, with their signals and keys, and knows what may yet submit once it is closing. */
export class Submissions {
  readonly holdings: Holdings = new Holdings();

  readonly #run: Run;
  /** How to stop each `map` that may still submit, and each task that waits for an argument. */
  readonly #sources = new Map<(error: BlockyardError) => void, Template>();
  #drain: { readonly done: Promise<void>; readonly check: () => void } | undefined;

  constructor(run: Run) {
    this.#run = run;
  }

  /** As `Run.submit`. */
  submit(template: Template, work: Work | Promise<Work>, key: string | undefined, recipient: Recipient): RunTask {
    const { signal, prepared } = template;
    if (signal || work instanceof Promise) return this.#submitWatched(template, work, key, recipient);
    return this.#run.submit(prepared, work, recipient, optionsOf(template, key));
  }

  /** Gives a function to call when the source will submit no more. */
  addSource(template: Template, stop: (error: BlockyardError) => void): () => void {
    this.#sources.set(stop, template);
    return () => {
      this.#sources.delete(stop);
      this.checkDrained();
    };
  }

  /** Resolves once every task has settled. From now on, only the sources that exist may submit. */
  drained(): Promise<void> {
    if (this.#drain) return this.#drain.done;
    const run = this.#run;
    this.holdings.close(new Set([...this.#sources.values()].map(({ reservation }) => reservation)));
    let check = (): void => {};
    let sealed = false;
    const done = new Promise<void>((resolve) => {
      check = () => {
        if (!sealed && this.#sources.size === 0) {
          sealed = true;
          this.holdings.close();
          run.coordinator.seal();
        }
        // A loop over `map` gets one turn to ask for more.
        if (run.unsettled === 0) setImmediate(() => run.unsettled === 0 && resolve());
      };
    });
    this.#drain = { done, check };
    check();
    return done;
  }

  /** Call it whenever a task has settled. */
  checkDrained(): void {
    if (!isEnding()) this.#drain?.check();
  }

  stopSources(error: BlockyardError): void {
    for (const stop of this.#sources.keys()) stop(error);
  }

  #submitWatched(template: Template, work: Work | Promise<Work>, key: string | undefined, to: Recipient): RunTask {
    const { signal, prepared } = template;
    let unwatch: (() => void) | undefined;
    let removeSource: (() => void) | undefined;
    const recipient: Recipient = {
      settle(settled) {
        unwatch?.();
        removeSource?.();
        to.settle(settled);
      },
    };
    // If the key is refused, nothing else will look at the promise.
    if (work instanceof Promise) work.catch(() => {});
    // An aborted task must reach neither the journal nor the coordinator, so it gets work that never comes.
    const given = signal?.aborted ? new Promise<Work>(() => {}) : work;
    const task = this.#run.submit(prepared, given, recipient, optionsOf(template, key));
    const cancel = (error: BlockyardError): void => void this.#run.cancel(task, error);
    if (signal?.aborted) {
      cancel(cancellation(signal.reason));
      return task;
    }
    if (signal) unwatch = watchAbort(signal, () => cancel(cancellation(signal.reason)));
    if (work instanceof Promise) {
      removeSource = this.addSource(template, cancel);
      work.then(removeSource, removeSource);
    }
    return task;
  }
}

function optionsOf({ callee, reservation, onOutput }: Template, key: string | undefined): SubmitOptions | undefined {
  const follower = onOutput && followerOf(onOutput);
  if (key === undefined) return (reservation ?? follower) && { reservation, follower };
  return {
    reservation,
    follower,
    record: { key, reuse: true, fingerprint: (work) => fingerprintOf(callee.definition, work) },
  };
}
