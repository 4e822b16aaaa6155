// What passes between the Python client and its engine. python/blockyard/_link.py is the other end.
import type { Writable } from "node:stream";

/** A frame is its kind in one byte, an id in eight and two lengths in four each, then that much JSON and that many bytes. */
const HEADER_BYTES = 17;
const BATCH_BYTES = 2 ** 16;
const NO_BYTES = Buffer.alloc(0);

export const FROM_CLIENT = { request: 0, form: 1, call: 2, command: 3, value: 4, free: 5 } as const;
/** A message whose id is not 0 answers that request. */
export const TO_CLIENT = { message: 0, result: 1 } as const;

/** `details` is undefined if the frame has no JSON. */
export type OnFrame = (kind: number, id: number, details: unknown, body: Buffer) => void;

/** Gives the function that takes the stream's bytes, however they are cut up. Bodies are windows on those bytes. */
export function frameReader(onFrame: OnFrame): (bytes: Buffer) => void {
  let pieces: Buffer[] = [];
  let missing = 0;
  return (bytes) => {
    pieces.push(bytes);
    missing -= bytes.length;
    if (missing > 0) return;
    const data = pieces.length === 1 ? bytes : Buffer.concat(pieces);
    let at = 0;
    for (missing = 0; data.length - at >= HEADER_BYTES; ) {
      const start = at + HEADER_BYTES;
      const middle = start + data.readUInt32LE(at + 9);
      const end = middle + data.readUInt32LE(at + 13);
      missing = end - data.length;
      if (missing > 0) break;
      const details: unknown = middle > start ? JSON.parse(data.toString("utf8", start, middle)) : undefined;
      onFrame(data.readUInt8(at), data.readUIntLE(at + 1, 6), details, data.subarray(middle, end));
      at = end;
    }
    pieces = at < data.length ? [data.subarray(at)] : [];
  };
}

/** Writes the frames of one turn of the event loop together. */
export class FrameWriter {
  readonly #stream: Writable;
  #batch: Buffer = NO_BYTES;
  #start = 0;
  #end = 0;
  #isDue = false;

  constructor(stream: Writable) {
    this.#stream = stream;
  }

  write(kind: number, id: number, details?: object, body: Uint8Array = NO_BYTES): void {
    const json = details ? Buffer.from(JSON.stringify(details)) : NO_BYTES;
    const isCopied = body.length < BATCH_BYTES;
    const size = HEADER_BYTES + json.length + (isCopied ? body.length : 0);
    if (this.#end + size > this.#batch.length) {
      this.flush();
      this.#batch = Buffer.alloc(Math.max(size, BATCH_BYTES));
      this.#start = this.#end = 0;
    }
    const [batch, at] = [this.#batch, this.#end];
    batch[at] = kind;
    batch.writeUIntLE(id, at + 1, 6);
    batch.writeUInt32LE(json.length, at + 9);
    batch.writeUInt32LE(body.length, at + 13);
    if (details) batch.set(json, at + HEADER_BYTES);
    this.#end += size;
    if (isCopied) batch.set(body, at + HEADER_BYTES + json.length);
    else {
      this.flush();
      if (this.#stream.writable) this.#stream.write(body);
    }
    if (this.#isDue) return;
    this.#isDue = true;
    process.nextTick(() => this.flush());
  }

  flush(): void {
    const ready = this.#batch.subarray(this.#start, this.#end);
    this.#isDue = false;
    this.#start = this.#end;
    if (ready.length > 0 && this.#stream.writable) this.#stream.write(ready);
  }
}
