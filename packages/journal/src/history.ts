import { openSync, readFileSync } from "node:fs";
import { BlockyardError } from "@blockyard/core";
import type { RecordedBlock } from "@blockyard/core/engine";
import { closeQuietly, journalFiles, readAt, scanLines, unlessMissingSync } from "./files.js";
import {
  type Basis,
  type BasisRecord,
  blockOf,
  checkVersion,
  JOURNAL_FORMAT,
  type JournalRecord,
  parseRecord,
  type RunHeader,
  type StartRecord,
  type TaskRecord,
} from "./records.js";
import { StoreReader, storeSizes } from "./store.js";
import { entryOf, type OutcomeState, type TaskEntry } from "./task-records.js";
import { UsageByName } from "./usage.js";

const HEADER_START = '{"type":"run",';
const STATES = ["succeeded", "failed", "cancelled", "skipped"] as const;
// A row's flags: its place in STATES, and three marks. SEEN means that `outcome` has been asked about it.
const STATE_BITS = 0b11;
const STALE = 0b100;
const UNLISTED = 0b1000;
const SEEN = 0b10000;
/** Tasks of one name mostly have equal fingerprints, which are then kept once. */
const SHARED_FINGERPRINTS = 4096;
/** Records are mostly asked for in about the order that they were written, give or take those of other workers. */
const READ_BEHIND_BYTES = 8192;
const READ_AHEAD_BYTES = 24_576;

export interface Outcome {
  readonly state: OutcomeState;
  readonly fingerprint: string;
  /** Rises with completion, across coordinators. */
  readonly order: number;
}

/**
 * What a journal adds up to. A task costs its key and one row of numbers, and the rest is read from disk when it is
 * asked for, which is what keeps a million of them in modest memory.
 */
export class History {
  header: RunHeader | undefined;
  readonly starts: StartRecord[] = [];
  readonly usage: UsageByName = new UsageByName();
  readonly blocks: Map<string, RecordedBlock> = new Map();
  /** The coordinator that first recorded each block, whose executors say how to reach its job. */
  readonly submitters: Map<string, StartRecord> = new Map();
  /** The highest that any record points to. Its number is never given again, even if the file has been deleted. */
  lastStoreFile = 0;
  damagedLines = 0;
  /** Up to the end of the last whole line. */
  bytes = 0;

  readonly #rows = new Map<string, number>();
  readonly #offsets: number[] = [];
  readonly #lengths: number[] = [];
  readonly #orders: number[] = [];
  readonly #flags: number[] = [];
  readonly #fingerprints: string[] = [];
  /** By row, where a `basis` record that came after the task's own is. */
  readonly #bases = new Map<number, readonly [offset: number, length: number]>();
  readonly #shared = new Map<string, string>();
  readonly #store: StoreReader;
  #fd: number | undefined;
  #lastOrder = 0;
  #window: { offset: number; bytes: Buffer } | undefined;

  constructor(readonly runDir: string) {
    this.#store = new StoreReader(runDir);
  }

  /** How many tasks have an outcome. */
  get size(): number {
    return this.#rows.size;
  }

  /** The `order` of the latest task record. */
  get lastOrder(): number {
    return this.#lastOrder;
  }

  apply(record: JournalRecord, offset: number, length: number): void {
    if (record.type === "task") {
      const row = this.#rows.get(record.key) ?? this.#rows.size;
      this.#rows.set(record.key, row);
      this.usage.add(record, this.starts.length);
      this.#offsets[row] = offset;
      this.#lengths[row] = length;
      this.#bases.delete(row);
      const order = record.order ?? Math.max(offset, this.#lastOrder + 1);
      this.#orders[row] = order;
      this.#lastOrder = Math.max(this.#lastOrder, order);
      // A state that this release does not know is at any rate no success.
      this.#flags[row] = STATES.indexOf(STATES.includes(record.state) ? record.state : "failed");
      this.#fingerprints[row] = this.#share(record.fingerprint);
      const extent = record.clone ?? record.stdout ?? record.stderr ?? record.stack;
      if (extent && extent[0] > this.lastStoreFile) this.lastStoreFile = extent[0];
    } else if (record.type === "basis") {
      const row = this.#rows.get(record.key);
      if (row !== undefined) this.#bases.set(row, [offset, length]);
    } else if (record.type === "redo") {
      this.#setFlag(record.key, STALE, !record.undone);
    } else if (record.type === "listing") {
      for (const key of record.keys) this.#setFlag(key, UNLISTED, !record.listed);
      if (record.reloaded_at !== undefined) this.usage.reloaded(record.reloaded_at);
      const start = this.starts.at(-1);
      if (start && Array.isArray(record.names)) this.starts[this.starts.length - 1] = { ...start, names: record.names };
    } else if (record.type === "block") {
      const start = this.starts.at(-1);
      if (start && !this.submitters.has(record.id)) this.submitters.set(record.id, start);
      this.blocks.set(record.id, blockOf(record));
    } else if (record.type === "start") {
      this.starts.push(record);
    } else if (record.type === "run") {
      this.header ??= record;
    }
  }

  outcome(key: string): Outcome | undefined {
    const row = this.#rows.get(key);
    if (row === undefined) return undefined;
    this.#flags[row] = (this.#flags[row] as number) | SEEN;
    const order = this.#orders[row] as number;
    return { state: this.state(row), fingerprint: this.#fingerprints[row] as string, order };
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
    const later = this.#bases.get(row);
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
    return flags & STALE ? "stale" : (STATES[flags & STATE_BITS] as OutcomeState);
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
    return this.#line("task", this.#offsets[row] as number, this.#lengths[row] as number);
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

  #setFlag(key: string, flag: number, on: boolean): void {
    const row = this.#rows.get(key);
    if (row !== undefined) this.#flags[row] = ((this.#flags[row] as number) & ~flag) | (on ? flag : 0);
  }

  #share(fingerprint: string): string {
    if (this.#shared.size < SHARED_FINGERPRINTS && !this.#shared.has(fingerprint)) {
      this.#shared.set(fingerprint, fingerprint);
    }
    return this.#shared.get(fingerprint) ?? fingerprint;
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

/** Needs no lock, and is empty where there is no journal. `visit` sees each record once it has been taken in. */
export function readHistory(runDir: string, visit?: (record: JournalRecord, history: History) => void): History {
  const history = new History(runDir);
  let sizes = storeSizes(runDir);
  let refreshed = false;
  const isStored = ([file, offset, length]: readonly [number, number, number, unknown?]): boolean => {
    if (offset + length <= (sizes.get(file) ?? 0)) return true;
    if (refreshed && !sizes.has(file)) return false;
    // A live coordinator may have added to the store since it was measured.
    sizes = storeSizes(runDir);
    refreshed = true;
    return offset + length <= (sizes.get(file) ?? 0);
  };
  const scanned = scanJournal(runDir, 0, (record, offset, length) => {
    history.apply(record, offset, length);
    // A success whose value is gone cannot be reused.
    if (record.type === "task" && record.clone && !isStored(record.clone)) {
      history.apply({ type: "redo", key: record.key }, offset, length);
    }
    visit?.(record, history);
  });
  return Object.assign(history, scanned);
}
