import { closeSync, openSync } from "node:fs";
import { journalFiles, readAt } from "./files.js";
import { parseRecord } from "./records.js";

const HEADER_BYTES = 1024;

/** Reads only the journal's first line. Whatever is wrong with a journal is for those who open it to say. */
export function readRunId(runDir: string): string | undefined {
  try {
    const fd = openSync(journalFiles.journal(runDir), "r");
    try {
      const header = parseRecord(readAt(fd, 0, HEADER_BYTES).toString().split("\n")[0] ?? "");
      return header?.type === "run" ? header.id : undefined;
    } finally {
      closeSync(fd);
    }
  } catch {
    return undefined;
  }
}
