import { closeSync, fdatasync, fdatasyncSync, openSync } from "node:fs";
import { promisify } from "node:util";
import { writeAll } from "./files.js";

/** A file that only grows, written in batches. It is made by the first `write` that has something for it. */
export class Appender {
  #fd: number | undefined;
  #pending: Uint8Array[] = [];
  #text = "";
  #written: number;
  #size: number;
  #synced: number;
  #syncing: Promise<void> | undefined;

  constructor(
    readonly path: string,
    size: number,
  ) {
    this.#written = this.#size = this.#synced = size;
  }

  /** With what is still pending. */
  get size(): number {
    return this.#size;
  }

  get written(): number {
    return this.#written;
  }

  /** One file takes either text or bytes. Gives the length in bytes. */
  add(data: string | Uint8Array): number {
    const length = Buffer.byteLength(data);
    if (typeof data === "string") this.#text += data;
    else this.#pending.push(data);
    this.#size += length;
    return length;
  }

  write(): void {
    if (this.#written === this.#size) return;
    this.#fd ??= openSync(this.path, "a");
    writeAll(this.#fd, this.#text ? Buffer.from(this.#text) : Buffer.concat(this.#pending));
    this.#written = this.#size;
    this.#pending = [];
    this.#text = "";
  }

  /** Makes what is written survive the machine. This is also when NFS reports a full disk. */
  syncNow(): void {
    if (this.#fd === undefined || this.#synced === this.#written) return;
    fdatasyncSync(this.#fd);
    this.#synced = this.#written;
  }

  async sync(): Promise<void> {
    if (this.#fd === undefined || this.#synced === this.#written || this.#syncing) return;
    const written = this.#written;
    this.#syncing = promisify(fdatasync)(this.#fd);
    try {
      await this.#syncing;
      this.#synced = Math.max(this.#synced, written);
    } finally {
      this.#syncing = undefined;
    }
  }

  close(): void {
    const fd = this.#fd;
    this.#fd = undefined;
    if (fd === undefined) return;
    // The number of a closed descriptor may be given to another file while the thread pool still holds it.
    if (this.#syncing) this.#syncing.finally(() => closeSync(fd)).catch(() => {});
    else closeSync(fd);
  }
}
