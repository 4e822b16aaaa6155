export { BlockyardError, type ErrorCode } from "@blockyard/core";
export type { Duration, Memory } from "@blockyard/core/config";
export type { BlockStatus, ExecutorStatus, Notice, ScalingDecision } from "@blockyard/core/engine";
export type {
  BlockJob,
  BlockLayout,
  Discovery,
  Host,
  JobEnd,
  JobStatus,
  Provider,
  Submission,
} from "@blockyard/core/providers";
export type { CheckpointOptions, MpiResources, ProcessResources, Resources } from "@blockyard/core/resources";
export type { SshPrompt, SshQuestion } from "@blockyard/hosts/ssh";
export type { ExecutorOptions, ProviderOptions, ScalingOptions, WorkerOptions } from "./config/options.js";
export { start } from "./library/start.js";
export type {
  CloseOptions,
  ExecOptions,
  ExecResult,
  Loaded,
  LoadOptions,
  MapOptions,
  OutputChunk,
  Shared,
  StartEvent,
  StartOptions,
  TaskEvent,
  TaskOptions,
  TransferOptions,
  TransferResult,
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
