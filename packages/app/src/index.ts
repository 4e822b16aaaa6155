export type { Duration, Memory } from "@blockyard/core/config/fields";
export type { BlockStatus, ExecutorStatus, Notice, ScalingDecision } from "@blockyard/core/coordinator/status";
export { BlockyardError, type ErrorCode } from "@blockyard/core/errors";
export type { Host } from "@blockyard/core/hosts/host";
export type { SshPrompt, SshQuestion } from "@blockyard/core/hosts/ssh/prompt";
export type {
  BlockJob,
  BlockLayout,
  Discovery,
  JobEnd,
  JobStatus,
  Provider,
  Submission,
} from "@blockyard/core/providers/provider";
export type { MpiResources, ProcessResources, Resources } from "@blockyard/core/resources/types";
export type { ExecutorOptions, ProviderOptions, ScalingOptions, WorkerOptions } from "./config/options.js";
export { start } from "./library/start.js";
export type {
  CloseOptions,
  ExecOptions,
  ExecResult,
  Loaded,
  MapOptions,
  StartOptions,
  TaskEvent,
  TaskOptions,
  Yard,
  YardEvents,
  YardStatus,
} from "./library/types.js";
export { combine, type Totals } from "./scheduling/combine.js";
export { type DiscoverOptions, discoverAllocation } from "./scheduling/discover.js";
export { NodeList } from "./scheduling/node-list.js";
export type { NodeDescription, NodeState } from "./scheduling/nodes.js";
export type { PickedSlot, Slot } from "./scheduling/slots.js";
export type { Candidate, FitAnswer, HeldReservation, ReserveOptions, WaitReason } from "./scheduling/yard.js";
