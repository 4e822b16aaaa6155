// What a journal's lines add up to. It depends on those lines alone, so `index-file.ts` can save it and skip them.
import type { RecordedBlock } from "@blockyard/core/engine";
import { blockOf, type JournalRecord, type RunHeader, type StartRecord, type TaskRecord } from "./records.js";
import { emptyUsage, UsageByName, type UsageState } from "./usage.js";

/** Raise it when `addRecord` comes to make something else of the same lines. Saved summaries are then made anew. */
export const SUMMARY_VERSION = 1;

export const STATES = ["succeeded", "failed", "cancelled", "skipped"] as const;
// A row's flags: its place in STATES, and two marks.
export const STATE_BITS = 0b11;
export const STALE = 0b100;
export const UNLISTED = 0b1000;
/** Any higher bit is a reader's own. It is cleared by the task's next record, and is not saved. */
export const RECORDED_BITS = 0b1111;
/** Tasks of one name mostly have equal fingerprints, which are then kept once. */
const SHARED_FINGERPRINTS = 4096;

export type JournalLine = readonly [offset: number, length: number];

/** Each field is what JSON can hold, or a `Map` of that. A task costs its key and one row of numbers. */
export interface Summary {
  header: RunHeader | null;
  readonly starts: StartRecord[];
  lastStartOffset: number;
  readonly blocks: Map<string, RecordedBlock>;
  /** By block, the place in `starts` of the coordinator that first recorded it. */
  readonly submitters: Map<string, number>;
  /** The lines that the fields above were made from. */
  readonly runLines: JournalLine[];
  readonly usage: UsageState;
  /** The highest that any record points to. Its number is never given again, even if the file has been deleted. */
  lastStoreFile: number;
  /** By store file, where the last value in it ends. */
  readonly valueEnds: Map<number, number>;
  lastOrder: number;
  records: number;
  damagedLines: number;
  /** By key. Rows are numbered as their keys first appear. */
  readonly rows: Map<string, number>;
  /** By row, of the task's latest record. The rest of that is read from the journal when it is asked for. */
  readonly offsets: number[];
  readonly lengths: number[];
  readonly orders: number[];
  readonly flags: number[];
  readonly fingerprints: string[];
  readonly sharedFingerprints: Map<string, string>;
  /** By row, a `basis` record that came after the task's own. */
  readonly bases: Map<number, JournalLine>;
}

export function emptySummary(): Summary {
  return {
    ...{ header: null, starts: [], lastStartOffset: 0, blocks: new Map(), submitters: new Map(), runLines: [] },
    ...{ usage: emptyUsage(), lastStoreFile: 0, valueEnds: new Map(), lastOrder: 0, records: 0, damagedLines: 0 },
    ...{ rows: new Map(), offsets: [], lengths: [], orders: [], flags: [], fingerprints: [] },
    ...{ sharedFingerprints: new Map(), bases: new Map() },
  };
}

export function addRecord(summary: Summary, record: JournalRecord, offset: number, length: number): void {
  const { starts } = summary;
  summary.records++;
  if (record.type === "task") {
    addTask(summary, record, offset, length);
  } else if (record.type === "basis") {
    const row = summary.rows.get(record.key);
    if (row !== undefined) summary.bases.set(row, [offset, length]);
  } else if (record.type === "redo") {
    setFlag(summary, record.key, STALE, !record.undone);
  } else if (record.type === "listing") {
    for (const key of record.keys) setFlag(summary, key, UNLISTED, !record.listed);
    if (record.reloaded_at !== undefined) new UsageByName(summary.usage).reloaded(record.reloaded_at);
    const start = starts.at(-1);
    if (start && Array.isArray(record.names)) starts[starts.length - 1] = { ...start, names: record.names };
  } else if (record.type === "block") {
    if (starts.length > 0 && !summary.submitters.has(record.id)) summary.submitters.set(record.id, starts.length - 1);
    summary.blocks.set(record.id, blockOf(record));
    summary.runLines.push([offset, length]);
  } else if (record.type === "start") {
    starts.push(record);
    summary.lastStartOffset = offset;
    summary.runLines.push([offset, length]);
  } else if (record.type === "run") {
    summary.header ??= record;
    summary.runLines.push([offset, length]);
  }
}

function addTask(summary: Summary, record: TaskRecord, offset: number, length: number): void {
  const row = summary.rows.get(record.key) ?? summary.rows.size;
  summary.rows.set(record.key, row);
  new UsageByName(summary.usage).add(record, summary.starts.length);
  summary.offsets[row] = offset;
  summary.lengths[row] = length;
  summary.bases.delete(row);
  const order = record.order ?? Math.max(offset, summary.lastOrder + 1);
  summary.orders[row] = order;
  summary.lastOrder = Math.max(summary.lastOrder, order);
  // A state that this release does not know is at any rate no success.
  summary.flags[row] = STATES.indexOf(STATES.includes(record.state) ? record.state : "failed");
  summary.fingerprints[row] = shareFingerprint(summary, record.fingerprint);
  const extent = record.clone ?? record.stdout ?? record.stderr ?? record.stack;
  if (extent && extent[0] > summary.lastStoreFile) summary.lastStoreFile = extent[0];
  if (!record.clone) return;
  const [file, start, bytes] = record.clone;
  summary.valueEnds.set(file, Math.max(summary.valueEnds.get(file) ?? 0, start + bytes));
}

function setFlag({ rows, flags }: Summary, key: string, flag: number, on: boolean): void {
  const row = rows.get(key);
  if (row !== undefined) flags[row] = ((flags[row] as number) & ~flag) | (on ? flag : 0);
}

export function shareFingerprint({ sharedFingerprints: shared }: Summary, fingerprint: string): string {
  if (shared.size < SHARED_FINGERPRINTS && !shared.has(fingerprint)) shared.set(fingerprint, fingerprint);
  return shared.get(fingerprint) ?? fingerprint;
}
