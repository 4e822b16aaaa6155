import { BlockyardError, messageOf, plural } from "@blockyard/core";
import { type Journal, openJournal } from "@blockyard/journal";
import { endJobs } from "./end-jobs.js";

export interface OpenOptions {
  readonly fresh?: boolean;
  readonly onNotice?: (message: string) => void;
}

/** Locks a run and reads its journal. With `fresh`, the old run's jobs are ended before it is set aside. */
export async function openRun(runDir: string, { fresh, onNotice }: OpenOptions = {}): Promise<Journal> {
  const old = await openJournal(runDir, { onNotice });
  if (!fresh || old.history.starts.length === 0) return old;
  try {
    const jobs = await endJobs(old, onNotice);
    if (jobs.length > 0) onNotice?.(`Cancelled ${plural(jobs.length, "job")} of the old run`);
  } catch (cause) {
    old.close();
    const message = `The old run was not set aside, since its jobs may still be there. ${messageOf(cause)}`;
    throw new BlockyardError(cause instanceof BlockyardError ? cause.code : "JOURNAL_FAILED", message, { cause });
  }
  const { journal, folder } = old.setAside();
  onNotice?.(`The old run is now in ${folder}`);
  return journal;
}
