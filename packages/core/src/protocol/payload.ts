import { DefaultDeserializer, DefaultSerializer } from "node:v8";
import { BlockyardError, messageOf } from "../errors.js";
import { FIRST_BYTE_OF_PICKLE, isPickle, PickledCall, pickleInPickle, readView } from "./pickle.js";
import { smallJson, smallJsonOfItems } from "./small-json.js";

type Primitive = undefined | null | boolean | number | bigint | string;

/**
 * A value on its way between the user's program and a worker. Small primitives, and short lists of them, travel as
 * they are inside a message. So does the JSON text of small plain data, which is any string that begins as `IS_JSON`
 * says. Anything else is bytes, whose first names their encoding. So whatever carries or stores them needs to know of
 * no encoding but that text, which is never stored.
 */
export type Payload = Primitive | readonly Primitive[] | Uint8Array;

const IS_JSON = /^["[{]/;

/**
 * A clone begins so by itself, as does a pickle, of which only Python reads more than its view.
 * The JSON that a command has printed follows a "J", since its numbers may be other than JavaScript's.
 */
const FIRST_BYTE = { v8: 0xff, json: 0x4a, pickle: FIRST_BYTE_OF_PICKLE } as const;

// Held here because a task, or the user's program, may replace it with a fake.
const { parse } = JSON;

/** Gives the shared value that a reference stands for. */
type Resolve = (id: string) => unknown;

/** In a clone, a shared value is a typed array of this and its id: Node lets us see those as they are written and read. */
const REFERENCE_MARK: Buffer = Buffer.from("\0Blockyard shared value\0");

const DECODERS: Readonly<Record<number, (payload: Uint8Array, resolve?: Resolve) => unknown>> = {
  [FIRST_BYTE.v8]: decodeClone,
  [FIRST_BYTE.json]: (payload) => parse(new TextDecoder().decode(payload.subarray(1))),
  [FIRST_BYTE.pickle]: readView,
};

const INLINE_CHARACTERS = 256;
const INLINE_ITEMS = 16;

export const MAX_PAYLOAD_BYTES: number = 256 * 2 ** 20 + 2 ** 16;

function isSmall(value: unknown): value is Primitive {
  if (typeof value === "string") return value.length <= INLINE_CHARACTERS;
  return value === null || value === undefined || typeof value === "number" || typeof value === "boolean";
}

function isJson(payload: Payload): boolean {
  return typeof payload === "string" && IS_JSON.test(payload);
}

/** Follows each clone, where readers do not look. Releases of Node cannot always read each other's clones. */
const WRITER: Buffer = Buffer.from(`node ${process.versions.node}`);

const writeView: (view: object) => void = Reflect.get(DefaultSerializer.prototype, "_writeHostObject");

class WatchingSerializer extends DefaultSerializer {
  onView: ((view: object) => void) | undefined;

  _writeHostObject(view: object): void {
    this.onView?.(view);
    writeView.call(this, view);
  }
}

export function referenceTo(id: string): Uint8Array {
  return Buffer.concat([REFERENCE_MARK, Buffer.from(id)]);
}

/** Bytes, even for a small value. Throws what structured clone throws. */
export function encodeAsBytes(value: unknown, onView?: (view: object) => void): Buffer {
  const serializer = new WatchingSerializer();
  serializer.onView = onView;
  serializer.writeHeader();
  serializer.writeValue(value);
  serializer.writeRawBytes(WRITER);
  return serializer.releaseBuffer();
}

/** Throws what structured clone throws. */
export function encodeValue(value: unknown): Payload {
  if (isSmall(value)) return isJson(value) ? smallJson(value) : value;
  return (typeof value === "object" ? smallJson(value) : undefined) ?? encodeAsBytes(value);
}

/** `json` is valid JSON text. */
export function jsonPayload(json: string): Payload {
  return Buffer.from(String.fromCharCode(FIRST_BYTE.json) + json);
}

/** `onView` is shown each typed array, some of which may be references. */
export function encodeArguments(args: readonly unknown[], onView?: (view: object) => void): Payload {
  const json = smallJsonOfItems(args);
  // Matching it also has V8 join the pieces in which it was made, which halves what a waiting task keeps of it.
  if (isJson(json)) return json;
  return args.length <= INLINE_ITEMS && args.every(isSmall) ? args.slice() : encodeAsBytes(args, onView);
}

const readHostView: () => NodeJS.ArrayBufferView = Reflect.get(DefaultDeserializer.prototype, "_readHostObject");

/** V8 takes only an object in place of a typed array, and a shared value may be a long string. */
class Box {
  constructor(readonly value: unknown) {}
}

function unboxed(value: unknown, seen: Set<object>): unknown {
  if (value instanceof Box) return value.value;
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value) || seen.has(value)) return value;
  seen.add(value);
  if (value instanceof Map || value instanceof Set) {
    const entries = [...value.entries()].map((entry) => entry.map((part) => unboxed(part, seen)));
    value.clear();
    for (const [key, item] of entries) value instanceof Map ? value.set(key, item) : value.add(item);
  }
  for (const [key, item] of Object.entries(value)) {
    if (typeof item === "object") Reflect.set(value, key, unboxed(item, seen));
  }
  return value;
}

