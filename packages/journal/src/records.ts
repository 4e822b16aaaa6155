import { BlockyardError, shorten } from "@blockyard/core";
import type { BlockStatus, RecordedBlock, RetriedAttempt, ScalingDecision } from "@blockyard/core/engine";

// These types are the file format of docs/journal.md, which every later release must open. They are spelled out here,
// apart from the coordinator's types, so that renaming a field there cannot change what is on disk.

export const JOURNAL_FORMAT = "blockyard-journal";
export const JOURNAL_VERSION = 1;

/** The first line. */
export interface RunHeader {
  readonly type: "run";
  readonly format: string;
  readonly version: number;
  readonly id: string;
  readonly at: number;
}

/** A coordinator has taken the run. */
export interface StartRecord {
  readonly type: "start";
  readonly at: number;
  /** Of the records that follow. */
  readonly version: number;
  readonly coordinator: number;
  readonly host: string;
  readonly pid: number;
  readonly file?: string;
  readonly work_dir: string;
  /** As the user wrote them, so that jobs can be cancelled whatever becomes of the run file. */
  readonly executors?: unknown;
  readonly names?: readonly string[];
  /** What `--executors` named. */
  readonly saved_executors?: string;
  /** What `--set` gave. */
  readonly set?: Readonly<Record<string, string>>;
  readonly total?: number;
  readonly reused?: number;
}

export type RunOutcome = "succeeded" | "failed" | "limit" | "interrupted";

interface EndRecord {
  readonly type: "end";
  readonly at: number;
  readonly outcome: RunOutcome;
  readonly message?: string;
}

export interface BlockRecord {
  readonly type: "block";
  readonly id: string;
  readonly executor: string;
  readonly tag: string;
  readonly state: BlockStatus["state"];
  readonly job_id?: string;
  readonly reason?: string;
  readonly end?: BlockStatus["end"];
  readonly nodes: number;
  readonly hosts: readonly string[];
  readonly cores: number;
  readonly walltime_ms?: number;
  readonly submitted_at: number;
  readonly started_at?: number;
  readonly ended_at?: number;
  readonly suspended_ms?: number;
  readonly protocol?: number;
}

export interface DecisionRecord {
  readonly type: "decision";
  readonly at: number;
  readonly executor: string;
  readonly action: ScalingDecision["action"];
  readonly blocks: number;
  readonly message: string;
}

/** Bytes in the output store. */
export type Extent = readonly [file: number, offset: number, length: number, encoding?: "deflate"];

export type TaskState = "succeeded" | "failed" | "cancelled" | "skipped";

type Stamp = readonly [path: string, times: string, contents: string];

/** What a success rests on, besides its fingerprint. */
export interface Basis {
  /** Of its inputs and of the files that are only watched, as it started. */
  readonly stamps?: readonly Stamp[];
  /** Of those that were different when it ended. */
  readonly after?: readonly Stamp[];
  /** Those that an earlier attempt also left different. */
  readonly rewritten?: readonly string[];
  readonly outputs?: readonly string[];
  /** Of the outputs that are folders: how many files it left in each, and short digests of their names. */
  readonly folders?: readonly (readonly [path: string, count: number, marks: string])[];
  /** The outputs, and the `stdout` file, whose loss has been accepted. */
  readonly gone?: readonly string[];
  /** A digest of the source of its `call` module. */
  readonly module?: string;
  /** In place of those that it ran with, where an edit of them has been accepted. */
  readonly parameters?: Readonly<Record<string, unknown>>;
}

/** Replaces the basis of a task's latest record, which keeps its order. */
export interface BasisRecord {
  readonly type: "basis";
  readonly key: string;
  readonly basis: Basis;
}

export interface TaskRecord {
  readonly type: "task";
  readonly at: number;
  /** Its place in the order of completion, which dependants' fingerprints hold. A line that is moved must state it. */
  readonly order?: number;
  readonly key: string;
  readonly fingerprint: string;
  readonly state: TaskState;
  readonly name?: string;
  readonly parameters?: Readonly<Record<string, unknown>>;
  readonly position?: number;
  readonly attempts: number;
  readonly ms: number;
  readonly cores?: number;
  readonly cpu_seconds?: number;
  readonly peak_memory_mb?: number;
  readonly largest_process_mb?: number;
  /** What it held beside its cores, given where there is a peak to compare with. */
  readonly memory_mb?: number;
  readonly processes?: number;
  readonly threads_per_core?: number;
  readonly executor?: string;
  readonly block?: string;
  readonly node?: string;
  readonly exit_code?: number;
  readonly signal?: string;
  /** A value that JSON holds exactly. Any other is a structured clone, in `clone`. */
  readonly value?: string | number | boolean | null;
  readonly clone?: Extent;
  readonly stdout?: Extent;
  readonly stderr?: Extent;
  /** Where the whole of a stream is: the task's own file, or one for a stream too long to capture. */
  readonly stdout_file?: string;
  readonly stderr_file?: string;
  /** The store was at its cap, and holds only the ends of the streams. */
  readonly cut?: true;
  readonly basis?: Basis;
  readonly error?: { readonly code: string; readonly message: string };
  readonly stack?: Extent;
}

