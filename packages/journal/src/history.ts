import { openSync, readFileSync } from "node:fs";
import { BlockyardError } from "@blockyard/core";
import type { RecordedBlock } from "@blockyard/core/engine";
import { closeQuietly, journalFiles, readAt, scanLines, unlessMissingSync } from "./files.js";
import { readIndex } from "./index-file.js";
import {
  type Basis,
  type BasisRecord,
  checkVersion,
  JOURNAL_FORMAT,
  type JournalRecord,
  parseRecord,
  type RunHeader,
  type StartRecord,
  type TaskRecord,
} from "./records.js";
import { StoreReader, storeSizes } from "./store.js";
import {
  addRecord,
  emptySummary,
  RECORDED_BITS,
  STALE,
  STATE_BITS,
  STATES,
  type Summary,
  UNLISTED,
} from "./summary.js";
import { entryOf, type OutcomeState, type TaskEntry } from "./task-records.js";
import { UsageByName } from "./usage.js";

const HEADER_START = '{"type":"run",';
// This reader's own marks on a row: `outcome` has been asked about it, and its value is no longer in the store.
const SEEN = RECORDED_BITS + 1;
const VALUE_GONE = SEEN << 1;
/** Records are mostly asked for in about the order that they were written, give or take those of other workers. */
const READ_BEHIND_BYTES = 8192;
const READ_AHEAD_BYTES = 24_576;

export interface RecordedOutcome {
  readonly state: OutcomeState;
  readonly fingerprint: string;
  /** Rises with completion, across coordinators. */
  readonly order: number;
}

/**
 * Answers questions about a journal, from its summary and from the lines that this points to. Whatever is to be
 * remembered of records belongs in `Summary`: most lines of an indexed journal are never seen here.
 */
export class History {
  readonly usage: UsageByName;
  /** The coordinator that first recorded each block, whose executors say how to reach its job. */
  readonly submitters = {
    get: (block: string): StartRecord | undefined => this.starts[this.summary.submitters.get(block) ?? -1],
  };
  /** Up to the end of the last whole line. */
  bytes = 0;
  /** How many of the records the index covers. */
  indexedRecords: number;

  readonly #rows: Summary["rows"];
  readonly #flags: Summary["flags"];
  readonly #store: StoreReader;
  #fd: number | undefined;
  #window: { offset: number; bytes: Buffer } | undefined;

  constructor(
    readonly runDir: string,
    readonly summary: Summary = emptySummary(),
  ) {
    this.usage = new UsageByName(summary.usage);
    this.indexedRecords = summary.records;
    this.#rows = summary.rows;
    this.#flags = summary.flags;
    this.#store = new StoreReader(runDir);
  }

  get header(): RunHeader | undefined {
    return this.summary.header ?? undefined;
  }

  get starts(): readonly StartRecord[] {
    return this.summary.starts;
  }

  get blocks(): ReadonlyMap<string, RecordedBlock> {
    return this.summary.blocks;
  }

  get damagedLines(): number {
    return this.summary.damagedLines;
  }

  /** How many tasks have an outcome. */
  get size(): number {
    return this.#rows.size;
  }

  /** The `order` of the latest task record. */
  get lastOrder(): number {
    return this.summary.lastOrder;
  }

  apply(record: JournalRecord, offset: number, length: number): void {
    addRecord(this.summary, record, offset, length);
  }

