import { BlockyardError } from "@blockyard/core";
import { type Coordinator, pythonModules, SharedValue } from "@blockyard/runtime";

export interface ValueDetails {
  /** The bytes are a JSON list of Python modules. */
  readonly modules?: boolean;
  /** Stays the same between runs, which a pickle's hash does not. */
  readonly digest?: string | null;
  /** The future that was to give the value was cancelled, or raised an exception of this type. */
  readonly cancelled?: boolean;
  readonly failed?: string;
}

/** Why a task did not run. The client has the exception itself. */
export class ArgumentFailed extends BlockyardError {
  readonly argument: number;

  constructor(argument: number, { failed }: ValueDetails) {
    const how = failed ? `failed with ${failed}` : "was cancelled";
    super(failed ? "TASK_FAILED" : "CANCELLED", `The task did not run, as a future among its arguments ${how}`);
    this.argument = argument;
  }
}

export interface Value {
  readonly shared: SharedValue;
  readonly digest?: string | null;
}

interface NamedValue {
  value?: Value;
  /** Present if it was asked for before it came, or has failed. */
  promise?: Promise<Value>;
  settle?: (value: Value | Promise<Value>) => void;
  release?: () => void;
}

/** The functions, modules, shared values and results that the client has named. The nodes keep each until it is freed. */
export class Values {
  readonly #coordinator: Pick<Coordinator, "hold">;
  readonly #entries = new Map<number, NamedValue>();

  constructor(coordinator: Pick<Coordinator, "hold">) {
    this.#coordinator = coordinator;
  }

  supply(id: number, details: ValueDetails, bytes: Buffer): void {
    const entry = this.#entry(id);
    if (entry.value) return;
    if (details.failed || details.cancelled) {
      const failure = Promise.reject(new ArgumentFailed(id, details));
      failure.catch(() => {});
      entry.promise ??= failure;
      return entry.settle?.(failure);
    }
    // A window would keep alive whatever else arrived with it.
    const own = bytes.length * 2 < bytes.buffer.byteLength ? new Uint8Array(bytes) : bytes;
    const shared = details.modules ? pythonModules(JSON.parse(bytes.toString())) : new SharedValue(own);
    entry.value = { shared, digest: details.digest };
    entry.release = this.#coordinator.hold(shared);
    entry.settle?.(entry.value);
  }

  /** A promise stands for the result of a future that has not ended. */
  get(id: number): Value | Promise<Value> {
    const entry = this.#entry(id);
    if (entry.value) return entry.value;
    entry.promise ??= new Promise((resolve) => {
      entry.settle = resolve;
    });
    return entry.promise;
  }

  free(id: number): void {
    this.#entries.get(id)?.release?.();
    this.#entries.delete(id);
  }

  #entry(id: number): NamedValue {
    const entry = this.#entries.get(id) ?? {};
    this.#entries.set(id, entry);
    return entry;
  }
}