/** An attempt after which its task was tried again. A task's last attempt is in its own record. */
export interface AttemptRecord
  extends Pick<
    TaskRecord,
    "at" | "key" | "name" | "ms" | "cores" | "block" | "node" | "cpu_seconds" | "peak_memory_mb"
  > {
  readonly type: "attempt";
  readonly error: { readonly code: string; readonly message: string };
}

/** Means over the `ms` before `at`, for the whole run. */
export interface LoadRecord {
  readonly type: "load";
  readonly at: number;
  readonly ms: number;
  readonly granted_cores: number;
  readonly busy_cores?: number;
  /** As `status` counted them at `at`. */
  readonly succeeded?: number;
  readonly failed?: number;
}

/** A success is being done again, so its files can no longer be trusted. `undone`: the new attempt never started. */
interface RedoRecord {
  readonly type: "redo";
  readonly key: string;
  readonly undone?: true;
}

/** Tasks that have left the run file, or come back to it. Their outcomes stand either way. */
interface ListingRecord {
  readonly type: "listing";
  readonly listed: boolean;
  readonly keys: readonly string[];
  /** After a reload, what the `start` record's `names` have become. */
  readonly names?: readonly string[];
  readonly reloaded_at?: number;
}

export type JournalRecord =
  | RunHeader
  | StartRecord
  | EndRecord
  | BlockRecord
  | DecisionRecord
  | TaskRecord
  | AttemptRecord
  | LoadRecord
  | BasisRecord
  | RedoRecord
  | ListingRecord;

/** Gives `undefined` for a damaged line. A record of an unknown type passes, for its reader to ignore. */
export function parseRecord(line: string): JournalRecord | undefined {
  let record: JournalRecord | null;
  try {
    record = JSON.parse(line);
  } catch {
    return undefined;
  }
  if (typeof record?.type !== "string") return undefined;
  switch (record.type) {
    case "task":
      return typeof record.key === "string" && typeof record.state === "string" ? record : undefined;
    case "block":
      return typeof record.id === "string" && Array.isArray(record.hosts) ? record : undefined;
    case "basis":
      return typeof record.basis === "object" && record.basis !== null ? record : undefined;
    case "listing":
      return Array.isArray(record.keys) ? record : undefined;
    default:
      return record;
  }
}

export function checkVersion(version: number, path: string): void {
  if (version <= JOURNAL_VERSION) return;
  throw new BlockyardError(
    "JOURNAL_FAILED",
    `${path} was written by a newer Blockyard: its format is version ${version}, and this release reads up to ` +
      `version ${JOURNAL_VERSION}. Upgrade Blockyard, or choose another run directory. Nothing was changed.`,
  );
}

export function blockRecord(block: RecordedBlock): BlockRecord {
  return {
    type: "block",
    id: block.id,
    executor: block.executor,
    tag: block.tag,
    state: block.state,
    job_id: block.jobId,
    reason: block.reason,
    end: block.end,
    nodes: block.nodes,
    hosts: block.hosts,
    cores: block.cores,
    walltime_ms: block.walltimeMs,
    submitted_at: block.submittedAtMs,
    started_at: block.startedAtMs,
    ended_at: block.endedAtMs,
    suspended_ms: block.suspendedMs,
    protocol: block.protocol,
  };
}

export function blockOf(record: BlockRecord): RecordedBlock {
  return {
    id: record.id,
    executor: record.executor,
    tag: record.tag,
    state: record.state,
    jobId: record.job_id,
    reason: record.reason,
    end: record.end,
    nodes: record.nodes,
    hosts: record.hosts,
    cores: record.cores,
    walltimeMs: record.walltime_ms,
    submittedAtMs: record.submitted_at,
    startedAtMs: record.started_at,
    endedAtMs: record.ended_at,
    suspendedMs: record.suspended_ms,
    protocol: record.protocol,
  };
}

export function attemptRecord(attempt: RetriedAttempt, at: number): AttemptRecord {
  const { key, name, ms, cores, block, node, usage, failure } = attempt;
  const used = { cpu_seconds: usage?.cpuSeconds, peak_memory_mb: usage?.peakMemoryMb };
  const error = { code: failure.code, message: shorten(failure.message, 500) };
  return { type: "attempt", at, key, name, ms: Math.round(ms * 100) / 100, cores, block, node, ...used, error };
}

export function decisionRecord({ atMs, executor, action, blocks, message }: ScalingDecision): DecisionRecord {
  return { type: "decision", at: atMs, executor, action, blocks, message };
}
