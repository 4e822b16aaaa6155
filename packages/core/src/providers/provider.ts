import type { NodeShape } from "../resources/types.js";
import type { Host } from "./host.js";

/** What every block of a provider is like, known without asking anyone. */
export interface BlockLayout {
  /** How many nodes a block has. With `minNodes`, the most. */
  readonly nodes: number;
  /** Set by a provider that can make a block of any size from this to `nodes`. Each job then says its own. */
  readonly minNodes?: number;
  /** The hints: they drive the estimate and cap each manager. */
  readonly hints: Partial<NodeShape> & { readonly threadsPerCore?: number };
  readonly walltimeMs?: number;
  /** Whether a block has its nodes to itself. */
  readonly exclusive?: boolean;
  readonly oversubscribe?: boolean;
  /** Every manager runs on the host itself, so they divide its cores and need no network. */
  readonly onHost?: boolean;
  /** The most blocks that can exist, where the provider itself has a limit. */
  readonly maxBlocks?: number;
  /** Its blocks all end by one deadline, so no later block has more time than the last had. */
  readonly lastBlock?: boolean;
  /** How often the provider may be asked about its jobs. Default 10 s. */
  readonly pollIntervalMs?: number;
  /** What `plan` and `run` should tell the user about the request. */
  readonly notices?: readonly string[];
}

/** What the scheduler says that a block could get on one node. */
export interface Discovery {
  readonly smallest?: Partial<NodeShape>;
  readonly largest?: Partial<NodeShape>;
  readonly notices?: readonly string[];
}

/** One block to start. Paths are the host's. */
export interface BlockJob {
  /** Letters, digits and dashes, unique to this block of this run. `find` looks for it. */
  readonly tag: string;
  readonly scriptPath: string;
  /** Takes the job's output and errors. Its folder exists by the time of `submit`. */
  readonly logPath: string;
  readonly workDir: string;
  /** To be run once on each node. */
  readonly managerCommand: readonly string[];
  /** How many nodes to ask for. By default the layout's, which it always is unless the layout has `minNodes`. */
  readonly nodes?: number;
  /** The layout's wall time, or less where a budget shortens it. */
  readonly walltimeMs?: number;
  /** Given with `lastBlock`: the least time that any waiting task is expected to need. */
  readonly neededMs?: number;
  /** Nodes that were set aside for failing. A provider that can keep the job off them should. */
  readonly avoidHosts?: readonly string[];
}

/** Whether the scheduler would take a block, in words for the user. */
export interface CheckResult {
  readonly ok: boolean;
  readonly message: string;
}

export type Submission =
  | { readonly type: "accepted"; readonly jobId: string }
  /** A request that was never accepted is not made again. With `limit`, nothing is wrong: something has run out, and the run can be resumed. */
  | { readonly type: "rejected"; readonly message: string; readonly limit?: boolean }
  /** No job was made, but a later try may work. */
  | { readonly type: "busy"; readonly message: string }
  /** A job may have been made. */
  | { readonly type: "unknown"; readonly message: string };

export type JobEnd = "completed" | "failed" | "cancelled" | "walltime" | "preempted" | "node-failure" | "out-of-memory";

export type JobStatus =
  /** `never` marks a request that the scheduler has accepted but cannot ever start. */
  | { readonly type: "queued"; readonly reason?: string; readonly never?: boolean }
  | { readonly type: "running" }
  /** The scheduler has stopped its processes, and will let them go on. Its wall time stands still meanwhile. */
  | { readonly type: "suspended" }
  /** On its way out, and still holding its nodes. */
  | { readonly type: "ending" }
  /** Confirmed over. There is no `end` if the scheduler has forgotten the job. `host` is where a failed job's script ran. */
  | {
      readonly type: "gone";
      readonly end?: JobEnd;
      readonly exitCode?: number;
      readonly host?: string;
      /** The scheduler's own words for why the job failed, which its log may not have. */
      readonly reason?: string;
    }
  /** Could not ask. */
  | { readonly type: "unknown"; readonly message: string };

/** Renders, submits, reports on, finds and cancels jobs. When to do so is the coordinator's business. */
export interface Provider {
  readonly type: string;
  /** Read again after `discover`, which may add to it. */
  readonly layout: BlockLayout;
  /** Asks what the hints leave open. A `BlockyardError` other than `SCHEDULER_UNAVAILABLE` stops the run. */
  discover?(host: Host): Promise<Discovery>;
  render(job: BlockJob): string;
  /** Asks whether the script, already at `scriptPath`, would be accepted, without queueing it. */
  check?(host: Host, job: BlockJob): Promise<CheckResult>;
  /** Submits the script at `scriptPath`. */
  submit(host: Host, job: BlockJob): Promise<Submission>;
  /** One status per id, in order. It is given at most 100 ids. */
  status(host: Host, jobIds: readonly string[]): Promise<JobStatus[]>;
  /** The jobs with this tag. `jobId` is the id that one was given, if that is known. Rejects if it could not ask. */
  find(host: Host, tag: string, jobId?: string): Promise<string[]>;
  /** A job that is already gone is no error. Rejects if it could not ask. It is given at most 100 ids. */
  cancel(host: Host, jobIds: readonly string[]): Promise<void>;
}
