// The contents of many files as one stream, so that a small file costs no round trip. It names no file: both sides have
// the same list, and so the sender cannot choose where anything lands.
import { createHash } from "node:crypto";
import { join } from "node:path";
import { messageOf } from "@blockyard/core";
import { codeOf } from "../files.js";
import { type Disk, THREADED } from "./disk.js";
import { CHANGED, type FileFailure, type Item, LARGE_BYTES } from "./tree.js";

/** A file is `resumed` or not, then any number of `data`, then `end` or `failed`. */
export const Part = { resumed: 1, data: 2, end: 3, failed: 4 } as const;

/** Kind and length. */
const HEAD_BYTES = 5;
const CHUNK_BYTES = 512 * 2 ** 10;
const JOINED_BYTES = 64 * 2 ** 10;

export async function hashOfStart(fd: number, length: number): Promise<string> {
  const hash = createHash("sha256");
  const buffer = Buffer.allocUnsafe(2 * CHUNK_BYTES);
  for (let at = 0, read = 1; at < length && read > 0; at += read) {
    read = await THREADED.read(fd, buffer, 0, Math.min(buffer.length, length - at), at);
    hash.update(buffer.subarray(0, read));
  }
  return hash.digest("hex");
}

export function partOf(kind: number, body: Buffer = Buffer.alloc(0)): Buffer {
  return withHead(Buffer.concat([Buffer.alloc(HEAD_BYTES), body]), kind, body.length);
}

function failedPart(problem: string, code: string | undefined): Buffer {
  const failure: FileFailure = { problem, code, atSource: true };
  return partOf(Part.failed, Buffer.from(JSON.stringify(failure)));
}

function withHead(buffer: Buffer, kind: number, length: number): Buffer {
  buffer.writeUInt8(kind, 0);
  buffer.writeUInt32BE(length, 1);
  return buffer.subarray(0, HEAD_BYTES + length);
}

/** Small parts are joined, since each chunk has a cost in every stream that it passes. */
export async function* pack(root: string, items: readonly Item[], disk: Promise<Disk>): AsyncGenerator<Buffer> {
  let [parts, bytes]: [Buffer[], number] = [[], 0];
  for await (const part of partsOf(root, items, await disk)) {
    parts.push(part);
    bytes += part.length;
    if (bytes < JOINED_BYTES) continue;
    yield parts.length === 1 ? part : Buffer.concat(parts);
    [parts, bytes] = [[], 0];
  }
  if (bytes > 0) yield Buffer.concat(parts);
}

async function* partsOf(root: string, items: readonly Item[], forSmall: Disk): AsyncGenerator<Buffer> {
  for (const { path, size, resume, mustRest } of items) {
    const disk = size < LARGE_BYTES ? forSmall : THREADED;
    let fd: number | undefined;
    let last: Buffer;
    try {
      fd = await disk.open(join(root, path), "r");
      const before = mustRest ? await disk.fstat(fd) : undefined;
      let at = resume && (await hashOfStart(fd, resume.length)) === resume.hash ? resume.length : 0;
      if (at > 0) yield partOf(Part.resumed);
      for (let isOver = false; !isOver; ) {
        // One byte more than is due shows the end without another read.
        const wanted = at > size ? CHUNK_BYTES : Math.min(CHUNK_BYTES, size - at + 1);
        const buffer = Buffer.allocUnsafe(HEAD_BYTES + wanted);
        const bytesRead = await disk.read(fd, buffer, HEAD_BYTES, wanted, at);
        at += bytesRead;
        isOver = bytesRead === 0 || (bytesRead < wanted && at >= size);
        if (bytesRead > 0) yield withHead(buffer, Part.data, bytesRead);
      }
      const after = before && (await disk.fstat(fd));
      const hasRested = before?.size === after?.size && before?.mtimeMs === after?.mtimeMs;
      last = hasRested ? partOf(Part.end) : failedPart("it changed while it was being read", CHANGED);
    } catch (error) {
      if (!(error instanceof Error && "syscall" in error)) throw error;
      last = failedPart(messageOf(error), codeOf(error));
    } finally {
      if (fd !== undefined) await disk.close(fd);
    }
    yield last;
  }
}

/** Takes a parcel apart. */
export class PartReader {
  readonly #chunks: AsyncIterator<Buffer>;
  #unread: Buffer = Buffer.alloc(0);

  constructor(chunks: AsyncIterator<Buffer>) {
    this.#chunks = chunks;
  }

  async next(): Promise<{ kind: number; body: Buffer[] }> {
    const head = Buffer.concat(await this.#take(HEAD_BYTES));
    const length = head.readUInt32BE(1);
    if (length > CHUNK_BYTES) throw new Error("The files came in a form that cannot be read");
    return { kind: head.readUInt8(0), body: await this.#take(length) };
  }

  async #take(length: number): Promise<Buffer[]> {
    const pieces: Buffer[] = [];
    for (let left = length; left > 0; ) {
      if (this.#unread.length === 0) {
        const { done, value } = await this.#chunks.next();
        if (done) throw new Error("The files stopped coming");
        this.#unread = value;
      }
      const piece = this.#unread.subarray(0, left);
      this.#unread = this.#unread.subarray(piece.length);
      pieces.push(piece);
      left -= piece.length;
    }
    return pieces;
  }
}
