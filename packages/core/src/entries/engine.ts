// The engine, with all that it is told and all that it reports. Its state is its own.

export type { Remains } from "../engine/blocks/ending.js";
export { type FleetEffect, type FleetEvent, ORPHANED_SUBMIT_MS, type SubmitEffect } from "../engine/blocks/fleet.js";
export { Engine, type EngineEvent } from "../engine/engine.js";
export { nameOf, spentMs } from "../engine/model/block.js";
export type { Hold } from "../engine/model/grant.js";
export type { PreparedTask, Task } from "../engine/model/task.js";
export { type Effect, notify, type Pool } from "../engine/state.js";
export { isWindowOpen } from "../executors/cron.js";
export type { Executor, ExecutorPolicy } from "../executors/executor.js";
export { nodeSize } from "../executors/node-size.js";
export { type Offer, offerNode, shapeOf } from "../executors/offer.js";
export { slurmCpusPerCore } from "../executors/offer-cores.js";
export { isCalled } from "../executors/offer-gpus.js";
export type { Route } from "../executors/routes.js";
export { scalingSchema } from "../executors/scaling-options.js";
export type { WindowTest } from "../executors/schedule.js";
export type {
  BlockStatus,
  ExecutorStatus,
  NodeStatus,
  Notice,
  Reservation,
  RunStatus,
  ScalingCap,
  ScalingDecision,
  TaskCounts,
  Verdict,
} from "../executors/status.js";
export { HOUR_MS } from "../scaling/budget.js";
export { describeCap } from "../scaling/describe.js";
export { type ExecutorPlan, type Plan, planBlocks } from "../scaling/plan.js";
export type { Settled, TaskOptions } from "../tasks/types.js";
