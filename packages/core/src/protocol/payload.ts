import { DefaultDeserializer, DefaultSerializer } from "node:v8";
import { BlockyardError, messageOf } from "../errors.js";

type Primitive = undefined | null | boolean | number | bigint | string;

/**
 * A value on its way between the user's program and a worker. Small primitives, and short lists of them, travel as
 * they are inside a message. Anything else is bytes, whose first names their encoding. So whatever carries or stores
 * them needs to know of no encoding.
 */
export type Payload = Primitive | readonly Primitive[] | Uint8Array;

/** A clone begins so by itself, as a pickle does with 0x80, which is kept free for it. JSON text follows a "J". */
const FIRST_BYTE = { v8: 0xff, json: 0x4a } as const;

const DECODERS: Readonly<Record<number, (payload: Uint8Array) => unknown>> = {
  [FIRST_BYTE.v8]: decodeClone,
  [FIRST_BYTE.json]: (payload) => JSON.parse(new TextDecoder().decode(payload.subarray(1))),
};

const INLINE_CHARACTERS = 256;
const INLINE_ITEMS = 16;

export const MAX_PAYLOAD_BYTES: number = 256 * 2 ** 20 + 2 ** 16;

function isSmall(value: unknown): value is Primitive {
  if (typeof value === "string") return value.length <= INLINE_CHARACTERS;
  return value === null || value === undefined || typeof value === "number" || typeof value === "boolean";
}

/** Follows each clone, where readers do not look. Releases of Node cannot always read each other's clones. */
const WRITER: Buffer = Buffer.from(`node ${process.versions.node}`);

function serialize(value: unknown): Buffer {
  const serializer = new DefaultSerializer();
  serializer.writeHeader();
  serializer.writeValue(value);
  serializer.writeRawBytes(WRITER);
  return serializer.releaseBuffer();
}

/** Throws what structured clone throws. */
export function encodeValue(value: unknown): Payload {
  return isSmall(value) ? value : serialize(value);
}

/** `json` is valid JSON text. */
export function jsonPayload(json: string): Payload {
  return Buffer.from(String.fromCharCode(FIRST_BYTE.json) + json);
}

export function encodeArguments(args: readonly unknown[]): Payload {
  return args.length <= INLINE_ITEMS && args.every(isSmall) ? args.slice() : serialize(args);
}

const readView: () => NodeJS.ArrayBufferView = Reflect.get(DefaultDeserializer.prototype, "_readHostObject");

/** Node's own gives typed arrays that are windows on the message, so their `buffer` would hold other bytes too. */
class CopyingDeserializer extends DefaultDeserializer {
  _readHostObject(): NodeJS.ArrayBufferView {
    const view = readView.call(this);
    const bytes = view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength);
    return Buffer.isBuffer(view) ? Buffer.from(bytes) : Reflect.construct(view.constructor, [bytes]);
  }
}

function decodeClone(payload: Uint8Array): unknown {
  const deserializer = new CopyingDeserializer(payload);
  deserializer.readHeader();
  return deserializer.readValue();
}

/** `what` begins the message of the `PAYLOAD_UNREADABLE` that it may throw. */
export function decodePayload(payload: Payload, what = "The value"): unknown {
  if (!(payload instanceof Uint8Array)) return payload;
  const decode = DECODERS[payload[0] ?? 0];
  if (!decode) throw unreadable(`${what} is damaged, or in an encoding that this release of Blockyard cannot read`);
  try {
    return decode(payload);
  } catch (cause) {
    throw unreadable(`${what} ${whyUnreadable(payload, cause)}`);
  }
}

function unreadable(message: string): BlockyardError {
  return new BlockyardError("PAYLOAD_UNREADABLE", message);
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
  return payload instanceof Uint8Array ? payload.byteLength : 0;
}
