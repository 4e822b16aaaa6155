import { close, closeSync, openSync, writeFile } from "node:fs";
import { readFile } from "node:fs/promises";
import { promisify } from "node:util";
import { BlockyardError } from "@blockyard/core";
import type { Shared } from "@blockyard/core/protocol";
import { openScratchFile } from "./pipes.js";

/** A smaller value goes to a worker with each batch that uses it. */
const LEAST_FILE_BYTES = 2 ** 16;
/** Each takes one of the manager's descriptors. */
const MOST_FILES = 64;

/** A value's bytes, or the path at which a worker on this node can read them. */
export type Source = Uint8Array | string;

interface Stored {
  readonly bytes: number;
  source: Source;
  descriptor?: number;
  /** Present while its file is being written. */
  writing?: Promise<void>;
}

/**
 * The node's one copy of each shared value. A large one is a file with no name, so that no crash leaves it behind, and
 * workers read it without the manager's help. Where there can be no such file, it stays in memory.
 */
export class SharedStore {
  readonly #values = new Map<string, Stored>();
  /** The coordinator has no more use for these, but an attempt from before a cut may. */
  readonly #forgotten = new Set<string>();
  #files = 0;

  get ids(): string[] {
    return [...this.#values.keys()].filter((id) => !this.#forgotten.has(id));
  }

  add(id: string, payload: Uint8Array): void {
    this.#forgotten.delete(id);
    if (this.#values.has(id)) return;
    const stored: Stored = { bytes: payload.length, source: payload };
    this.#values.set(id, stored);
    if (payload.length < LEAST_FILE_BYTES || this.#files >= MOST_FILES || process.platform !== "linux") return;
    stored.writing = this.#write(stored, payload).then(() => {
      stored.writing = undefined;
    });
  }

  forget(ids: readonly string[]): void {
    for (const id of ids) if (this.#values.has(id)) this.#forgotten.add(id);
  }

  /** Frees what has been forgotten, unless it is in use. */
  sweep(inUse: () => readonly Shared[]): void {
    if (this.#forgotten.size === 0) return;
    const used = new Set(inUse().map(({ id }) => id));
    for (const id of this.#forgotten) {
      const { writing, descriptor } = this.#values.get(id) as Stored;
      if (used.has(id) || writing) continue;
      this.#forgotten.delete(id);
      this.#values.delete(id);
      if (descriptor !== undefined) close(descriptor, () => this.#files--);
    }
  }

  /** Whether it costs nothing much to give it to a worker now. */
  isLight({ id }: Shared): boolean {
    const stored = this.#values.get(id);
    return stored !== undefined && (stored.bytes < LEAST_FILE_BYTES || typeof stored.source === "string");
  }

  /** Present if any of these is on its way to a file. To wait spares a copy for every worker. */
  writing(values: readonly Shared[]): Promise<unknown> | undefined {
    const writes = values.flatMap(({ id }) => this.#values.get(id)?.writing ?? []);
    return writes.length > 0 ? Promise.all(writes) : undefined;
  }

  source({ id }: Shared): Source {
    const stored = this.#values.get(id);
    if (stored) return stored.source;
    throw new BlockyardError("LOAD_FAILED", "The coordinator did not send a value that this task needs");
  }

  async read(value: Shared): Promise<Uint8Array> {
    const source = this.source(value);
    return typeof source === "string" ? readFile(source) : source;
  }

  async #write(stored: Stored, payload: Uint8Array): Promise<void> {
    let descriptor: number | undefined;
    this.#files++;
    try {
      descriptor = openScratchFile();
      await promisify(writeFile)(descriptor, payload);
      const path = `/proc/${process.pid}/fd/${descriptor}`;
      // Some sandboxes have no such paths.
      closeSync(openSync(path, "r"));
      Object.assign(stored, { descriptor, source: path });
    } catch {
      this.#files--;
      if (descriptor !== undefined) closeSync(descriptor);
    }
  }
}
