import { deserialize, serialize } from "node:v8";
import { type Columns, fromColumns, toColumns } from "./columns.js";
import { isPlain } from "./plain.js";

/*
 * A frame is a marker byte, the body's format in one byte, its length in four, and the body: one message. Most messages
 * are a few numbers and names, which JSON reads and writes in half the time of a structured clone. A message
 * with `bulk` is the length of the rest as JSON, that JSON, and those bytes, which many sockets can send without a copy.
 */
const MARKER = 0xb1;
const FORMAT = { clone: 0x0c, json: 0x0d, bulk: 0x0e, columns: 0x0f } as const;
const FORMATS: readonly (number | undefined)[] = Object.values(FORMAT);
const HEADER_BYTES = 6;
const ROOM_FOR_HEADER = " ".repeat(HEADER_BYTES);

// Held here because a task, or the user's program, may replace them with fakes.
const { parse, stringify } = JSON;

/** Room for several payloads of the largest size, since one message may carry a batch. */
const MAX_FRAME_BYTES = 2 ** 31 - 1;

function withHeader(bytes: Buffer, format: number, bodyBytes: number): Buffer {
  bytes[0] = MARKER;
  bytes[1] = format;
  bytes.writeUInt32BE(bodyBytes, 2);
  return bytes;
}

/** A frame with no body, which shows only that its sender is alive. */
export const HEARTBEAT: Buffer = withHeader(Buffer.alloc(HEADER_BYTES), FORMAT.clone, 0);

/** A clone is left apart from its header, so that a large one is not copied. */
export function encodeFrame(message: object): Buffer[] {
  const { bulk } = message as { bulk?: unknown };
  if (bulk instanceof Uint8Array) {
    const head = Buffer.from(`${ROOM_FOR_HEADER}    ${stringify({ ...message, bulk: undefined })}`);
    head.writeUInt32BE(head.length - HEADER_BYTES - 4, HEADER_BYTES);
    const bodyBytes = head.length - HEADER_BYTES + bulk.length;
    return [withHeader(head, FORMAT.bulk, bodyBytes), Buffer.from(bulk.buffer, bulk.byteOffset, bulk.length)];
  }
  const columns = toColumns(message);
  if (!columns && isPlain(message)) {
    const frame = Buffer.from(ROOM_FOR_HEADER + stringify(message));
    return [withHeader(frame, FORMAT.json, frame.length - HEADER_BYTES)];
  }
  const body = serialize(columns ?? message);
  return [withHeader(Buffer.allocUnsafe(HEADER_BYTES), columns ? FORMAT.columns : FORMAT.clone, body.length), body];
}

/** Finds the frames in a stream of bytes, however it is cut up. */
export class FrameDecoder<T extends object> {
  readonly #header: Buffer = Buffer.alloc(HEADER_BYTES);
  #body: Buffer | undefined;
  #filled = 0;

  /**
   * The messages that these bytes complete. They do not refer to the bytes, so the caller may use those again. Throws
   * on garbage, after which the decoder is of no use.
   */
  push(bytes: Buffer): T[] {
    if (this.#filled === 0 && !this.#body && isOneJsonFrame(bytes)) {
      return [asMessage<T>(parse(bytes.toString(undefined, HEADER_BYTES)))];
    }
    const messages: T[] = [];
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
        messages.push(asMessage<T>(decodeBody(this.#header[1], target)));
        continue;
      }
      const length = bodyLength(this.#header);
      if (length > 0) this.#body = Buffer.allocUnsafe(length);
    }
    return messages;
  }
}

function decodeBody(format: number | undefined, body: Buffer): unknown {
  if (format === FORMAT.columns) return fromColumns(deserialize(body) as Columns);
  if (format !== FORMAT.bulk) return format === FORMAT.json ? parse(body.toString()) : deserialize(body);
  const start = 4 + body.readUInt32BE(0);
  return { ...parse(body.toString(undefined, 4, start)), bulk: body.subarray(start) };
}

/** The usual read, which needs no copy. */
function isOneJsonFrame(bytes: Buffer): boolean {
  return bytes.length > HEADER_BYTES && bytes[1] === FORMAT.json && bodyLength(bytes) === bytes.length - HEADER_BYTES;
}

function bodyLength(header: Buffer): number {
  if (header[0] !== MARKER || !FORMATS.includes(header[1])) throw new Error("the bytes are not a Blockyard frame");
  const length = header.readUInt32BE(2);
  if (length > MAX_FRAME_BYTES) throw new Error(`a frame of ${length} bytes is over the limit of ${MAX_FRAME_BYTES}`);
  return length;
}

function asMessage<T>(value: unknown): T {
  if (typeof value !== "object" || value === null) throw new Error("a frame holds no message");
  return value as T;
}
