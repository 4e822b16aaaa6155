import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { MISSING } from "@blockyard/core/protocol";
import { codeOf } from "../files.js";

/**
 * A larger file is judged by its size, its modification time and some samples. Touching it therefore counts as a
 * change, which is safer than missing an edit that falls between the samples.
 */
export const LARGE_BYTES = 2 ** 30;
const SAMPLES = 16;
const CHUNK_BYTES = 2 ** 20;

// Descriptors cost about half as much as the handles of node:fs/promises, which tells with many small files.
const open = promisify(fs.open);
const read = promisify(fs.read);
const fstat = promisify(fs.fstat);
const close = promisify(fs.close);

/** A stamp without its path. */
export type Reading = readonly [times: string, contents: string];

/** The change time catches an edit whose modification time was put back, and the inode a link that now leads elsewhere. */
export function timesOf({ size, mtimeMs, ctimeMs, ino }: fs.Stats): string {
  return `${size}:${Math.floor(mtimeMs)}:${Math.floor(ctimeMs)}:${ino}`;
}

/** For how much longer a second edit could leave the times as they are. Some file systems count in whole seconds. */
export function freshForMs({ ctimeMs }: fs.Stats): number {
  const tickMs = ctimeMs % 1000 === 0 ? 2100 : 50;
  return Math.min(tickMs, ctimeMs + tickMs - Date.now());
}

/** Reads a regular file, a chunk at a time, so that timers and sockets are served meanwhile. */
export async function readContents(path: string, stats: fs.Stats): Promise<Reading> {
  const freshMs = freshForMs(stats);
  // A short wait saves reading a long file again.
  const waits = freshMs > 0 && stats.size > CHUNK_BYTES;
  if (waits) await sleep(freshMs);
  let file: number;
  try {
    file = await open(path, "r");
  } catch (error) {
    if (codeOf(error) === "ENOENT") return ["", MISSING];
    // A program can be run without being readable.
    if (codeOf(error) === "EACCES") return ["", `unread:${stats.size}:${Math.floor(stats.mtimeMs)}`];
    throw error;
  }
  try {
    const contents = await hashOf(file, stats);
    const times = timesOf(stats);
    const isTrusted = (waits || freshMs <= 0) && timesOf(await fstat(file)) === times;
    return [isTrusted ? times : "", contents];
  } finally {
    await close(file);
  }
}

async function hashOf(file: number, { size, mtimeMs }: fs.Stats): Promise<string> {
  const hash = createHash("sha256");
  const buffer = Buffer.allocUnsafe(Math.min(size, CHUNK_BYTES));
  const add = async (position: number): Promise<number> => {
    const { bytesRead } = await read(file, buffer, 0, buffer.length, position);
    hash.update(buffer.subarray(0, bytesRead));
    return bytesRead;
  };
  if (size > LARGE_BYTES) {
    hash.update(`${size}:${Math.floor(mtimeMs)}`);
    for (let at = 0; at < SAMPLES; at++) await add(Math.floor(((size - CHUNK_BYTES) * at) / (SAMPLES - 1)));
  } else {
    // No further than its size, since it may be growing.
    for (let position = 0, bytes = 1; position < size && bytes > 0; position += bytes) bytes = await add(position);
  }
  return hash.digest("hex").slice(0, 16);
}
