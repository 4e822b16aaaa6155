import { renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import {
  type BlockStatus,
  HOUR_MS,
  type RecordedBlock,
  type RunStatus,
  spentMs,
  type TaskCounts,
} from "@blockyard/core/engine";
import { type FailureGroup, groupFailure } from "./failures.js";
import { journalFiles } from "./files.js";
import { scanJournal } from "./history.js";
import { readIndex } from "./index-file.js";
import { readPublished, SNAPSHOT_VERSION } from "./published.js";
import {
  blockOf,
  type JournalRecord,
  type LoadRecord,
  type RunOutcome,
  type StartRecord,
  type TaskRecord,
} from "./records.js";
import { StoreReader } from "./store.js";
import { entryOf } from "./task-records.js";
import type { NameUsage } from "./usage.js";

const ENDED_BLOCKS_SHOWN = 20;
/** Room kept in the file for the last snapshot, which has to say that the disk is full. */
const SPARE_BYTES = 8192;

/** `reused` is the part of `succeeded` that earlier coordinators did; `skipped` means that a dependency failed. */
export interface RunCounts extends TaskCounts {
  readonly reused: number;
  readonly skipped: number;
  /** How many of the waiting ones stand for tasks that are yet to be found, so that the total may change. */
  readonly placeholders?: number;
}

/** The counts of the tasks of one name. */
export interface StageCounts extends RunCounts {
  readonly name: string;
}

export interface RunEnd {
  readonly outcome: RunOutcome;
  readonly message?: string;
}

/** A run at one moment, small enough to rewrite every second however many tasks it has. */
export interface Snapshot extends Pick<RunStatus, "waits" | "executors" | "nodeHours"> {
  readonly runId: string;
  readonly atMs: number;
  /** How far the wall clock has been set forward since the coordinator began, whose times do not follow it. */
  readonly wallClockAheadMs?: number;
  /** How much of the journal it covers. */
  readonly journalBytes: number;
  /** `number` counts the run's coordinators from 1. */
  readonly coordinator: {
    readonly number: number;
    readonly host: string;
    readonly pid: number;
    readonly startedAtMs: number;
  };
  /** What this coordinator was given by `--set`. */
  readonly set?: StartRecord["set"];
  /** And by `--executors`. */
  readonly savedExecutors?: string;
  readonly end?: RunEnd & { readonly atMs: number };
  /** While the run is ending: the latest that it waits for tasks to checkpoint. */
  readonly savingUntilMs?: number;
  readonly tasks: RunCounts;
  /** They add up to `tasks`. Absent where only the journal is left to tell. */
  readonly stages?: readonly StageCounts[];
  readonly tasksPerSecond?: number;
  readonly longest?: RunStatus["longest"];
  /** Since the last `load` record. */
  readonly load?: LoadRecord;
  /** Those that have not ended, and the last few that have. */
  readonly blocks: readonly BlockStatus[];
  readonly blocksSubmitted: number;
  /** Of this coordinator's tasks. */
  readonly failures: readonly FailureGroup[];
  /** Over all the run's coordinators, as last published. */
  readonly usage?: readonly NameUsage[];
}

export function shownBlocks(blocks: readonly RecordedBlock[]): BlockStatus[] {
  const ended = blocks.filter((block) => block.state === "ended");
  const recent = new Set(ended.sort((a, b) => (a.endedAtMs ?? 0) - (b.endedAtMs ?? 0)).slice(-ENDED_BLOCKS_SHOWN));
  return blocks
    .filter((block) => block.state !== "ended" || recent.has(block))
    .map(({ protocol: _, ...block }) => block);
}

/** Of one block, counting one that has not ended up to `nowMs`. */
export function blockNodeHours(block: BlockStatus, nowMs: number): number {
  return spentMs(block, nowMs) / HOUR_MS;
}

/** The present by the coordinator's clock, for another process to compare the snapshot's times with. */
export function presentOf(snapshot: Snapshot | undefined): number {
  return Math.max(snapshot?.atMs ?? 0, Date.now() - (snapshot?.wallClockAheadMs ?? 0));
}

export function writeSnapshot(runDir: string, snapshot: Snapshot): void {
  const path = journalFiles.snapshot(runDir);
  const text = JSON.stringify({ version: SNAPSHOT_VERSION, snapshot });
  try {
    writeFileSync(`${path}.new`, snapshot.end ? text : text + " ".repeat(SPARE_BYTES));
    renameSync(`${path}.new`, path);
  } catch (error) {
    if (!snapshot.end) throw error;
    const blanks = Math.max(0, statSync(path).size - Buffer.byteLength(text));
    writeFileSync(path, text + " ".repeat(blanks), { flag: "r+" });
  }
}

/** A machine that crashes can keep a snapshot and lose the journal's last lines, which that snapshot counts. */
function overruns(runDir: string, { journalBytes }: Snapshot): boolean {
  return journalBytes > (statSync(journalFiles.journal(runDir), { throwIfNoEntry: false })?.size ?? 0);
}

/** For the lock's holder, before it appends: readers would otherwise pass over its first records. */
export function dropOverrunSnapshot(runDir: string): void {
  const published = readPublished(runDir);
  if (published && overruns(runDir, published)) rmSync(journalFiles.snapshot(runDir), { force: true });
}

export function openingCounts({ total = 0, reused = 0 }: Pick<StartRecord, "total" | "reused">): RunCounts {
  return { total, succeeded: reused, reused, failed: 0, skipped: 0, cancelled: 0, running: 0, waiting: total - reused };
}

/** Counts a task in each of `all`. The first, which is the narrowest, tells where it had been counted until now. */
function countEnded(all: { -readonly [State in keyof RunCounts]: number }[], state: TaskRecord["state"]): void {
  const from = (["waiting", "running"] as const).find((one) => all[0]?.[one]);
  for (const counts of all) {
    counts[state]++;
    if (from) counts[from]--;
    else counts.total++;
  }
}

function stopped<Counts extends RunCounts>(counts: Counts): Counts {
  return { ...counts, running: 0, waiting: counts.waiting + counts.running };
}

/** The published snapshot, brought up to date with what the journal has gained since. It needs no lock. */
export function readSnapshot(runDir: string): Snapshot | undefined {
  const published = readPublished(runDir);
  // Of what came before the last coordinator, only the run's id and its blocks count.
  const indexed = published ? undefined : readIndex(runDir)?.summary;
  const blocks = new Map<string, BlockStatus>(indexed?.blocks ?? published?.blocks.map((block) => [block.id, block]));
  const store = new StoreReader(runDir);
  let {
    runId = indexed?.header?.id ?? "",
    atMs = 0,
    coordinator,
    set,
    savedExecutors,
    end,
    blocksSubmitted = blocks.size,
  } = published ?? ({} as Partial<Snapshot>);
  let tasks = { ...(published?.tasks ?? openingCounts({})) };
  let stages = published?.stages?.map((stage) => ({ ...stage }));
  let failures = [...(published?.failures ?? [])];
  let longest = published?.longest;

  const take = (record: JournalRecord): void => {
    if ("at" in record) atMs = Math.max(atMs, record.at);
    if (record.type === "run") {
      runId = record.id;
    } else if (record.type === "start") {
      coordinator = { number: record.coordinator, host: record.host, pid: record.pid, startedAtMs: record.at };
      set = record.set;
      savedExecutors = record.saved_executors;
      [tasks, stages, failures, end] = [{ ...openingCounts(record) }, undefined, [], undefined];
    } else if (record.type === "end") {
      end = { outcome: record.outcome, message: record.message, atMs: record.at };
    } else if (record.type === "block") {
      if (!blocks.has(record.id)) blocksSubmitted++;
      blocks.set(record.id, blockOf(record));
      atMs = Math.max(atMs, record.ended_at ?? record.started_at ?? record.submitted_at);
    } else if (record.type === "task" && record.state in tasks) {
      const stage = stages?.find(({ name }) => name === record.name);
      if (!stage) stages = undefined;
      longest = longest?.filter(({ key }) => key !== record.key);
      countEnded(stage ? [stage, tasks] : [tasks], record.state);
      if (record.state === "failed") groupFailure(failures, entryOf(record, record.state, store));
    }
  };
  const { bytes } = scanJournal(runDir, published?.journalBytes ?? indexed?.lastStartOffset ?? 0, take);
  store.close();
  if (!coordinator) return undefined;

  const sum = (some: Iterable<BlockStatus>, nowMs: number): number =>
    [...some].reduce((hours, block) => hours + blockNodeHours(block, nowMs), 0);
  const earlierHours = published ? published.nodeHours - sum(published.blocks, published.atMs) : 0;
  const current = published?.coordinator === coordinator && !end ? published : undefined;
  if (end) [tasks, stages] = [stopped(tasks), stages?.map(stopped)];
  return {
    runId,
    atMs,
    wallClockAheadMs: published?.coordinator === coordinator ? published.wallClockAheadMs : undefined,
    journalBytes: bytes,
    coordinator,
    set,
    savedExecutors,
    end,
    tasks,
    stages,
    tasksPerSecond: current?.tasksPerSecond,
    load: current?.load,
    savingUntilMs: current?.savingUntilMs,
    waits: current?.waits ?? [],
    longest: current && longest,
    executors: published?.executors ?? {},
    blocks: shownBlocks([...blocks.values()]),
    blocksSubmitted,
    nodeHours: Math.max(0, earlierHours + sum(blocks.values(), atMs)),
    failures,
    usage: published?.usage,
  };
}
