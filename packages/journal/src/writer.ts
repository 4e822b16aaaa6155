import { constants, renameSync, rmSync, statSync, truncateSync } from "node:fs";
import { appendFile, copyFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { BlockyardError, formatDuration, messageOf } from "@blockyard/core";
import { nowMs, sleepSync } from "@blockyard/hosts/system";
import { Appender } from "./appender.js";
import { isDiskFull, journalFiles, unlessMissingSync } from "./files.js";
import type { History } from "./history.js";
import { writeIndex } from "./index-file.js";
import { BEAT_MS, type RunLock } from "./lock.js";
import type { JournalRecord } from "./records.js";
import { mayPass, retrying } from "./retry.js";
import { StoreWriter } from "./store.js";

const MAX_PENDING_BYTES = 1 << 20;
/** How long the file system may keep failing before the run ends. It covers a file server's failover. */
const OUTAGE_MS = 120_000;
const OUTAGE_SHOWN_AFTER_MS = 2 * BEAT_MS;
const RETRY_MS = 100;
/** Fewer records than this are read about as quickly as an index. */
const INDEX_FROM_RECORDS = 2000;
/** How many records for each task may follow the index, so that renewing it stays a small part of the work. */
const UNINDEXED_PER_TASK = { atRest: 0.125, live: 2.5 };

export interface WriterOptions {
  readonly outageMs?: number;
  readonly onNotice?: (message: string) => void;
}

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
  if (!retrying(() => statSync(path, { throwIfNoEntry: false }))) return;
  try {
    const makeCopy = (): Promise<void> =>
      copyFile(path, copy, constants.COPYFILE_FICLONE).then(() => appendFile(copy, "", { flush: true }));
    const copying = makeCopy().catch((error: unknown) => (mayPass(error) ? makeCopy() : Promise.reject(error)));
    while (await Promise.race([copying, sleep(BEAT_MS, true, { ref: false })])) lock.beat();
    retrying(() => lock.check() === "lost" || renameSync(copy, path));
  } finally {
    retrying(() => rmSync(copy, { force: true }));
  }
}

/**
 * Appends to a run's journal and store for as long as it holds the lock. While the file system fails, records are held
 * and tried again. A full disk, a lost lock and an outage that outlasts its deadline are final.
 */
export class JournalWriter {
  readonly store: StoreWriter;
  failure: BlockyardError | undefined;
  /** Counted up by whoever appends them, and back to none once they are written. */
  unwrittenSuccesses = 0;
  onCancel: (() => void) | undefined;
  onLost: ((error: BlockyardError) => void) | undefined;

  readonly #lines: Appender;
  readonly #timer: NodeJS.Timeout;
  readonly #options: WriterOptions;
  #outage: { readonly sinceMs: number; shown: boolean } | undefined;
  #beatAtMs = 0;
  #beatAtWallMs = 0;
  #mustSync = false;
  #lost = false;
  #cancelled = false;

  constructor(
    readonly history: History,
    readonly lock: RunLock,
    options: WriterOptions,
  ) {
    this.#options = options;
    const path = journalFiles.journal(history.runDir);
    // Reading a long journal takes long enough to lose the lock, and then the tail is no longer ours to cut.
    retrying(() => {
      this.#beat();
      if (this.failure) throw this.failure;
      unlessMissingSync(() => truncateSync(path, history.bytes));
    });
    this.#lines = new Appender(path, history.bytes);
    const lowestFile = Math.max(history.starts.length, history.summary.lastStoreFile) + 1;
    this.store = retrying(() => new StoreWriter(history.runDir, lowestFile));
    this.#timer = setInterval(() => this.#tick(), BEAT_MS).unref();
    if (openWriters++ === 0) process.on("SIGXFSZ", ignore);
    this.#renewIndex(UNINDEXED_PER_TASK.atRest);
  }

  get writtenBytes(): number {
    return this.#lines.written;
  }

  get #files(): Appender[] {
    // The store goes first, so that no record points to bytes that are not there.
    return [this.store.appender, this.#lines];
  }

