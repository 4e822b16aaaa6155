// Python's values, as far as TypeScript has to do with them. It writes pickles, and never reads one.
import { types } from "node:util";

/*
 * Python stops reading at a pickle's end. So a worker can append a view for everyone else: the value as JSON, the
 * length of that in four bytes, and a mark.
 */
const VIEW_MARK = "view";
const TRAILER_BYTES = 4 + VIEW_MARK.length;
export const FIRST_BYTE_OF_PICKLE = 0x80;

/** The worker's module, from which a pickle gets what it does not hold itself. */
const WORKER_MODULE = "_blockyard_shared";

/** As Python's `array` and NumPy both spell them. */
const TYPE_CODES: Readonly<Record<string, string>> = {
  Int8Array: "b",
  Uint8Array: "B",
  Uint8ClampedArray: "B",
  Int16Array: "h",
  Uint16Array: "H",
  Int32Array: "i",
  Uint32Array: "I",
  BigInt64Array: "q",
  BigUint64Array: "Q",
  Float32Array: "f",
  Float64Array: "d",
};

/** Stands for what a Python function gives, when the pickle is read. */
export class PickledCall {
  readonly global: string;
  readonly args: readonly unknown[];

  constructor(module: string, name: string, ...args: unknown[]) {
    this.global = `${module}\n${name}\n`;
    this.args = args;
  }
}

/** Stands for the value of this name in a `PythonWork`'s `shared`. */
export function sharedInPickle(name: string): PickledCall {
  return new PickledCall(WORKER_MODULE, "value", name);
}

/** Stands for the value of another pickle. */
export function pickleInPickle(pickle: Uint8Array): PickledCall {
  return new PickledCall("pickle", "loads", bufferOf(withoutView(pickle)));
}

export function isPickle(payload: unknown): payload is Uint8Array {
  return payload instanceof Uint8Array && payload[0] === FIRST_BYTE_OF_PICKLE;
}

function bufferOf({ buffer, byteOffset, byteLength }: ArrayBufferView): Buffer {
  return Buffer.from(buffer, byteOffset, byteLength);
}

function viewStart(pickle: Buffer): number | undefined {
  if (pickle.toString("latin1", pickle.length - VIEW_MARK.length) !== VIEW_MARK) return undefined;
  return pickle.length - TRAILER_BYTES - pickle.readUInt32LE(pickle.length - TRAILER_BYTES);
}

export function withoutView(pickle: Uint8Array): Uint8Array {
  return pickle.subarray(0, viewStart(bufferOf(pickle)));
}

function viewText(pickle: Uint8Array): string | undefined {
  const bytes = bufferOf(pickle);
  const start = viewStart(bytes);
  return start === undefined ? undefined : bytes.toString("utf8", start, bytes.length - TRAILER_BYTES);
}

/** The value as data, where the worker was asked to show it. */
export function readView(pickle: Uint8Array): unknown {
  const text = viewText(pickle);
  if (text === undefined) return `<a Python value of ${pickle.length} bytes>`;
  return JSON.parse(text, text.includes('{"\\u0000') ? reviveNumber : undefined);
}

/** What JSON cannot say comes as an object of one marked key. */
function reviveNumber(_: string, value: unknown): unknown {
  const { "\0number": number, "\0bigint": hex } = (value ?? {}) as Record<string, string | undefined>;
  if (hex !== undefined) return hex.startsWith("-") ? -BigInt(hex.slice(1)) : BigInt(hex);
  return number === undefined ? value : Number(number);
}

/** One pickle of a list of these pickles' values. It has a view if they all do. */
export function joinPickles(pickles: readonly Uint8Array[]): Uint8Array {
  const list = toPickle(pickles.map(pickleInPickle));
  const views = pickles.map(viewText);
  if (views.includes(undefined)) return list;
  const view = Buffer.from(`[${views.join()}]`);
  return Buffer.concat([list, view, lengthOf(view.length), Buffer.from(VIEW_MARK)]);
}

function lengthOf(length: number): Buffer {
  const bytes = Buffer.allocUnsafe(4);
  bytes.writeUInt32LE(length);
  return bytes;
}

