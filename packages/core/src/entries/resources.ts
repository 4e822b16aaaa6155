// Nodes, slots and requests, and how often one fits the other.

export { type CheckpointOptions, checkpointSchema, withCheckpoint } from "../resources/checkpoint.js";
export { type Combination, combineNeeds, type Totals } from "../resources/combine.js";
export { passingVariables } from "../resources/container.js";
export { formatCpuList, parseCpuList } from "../resources/cpu-list.js";
export { isCalled } from "../resources/gpu-names.js";
export { shortName } from "../resources/hostname.js";
export { rankVariablesIn, slotAsJob } from "../resources/job-environment.js";
export { describeNeeds, parseNeeds, resourcesSchema } from "../resources/needs.js";
export { type FreeShares, NodePool } from "../resources/node-pool.js";
export { type Environment, type NodeScheduler, type NodeShare, positive } from "../resources/node-scheduler.js";
export type { Probe } from "../resources/probe.js";
export { describeRequest, impliedGpus, resolveRequest } from "../resources/request.js";
export { coreSharesOf, gpuSharesOf, toShares } from "../resources/shares.js";
export { slotCpus, slotEnvironment, slotNotice, staleGpuVariables } from "../resources/slot-environment.js";
export { THREAD_VARIABLES, threadEnvironment } from "../resources/threads.js";
export { positions } from "../resources/topology.js";
export {
  // Never imported, but the declarations that the build emits for the schemas name it.
  type Checkpoint,
  type Core,
  type Gpu,
  type GpuVendor,
  type Limit,
  type MpiResources,
  type Needs,
  type NodeShape,
  type NodeSpec,
  type ProcessResources,
  type Request,
  type Resources,
  type Slot,
  WHOLE,
} from "../resources/types.js";
export { tally } from "../resources/worker-lists.js";
export { type Workers, workersSchema } from "../resources/workers.js";