  /** Visits each task's latest record, in the order that they lie in the journal. */
  visitLatest(visit: (record: TaskRecord, row: number) => void): void {
    const { offsets } = this.summary;
    const rows = [...offsets.keys()].sort((a, b) => (offsets[a] as number) - (offsets[b] as number));
    for (const row of rows) visit(this.#record(row), row);
  }

  /** A success whose value is gone cannot be reused. Call it after the records are read, which follow their values. */
  markLostValues(onRecord?: () => void): void {
    const { valueEnds } = this.summary;
    const sizes = valueEnds.size > 0 ? storeSizes(this.runDir) : undefined;
    const isStored = (file: number, end: number): boolean => end <= (sizes?.get(file) ?? 0);
    if ([...valueEnds].every(([file, end]) => isStored(file, end))) return;
    this.visitLatest(({ clone }, row) => {
      if (clone && !isStored(clone[0], clone[1] + clone[2])) (this.#flags[row] as number) |= VALUE_GONE;
      onRecord?.();
    });
    this.close();
  }

  outcome(key: string): RecordedOutcome | undefined {
    const row = this.#rows.get(key);
    if (row === undefined) return undefined;
    this.#flags[row] = (this.#flags[row] as number) | SEEN;
    const order = this.summary.orders[row] as number;
    return { state: this.state(row), fingerprint: this.summary.fingerprints[row] as string, order };
  }

  /** Reads the value too, which `entry` leaves until it is asked for. */
  read(key: string): TaskEntry | undefined {
    const row = this.#rows.get(key);
    return row === undefined ? undefined : { ...this.entry(row) };
  }

  /** What a task's latest record rests on, with its parameters, and the executor where its files are. */
  basis(key: string): { basis: Basis; executor?: string } | undefined {
    const row = this.#rows.get(key);
    if (row === undefined) return undefined;
    const { basis = {}, parameters, executor } = this.#record(row);
    const later = this.summary.bases.get(row);
    // It has only just been parsed, so it need not be copied.
    const latest: { parameters?: Basis["parameters"] } = later
      ? this.#line<BasisRecord>("basis", ...later).basis
      : basis;
    latest.parameters ??= parameters;
    return { basis: latest, executor };
  }

  /** The keys of the successes that `outcome` has not been asked about. */
  unseenSuccesses(): string[] {
    const keys: string[] = [];
    for (const [key, row] of this.#rows) {
      if (!((this.#flags[row] as number) & SEEN) && this.state(row) === "succeeded") keys.push(key);
    }
    return keys;
  }

  /** For a caller that is about to ask `outcome` about every task again. */
  forgetSeen(): void {
    for (let row = 0; row < this.#flags.length; row++) (this.#flags[row] as number) &= ~SEEN;
  }

  /** Of the tasks that are still in the run file. */
  listedRows(): number[] {
    return [...this.#flags.keys()].filter((row) => !((this.#flags[row] as number) & UNLISTED));
  }

  /** The keys whose listing is to change, if `outcome` has been asked about every task in the run file. */
  relisted(listed: boolean): string[] {
    const keys: string[] = [];
    // One that has come back is seen though unlisted. One that has left is neither.
    const marks = listed ? SEEN | UNLISTED : 0;
    for (const [key, row] of this.#rows) {
      if (((this.#flags[row] as number) & (SEEN | UNLISTED)) === marks) keys.push(key);
    }
    return keys;
  }

  rowOf(key: string): number | undefined {
    return this.#rows.get(key);
  }

  state(row: number): OutcomeState {
    const flags = this.#flags[row] as number;
    return flags & (STALE | VALUE_GONE) ? "stale" : (STATES[flags & STATE_BITS] as OutcomeState);
  }

  entry(row: number, withStreams = true): TaskEntry {
    const record = this.#record(row);
    const wanted = withStreams ? record : { ...record, stdout: undefined, stderr: undefined, stack: undefined };
    return entryOf(wanted, this.state(row), this.#store);
  }

  /** Lets go of the files. A later `read` opens them again. */
  close(): void {
    if (this.#fd !== undefined) closeQuietly(this.#fd);
    this.#fd = undefined;
    this.#window = undefined;
    this.#store.close();
  }

  #record(row: number): TaskRecord {
    return this.#line("task", this.summary.offsets[row] as number, this.summary.lengths[row] as number);
  }

  #line<T extends JournalRecord>(type: T["type"], offset: number, length: number): T {
    let window = this.#window;
    if (!window || offset < window.offset || offset + length > window.offset + window.bytes.length) {
      this.#fd ??= openSync(journalFiles.journal(this.runDir), "r");
      // What lies past the lines that are known to be whole may yet be cut off and written anew.
      const ahead = Math.min(READ_AHEAD_BYTES, this.bytes - offset);
      const behind = Math.min(READ_BEHIND_BYTES, offset);
      // The last window's memory is used again, and is worth nothing if this read fails.
      this.#window = undefined;
      const bytes = readAt(this.#fd, offset - behind, behind + Math.max(length, ahead), window?.bytes);
      window = this.#window = { offset: offset - behind, bytes };
    }
    const start = offset - window.offset;
    const record = parseRecord(window.bytes.toString("utf8", start, start + length));
    if (record?.type === type) return record as T;
    throw new BlockyardError("JOURNAL_FAILED", `${journalFiles.journal(this.runDir)} was changed while in use`);
  }
}

/** Visits the records from the line at `from`, refusing a format that is not ours. A torn last line is left out. */
export function scanJournal(
  runDir: string,
  from: number,
  visit: (record: JournalRecord, offset: number, length: number) => void,
): { bytes: number; damagedLines: number } {
  const path = journalFiles.journal(runDir);
  const foreign = (): BlockyardError =>
    new BlockyardError(
      "JOURNAL_FAILED",
      `${path} does not begin as a Blockyard journal. Move it away, or choose another run directory`,
    );
  let damagedLines = 0;
  const bytes = scanLines(path, from, (line, offset, length) => {
    const record = parseRecord(line);
    if (offset === 0 && (record?.type !== "run" || record.format !== JOURNAL_FORMAT)) throw foreign();
    if (record?.type === "run" || record?.type === "start") checkVersion(record.version, path);
    if (record) visit(record, offset, length);
    else if (line.trim()) damagedLines++;
  });
  // With no whole line, it must at least be a torn header, or what a crash leaves of one: it is about to be cut off.
  const torn = bytes === 0 ? (unlessMissingSync(() => readFileSync(path, "utf8")) ?? "").replaceAll("\0", "") : "";
  if (!HEADER_START.startsWith(torn.slice(0, HEADER_START.length))) throw foreign();
  return { bytes, damagedLines };
}

/** Needs no lock, and is empty where there is no journal. `onRecord` is called for each record that has to be read. */
export function readHistory(runDir: string, onRecord?: () => void): History {
  const index = readIndex(runDir);
  const history = new History(runDir, index?.summary);
  const { bytes, damagedLines } = scanJournal(runDir, index?.bytes ?? 0, (record, offset, length) => {
    history.apply(record, offset, length);
    onRecord?.();
  });
  history.bytes = bytes;
  history.summary.damagedLines += damagedLines;
  history.markLostValues(onRecord);
  return history;
}
