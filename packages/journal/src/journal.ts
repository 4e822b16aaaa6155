import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { type BlockyardError, messageOf, plural } from "@blockyard/core";
import type { BriefStatus, RecordedBlock, RetriedAttempt, ScalingDecision, Settled } from "@blockyard/core/engine";
import type { Identity } from "@blockyard/core/protocol";
import { nowMs } from "@blockyard/hosts/system";
import { groupFailure } from "./failures.js";
import { journalFiles } from "./files.js";
import { type History, type RecordedOutcome, readHistory } from "./history.js";
import { LoadMeter } from "./load.js";
import { BEAT_MS, type LockOptions, RunLock } from "./lock.js";
import { Rate } from "./rate.js";
import { attemptRecord, type Basis, blockRecord, decisionRecord, JOURNAL_FORMAT, JOURNAL_VERSION } from "./records.js";
import { retrying } from "./retry.js";
import { moveRunAside } from "./set-aside.js";
import {
  blockNodeHours,
  dropOverrunSnapshot,
  openingCounts,
  type RunCounts,
  type RunEnd,
  type Snapshot,
  type StageCounts,
  shownBlocks,
  writeSnapshot,
} from "./snapshot.js";
import type { Description, TaskEntry } from "./task-records.js";
import { type Describe, TaskRecorder, type TaskRecorderOptions } from "./tasks.js";
import type { RunRecord } from "./types.js";
import { fenceJournal, JournalWriter, journalError, type WriterOptions } from "./writer.js";

const KEYS_PER_LISTING = 1000;
const RECORDS_PER_CLOCK_READ = 4096;
const FAILED_SNAPSHOTS_SHOWN = 5;

export interface JournalOptions extends LockOptions, TaskRecorderOptions, WriterOptions {}

export interface Beginning {
  readonly file?: string;
  readonly workDir: string;
  /** As the run file has them. */
  readonly executors?: unknown;
  /** The tasks' names, in the file's order. */
  readonly names?: readonly string[];
  readonly set?: Snapshot["set"];
  readonly savedExecutors?: string;
  /** Without it, the counts are the coordinator's own. */
  readonly counts?: () => RunCounts;
  readonly stages?: () => readonly StageCounts[];
  /** Names a result that is collected before its task is submitted. Without it, a key is its own name and parameter. */
  readonly describe?: Describe;
}

/** A resumable run's record, held by one coordinator at a time. */
export class Journal implements RunRecord {
  readonly runId: string;
  readonly earlierBlocks: readonly RecordedBlock[];
  readonly history: History;

  readonly #writer: JournalWriter;
  readonly #options: JournalOptions;
  readonly #tasks: TaskRecorder;
  readonly #rate = new Rate();
  readonly #load = new LoadMeter(nowMs());
  readonly #coordinator: Snapshot["coordinator"];
  #beginning: Beginning | undefined;
  #status: BriefStatus | undefined;
  #end: Snapshot["end"];
  #closed = false;
  #failedSnapshots = 0;

  constructor(lock: RunLock, options: JournalOptions) {
    const { runDir } = lock;
    let beatAtMs = nowMs();
    let records = 0;
    // No timer fires while a long journal is read, so the lock's beat is kept up here.
    const keepBeating = (): void => {
      if (++records % RECORDS_PER_CLOCK_READ !== 0 || nowMs() - beatAtMs < BEAT_MS) return;
      lock.beat();
      beatAtMs = nowMs();
    };
    this.history = retrying(() => readHistory(runDir, keepBeating));
    const { header, blocks, starts, damagedLines } = this.history;
    this.runId = header?.id ?? randomBytes(5).toString("hex");
    this.earlierBlocks = [...blocks.values()];
    this.#options = options;
    this.#coordinator = { number: starts.length + 1, host: hostname(), pid: process.pid, startedAtMs: nowMs() };
    this.#writer = new JournalWriter(this.history, lock, options);
    this.#tasks = new TaskRecorder(this.#writer, options);
    retrying(() => dropOverrunSnapshot(runDir));
    if (!header) {
      const at = nowMs();
      this.#writer.append({ type: "run", format: JOURNAL_FORMAT, version: JOURNAL_VERSION, id: this.runId, at });
    }
    if (damagedLines > 0) {
      const path = journalFiles.journal(runDir);
      options.onNotice?.(`Ignored ${plural(damagedLines, "damaged line")} in ${path}. Tasks recorded there run again`);
    }
  }

  get runDir(): string {
    return this.history.runDir;
  }

