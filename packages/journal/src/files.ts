import { closeSync, openSync, readSync, writeSync } from "node:fs";
import { join } from "node:path";
import { codeOf } from "@blockyard/hosts/system";

const CHUNK_BYTES = 1 << 20;
const NEWLINE = 0x0a;

/** The journal's own files in a run directory. */
export const journalFiles = {
  journal: (runDir: string): string => join(runDir, "journal.jsonl"),
  index: (runDir: string): string => join(runDir, "journal.index"),
  snapshot: (runDir: string): string => join(runDir, "status.json"),
  store: (runDir: string): string => join(runDir, "output"),
  lock: (runDir: string): string => join(runDir, "lock"),
  earlier: (runDir: string): string => join(runDir, "earlier"),
};

export function isDiskFull(error: unknown): boolean {
  return ["ENOSPC", "EDQUOT", "EFBIG"].includes(codeOf(error) ?? "");
}

/** Gives `undefined` where the file or folder does not exist. */
export function unlessMissingSync<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

/** A write to a nearly full disk is short before it fails. */
export function writeAll(fd: number, bytes: Uint8Array, offset: number): void {
  for (let done = 0; done < bytes.length; ) done += writeSync(fd, bytes, done, bytes.length - done, offset + done);
}

/** For a file that has only been read, is synced, or will be written again. The descriptor is freed either way. */
export function closeQuietly(fd: number): void {
  try {
    closeSync(fd);
  } catch {}
}

/** Fewer than `length` bytes only at the end of the file. */
export function readAt(fd: number, offset: number, length: number, into?: Buffer): Buffer {
  const bytes = into && into.length >= length ? into : Buffer.allocUnsafe(length);
  let done = 0;
  while (done < length) {
    const count = readSync(fd, bytes, done, length - done, offset + done);
    if (count === 0) break;
    done += count;
  }
  return bytes.subarray(0, done);
}

/** Visits each line that has its newline, and gives the offset after the last of them. A missing file has none. */
export function scanLines(
  path: string,
  from: number,
  visit: (line: string, offset: number, length: number) => void,
  chunkBytes: number = CHUNK_BYTES,
): number {
  const fd = unlessMissingSync(() => openSync(path, "r"));
  if (fd === undefined) return from;
  try {
    for (let offset = from, size = chunkBytes; ; ) {
      const chunk = readAt(fd, offset, size);
      let start = 0;
      for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
        visit(chunk.toString("utf8", start, end), offset + start, end - start);
        start = end + 1;
      }
      offset += start;
      if (chunk.length < size) return offset;
      size = start === 0 ? size * 2 : chunkBytes;
    }
  } finally {
    closeSync(fd);
  }
}
