import type { Core, Gpu, GpuVendor } from "./types.js";

/** What a manager found on its node. `offerNode` turns it into what tasks may use. */
export interface Probe {
  readonly hostname: string;
  /** The physical cores inside the affinity mask. */
  readonly cores: readonly Core[];
  /** A cgroup's CPU quota, in cores. */
  readonly coreQuota?: number;
  readonly memoryMb: number;
  /** The most workers that the limits on open files and processes allow, and the limit that says so. */
  readonly workerLimit?: { readonly workers: number; readonly source: string };
  readonly canPin: boolean;
  readonly gpuVendor: GpuVendor;
  /** The devices that a visibility variable names. Absent when none is set. */
  readonly inheritedGpus?: readonly Gpu[];
  /** The devices that the vendor's tool or sysfs shows. */
  readonly foundGpus: readonly Gpu[];
  /** What the scheduler says that it granted on this node. Absent outside a job. */
  readonly job?: {
    /** The `type` of a `Scheduler`. */
    readonly scheduler: string;
    readonly cpus?: number;
    readonly memoryMb?: number;
    readonly gpus?: number;
  };
  /** Where each number came from. */
  readonly sources: { readonly cores: string; readonly memory: string; readonly gpus: string };
  readonly notices: readonly string[];
}
