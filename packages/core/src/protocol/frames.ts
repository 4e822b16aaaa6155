import { deserialize, serialize } from "node:v8";

// A frame is two marker bytes, the body's length in four, and the body: one value, by structured clone.
const MARKER = 0xb10c;
const HEADER_BYTES = 6;

/** Room for several payloads of the largest size, since one message may carry a batch. */
const MAX_FRAME_BYTES = 2 ** 31 - 1;

function header(bodyBytes: number): Buffer {
  const bytes = Buffer.allocUnsafe(HEADER_BYTES);
  bytes.writeUInt16BE(MARKER, 0);
  bytes.writeUInt32BE(bodyBytes, 2);
  return bytes;
}

/** A frame with no body, which shows only that its sender is alive. */
export const HEARTBEAT: Buffer = header(0);

/** The parts are left apart so that a large body is not copied. */
export function encodeFrame(value: object): [header: Buffer, body: Buffer] {
  const body = serialize(value);
  return [header(body.length), body];
}

/** Finds the frames in a stream of bytes, however it is cut up. */
export class FrameDecoder<T extends object> {
  readonly #header: Buffer = Buffer.alloc(HEADER_BYTES);
  #body: Buffer | undefined;
  #filled = 0;

  /** The values that these bytes complete. Throws on garbage, after which the decoder is of no use. */
  push(bytes: Buffer): T[] {
    const values: T[] = [];
    let offset = 0;
    while (offset < bytes.length) {
      const target = this.#body ?? this.#header;
      const copied = bytes.copy(target, this.#filled, offset);
      offset += copied;
      this.#filled += copied;
      if (this.#filled < target.length) break;
      this.#filled = 0;
      if (this.#body) {
        this.#body = undefined;
        values.push(decodeBody<T>(target));
        continue;
      }
      const length = bodyLength(this.#header);
      if (length > 0) this.#body = Buffer.allocUnsafe(length);
    }
    return values;
  }
}

function bodyLength(bytes: Buffer): number {
  if (bytes.readUInt16BE(0) !== MARKER) throw new Error("the bytes are not a Blockyard frame");
  const length = bytes.readUInt32BE(2);
  if (length > MAX_FRAME_BYTES) throw new Error(`a frame of ${length} bytes is over the limit of ${MAX_FRAME_BYTES}`);
  return length;
}

function decodeBody<T>(body: Buffer): T {
  const value: unknown = deserialize(body);
  if (typeof value !== "object" || value === null) throw new Error("a frame holds no message");
  return value as T;
}
