import type { MpiOptions } from "../mpi/options.js";
import type { ListenOptions, RunHost } from "../providers/host.js";
import type { BlockLayout, Discovery, Provider } from "../providers/provider.js";
import type { SchedulerRules } from "../providers/scheduler.js";
import type { Workers } from "../resources/workers.js";
import type { Scaling } from "./scaling-options.js";

/** Checked settings, with their provider and host. Executors on one host share the `RunHost` object. */
export interface Executor {
  readonly name: string;
  readonly provider: Provider;
  /** The provider is an object of the user's own. */
  readonly isCustom?: boolean;
  readonly host: RunHost;
  readonly workers: Workers;
  readonly scaling: Scaling;
  readonly listen: Omit<ListenOptions, "network">;
  readonly nodePath?: string;
  readonly mpi?: MpiOptions;
  /** All that are known: whatever the provider, a manager may find itself in a job of any of them. */
  readonly schedulers?: readonly SchedulerRules[];
}

/** All that decisions may know of an executor. */
export interface ExecutorPolicy {
  readonly name: string;
  readonly layout: BlockLayout;
  readonly discovery?: Discovery;
  readonly workers: Workers;
  readonly scaling: Scaling;
  readonly mpi?: MpiOptions;
  /** All that are known: whatever the provider, a manager may find itself in a job of any of them. */
  readonly schedulers?: readonly SchedulerRules[];
  /** Tells apart the machines whose cores `onHost` executors divide. */
  readonly hostName: string;
}