type Replace = (value: object) => PickledCall | undefined;

/**
 * A whole number becomes an `int`, an object or a Map a `dict`, a Buffer `bytes`, and another typed array one of
 * NumPy's. Throws a `TypeError` for what Python has no like of, and a `RangeError` for a cycle. `replace` may
 * give what is to be written in place of an object.
 */
export function toPickle(value: unknown, replace?: Replace): Uint8Array {
  const writer = new PickleWriter(replace);
  writer.write(value);
  return writer.end();
}

/** The opcodes are those of protocol 5, which Python's `pickletools` describes. */
class PickleWriter {
  readonly #chunks: Uint8Array[] = [];
  #chunk: Buffer = Buffer.allocUnsafe(256);
  #used = 0;
  readonly #replace: Replace | undefined;

  constructor(replace: Replace | undefined) {
    this.#replace = replace;
    this.#text("\x80\x05");
  }

  end(): Uint8Array {
    this.#text(".");
    return Buffer.concat([...this.#chunks, this.#chunk.subarray(0, this.#used)]);
  }

  write(value: unknown): void {
    if (value === null || value === undefined) this.#text("N");
    else if (typeof value === "boolean") this.#text(value ? "\x88" : "\x89");
    else if (typeof value === "bigint") this.#text(`L${value}\n`);
    else if (typeof value === "number") this.#number(value);
    else if (typeof value === "string") this.#bytes("X", Buffer.from(value));
    else if (typeof value === "object") this.#object(this.#replace?.(value) ?? value);
    else throw new TypeError(`Python has nothing like a ${typeof value}.`);
  }

  #number(value: number): void {
    if (Number.isSafeInteger(value) && !Object.is(value, -0)) return this.#text(`I${value}\n`);
    this.#text("G");
    this.#makeRoom(8);
    this.#used = this.#chunk.writeDoubleBE(value, this.#used);
  }

  #object(value: object): void {
    if (Array.isArray(value)) this.#items("](", value, "e");
    else if (value instanceof PickledCall) this.#items(`c${value.global}(`, value.args, "tR");
    else if (Buffer.isBuffer(value)) this.#bytes("B", value);
    else if (types.isAnyArrayBuffer(value)) this.#bytes("B", Buffer.from(value));
    else if (types.isMap(value)) this.#items("}(", [...value].flat(), "u");
    else if (types.isSet(value)) this.#items("\x8f(", value, "\x90");
    else if (types.isDate(value)) {
      const text = value.toISOString().replace("Z", "+00:00");
      this.#object(new PickledCall("datetime", "datetime.fromisoformat", text));
    } else if (types.isTypedArray(value) && TYPE_CODES[value[Symbol.toStringTag]]) {
      const data = new PickledCall("builtins", "bytearray", bufferOf(value));
      this.#object(new PickledCall(WORKER_MODULE, "array", data, TYPE_CODES[value[Symbol.toStringTag]]));
    } else {
      const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
      if (kind !== "Object") throw new TypeError(`Python has nothing like a ${kind}.`);
      const entries = Object.entries(value).filter(([, item]) => item !== undefined);
      this.#items("}(", entries.flat(), "u");
    }
  }

  #items(before: string, items: Iterable<unknown>, after: string): void {
    this.#text(before);
    for (const item of items) this.write(item);
    this.#text(after);
  }

  #bytes(opcode: string, bytes: Buffer): void {
    this.#text(opcode);
    this.#makeRoom(4 + bytes.length);
    this.#used = this.#chunk.writeUInt32LE(bytes.length, this.#used);
    this.#used += bytes.copy(this.#chunk, this.#used);
  }

  #text(text: string): void {
    this.#makeRoom(text.length);
    this.#used += this.#chunk.write(text, this.#used, "latin1");
  }

  #makeRoom(bytes: number): void {
    if (this.#used + bytes <= this.#chunk.length) return;
    this.#chunks.push(this.#chunk.subarray(0, this.#used));
    this.#chunk = Buffer.allocUnsafe(Math.max(bytes, Math.min(2 * this.#chunk.length, 2 ** 20)));
    this.#used = 0;
  }
}
