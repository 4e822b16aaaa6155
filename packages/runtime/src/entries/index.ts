// A live run: the coordinator, and the providers that need no queue.

export { allocationProvider, allocationSchema } from "../allocation/provider.js";
export { ControlClient } from "../control/client.js";
export { connectToRun, dialRun } from "../control/connect.js";
export { type ControlRequest, controlRequest } from "../control/messages.js";
export type { Coordinator } from "../coordinator/api.js";
export type { TaskFollower } from "../coordinator/follows.js";
export { batches } from "../coordinator/provider-calls.js";
export { pythonFunction, pythonModules, SharedValue } from "../coordinator/shared-values.js";
export { localProvider, localSchema } from "../local/provider.js";
export type { FollowedOutput, FollowParams } from "../run/follow-request.js";
export { FOLLOW_TASK } from "../run/follow-request.js";
export { liveTasks } from "../run/live-tasks.js";
export { LIST_NODES, type LiveNode } from "../run/node-requests.js";
export {
  neverRan,
  type Planned,
  type Recipient,
  Run,
  type RunOptions,
  type RunTask,
  type SubmitOptions,
} from "../run/run.js";
export type { BacklogTask, LiveTask, TaskChoice } from "../run/task-requests.js";
export { CANCEL_TASKS, CancelledAlone, matcherOf } from "../run/task-requests.js";
