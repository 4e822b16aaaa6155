import { constants, existsSync, renameSync, rmSync, truncateSync } from "node:fs";
import { appendFile, copyFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { BlockyardError, messageOf } from "../errors.js";
import { Appender } from "./appender.js";
import { isDiskFull, journalFiles, unlessMissingSync } from "./files.js";
import type { History } from "./history.js";
import { BEAT_MS, type RunLock } from "./lock.js";
import type { JournalRecord } from "./records.js";
import { StoreWriter } from "./store.js";

const MAX_PENDING_BYTES = 1 << 20;

let openWriters = 0;

/** Node ignores the signal for a file at its size limit only until some library has listened for it. */
function ignore(): void {}

export function journalError(runDir: string, cause: unknown): BlockyardError {
  if (cause instanceof BlockyardError) return cause;
  const remedy = isDiskFull(cause) ? "The disk or quota is full. Make room" : "Put that right";
  const message = `Cannot record the run in ${runDir}: ${messageOf(cause)}. ${remedy}, then run again to resume`;
  return new BlockyardError("JOURNAL_FAILED", message, { cause });
}

/**
 * Puts a copy of the journal in its place. A write that the last holder had begun when it was paused, or that its
 * machine's NFS client still has cached, then lands in a file that no longer has a name.
 */
export async function fenceJournal(lock: RunLock): Promise<void> {
  const path = journalFiles.journal(lock.runDir);
  const copy = `${path}.new`;
  if (!existsSync(path)) return;
  try {
    const copying = copyFile(path, copy, constants.COPYFILE_FICLONE).then(() => appendFile(copy, "", { flush: true }));
    while (await Promise.race([copying, sleep(BEAT_MS, true, { ref: false })])) lock.beat();
    if (lock.beat() !== "lost") renameSync(copy, path);
  } finally {
    rmSync(copy, { force: true });
  }
}

/** Appends to a run's journal and store for as long as it holds the lock. Its first failure is final. */
export class JournalWriter {
  readonly store: StoreWriter;
  failure: BlockyardError | undefined;
  /** Counted up by whoever appends them, and back to none once they are written. */
  unwrittenSuccesses = 0;
  onCancel: (() => void) | undefined;
  onLost: ((error: BlockyardError) => void) | undefined;

  readonly #lines: Appender;
  readonly #timer: NodeJS.Timeout;
  #beatAtMs = 0;
  #mustSync = false;
  #lost = false;
  #cancelled = false;

  constructor(
    readonly history: History,
    readonly lock: RunLock,
  ) {
    const path = journalFiles.journal(history.runDir);
    // Reading a long journal takes long enough to lose the lock, and then the tail is no longer ours to cut.
    this.#beat();
    if (this.failure) throw this.failure;
    unlessMissingSync(() => truncateSync(path, history.bytes));
    this.#lines = new Appender(path, history.bytes);
    this.store = new StoreWriter(history.runDir, Math.max(history.starts.length, history.lastStoreFile) + 1);
    this.#timer = setInterval(() => this.#tick(), BEAT_MS).unref();
    if (openWriters++ === 0) process.on("SIGXFSZ", ignore);
  }

  get writtenBytes(): number {
    return this.#lines.written;
  }

  /** `durable`: the next `flush` waits for the disk itself. */
  append(record: JournalRecord, durable = false): void {
    if (!this.holdsLock() || this.failure) return;
    const offset = this.#lines.size;
    this.history.apply(record, offset, this.#lines.add(`${JSON.stringify(record)}\n`) - 1);
    this.#mustSync ||= durable;
    const { appender } = this.store;
    const pending = this.#lines.size - this.#lines.written + appender.size - appender.written;
    if (pending > MAX_PENDING_BYTES) this.tryFlush();
  }

  /** Leaves what goes wrong in `failure`. */
  tryFlush(): void {
    if (!this.holdsLock() || this.failure) return;
    try {
      // The store goes first, so that no record points to bytes that are not there.
      for (const file of [this.store.appender, this.#lines]) {
        file.write();
        if (this.#mustSync) file.syncNow();
      }
      this.#mustSync = false;
      this.unwrittenSuccesses = 0;
    } catch (error) {
      this.#fail(error);
    }
  }

  /** Looks again if the last look is old: this process may have been suspended since, and replaced. */
  holdsLock(): boolean {
    if (Math.abs(Date.now() - this.#beatAtMs) > BEAT_MS) this.#beat();
    return !this.#lost;
  }

  /** Stops writing. The lock is the caller's to release. */
  close(): void {
    clearInterval(this.#timer);
    this.#mustSync = true;
    this.tryFlush();
    // A signal that is on its way must still find the listener.
    if (--openWriters === 0 && !this.failure) process.off("SIGXFSZ", ignore);
    this.#lost = true;
    for (const file of [this.store.appender, this.#lines]) {
      try {
        file.close();
      } catch (error) {
        this.#fail(error);
      }
    }
    this.history.close();
  }

  #tick(): void {
    this.#beat();
    this.tryFlush();
    if (this.failure?.code === "RUN_LOCKED") return;
    if (this.#cancelled) {
      const { onCancel } = this;
      this.onCancel = undefined;
      onCancel?.();
    }
    this.store.appender
      .sync()
      .then(() => this.#lines.sync())
      .catch((error) => this.#fail(error));
  }

  #beat(): void {
    if (this.#lost) return;
    this.#beatAtMs = Date.now();
    try {
      const state = this.lock.beat();
      this.#cancelled ||= state === "cancel";
      this.#lost = state === "lost";
    } catch (error) {
      this.#fail(error);
    }
    if (!this.#lost) return;
    const message =
      `This process no longer holds ${this.history.runDir}: another took the run over while it was not responding, ` +
      "or the folder was removed. It stops here, and leaves the jobs as they are";
    this.failure = new BlockyardError("RUN_LOCKED", message);
    this.onLost?.(this.failure);
  }

  #fail(error: unknown): void {
    this.failure ??= journalError(this.history.runDir, error);
  }
}