  /** Call it once, before the coordinator starts. Throws `JOURNAL_FAILED`. */
  begin(beginning: Beginning): void {
    const { file, workDir, executors, names, set, counts, describe } = beginning;
    if (describe) this.#tasks.describeCollected = describe;
    const { number, host, pid, startedAtMs } = this.#coordinator;
    const { total, reused } = counts?.() ?? {};
    const who = { at: startedAtMs, version: JOURNAL_VERSION, coordinator: number, host, pid };
    const flags = { set, saved_executors: beginning.savedExecutors };
    this.#writer.append({ type: "start", ...who, file, work_dir: workDir, executors, names, ...flags, total, reused });
    this.#beginning = beginning;
    this.flush();
    this.#writeSnapshot();
  }

  outcome(key: string): RecordedOutcome | undefined {
    // Going through a million tasks keeps timers from firing, so the lock's beat is kept up here.
    this.#writer.holdsLock();
    return this.history.outcome(key);
  }

  read(key: string): TaskEntry | undefined {
    const order = this.history.outcome(key)?.order;
    if (order !== undefined && order >= this.#writer.writtenBytes) this.flush();
    return this.#writer.read(() => this.history.read(key));
  }

  basis(key: string): ReturnType<History["basis"]> {
    this.#writer.holdsLock();
    return this.#writer.basis(key);
  }

  /** The task's success stands, and now rests on this. */
  recordBasis(key: string, basis: Basis): void {
    this.#writer.append({ type: "basis", key, basis });
  }

  /** Call it once `outcome` has been asked about every task in the run file. The rest drop out of the results. */
  hideUnseen(): void {
    for (const listed of [false, true]) {
      const keys = this.history.relisted(listed);
      for (let at = 0; at < keys.length; at += KEYS_PER_LISTING) {
        this.#writer.append({ type: "listing", listed, keys: keys.slice(at, at + KEYS_PER_LISTING) });
      }
    }
  }

  /** After a reload: the tasks' names in the file's order, and the keys of the failures that still stand. */
  recordReload(names: readonly string[], failed: readonly string[]): void {
    this.#writer.append({ type: "listing", listed: true, keys: [], names, reloaded_at: nowMs() });
    const { failures } = this.#tasks;
    failures.length = 0;
    for (const key of failed) {
      const entry = this.read(key);
      if (entry) groupFailure(failures, entry);
    }
    this.flush();
    this.#writeSnapshot();
  }

  isWanted(key: string): boolean {
    return this.#tasks.describeCollected(key) !== undefined;
  }

  /** The task drops out of the results, until it is recorded again. */
  hide(key: string): void {
    if (this.history.rowOf(key) !== undefined) this.#writer.append({ type: "listing", listed: false, keys: [key] });
  }

  /** The task's success no longer counts, whatever becomes of this coordinator. */
  recordStale(key: string): void {
    if (this.outcome(key)?.state === "succeeded") this.#writer.append({ type: "redo", key });
  }

  /** Call it just before the task is submitted. */
  describe(key: string, description: Description): void {
    this.#tasks.submitted(key, description);
  }

  recordTask(identity: Identity, settled: Settled): void {
    this.#tasks.ended(identity, settled);
  }

  recordAttempt(attempt: RetriedAttempt): void {
    this.#writer.append(attemptRecord(attempt, nowMs()));
  }

  recordSkipped({ key, fingerprint }: Identity, description: Description, reason: string): void {
    const { name, parameters, position } = description;
    const task = { key, fingerprint, state: "skipped", name, parameters, position, attempts: 0, ms: 0 } as const;
    this.#writer.append({ type: "task", at: nowMs(), ...task, error: { code: "SKIPPED", message: reason } });
  }

  /** For a task that was cancelled by name before it started. What an earlier attempt left on record stands. */
  recordCancelled(key: string, { name, parameters, position }: Description, message: string): void {
    if ((this.history.outcome(key)?.state ?? "skipped") !== "skipped") return;
    const task = { key, fingerprint: "", state: "cancelled", name, parameters, position, attempts: 0, ms: 0 } as const;
    this.#writer.append({ type: "task", at: nowMs(), ...task, error: { code: "CANCELLED", message } });
  }

  recordBlock(block: RecordedBlock): void {
    // A job that no record names could be neither adopted nor cancelled after the machine has crashed.
    this.#writer.append(blockRecord(block), block.state === "submitting");
  }

  recordDecision(decision: ScalingDecision): void {
    this.#writer.append(decisionRecord(decision));
  }

  flush(): void {
    this.#writer.flush();
    if (this.#writer.failure) throw this.#writer.failure;
  }

  publish(status: BriefStatus, grantedCoreMs = 0): void {
    this.#status = status;
    const { succeeded, failed } = this.#beginning?.counts?.() ?? status.tasks;
    const load = this.#load.read({ grantedCoreMs, busyCores: status.busyCores, succeeded, failed }, nowMs());
    if (load) this.#writer.append(load);
    this.#writeSnapshot();
  }

  /** `status` is the coordinator's at this moment, where the last published one will not do. */
  snapshot(status: BriefStatus | undefined = this.#status): Snapshot {
    const atMs = this.#end?.atMs ?? nowMs();
    const counts = this.#beginning?.counts?.() ?? { ...openingCounts({}), ...status?.tasks };
    // A success that could not be recorded is still to be done.
    const lost = this.#writer.failure ? this.#writer.unwrittenSuccesses : 0;
    const tasks = { ...counts, succeeded: counts.succeeded - lost, cancelled: counts.cancelled + lost };
    const blocks = status?.blocks ?? this.earlierBlocks;
    return {
      runId: this.runId,
      atMs,
      wallClockAheadMs: Date.now() - nowMs(),
      journalBytes: this.#writer.writtenBytes,
      coordinator: this.#coordinator,
      set: this.#beginning?.set,
      savedExecutors: this.#beginning?.savedExecutors,
      end: this.#end,
      savingUntilMs: status?.savingUntilMs,
      tasks,
      stages: lost > 0 ? undefined : this.#beginning?.stages?.(),
      tasksPerSecond: this.#rate.measure(atMs, tasks.succeeded - tasks.reused + tasks.failed, tasks.running),
      load: this.#closed ? undefined : this.#load.open,
      waits: status?.waits ?? [],
      longest: this.#end ? undefined : status?.longest,
      executors: status?.executors ?? {},
      blocks: shownBlocks(blocks),
      blocksSubmitted: blocks.length + (status?.blocksLeftOut ?? 0),
      nodeHours: status?.nodeHours ?? blocks.reduce((hours, block) => hours + blockNodeHours(block, atMs), 0),
      failures: this.#tasks.failures,
      usage: this.history.usage.list(),
    };
  }

  /** `blockyard cancel` has asked for the run to end. */
  onCancel(listener: () => void): void {
    this.#writer.onCancel = listener;
  }

  /** Another coordinator has taken the run, and its blocks with it. */
  onLost(listener: (error: BlockyardError) => void): void {
    this.#writer.onLost = listener;
  }

  /** Moves the run to a folder under `earlier/`, and gives an empty journal under the same lock. */
  setAside(): { journal: Journal; folder: string } {
    this.flush();
    this.#writer.close();
    this.#closed = true;
    const { lock } = this.#writer;
    return holding(lock, () => {
      const folder = moveRunAside(this.runDir, this.runId);
      return { journal: new Journal(lock, this.#options), folder };
    });
  }

  /** Always unlocks. Throws `JOURNAL_FAILED`, the first time, if any record was lost. */
  close(end?: RunEnd): void {
    if (this.#closed) return;
    this.#closed = true;
    const writer = this.#writer;
    if (this.#load.open) writer.append(this.#load.open);
    if (end) {
      this.#end = { ...end, atMs: nowMs() };
      writer.append({ type: "end", at: this.#end.atMs, outcome: end.outcome, message: end.message });
    }
    writer.flush();
    this.#writeSnapshot();
    writer.close();
    writer.lock.release();
    if (writer.failure?.code === "JOURNAL_FAILED") throw writer.failure;
  }

  #writeSnapshot(): void {
    this.#writer.tryFlush();
    if (!this.#beginning || !this.#writer.holdsLock()) return;
    try {
      writeSnapshot(this.runDir, this.snapshot());
      this.#failedSnapshots = 0;
    } catch (error) {
      // Readers catch up from the journal, and a disk that is really full fails there too.
      if (++this.#failedSnapshots !== FAILED_SNAPSHOTS_SHOWN) return;
      const path = journalFiles.snapshot(this.runDir);
      this.#options.onNotice?.(`Cannot write ${path}: ${messageOf(error)}. The run goes on, but \`status\` shows less`);
    }
  }
}

/** Gives the lock back if `action` throws. */
function holding<T>(lock: RunLock, action: () => T): T {
  try {
    return action();
  } catch (error) {
    return giveUp(lock, error);
  }
}

function giveUp(lock: RunLock, error: unknown): never {
  lock.release();
  throw journalError(lock.runDir, error);
}

/** Takes the run's lock and reads its journal. Rejects with `RUN_LOCKED` or `JOURNAL_FAILED`. */
export async function openJournal(runDir: string, options: JournalOptions = {}): Promise<Journal> {
  const lock = await RunLock.take(runDir, { onWait: options.onNotice, ...options }).catch((error) => {
    throw journalError(runDir, error);
  });
  if (lock.seized) await fenceJournal(lock).catch((error) => giveUp(lock, error));
  return holding(lock, () => new Journal(lock, options));
}
