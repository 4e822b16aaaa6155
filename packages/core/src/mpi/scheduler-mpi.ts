import type { NodeScheduler } from "../resources/node-scheduler.js";
import type { NodeSpec, Slot } from "../resources/types.js";

export interface Rank {
  readonly node: NodeSpec;
  readonly slot: Slot;
}

/**
 * Lines of bash that start `"$@"` once per rank, and the files that they name. Their variables start with an underscore,
 * since a task's parameters are in the environment too. `$BLOCKYARD_HOSTFILE` has each rank's node on a line.
 */
export interface Launch {
  readonly lines: readonly string[];
  readonly files?: Readonly<Record<string, string>>;
}

/** `args` are the user's. `hosts` is a word of shell text for the nodes, separated by commas. */
export type Launcher = (ranks: readonly Rank[], args: readonly string[], hosts: string) => Launch;

/** The part of a `Scheduler` that starts MPI ranks. */
export interface MpiScheduler extends NodeScheduler {
  readonly mpi?: {
    /** The default in its jobs. Without one, it is whichever `mpiexec` is on `PATH`. */
    readonly launcher?: { readonly name: string; readonly launch: Launcher };
    /** A shell pattern for its variables, which no launcher may copy from one node to another. */
    readonly variables?: string;
    /** Bash that clears what the managers' launch left. It runs before any launch, since one job may be inside another. */
    readonly reset?: string;
    /** Bash that rewrites `$BLOCKYARD_HOSTFILE` in its jobs, where it spells the nodes otherwise. */
    readonly respellHosts?: string;
    /** Whether Hydra, in its jobs, deals ranks to the nodes sorted by name and not in the host file's order. */
    readonly sortsNodes?: boolean;
  };
}
