import { isUtf8 } from "node:buffer";
import { readSync, writeFile } from "node:fs";
import { type FileHandle, mkdir, open } from "node:fs/promises";
import type { Socket } from "node:net";
import { dirname } from "node:path";
import { StringDecoder } from "node:string_decoder";
import { promisify } from "node:util";
import { messageOf } from "@blockyard/core";
import { codeOf } from "@blockyard/hosts/system";
import type { FileWrites } from "./file-writes.js";
import { type Pipe, readInto, Writer } from "./pipes.js";
import { fileReader, type StreamReader } from "./stream-reader.js";

export const MAX_OUTPUT_BYTES: number = 2 ** 20;

/** As much as a pipe can hold, so that one read empties it. */
const buffer = Buffer.allocUnsafeSlow(2 ** 20);

const NEWLINE = 0x0a;

const writeTo = promisify(writeFile);

interface Overflow {
  readonly path: string;
  handle?: FileHandle;
  /** Why it lacks part of the stream. That is known once the writes are done. */
  problem?: string;
}

export interface Captured {
  readonly text: string;
  /** Holds the whole stream, where `text` does not. */
  readonly file?: Overflow;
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
  readonly #writes: FileWrites;
  #chunks: Buffer[] = [];
  #bytes = 0;
  #file: Overflow | undefined;
  #redirect: number | undefined;
  /** Present if the present task has a reader. It is filled in when the task's output is taken. */
  #kept: { chunks?: Buffer[]; file?: Overflow } | undefined;
  #dividing: { readonly divider: Buffer; readonly isExact: boolean } | undefined;
  /** The pieces that dividers have cut off, and that are yet to be taken. */
  readonly #pieces: Captured[] = [];
  readonly #labels: string[] = [];

  /** `keep` is the part of a long stream that is returned. */
  constructor(pipe: Pipe, keep: "start" | "end", overflowPath: () => string, writes: FileWrites) {
    this.#writes = writes;
    this.#pipe = pipe.reader;
    this.#writer = new Writer(pipe.writer);
    this.#keep = keep;
    this.#overflowPath = overflowPath;
    // Since nothing is held back, what `take` reads for itself stays in order.
    this.#socket = readInto(pipe.reader, buffer, (length) => this.#receive(length));
  }

  /** Names the pipe to another process, on Linux. */
  get path(): string {
    return `/proc/${process.pid}/fd/${this.#pipe}`;
  }

  /**
   * From now on, `divider` and the rest of its line end one task's piece. A pipe never splits so short a write. To spare
   * the waking up, nothing is read unasked before `keepReading`.
   */
  divideAt(divider: Buffer, isExact = false): void {
    this.#dividing = { divider, isExact };
    this.#socket.pause();
  }

