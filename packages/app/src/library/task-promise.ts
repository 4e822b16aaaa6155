import { BlockyardError, plural } from "@blockyard/core";
import type { Settled } from "@blockyard/core/engine";
import { isEnding } from "./shutdown.js";

/** The failures of a yard that nothing has looked at yet. */
export class Unobserved extends Map<object, BlockyardError> {
  /** Reports each failure once. */
  throwIfAny(): void {
    const [first] = this.values();
    if (!first) return;
    const count = this.size;
    this.clear();
    throw new BlockyardError(
      "UNOBSERVED_FAILURE",
      `${plural(count, "task")} failed with nothing awaiting ${count === 1 ? "it" : "them"}. ` +
        `Await each task's promise, or give it a .catch(). The first failure: ${first.message}`,
      { cause: first },
    );
  }
}

function ignore(): void {}

let lastResolve: (value: unknown) => void = ignore;

function keepResolve(resolve: (value: never) => void): void {
  lastResolve = resolve as typeof lastResolve;
}

/**
 * A promise that knows whether anything has awaited it. A program often submits many tasks and awaits them later, so
 * an early failure must not end the process as an unhandled rejection; `close` reports it instead.
 * There may be millions of these, so each keeps only the one resolving function.
 */
export class TaskPromise<Value> extends Promise<Value> {
  static {
    // `await`, `then` and `Promise.all` all begin by reading `constructor`. Told that it is `Promise`, they use this
    // object as it is, where overriding `then` would have each of them wrap it in another.
    Object.defineProperty(TaskPromise.prototype, "constructor", {
      get(this: object): PromiseConstructor {
        if (#unobserved in this) {
          this.#unobserved?.delete(this);
          this.#unobserved = undefined;
        }
        return Promise;
      },
    });
  }

  #resolve = lastResolve;
  readonly #read: (settled: Settled, promise: object) => Value;
  /** Absent once observed. */
  #unobserved: Unobserved | undefined;

  /** `read` gives the task's value, or throws its error. */
  constructor(unobserved: Unobserved, read: (settled: Settled, promise: object) => Value) {
    super(keepResolve);
    this.#read = read;
    this.#unobserved = unobserved;
  }

  settle(settled: Settled): void {
    // A program that met its cancelled tasks might call process.exit before the blocks are released.
    if (isEnding()) return;
    try {
      this.#resolve(this.#read(settled, this));
    } catch (error) {
      const unobserved = this.#unobserved;
      this.catch(ignore);
      this.#unobserved = unobserved;
      if (settled.state !== "cancelled") unobserved?.set(this, error as BlockyardError);
      this.#resolve(Promise.reject(error));
    }
    this.#resolve = ignore;
  }
}