  get #pendingBytes(): number {
    const { appender } = this.store;
    return this.#lines.size - this.#lines.written + appender.size - appender.written;
  }

  /** `durable`: the next `flush` waits for the disk itself. */
  append(record: JournalRecord, durable = false): void {
    this.holdsLock();
    if (this.#lost || this.failure) return;
    const offset = this.#lines.size;
    this.history.apply(record, offset, this.#lines.add(`${JSON.stringify(record)}\n`) - 1);
    this.#mustSync ||= durable;
    if (this.#pendingBytes > MAX_PENDING_BYTES) this.flush();
  }

  /** Tries once. Leaves what is final in `failure`. */
  tryFlush(): void {
    if (this.#lost || this.failure) return;
    try {
      if (this.#outage) {
        // The lock is checked after the files are opened, so they cannot be a successor's.
        try {
          for (const file of this.#files) file.reopen();
        } finally {
          this.#beat();
        }
        this.#mustSync = true;
      } else if (!this.holdsLock()) return;
      if (this.#lost) return;
      for (const file of this.#files) {
        file.write();
        if (this.#mustSync) file.syncNow();
      }
      this.#mustSync = false;
      this.unwrittenSuccesses = 0;
      if (this.#outage?.shown) this.#options.onNotice?.(`${this.history.runDir} can be used again`);
      this.#outage = undefined;
    } catch (error) {
      this.#onError(error);
    }
  }

  /** Returns once all is written, or with a `failure`. The process waits, so nothing is done that is not on record. */
  flush(): void {
    for (this.tryFlush(); this.#pendingBytes > 0 || this.#mustSync; this.tryFlush()) {
      if (this.#lost || this.failure) return;
      sleepSync(RETRY_MS);
    }
  }

  /** Reads from the history, waiting out an outage as `flush` does. */
  read<T>(action: () => T): T {
    for (; ; sleepSync(RETRY_MS)) {
      try {
        return action();
      } catch (error) {
        if (!mayPass(error)) throw error;
        this.history.close();
        this.#onError(error);
        if (this.failure) throw this.failure;
        this.lock.beat();
      }
    }
  }

  /** Writes what is pending first, since the record may be among it. */
  basis(key: string): ReturnType<History["basis"]> {
    if (this.#pendingBytes > 0) this.flush();
    return this.failure ? undefined : this.read(() => this.history.basis(key));
  }

  /** Not if an outage leaves it in doubt. An old look is repeated: this process may have been suspended, and replaced. */
  holdsLock(): boolean {
    // Only the wall clock shows that a virtual machine was paused, and a needless look does no harm.
    if (nowMs() - this.#beatAtMs > BEAT_MS || Date.now() - this.#beatAtWallMs > BEAT_MS) this.#tryBeat();
    return !this.#lost && (!this.#outage || this.failure !== undefined);
  }

  /** Stops writing. The lock is the caller's to release. */
  close(): void {
    clearInterval(this.#timer);
    this.#mustSync = true;
    this.flush();
    this.#renewIndex(UNINDEXED_PER_TASK.atRest);
    // A signal that is on its way must still find the listener.
    if (--openWriters === 0 && !this.failure) process.off("SIGXFSZ", ignore);
    this.#lost = true;
    for (const file of this.#files) file.close();
    this.history.close();
  }

  #tick(): void {
    this.#tryBeat();
    this.tryFlush();
    if (this.failure?.code === "RUN_LOCKED") return;
    if (this.#cancelled) {
      const { onCancel } = this;
      this.onCancel = undefined;
      onCancel?.();
    }
    this.#renewIndex(UNINDEXED_PER_TASK.live);
    this.store.appender
      .sync()
      .then(() => this.#lines.sync())
      .catch((error) => this.#lost || this.#onError(error));
  }

  #renewIndex(unindexedPerTask: number): void {
    const { history } = this;
    const { runDir, summary } = history;
    if (summary.records - history.indexedRecords < INDEX_FROM_RECORDS + unindexedPerTask * history.size) return;
    // The summary has taken in whatever is pending or lost.
    if (this.#lost || this.failure || this.#outage || this.#pendingBytes > 0) return;
    history.indexedRecords = summary.records;
    try {
      writeIndex(runDir, { summary, bytes: this.writtenBytes }, () => this.lock.check() !== "lost");
    } catch {
      // The run only opens more slowly, and a disk that is really full fails at the journal too.
    }
  }

  #tryBeat(): void {
    try {
      this.#beat();
    } catch (error) {
      this.#onError(error);
    }
  }

  #beat(): void {
    if (this.#lost) return;
    this.#beatAtMs = nowMs();
    this.#beatAtWallMs = Date.now();
    const state = this.lock.check();
    this.#cancelled ||= state === "cancel";
    this.#lost = state === "lost";
    if (!this.#lost) return;
    const message =
      `This process no longer holds ${this.history.runDir}: another took the run over while it was not responding, ` +
      "or the folder was removed. It stops here, and leaves the jobs as they are";
    this.failure = new BlockyardError("RUN_LOCKED", message);
    this.onLost?.(this.failure);
  }

  #onError(error: unknown): void {
    if (this.failure) return;
    const { runDir } = this.history;
    const { outageMs = OUTAGE_MS, onNotice } = this.#options;
    this.#outage ??= { sinceMs: nowMs(), shown: false };
    const lastedMs = nowMs() - this.#outage.sinceMs;
    if (!mayPass(error) || lastedMs >= outageMs) this.failure = journalError(runDir, error);
    else if (lastedMs >= OUTAGE_SHOWN_AFTER_MS && !this.#outage.shown) {
      this.#outage.shown = true;
      onNotice?.(
        `Cannot use ${runDir}: ${messageOf(error)}. Trying again for up to ${formatDuration(outageMs)}. ` +
          "Running tasks go on, and nothing new is started",
      );
    }
  }
}