  keepReading(): void {
    if (!this.#socket.destroyed) this.#socket.resume();
  }

  /** What has followed each divider on its line, since the last call. */
  takeLabels(): string[] {
    this.#drain();
    return this.#labels.splice(0);
  }

  stopDividing(): void {
    this.#dividing = undefined;
    this.keepReading();
  }

  /** Until the next `take`, the stream goes to this open file instead. */
  redirect(descriptor: number | undefined): void {
    this.#redirect = descriptor;
    this.redirectProblem = undefined;
  }

  /** Reads what the present task writes, also after that has been taken. */
  reader(): StreamReader {
    this.#kept ??= {};
    const kept = this.#kept;
    return async (from, mostBytes) => {
      const file = kept.chunks ? kept.file : this.#file;
      if (file) return fileReader(file.path)(from, mostBytes);
      const offset = Math.max(0, from);
      const all = joined(kept.chunks ?? this.#chunks);
      return { offset, bytes: all.subarray(offset, offset + mostBytes), size: all.length };
    };
  }

  /**
   * What has been written since the last call, up to the next divider if there is one. With `isExact`, what text cannot
   * hold goes to a file too.
   */
  take(isExact = false): Captured {
    if (this.#pieces.length === 0) {
      this.#drain();
      this.#writer.makeBlocking();
    }
    return this.#pieces.shift() ?? this.#cut(isExact);
  }

  close(): void {
    const file = this.#file;
    if (file) this.#onFile(file, async () => file.handle?.close());
    this.#file = undefined;
    this.#socket.destroy();
    this.#writer.close();
  }

  #cut(isExact: boolean): Captured {
    if (isExact && this.#bytes > 0 && !this.#file && !isUtf8(joined(this.#chunks))) this.#overflow();
    this.#redirect = undefined;
    const file = this.#file;
    if (this.#kept) Object.assign(this.#kept, { chunks: [...this.#chunks], file });
    this.#kept = undefined;
    if (this.#bytes === 0 && !file) return { text: "" };
    const bytes = joined(this.#chunks);
    this.#chunks = [];
    this.#bytes = 0;
    this.#file = undefined;
    if (!file) return { text: bytes.toString() };
    this.#onFile(file, async () => file.handle?.close());
    const text = this.#keep === "start" ? textOfStart(bytes) : textOfEnd(bytes.subarray(-MAX_OUTPUT_BYTES));
    return { text, file };
  }

  #drain(): void {
    if (this.#socket.destroyed) return;
    // An empty pipe is the usual case, and throws. V8 walks the stack for an error unless this is not a number.
    const { stackTraceLimit } = Error;
    Reflect.set(Error, "stackTraceLimit", undefined);
    try {
      this.#receive(readSync(this.#pipe, buffer));
    } catch (error) {
      if (codeOf(error) !== "EAGAIN") throw error;
    } finally {
      Error.stackTraceLimit = stackTraceLimit;
    }
  }

  #receive(length: number): void {
    const bytes = Buffer.from(buffer.subarray(0, length));
    let from = 0;
    while (this.#dividing) {
      const { divider, isExact } = this.#dividing;
      const start = bytes.indexOf(divider, from);
      if (start < 0) break;
      if (start > from) this.#add(bytes.subarray(from, start));
      this.#pieces.push(this.#cut(isExact));
      from = bytes.indexOf(NEWLINE, start) + 1 || length;
      this.#labels.push(bytes.toString("latin1", start + divider.length, from - 1));
    }
    if (from < length) this.#add(bytes.subarray(from));
  }

  #add(chunk: Buffer): void {
    const { length } = chunk;
    if (this.#redirect !== undefined) {
      const descriptor = this.#redirect;
      const onError = (error: unknown): void => {
        this.redirectProblem ??= messageOf(error);
      };
      this.#writes.add(async () => this.redirectProblem ?? writeTo(descriptor, chunk), onError, length);
      this.#holdBack();
      return;
    }
    if (!this.#file && this.#bytes + length > MAX_OUTPUT_BYTES) this.#overflow();
    if (this.#file) this.#write(this.#file, chunk);
    if (this.#keep === "start" && this.#bytes >= MAX_OUTPUT_BYTES) return;
    this.#chunks.push(chunk);
    this.#bytes += length;
    if (this.#bytes < 4 * MAX_OUTPUT_BYTES) return;
    this.#chunks = [Buffer.concat(this.#chunks).subarray(-MAX_OUTPUT_BYTES)];
    this.#bytes = MAX_OUTPUT_BYTES;
  }

  #overflow(): void {
    const file: Overflow = { path: this.#overflowPath() };
    this.#file = file;
    this.#onFile(file, async () => {
      await mkdir(dirname(file.path), { recursive: true });
      file.handle = await open(file.path, "w");
    });
    this.#write(file, Buffer.concat(this.#chunks));
  }

  #write(file: Overflow, bytes: Buffer): void {
    this.#onFile(file, async () => file.problem ?? file.handle?.writeFile(bytes), bytes.length);
    this.#holdBack();
  }

  #onFile(file: Overflow, work: () => Promise<unknown>, bytes?: number): void {
    const onError = (error: unknown): void => {
      file.problem ??= messageOf(error);
    };
    this.#writes.add(work, onError, bytes);
  }

  /** A task that prints faster than its file can be written has to wait, as if it wrote the file itself. */
  #holdBack(): void {
    if (!this.#writes.isFull) return;
    this.#socket.pause();
    void this.#writes.done.then(() => this.keepReading());
  }
}

/** Joins them in place, so that looking again costs nothing. */
function joined(chunks: Buffer[]): Buffer {
  if (chunks.length > 1) chunks.splice(0, chunks.length, Buffer.concat(chunks));
  return chunks[0] ?? Buffer.alloc(0);
}

/** A stream's text, with a last line if its file is not whole. */
export function textOf({ text, file }: Captured): string {
  return file?.problem ? `${text}\n[Blockyard could not keep the whole stream: ${file.problem}]\n` : text;
}

/** Leaves out a character that the cut has split. */
export function textOfStart(bytes: Buffer): string {
  return new StringDecoder().write(bytes.subarray(0, MAX_OUTPUT_BYTES));
}

export function textOfEnd(bytes: Buffer): string {
  const firstWhole = bytes.subarray(0, 4).findIndex((byte) => byte >> 6 !== 0b10);
  return bytes.subarray(Math.max(firstWhole, 0)).toString();
}
