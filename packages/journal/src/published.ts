// Apart from the rest of snapshots, since a client of a live run needs this much and has to start quickly.
import { readFileSync } from "node:fs";
import { journalFiles } from "./files.js";
import type { Snapshot } from "./snapshot.js";

/** The snapshot is only a cache of the journal, so one of another version is rebuilt, not read. */
export const SNAPSHOT_VERSION = 1;

/** As its coordinator last wrote it. */
export function readPublished(runDir: string): Snapshot | undefined {
  try {
    const { version, snapshot } = JSON.parse(readFileSync(journalFiles.snapshot(runDir), "utf8"));
    return version === SNAPSHOT_VERSION ? snapshot : undefined;
  } catch {
    return undefined;
  }
}
