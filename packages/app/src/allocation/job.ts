import type { BlockJob } from "@blockyard/core/providers";
import type { NodeShape } from "@blockyard/core/resources";

/** The scheduler's job that this process is inside. */
export interface EnclosingJob {
  /** For messages: `Slurm job 42`. */
  readonly name: string;
  readonly nodes: number;
  readonly exclusive: boolean;
  /** Absent if the job has no wall time. */
  readonly remainingMs?: number;
  readonly suspended?: boolean;
  /** Set where the scheduler is known to count a whole core as one CPU. */
  readonly threadsPerCore?: 1;
  /** What each node was granted, where a manager cannot find that out for itself. */
  readonly granted?: Partial<NodeShape>;
  /** What could not be found out. */
  readonly notices?: readonly string[];
  /** Lines of bash for before and after `workerInit`. They start one manager on each node. */
  script(job: BlockJob): { readonly setup: readonly string[]; readonly launch: readonly string[] };
}
