import { open, stat } from "node:fs/promises";
import type { OutputPiece } from "@blockyard/core/protocol";

/** Gives part of what an attempt has written to one stream. A negative `from` counts from the end of a file. */
export type StreamReader = (from: number, mostBytes: number) => Promise<Omit<OutputPiece, "stream">>;

export function nothingAt(from: number, file?: string): Omit<OutputPiece, "stream"> {
  const offset = Math.max(0, from);
  return { offset, bytes: new Uint8Array(), size: offset, file };
}

/** `earlier` is the file's version before the attempt began, and what that holds is not the attempt's. */
export function fileReader(path: string, earlier?: string): StreamReader {
  let stale = earlier;
  return async (from, mostBytes) => {
    const version = await versionOf(path);
    if (version === undefined || version === stale) return nothingAt(from, path);
    stale = undefined;
    const file = await open(path);
    try {
      const { size } = await file.stat();
      const offset = from < 0 ? Math.max(0, size + from) : from;
      const length = Math.max(0, Math.min(mostBytes, size - offset));
      const { buffer, bytesRead } = await file.read(Buffer.alloc(length), 0, length, offset);
      return { offset, bytes: buffer.subarray(0, bytesRead), size, file: path };
    } finally {
      await file.close();
    }
  };
}

/** Absent for anything but a plain file: reading a named pipe would take the bytes from its own reader. */
export async function versionOf(path: string): Promise<string | undefined> {
  const found = await stat(path).catch(() => undefined);
  return found?.isFile() ? `${found.ino} ${found.size} ${found.ctimeMs}` : undefined;
}
