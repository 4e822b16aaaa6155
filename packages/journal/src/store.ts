import { mkdirSync, openSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { deflateRawSync, inflateRawSync } from "node:zlib";
import { BlockyardError } from "@blockyard/core";
import { Appender } from "./appender.js";
import { closeQuietly, journalFiles, readAt, unlessMissingSync } from "./files.js";
import type { Extent } from "./records.js";

/** Shorter data gains too little to pay for a compressor's start-up. */
const DEFLATE_FROM_BYTES = 512;

function storePath(runDir: string, file: number): string {
  return join(journalFiles.store(runDir), `${file}.bin`);
}

/** The size of each of the store's files, by number. */
export function storeSizes(runDir: string): Map<number, number> {
  const names = unlessMissingSync(() => readdirSync(journalFiles.store(runDir))) ?? [];
  const files = names.filter((name) => /^\d+\.bin$/.test(name)).map((name) => Number.parseInt(name, 10));
  return new Map(files.map((file) => [file, statSync(storePath(runDir, file)).size]));
}

/** Packs captured output and values into one file per coordinator, so that no two ever append to the same one. */
export class StoreWriter {
  readonly appender: Appender;
  readonly #file: number;
  readonly #earlierBytes: number;

  constructor(runDir: string, lowestFile: number) {
    mkdirSync(journalFiles.store(runDir), { recursive: true });
    const sizes = storeSizes(runDir);
    this.#file = Math.max(lowestFile, ...[...sizes.keys()].map((file) => file + 1));
    this.#earlierBytes = [...sizes.values()].reduce((sum, size) => sum + size, 0);
    this.appender = new Appender(storePath(runDir, this.#file), 0);
  }

  /** Of the whole store. */
  get bytes(): number {
    return this.#earlierBytes + this.appender.size;
  }

  put(bytes: Uint8Array): Extent {
    const offset = this.appender.size;
    const packed = bytes.length >= DEFLATE_FROM_BYTES ? deflateRawSync(bytes, { level: 1 }) : bytes;
    return packed.length < bytes.length
      ? [this.#file, offset, this.appender.add(packed), "deflate"]
      : [this.#file, offset, this.appender.add(bytes)];
  }
}

export class StoreReader {
  readonly #fds = new Map<number, number>();

  constructor(readonly runDir: string) {}

  /** Gives `undefined` if the bytes are gone, as when the user has deleted the store to make room. */
  get([file, offset, length, encoding]: Extent): Buffer | undefined {
    const path = storePath(this.runDir, file);
    const fd = this.#fds.get(file) ?? unlessMissingSync(() => openSync(path, "r"));
    if (fd === undefined) return undefined;
    this.#fds.set(file, fd);
    const bytes = readAt(fd, offset, length);
    if (bytes.length < length) return undefined;
    try {
      return encoding === "deflate" ? inflateRawSync(bytes) : bytes;
    } catch (cause) {
      const message = `${path} is damaged at byte ${offset}. Delete it, and the tasks whose values it held run again`;
      throw new BlockyardError("JOURNAL_FAILED", message, { cause });
    }
  }

  close(): void {
    for (const fd of this.#fds.values()) closeQuietly(fd);
    this.#fds.clear();
  }
}
