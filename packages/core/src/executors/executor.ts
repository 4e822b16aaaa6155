import type { MpiOptions } from "../mpi/options.js";
import type { ListenOptions, RunHost } from "../providers/host.js";
import type { BlockLayout, Discovery, Provider } from "../providers/provider.js";
import type { Workers } from "../resources/workers.js";
import type { Scaling } from "./scaling-options.js";

/** A named pool, checked and wired. Executors on one host share the `RunHost` object. */
export interface Executor {
  readonly name: string;
  readonly provider: Provider;
  readonly host: RunHost;
  readonly workers: Workers;
  readonly scaling: Scaling;
  readonly listen: Omit<ListenOptions, "network">;
  readonly nodePath?: string;
  readonly mpi?: MpiOptions;
}

/** All that decisions may know of an executor. */
export interface ExecutorPolicy {
  readonly name: string;
  readonly layout: BlockLayout;
  readonly discovery?: Discovery;
  readonly workers: Workers;
  readonly scaling: Scaling;
  readonly mpi?: MpiOptions;
  /** Tells apart the machines whose cores `onHost` executors divide. */
  readonly hostName: string;
}
