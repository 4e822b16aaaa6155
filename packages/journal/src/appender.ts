import { constants, fdatasync, fdatasyncSync, fstatSync, openSync } from "node:fs";
import { promisify } from "node:util";
import { closeQuietly, writeAll } from "./files.js";

/**
 * A file that only grows, written in batches. It is made by the first `write` that has something for it. A batch is
 * kept until it is on the disk, since NFS may say only then that the write has failed.
 */
export class Appender {
  #fd: number | undefined;
  #pending: Uint8Array[] = [];
  #text = "";
  #unsynced: { readonly offset: number; readonly bytes: Uint8Array }[] = [];
  /** How many of `#unsynced` have been written through `#fd`. */
  #sent = 0;
  #written: number;
  #size: number;
  #syncing: Promise<void> | undefined;

  constructor(
    readonly path: string,
    size: number,
  ) {
    this.#written = this.#size = size;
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
    if (this.#text || this.#pending.length > 0) {
      const bytes = this.#text ? Buffer.from(this.#text) : Buffer.concat(this.#pending);
      this.#unsynced.push({ offset: this.#size - bytes.length, bytes });
      this.#pending = [];
      this.#text = "";
    }
    for (let batch = this.#unsynced[this.#sent]; batch; batch = this.#unsynced[++this.#sent]) {
      this.#fd ??= this.#open();
      writeAll(this.#fd, batch.bytes, batch.offset);
    }
    this.#written = this.#size;
  }

  /** After an error. The next `write` puts all that is not known to be on the disk in the same place again. */
  reopen(): void {
    this.close();
    if (this.#unsynced.length === 0 && this.#written === this.#size) return;
    this.#fd = this.#open();
    if (fstatSync(this.#fd).size < (this.#unsynced[0]?.offset ?? this.#written)) {
      throw new Error(`${this.path} was removed or cut short while in use`);
    }
  }

  /** Makes what is written survive the machine. This is also when NFS reports a full disk. */
  syncNow(): void {
    if (this.#fd === undefined || this.#sent === 0) return;
    fdatasyncSync(this.#fd);
    // Linux reports a lost write to only one of the calls that wait for it.
    if (!this.#syncing) this.#forget(this.#sent);
  }

  async sync(): Promise<void> {
    const [fd, count] = [this.#fd, this.#sent];
    if (fd === undefined || count === 0 || this.#syncing) return;
    this.#syncing = promisify(fdatasync)(fd);
    try {
      await this.#syncing;
      if (this.#fd === fd) this.#forget(count);
    } finally {
      this.#syncing = undefined;
    }
  }

  close(): void {
    const fd = this.#fd;
    this.#fd = undefined;
    this.#sent = 0;
    if (fd === undefined) return;
    // The number of a closed descriptor may be given to another file while the thread pool still holds it.
    if (this.#syncing) this.#syncing.finally(() => closeQuietly(fd)).catch(() => {});
    else closeQuietly(fd);
  }

  #open(): number {
    return openSync(this.path, constants.O_WRONLY | constants.O_CREAT);
  }

  #forget(count: number): void {
    this.#unsynced.splice(0, count);
    this.#sent -= count;
  }
}
