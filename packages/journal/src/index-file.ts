// The index holds the summary of a journal's first bytes, so that opening a run reads only the lines after them.
// It is only a cache: one that is missing, damaged, of another release or of another journal is passed over.
import { createHash } from "node:crypto";
import { closeSync, openSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { closeQuietly, journalFiles, readAt } from "./files.js";
import { JOURNAL_VERSION } from "./records.js";
import { emptySummary, RECORDED_BITS, SUMMARY_VERSION, type Summary, shareFingerprint } from "./summary.js";

const PAGE_BYTES = 4096;
const PAGES_PER_READ = 256;
/** So that saving a million tasks does not need all of them as one text. */
const ITEMS_PER_LINE = 10_000;
/** The digests tell accidents, so the quickest will do. */
const DIGEST = "sha1";
const DIGEST_CHARACTERS = 40;
const NEWLINE = 0x0a;

type AsJson<T> = T extends Map<unknown, unknown> | Set<unknown> | Date | bigint | ((...args: never[]) => unknown)
  ? never
  : T extends object
    ? { [K in keyof T]: AsJson<T[K]> }
    : T;
/** A field of `Summary` that would not survive being saved fails to compile against this. */
type Savable<T> = { [K in keyof T]: T[K] extends Map<infer Key, infer Value> ? Map<Key, AsJson<Value>> : AsJson<T[K]> };

interface Head {
  readonly format: string;
  /** How much of the journal it covers. */
  readonly bytes: number;
  readonly journalDigest: string;
}

export interface Index {
  readonly summary: Summary;
  readonly bytes: number;
}

/** A new field makes a new format by itself. */
function format(): string {
  return [JOURNAL_VERSION, SUMMARY_VERSION, ...Object.keys(emptySummary())].join();
}

/**
 * For the lock's holder, once the first `bytes` of the journal are written. `isOurs` is asked after they have been read
 * back: a successor may have put other lines there.
 */
export function writeIndex(runDir: string, { summary, bytes }: Index, isOurs: () => boolean): void {
  const path = journalFiles.index(runDir);
  const head: Head = { format: format(), bytes, journalDigest: digestJournal(runDir, { summary, bytes }) };
  if (!isOurs()) return;
  const fd = openSync(`${path}.new`, "w");
  try {
    try {
      const hash = createHash(DIGEST);
      for (const line of linesOf(head, { ...summary, flags: summary.flags.map((flags) => flags & RECORDED_BITS) })) {
        const text = Buffer.from(`${JSON.stringify(line)}\n`);
        hash.update(text);
        writeFileSync(fd, text);
      }
      // This is what tells a whole file after a crash, so it need not be synced.
      writeFileSync(fd, hash.digest("hex"));
    } finally {
      closeSync(fd);
    }
    renameSync(`${path}.new`, path);
  } finally {
    rmSync(`${path}.new`, { force: true });
  }
}

function* linesOf(head: Head, summary: Savable<Summary>): Generator<unknown> {
  yield head;
  for (const [field, value] of Object.entries(summary)) {
    if (!(value instanceof Map || Array.isArray(value))) {
      yield [field, value];
      continue;
    }
    const columns: unknown[][] = value instanceof Map ? [[...value.values()], [...value.keys()]] : [value];
    for (let at = 0; at < (columns[0] as unknown[]).length; at += ITEMS_PER_LINE) {
      yield [field, ...columns.map((column) => column.slice(at, at + ITEMS_PER_LINE))];
    }
  }
}

/** Needs no lock. */
export function readIndex(runDir: string): Index | undefined {
  try {
    const file = readFileSync(journalFiles.index(runDir));
    const body = file.subarray(0, -DIGEST_CHARACTERS);
    if (createHash(DIGEST).update(body).digest("hex") !== file.toString("latin1", body.length)) return undefined;
    let at = 0;
    const next = <T>(): T => {
      const start = at;
      at = body.indexOf(NEWLINE, start) + 1;
      return JSON.parse(body.toString("utf8", start, at));
    };
    const head = next<Head>();
    if (head.format !== format()) return undefined;
    const summary = emptySummary();
    while (at < body.length) restore(summary, ...next<[keyof Summary, unknown[], unknown[]]>());
    const { fingerprints } = summary;
    for (const [row, fingerprint] of fingerprints.entries()) fingerprints[row] = shareFingerprint(summary, fingerprint);
    const index = { summary, bytes: head.bytes };
    return digestJournal(runDir, index) === head.journalDigest ? index : undefined;
  } catch {
    // What is wrong with the journal itself shows when that is read.
    return undefined;
  }
}

function restore(summary: Summary, field: keyof Summary, values: unknown[], keys: unknown[]): void {
  const target: unknown = summary[field];
  if (target instanceof Map) for (let at = 0; at < keys.length; at++) target.set(keys[at], values[at]);
  else if (Array.isArray(target)) target.push(...values);
  else Object.assign(summary, { [field]: values });
}

/**
 * Of the pages that hold the lines which still count, and of the last one. So a journal that was cut, replaced or edited
 * is told from the one that was indexed, at a cost that does not grow with the records which later ones have replaced.
 */
function digestJournal(runDir: string, { summary, bytes }: Index): string {
  const isWanted = new Uint8Array(Math.ceil(bytes / PAGE_BYTES));
  const want = (offset: number, length: number): void => {
    const last = Math.floor((offset + length) / PAGE_BYTES);
    for (let page = Math.floor(offset / PAGE_BYTES); page <= last; page++) isWanted[page] = 1;
  };
  for (const [row, offset] of summary.offsets.entries()) want(offset, summary.lengths[row] as number);
  for (const lines of [summary.runLines, summary.bases.values()]) for (const line of lines) want(...line);
  want(Math.max(0, bytes - PAGE_BYTES), PAGE_BYTES);

  const hash = createHash(DIGEST);
  const buffer = Buffer.allocUnsafe(PAGES_PER_READ * PAGE_BYTES);
  const fd = openSync(journalFiles.journal(runDir), "r");
  try {
    for (let first = isWanted.indexOf(1), end = 0; first >= 0; first = isWanted.indexOf(1, end)) {
      for (end = first; isWanted[end] && end < first + PAGES_PER_READ; ) end++;
      const offset = first * PAGE_BYTES;
      const length = Math.min(end * PAGE_BYTES, bytes) - offset;
      const pages = readAt(fd, offset, length, buffer);
      if (pages.length < length) throw new Error("The journal is shorter than its index");
      hash.update(pages);
    }
  } finally {
    closeQuietly(fd);
  }
  return hash.digest("hex");
}
