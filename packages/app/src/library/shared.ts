import { BlockyardError, formatMemory, invalidTask, messageOf } from "@blockyard/core";
import {
  decodePayload,
  encodeArguments,
  encodeAsBytes,
  MAX_PAYLOAD_BYTES,
  referenceTo,
  toPickle,
} from "@blockyard/core/protocol";
import { type Coordinator, SharedValue } from "@blockyard/runtime";

/** A program that shares something new in every round should not have to release the old. */
const abandoned = new FinalizationRegistry<(() => void)[]>(releaseAll);

function releaseAll(holds: (() => void)[]): void {
  for (const release of holds.splice(0)) release();
}

/** What `share` gives. It is the very bytes of a reference, so it can stand at any depth in a task's arguments. */
export class Handle extends Uint8Array {
  readonly #clone: SharedValue;
  readonly #coordinator: Coordinator;
  /** Empty once released. A task can still use it, and then it is sent again. */
  readonly #holds: (() => void)[];
  #pickle: SharedValue | undefined;

  /** Throws `INVALID_TASK` or `PAYLOAD_TOO_LARGE`. */
  constructor(value: unknown, coordinator: Coordinator) {
    const clone = new SharedValue(encodeShared(value));
    super(referenceTo(clone.id));
    this.#clone = clone;
    this.#coordinator = coordinator;
    this.#holds = [coordinator.hold(clone)];
    abandoned.register(this, this.#holds);
  }

  get clone(): SharedValue {
    return this.#clone;
  }

  /** Made when a Python function first needs it. */
  get pickle(): SharedValue {
    if (this.#pickle) return this.#pickle;
    this.#pickle = new SharedValue(toPickle(decodePayload(this.#clone.payload)));
    if (this.#holds.length > 0) this.#holds.push(this.#coordinator.hold(this.#pickle));
    return this.#pickle;
  }

  release(): void {
    releaseAll(this.#holds);
  }

  [Symbol.dispose](): void {
    this.release();
  }
}

function encodeShared(value: unknown): Uint8Array {
  if (typeof (value as PromiseLike<unknown> | undefined)?.then === "function") {
    throw invalidTask("`share` was given a promise. Await it first");
  }
  let bytes: Uint8Array;
  try {
    bytes = encodeAsBytes(value, (view) => {
      if (view instanceof Handle) throw new Error("It holds a value that is shared already.");
    });
  } catch (cause) {
    throw invalidTask(`The value cannot be shared: ${messageOf(cause)} Share plain data`, cause);
  }
  checkSize(bytes.length, () => "The shared value takes");
  return bytes;
}

/** `subject` gives the start of the message. */
export function checkSize(bytes: number, subject: () => string): void {
  if (bytes <= MAX_PAYLOAD_BYTES) return;
  const [size, limit] = [bytes, MAX_PAYLOAD_BYTES].map((each) => formatMemory(Math.floor(each / 2 ** 20)));
  const message = `${subject()} ${size}, and the limit is ${limit}. Pass a file's path instead`;
  throw new BlockyardError("PAYLOAD_TOO_LARGE", message);
}

/** A structured clone that leaves each handle as it is. */
export function copyWithHandles(values: readonly unknown[]): unknown[] {
  const handles = new Map<string, Handle>();
  const payload = encodeArguments(values, (view) => view instanceof Handle && handles.set(view.clone.id, view));
  return decodePayload(payload, "An argument", (id) => handles.get(id) ?? referenceTo(id)) as unknown[];
}
