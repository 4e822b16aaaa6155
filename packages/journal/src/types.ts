import type { RecordedBlock, RetriedAttempt, RunStatus, ScalingDecision, Settled } from "@blockyard/core/engine";
import type { Identity } from "@blockyard/core/protocol";

/** What the coordinator needs of a resumable run's record. Whoever opened the journal closes it. */
export interface RunRecord {
  /** The same for every coordinator of the run. Lower-case letters and digits. */
  readonly runId: string;
  /** The last recorded state of each block of earlier coordinators. */
  readonly earlierBlocks: readonly RecordedBlock[];
  /** Whether a task that an earlier coordinator started is still one of the run's. */
  isWanted(key: string): boolean;
  /** The `record` calls only buffer, and never throw. */
  recordBlock(block: RecordedBlock): void;
  recordDecision(decision: ScalingDecision): void;
  recordAttempt(attempt: RetriedAttempt): void;
  recordTask(identity: Identity, settled: Settled): void;
  /** Returns once the records would survive this process, waiting out a failing file system. Throws `JOURNAL_FAILED`. */
  flush(): void;
  /** Called about once a second, and at the end. */
  publish(status: RunStatus, grantedCoreMs: number): void;
}
