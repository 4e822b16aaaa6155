import { readdir, readFile, rename, rm, unlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf } from "@blockyard/hosts/system";

const SHORTEST_PAUSE_MS = 10;
const LONGEST_PAUSE_MS = 200;

/**
 * A byte stream between two machines that share a folder, which needs no port and no route between them. Each write is
 * a file, and is done once the reader has removed it. Either side closes by removing the folder. It does not keep the
 * process alive.
 */
export class FolderStream extends Duplex {
  readonly #folder: string;
  readonly #side: string;
  readonly #otherSide: string;
  #written = 0;
  #read = 0;
  #wantsMore = true;
  #onTaken: (() => void) | undefined;
  #pauseMs = SHORTEST_PAUSE_MS;

  constructor(folder: string, side: "client" | "run") {
    super({ allowHalfOpen: false });
    this.#folder = folder;
    this.#side = side;
    this.#otherSide = side === "run" ? "client" : "run";
    this.#poll().catch((error: Error) => (codeOf(error) === "ENOENT" ? this.push(null) : this.destroy(error)));
  }

  override _read(): void {
    this.#wantsMore = true;
  }

  override _writev(chunks: { chunk: Buffer }[], done: (error?: Error) => void): void {
    const partial = join(this.#folder, `${this.#side}.partial`);
    const path = join(this.#folder, `${this.#side}.${++this.#written}`);
    writeFile(partial, Buffer.concat(chunks.map(({ chunk }) => chunk)))
      .then(() => rename(partial, path))
      .then(() => {
        this.#onTaken = done;
        this.#pauseMs = SHORTEST_PAUSE_MS;
      }, done);
  }

  override _final(done: () => void): void {
    this.#remove(done);
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#remove(() => done(error));
  }

  #remove(then: () => void): void {
    rm(this.#folder, { recursive: true, force: true, maxRetries: 3 }).then(then, then);
  }

  async #poll(): Promise<void> {
    while (!this.destroyed) {
      // A listing that began before the file was in place says nothing about it.
      const onTaken = this.#onTaken;
      // Listing makes NFS ask the server, where looking for one name may be answered from a cache.
      const names = await readdir(this.#folder);
      if (onTaken && !names.includes(`${this.#side}.${this.#written}`)) {
        this.#onTaken = undefined;
        onTaken();
      }
      const next = `${this.#otherSide}.${this.#read + 1}`;
      if (this.#wantsMore && names.includes(next)) {
        const bytes = await readFile(join(this.#folder, next));
        this.#read++;
        this.#wantsMore = this.push(bytes);
        this.#pauseMs = SHORTEST_PAUSE_MS;
        await unlink(join(this.#folder, next));
      }
      await sleep(this.#pauseMs, undefined, { ref: false });
      this.#pauseMs = Math.min(LONGEST_PAUSE_MS, this.#pauseMs * 1.3);
    }
  }
}
