// The engine, with all that it is told and all that it reports. Its state is its own.

export type { Remains } from "../engine/blocks/ending.js";
export {
  ORPHANED_SUBMIT_MS,
  type ProviderAnswer,
  type ProviderCall,
  type SubmitCall,
} from "../engine/blocks/tracker.js";
export { Engine, type EngineEvent } from "../engine/engine.js";
export { holdsEnough } from "../engine/look-ahead.js";
export type { Effect } from "../engine/state.js";
export { isWindowOpen } from "../executors/cron.js";
export type { Executor, ExecutorPolicy } from "../executors/executor.js";
export { nodeSize } from "../executors/node-size.js";
export { type Offer, offerNode, shapeOf } from "../executors/offer.js";
export type { Route } from "../executors/routes.js";
export { type Scaling, scalingSchema } from "../executors/scaling-options.js";
export type { WindowTest } from "../executors/schedule.js";
export {
  type Availability,
  type BlockStatus,
  type BriefStatus,
  type ExecutorStatus,
  type NodeStatus,
  type Notice,
  type RecordedBlock,
  type Reservation,
  type RunStatus,
  type ScalingCap,
  type ScalingDecision,
  spentMs,
  type TaskCounts,
} from "../executors/status.js";
export { HOUR_MS } from "../scaling/budget.js";
export { describeCap, listSizes } from "../scaling/describe.js";
export { type ExecutorPlan, type Plan, planBlocks } from "../scaling/plan.js";
export { settledAs } from "../tasks/settled.js";
export type {
  OnSettled,
  Prepared,
  RetriedAttempt,
  RunningAttempt,
  Settled,
  TaskHandle,
  TaskOptions,
  UnsettledTask,
} from "../tasks/types.js";
export { type Amounts, limitName, limitsSchema, tasksWithin, tidyUses, usesError, usesSchema } from "../tasks/uses.js";
