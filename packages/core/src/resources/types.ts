import type { Duration, Memory } from "../config/fields.js";

/** One whole core or device, in shares. Every number up to 16 divides it, so thirds and tenths add up exactly. */
export const WHOLE = 720_720;

export interface ProcessResources {
  cores?: number;
  memory?: Memory;
  gpus?: number;
  walltime?: Duration;
}

export interface MpiResources {
  processes: number;
  threadsPerProcess?: number;
  gpusPerProcess?: number;
  memoryPerProcess?: Memory;
  memoryPerCpu?: Memory;
  processesPerNode?: number;
  launch?: "manual";
  walltime?: Duration;
}

/** What a task asks for, as users write it. */
export type Resources = ProcessResources | MpiResources;

export const CHECKPOINT_SIGNALS = ["TERM", "INT", "HUP", "USR1", "USR2", "XCPU", "none"] as const;

export type CheckpointSignal = (typeof CHECKPOINT_SIGNALS)[number];

/** A task's checked `checkpoint`. */
export interface Checkpoint {
  readonly signal: CheckpointSignal;
  readonly beforeMs?: number;
  readonly maxRestarts: number;
}

/** Checked `Resources`. Amounts are per process, and those left out are the executor's to fill in. */
export interface Needs {
  readonly cores?: number;
  readonly memoryMb?: number;
  /** Stands in for `memoryMb` while the number of cores is left to the executor. */
  readonly memoryPerCoreMb?: number;
  readonly gpus?: number;
  readonly walltimeMs?: number;
  readonly mpi?: { readonly processes: number; readonly processesPerNode?: number; readonly manual: boolean };
  /** With it, `walltimeMs` is the total over all attempts, and the task needs no block to last that long. */
  readonly checkpoint?: Checkpoint;
}

/** `Needs` with an executor's defaults filled in. Amounts are per process; no stated memory is 0. */
export interface Request {
  readonly processes: number;
  readonly processesPerNode?: number;
  readonly coreShares: number;
  readonly gpuShares: number;
  readonly memoryMb: number;
}

export interface NodeShape {
  readonly cores: number;
  readonly memoryMb: number;
  readonly gpus: number;
}

export const DIMENSIONS = ["cores", "memoryMb", "gpus"] as const;

export interface Core {
  /** The operating system's numbers for this core's sibling threads. */
  readonly cpus: readonly number[];
  readonly numa: number;
}

export type GpuVendor = "nvidia" | "amd" | "intel" | "unknown";

export interface Gpu {
  /** Opaque text, as the vendor's visibility variable takes it. */
  readonly id: string;
  /** Other names that a user or a scheduler may know it by, such as its UUID. */
  readonly aliases?: readonly string[];
  /** The CPUs nearest to the device, where the hardware says. */
  readonly nearCpus?: readonly number[];
}

/** What one manager offers for placement. */
export interface NodeSpec {
  /** Unique in a run: the host name, with a suffix where managers share a host. */
  readonly name: string;
  readonly hostname: string;
  readonly cores: readonly Core[];
  readonly memoryMb: number;
  readonly gpus: readonly Gpu[];
  readonly gpuVendor: GpuVendor;
  /** Whether workers are bound to their cores' CPUs. */
  readonly pinned: boolean;
  /** Present where a limit of the system allows fewer workers than would fit. */
  readonly workerLimit?: number;
}

/** Particular cores, GPU shares and memory on one node. */
export interface Slot {
  readonly node: string;
  /** Positions in the node's `cores`. */
  readonly cores: readonly number[];
  /** The shares held of each of `cores`. */
  readonly coreShares: readonly number[];
  readonly gpus: readonly { readonly id: string; readonly shares: number }[];
  readonly memoryMb: number;
}

export type Limit = "cores" | "memory" | "gpus" | "max_workers_per_node";