/** Node's own gives typed arrays that are windows on the message, so their `buffer` would hold other bytes too. */
class CopyingDeserializer extends DefaultDeserializer {
  resolve: Resolve | undefined;
  hasBoxes = false;

  _readHostObject(): unknown {
    const view = readHostView.call(this);
    if (this.resolve && view instanceof Uint8Array && REFERENCE_MARK.equals(view.subarray(0, REFERENCE_MARK.length))) {
      const value = this.resolve(Buffer.from(view.subarray(REFERENCE_MARK.length)).toString());
      if (typeof value === "object" && value !== null) return value;
      this.hasBoxes = true;
      return new Box(value);
    }
    const bytes = view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength);
    return Buffer.isBuffer(view) ? Buffer.from(bytes) : Reflect.construct(view.constructor, [bytes]);
  }
}

function decodeClone(payload: Uint8Array, resolve?: Resolve): unknown {
  const deserializer = new CopyingDeserializer(payload);
  deserializer.resolve = resolve;
  deserializer.readHeader();
  const value = deserializer.readValue();
  return deserializer.hasBoxes ? unboxed(value, new Set()) : value;
}

/** `what` begins the message of the `PAYLOAD_UNREADABLE` that it may throw. */
export function decodePayload(payload: Payload, what = "The value", resolve?: Resolve): unknown {
  if (isJson(payload)) return parse(payload as string);
  if (!(payload instanceof Uint8Array)) return payload;
  const decode = DECODERS[payload[0] ?? 0];
  if (!decode) throw unreadable(`${what} is damaged, or in an encoding that this release of Blockyard cannot read`);
  try {
    return decode(payload, resolve);
  } catch (cause) {
    throw unreadable(`${what} ${whyUnreadable(payload, cause)}`);
  }
}

function unreadable(message: string): BlockyardError {
  return new BlockyardError("PAYLOAD_UNREADABLE", message);
}

/** What stands for a payload's value in a pickle. Python reads its own, and JSON, in which it can tell 1.0 from 1. */
export function payloadInPickle(payload: Payload, what?: string): unknown {
  if (isPickle(payload)) return pickleInPickle(payload);
  const printed = payload instanceof Uint8Array && payload[0] === FIRST_BYTE.json;
  return printed ? new PickledCall("json", "loads", Buffer.from(payload.subarray(1))) : decodePayload(payload, what);
}

export function isTooDeep(error: unknown): boolean {
  return error instanceof RangeError && error.message.includes("call stack");
}

function whyUnreadable(payload: Uint8Array, cause: unknown): string {
  if (isTooDeep(cause)) return "is nested too deeply to be read. Flatten it, or pass it as JSON text";
  const here = process.versions.node;
  const there = /node (\d+\.\d+\.\d+\S*)$/.exec(Buffer.from(payload.subarray(-64)).toString("latin1"))?.[1];
  if (there === here || payload[0] !== FIRST_BYTE.v8) return `cannot be read: ${messageOf(cause)}`;
  return (
    `was written by ${there ? `Node ${there}` : "another release of Node"}, and Node ${here} cannot read it. ` +
    "Use one major version of Node for both, or keep to plain data: an Error with a `cause` is the usual trouble"
  );
}

export function payloadBytes(payload: Payload): number {
  return typeof payload === "string" || payload instanceof Uint8Array ? payload.length : 0;
}
