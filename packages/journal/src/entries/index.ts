// A run directory: its records, its output store, its snapshot and its lock.

export { adviseOn } from "../advice.js";
export { explainFailure, type FailureGroup, groupFailure } from "../failures.js";
export { isDiskFull, journalFiles, readAt, scanLines, unlessMissingSync } from "../files.js";
export { History, readHistory, scanJournal } from "../history.js";
export { fateOf, type Holder } from "../holder.js";
export { type Beginning, Journal, openJournal } from "../journal.js";
export { BEAT_MS, isLocked, RunLock, readTerm, requestCancel, SILENCE_MS, silenceOf, type Term } from "../lock.js";
export { readPublished } from "../published.js";
export { Rate } from "../rate.js";
export type {
  AttemptRecord,
  Basis,
  BlockRecord,
  DecisionRecord,
  JournalRecord,
  LoadRecord,
  RunOutcome,
  TaskRecord,
} from "../records.js";
export { retrying } from "../retry.js";
export { readRunId } from "../run-id.js";
export { presentOf, type RunCounts, type RunEnd, readSnapshot, type Snapshot, type StageCounts } from "../snapshot.js";
export type { Description, TaskEntry } from "../task-records.js";
export type { Describe } from "../tasks.js";
export type { RunRecord } from "../types.js";
export type { NameUsage } from "../usage.js";
export { vetJournal } from "../vet.js";
