import { plural } from "@blockyard/core/config/units";
import { BlockyardError } from "@blockyard/core/errors";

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

/**
 * A promise that knows whether anything has awaited it. A program often submits many tasks and awaits them later, so
 * an early failure must not end the process as an unhandled rejection; `close` reports it instead.
 */
export class TaskPromise<Value> extends Promise<Value> {
  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  readonly #resolve: (value: Value) => void;
  readonly #reject: (error: BlockyardError) => void;
  /** Absent once observed. */
  #unobserved: Unobserved | undefined;

  constructor(unobserved: Unobserved) {
    let resolve: (value: Value) => void = ignore;
    let reject: (error: BlockyardError) => void = ignore;
    super((onValue, onError) => {
      resolve = onValue;
      reject = onError;
    });
    this.#resolve = resolve;
    this.#reject = reject;
    this.#unobserved = unobserved;
  }

  succeed(value: Value): void {
    this.#resolve(value);
  }

  fail(error: BlockyardError): void {
    if (error.code !== "CANCELLED") this.#unobserved?.set(this, error);
    super.then(undefined, ignore);
    this.#reject(error);
  }

  // biome-ignore lint/suspicious/noThenProperty: `await`, `catch` and `Promise.all` all come through here
  override then<Fulfilled = Value, Rejected = never>(
    onFulfilled?: ((value: Value) => Fulfilled | PromiseLike<Fulfilled>) | null,
    onRejected?: ((reason: unknown) => Rejected | PromiseLike<Rejected>) | null,
  ): Promise<Fulfilled | Rejected> {
    this.#unobserved?.delete(this);
    this.#unobserved = undefined;
    return super.then(onFulfilled, onRejected);
  }
}
