// A journal that another machine has written may say what happened there, but not what is done here.
import { closeSync, openSync, truncateSync, writeSync } from "node:fs";
import { BlockyardError } from "@blockyard/core";
import { journalFiles } from "./files.js";
import { scanJournal } from "./history.js";
import type { JournalRecord, StartRecord } from "./records.js";

// Both become parts of paths.
const RUN_ID = /^[a-z0-9]{1,32}$/;
const BLOCK_ID = /^\d{1,9}$/;

/**
 * Makes the journal in `incomingDir` safe to put in place of the one in `ownDir`, or throws `JOURNAL_FAILED` with the
 * reason. Executor settings name hosts and programs, so only those that our own journal already holds are kept.
 */
export function vetJournal(incomingDir: string, ownDir: string): void {
  const ownStarts = new Set<string>();
  scanJournal(ownDir, 0, (record) => {
    if (record.type === "start") ownStarts.add(JSON.stringify(record));
  });

  const path = journalFiles.journal(incomingDir);
  const unended = new Set<string>();
  const fd = openSync(path, "r+");
  try {
    const { bytes } = scanJournal(incomingDir, 0, (record, offset, length) => {
      checkId(record);
      if (record.type === "block") {
        if (record.state === "ended") unended.delete(record.id);
        else unended.add(record.id);
      } else if (record.type === "start" && !ownStarts.has(JSON.stringify(record))) {
        writeSync(fd, withoutSettings(record, length), 0, length, offset);
      }
    });
    if (bytes === 0) refuse("it has no records");
    // A torn last line has not been looked at.
    truncateSync(path, bytes);
  } finally {
    closeSync(fd);
  }
  // A coordinator here would take its job back, and cancel it, on whichever host the executor now names.
  const [block] = unended;
  if (block !== undefined) refuse(`block ${block} has not ended`);
}

function checkId(record: JournalRecord): void {
  if (record.type !== "run" && record.type !== "block") return;
  const pattern = record.type === "run" ? RUN_ID : BLOCK_ID;
  if (typeof record.id === "string" && pattern.test(record.id)) return;
  refuse(`${JSON.stringify(record.id)} is not the id of a ${record.type}`);
}

/** The line keeps its length, since the offsets of later lines are their tasks' order of completion. */
function withoutSettings(start: StartRecord, length: number): Buffer {
  const text = JSON.stringify({ ...start, file: undefined, executors: undefined });
  if (Buffer.byteLength(text) > length) refuse("a start record is not as Blockyard writes it");
  const line = Buffer.alloc(length, " ");
  line.write(text);
  return line;
}

function refuse(reason: string): never {
  throw new BlockyardError("JOURNAL_FAILED", reason);
}
