import { DefaultDeserializer, serialize } from "node:v8";

type Primitive = undefined | null | boolean | number | bigint | string;

/**
 * A value on its way between the user's program and a worker. Small primitives, and short lists of them, travel as
 * they are inside a batch; anything else is serialised once and not looked at on the way.
 */
export type Payload = Primitive | readonly Primitive[] | Uint8Array;

const INLINE_CHARACTERS = 256;
const INLINE_ITEMS = 16;

export const MAX_PAYLOAD_BYTES: number = 256 * 2 ** 20 + 2 ** 16;

function isSmall(value: unknown): value is Primitive {
  if (typeof value === "string") return value.length <= INLINE_CHARACTERS;
  return value === null || value === undefined || typeof value === "number" || typeof value === "boolean";
}

/** Throws what structured clone throws. */
export function encodeValue(value: unknown): Payload {
  return isSmall(value) ? value : serialize(value);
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

export function decodePayload(payload: Payload): unknown {
  if (!(payload instanceof Uint8Array)) return payload;
  const deserializer = new CopyingDeserializer(payload);
  deserializer.readHeader();
  return deserializer.readValue();
}

export function payloadBytes(payload: Payload): number {
  return payload instanceof Uint8Array ? payload.byteLength : 0;
}
