import { mkdirSync, renameSync } from "node:fs";
import { basename, join } from "node:path";
import { runFiles } from "@blockyard/core/protocol";
import { journalFiles, unlessMissingSync } from "./files.js";
import { retrying } from "./retry.js";

/** Moves only what is ours, since the user may keep files in a run directory too. Gives the new folder. */
export function moveRunAside(runDir: string, runId: string): string {
  const folder = join(journalFiles.earlier(runDir), `${new Date().toISOString().slice(0, 10)}-${runId}`);
  const shared = [runFiles.contact, runFiles.key, runFiles.overflow, runFiles.checkpoints].map((path) => path(runDir));
  const logs = ["blocks", "coordinator.log"].map((name) => join(runDir, name));
  // The journal goes last, so that after a crash no new run finds the old one's blocks.
  const { index, snapshot, store, journal } = journalFiles;
  const own = [index, snapshot, store, journal].map((path) => path(runDir));
  retrying(() => mkdirSync(folder, { recursive: true }));
  for (const path of [...shared, ...logs, ...own])
    retrying(() => unlessMissingSync(() => renameSync(path, join(folder, basename(path)))));
  return folder;
}
