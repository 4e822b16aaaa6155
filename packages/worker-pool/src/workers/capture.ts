import { closeSync, mkdirSync, openSync, readSync, writeFileSync } from "node:fs";
import type { Socket } from "node:net";
import { dirname } from "node:path";
import { StringDecoder } from "node:string_decoder";
import { messageOf } from "@blockyard/core/errors";
import { type Pipe, readInto, Writer } from "./pipes.js";

const MAX_OUTPUT_BYTES = 2 ** 20;

/** As much as a pipe can hold, so that one read empties it. */
const buffer = Buffer.allocUnsafeSlow(2 ** 20);

export interface Captured {
  readonly text: string;
  /** Holds the whole stream, where `text` does not. */
  readonly file?: string;
}

/** One of a worker's output streams, cut into one piece for each task. */
export class Capture {
  /** Why the file last given to `redirect` lacks part of the stream. */
  redirectProblem: string | undefined;

  readonly #pipe: number;
  readonly #socket: Socket;
  readonly #writer: Writer;
  readonly #keep: "start" | "end";
  readonly #overflowPath: () => string;
  #chunks: Buffer[] = [];
  #bytes = 0;
  #file: { readonly path: string; descriptor?: number; problem?: string } | undefined;
  #redirect: number | undefined;

  /** `keep` is the part of a long stream that is returned. */
  constructor(pipe: Pipe, keep: "start" | "end", overflowPath: () => string) {
    this.#pipe = pipe.reader;
    this.#writer = new Writer(pipe.writer);
    this.#keep = keep;
    this.#overflowPath = overflowPath;
    // Since nothing is held back, what `take` reads for itself stays in order.
    this.#socket = readInto(pipe.reader, buffer, (length) => this.#add(length));
  }

  get isInUse(): boolean {
    return this.#bytes > 0 || this.#redirect !== undefined;
  }

  /** Until the next `take`, the stream goes to this open file instead. */
  redirect(descriptor: number | undefined): void {
    this.#redirect = descriptor;
    this.redirectProblem = undefined;
  }

  /** All that has been written since the last call. */
  take(): Captured {
    this.#drain();
    this.#writer.makeBlocking();
    this.#redirect = undefined;
    const file = this.#file;
    if (this.#bytes === 0 && !file) return { text: "" };
    const bytes = Buffer.concat(this.#chunks);
    this.#chunks = [];
    this.#bytes = 0;
    this.#file = undefined;
    if (!file) return { text: bytes.toString() };
    if (file.descriptor !== undefined) closeSync(file.descriptor);
    const text = this.#keep === "start" ? textOfStart(bytes) : textOfEnd(bytes.subarray(-MAX_OUTPUT_BYTES));
    if (file.problem) return { text: `${text}\n[Blockyard could not keep the whole stream: ${file.problem}]\n` };
    return { text, file: file.path };
  }

  close(): void {
    if (this.#file?.descriptor !== undefined) closeSync(this.#file.descriptor);
    this.#file = undefined;
    this.#socket.destroy();
    this.#writer.close();
  }

  #drain(): void {
    if (this.#socket.destroyed) return;
    // An empty pipe is the usual case, and throws. V8 walks the stack for an error unless this is not a number.
    const { stackTraceLimit } = Error;
    Reflect.set(Error, "stackTraceLimit", undefined);
    try {
      this.#add(readSync(this.#pipe, buffer));
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EAGAIN") throw error;
    } finally {
      Error.stackTraceLimit = stackTraceLimit;
    }
  }

  #add(length: number): void {
    const chunk = Buffer.from(buffer.subarray(0, length));
    if (this.#redirect !== undefined) {
      this.redirectProblem ??= problemOfWriting(this.#redirect, chunk);
      return;
    }
    if (!this.#file && this.#bytes + length > MAX_OUTPUT_BYTES) this.#overflow();
    if (this.#file?.descriptor !== undefined) this.#write(this.#file.descriptor, chunk);
    if (this.#keep === "start" && this.#bytes >= MAX_OUTPUT_BYTES) return;
    this.#chunks.push(chunk);
    this.#bytes += length;
    if (this.#bytes < 4 * MAX_OUTPUT_BYTES) return;
    this.#chunks = [Buffer.concat(this.#chunks).subarray(-MAX_OUTPUT_BYTES)];
    this.#bytes = MAX_OUTPUT_BYTES;
  }

  #overflow(): void {
    this.#file = { path: this.#overflowPath() };
    try {
      mkdirSync(dirname(this.#file.path), { recursive: true });
      this.#file.descriptor = openSync(this.#file.path, "w");
      this.#write(this.#file.descriptor, Buffer.concat(this.#chunks));
    } catch (error) {
      this.#file.problem = messageOf(error);
    }
  }

  #write(descriptor: number, bytes: Buffer): void {
    if (this.#file) this.#file.problem ??= problemOfWriting(descriptor, bytes);
  }
}

function problemOfWriting(descriptor: number, bytes: Buffer): string | undefined {
  try {
    writeFileSync(descriptor, bytes);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

/** Leaves out a character that the cut has split. */
function textOfStart(bytes: Buffer): string {
  return new StringDecoder().write(bytes.subarray(0, MAX_OUTPUT_BYTES));
}

export function textOfEnd(bytes: Buffer): string {
  const firstWhole = bytes.subarray(0, 4).findIndex((byte) => byte >> 6 !== 0b10);
  return bytes.subarray(Math.max(firstWhole, 0)).toString();
}
