import type * as z from "zod";
import type { MpiScheduler } from "../mpi/scheduler-mpi.js";
import type { Environment } from "../resources/node-scheduler.js";
import type { Probe } from "../resources/probe.js";
import type { NodeShape } from "../resources/types.js";
import type { Workers } from "../resources/workers.js";
import type { Host } from "./host.js";
import type { BlockJob, BlockLayout, Provider } from "./provider.js";

/** The part of a `Scheduler` that the engine uses. Its functions are pure. */
export interface SchedulerRules extends MpiScheduler {
  /** How many cores its job has on a probed node. By default each `threadsPerCore` of the probe's CPUs are one. */
  grantedCores?(probe: Probe, layout: BlockLayout): number | undefined;
}

/** All that is known about one scheduler. Where a process is inside jobs of two, the first in the list counts. */
export interface Scheduler<Schema extends z.ZodObject = z.ZodObject> extends SchedulerRules {
  /** Its provider's keys, with `type` as a literal. */
  readonly schema: Schema;
  provider(options: z.output<Schema>, workers: Workers): Provider;
  /** The key that chooses a queue, for `init` to write. */
  readonly queueKey?: string;
  /** Nothing unless it answers on this machine. `ask` gives what a command prints, or "" if it fails or is missing. */
  findQueues(ask: (argv: string[]) => Promise<string>): Promise<Queues | undefined>;
  /** What `init --executors` fills in, on a machine where `findQueues` has answered. */
  describeSite?(ask: (argv: string[]) => Promise<string>): Promise<SiteFacts>;
  /** Absent if its jobs cannot be used as `type: allocation`. */
  readonly allocation?: AllocationSupport;
}

export interface Queues {
  readonly queues: readonly string[];
  /** The one that a job goes to unless it names another. */
  readonly usual?: string;
}

/** A queue's nodes of one shape. What could not be found out is absent. */
export interface QueueFacts extends Partial<NodeShape> {
  readonly name: string;
  readonly longestMs?: number;
  readonly wholeNodes?: boolean;
}

export interface SiteFacts {
  readonly queues: readonly QueueFacts[];
  /** The user's. The first is the default, and the limits are its own. */
  readonly accounts?: readonly string[];
  readonly mostJobs?: number;
  readonly longestMs?: number;
}

/** How to use a job that this process is inside. */
export interface AllocationSupport {
  /** Is set inside its jobs, and nowhere else. */
  readonly variable: string;
  /** For messages: the command that opens a shell in a job, and the one that starts a process on each node. */
  readonly commands: { readonly interactive: string; readonly launcher: string };
  /** How many nodes the job has, if that is known without asking. */
  nodeCount?(env: Environment): number | undefined;
  /** Rejects with `INVALID_CONFIG` if the job is over, and with `SCHEDULER_UNAVAILABLE` if it could not ask. */
  inspect(host: Host, env: Environment, options: InspectOptions): Promise<EnclosingJob>;
  /** Only where this process can run while its job is stopped. Rejects if it could not ask. */
  isSuspended?(host: Host, env: Environment): Promise<boolean>;
  /** The job's nodes, for `discoverAllocation`. Nothing outside its jobs. */
  listNodes(here: ThisNode): Promise<JobNodes | undefined>;
}

export interface InspectOptions {
  /** The user's own line that starts the managers. */
  readonly launcher?: string;
  readonly threadsPerCore?: number;
  /** There is no earlier answer to go on with, so a partial one is better than none. */
  readonly isFirst: boolean;
}

export interface EnclosingJob {
  /** For messages: the scheduler's name, then `job 42`. */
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

/** Where this process runs. */
export interface ThisNode {
  readonly env: Environment;
  readonly probe: Probe;
  readonly host: Host;
  /** Rejects with the system's reason if the file cannot be read. */
  readText(path: string): Promise<string>;
}

export interface JobNode {
  readonly name: string;
  readonly cpus: number;
  readonly memoryMb?: number;
  readonly gpus?: number;
}

export interface JobNodes {
  readonly nodes: readonly JobNode[];
  /** How many of its CPUs make a core, given the node that was probed. Default 1. */
  cpusPerCore?(probed: JobNode): number | Promise<number>;
}
