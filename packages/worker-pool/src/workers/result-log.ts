import { closeSync, fstatSync, ftruncateSync, readSync, writeSync } from "node:fs";
import { deserialize, serialize } from "node:v8";
import type { Payload } from "@blockyard/core/protocol";
import type { AttemptEnd } from "./runner.js";

/*
 * A worker appends each result of a batch to a scratch file before it starts the next call. That wakes nobody, so it
 * costs far less than a message, and yet the manager can read it while the worker is stuck, or after it has crashed.
 *
 * A record is the length of its body in four bytes, its kind in one, the call's time in eight, and the body.
 * `worker.py` writes such records too.
 */
const HEADER_BYTES = 13;
const KIND = { undefined: 0, number: 1, text: 2, bytes: 3, other: 4 } as const;
const MOST_BODY_BYTES = 2 ** 16;
const EMPTY_AFTER_BYTES = 2 ** 18;

const record = Buffer.allocUnsafeSlow(HEADER_BYTES + MOST_BODY_BYTES);

/** Gives false if the value is too large or the disk is full. The batch must then end. */
export function appendResult(descriptor: number, ms: number, value: Payload): boolean {
  let kind: number = KIND.undefined;
  let length = 0;
  if (typeof value === "number") {
    kind = KIND.number;
    length = record.writeDoubleLE(value, HEADER_BYTES) - HEADER_BYTES;
  } else if (typeof value === "string" && value.length * 3 <= MOST_BODY_BYTES && value.isWellFormed()) {
    kind = KIND.text;
    length = record.write(value, HEADER_BYTES);
  } else if (value !== undefined) {
    kind = value instanceof Uint8Array ? KIND.bytes : KIND.other;
    const body = value instanceof Uint8Array ? value : serialize(value);
    if (body.length > MOST_BODY_BYTES) return false;
    record.set(body, HEADER_BYTES);
    length = body.length;
  }
  record.writeUInt32LE(length, 0);
  record[4] = kind;
  record.writeDoubleLE(ms, 5);
  try {
    return writeSync(descriptor, record, 0, HEADER_BYTES + length) === HEADER_BYTES + length;
  } catch {
    return false;
  }
}

/** The manager's side of the file. */
export class ResultLog {
  readonly descriptor: number;

  #position = 0;
  #size = 0;

  constructor(descriptor: number) {
    this.descriptor = descriptor;
  }

  /** Reports the whole records that have come since the last call. */
  read(report: (outcome: AttemptEnd) => void): void {
    this.#size = fstatSync(this.descriptor).size;
    if (this.#size === this.#position) return;
    const buffer = Buffer.allocUnsafe(this.#size - this.#position);
    const bytes = buffer.subarray(0, readSync(this.descriptor, buffer, 0, buffer.length, this.#position));
    let start = 0;
    while (start + HEADER_BYTES <= bytes.length) {
      const end = start + HEADER_BYTES + bytes.readUInt32LE(start);
      if (end > bytes.length) break;
      const ms = bytes.readDoubleLE(start + 5);
      report({ ms, value: decodeValue(bytes[start + 4], bytes, start + HEADER_BYTES, end) });
      start = end;
    }
    this.#position += start;
  }

  /** Between batches, drops a torn record, and keeps the file small. */
  tidy(): void {
    if (this.#size === this.#position && this.#size < EMPTY_AFTER_BYTES) return;
    ftruncateSync(this.descriptor);
    this.#position = 0;
    this.#size = 0;
  }

  close(): void {
    closeSync(this.descriptor);
  }
}

function decodeValue(kind: number | undefined, bytes: Buffer, start: number, end: number): Payload {
  switch (kind) {
    case KIND.undefined:
      return undefined;
    case KIND.number:
      return bytes.readDoubleLE(start);
    case KIND.text:
      return bytes.toString("utf8", start, end);
    case KIND.bytes:
      return bytes.subarray(start, end);
    default:
      return deserialize(bytes.subarray(start, end));
  }
}
