// The contracts that a scheduler's package fulfils, and what such packages have in common.

export { complaintOf, couldNotAsk, couldNotRead, notRunning, statusesOrUnknown } from "../batch/answers.js";
export {
  type OptionIssue,
  type OptionPath,
  refusingConflicts,
  unreadable,
  unreadableEntries,
} from "../batch/conflicts.js";
export { grantedRange, heldTo, idleCoreNotices, shapeRange, shapesHolding } from "../batch/discovery.js";
export { batchFields, directiveName, directiveText } from "../batch/fields.js";
export { expandHostlist } from "../batch/hostlist.js";
export { batchLayout, isExclusive, nodeTypeIssues, type Stated } from "../batch/layout.js";
export { PROFILE_DID_NOT_RETURN, profileMarkOf } from "../batch/login-profile.js";
export { ifInstalled, needingScheduler } from "../batch/missing.js";
export { NOTE_GIVEN_VARIABLES, nodeScriptLines } from "../batch/node-script.js";
export { jobScript, userLaunchLine } from "../batch/script.js";
export { judgeBy, type Refusal, submissionOf } from "../batch/submission.js";
export { formatClock } from "../batch/units.js";
export { checkMpiCommand } from "../mpi/command.js";
export { execLine, HOSTFILE, HYDRA, OPEN_MPI } from "../mpi/launchers.js";
export { ranksByHost } from "../mpi/ranks.js";
export type { Launcher, MpiScheduler } from "../mpi/scheduler-mpi.js";
export {
  describeSizes,
  layoutFor,
  mostNodes,
  // Never imported, but the declarations that the build emits for the schemas name it.
  type NodesPerBlock,
  rangeConflict,
  sizesOf,
} from "../providers/block-size.js";
export { type ProviderFields, providerFields } from "../providers/fields.js";
export type {
  CommandOptions,
  CommandResult,
  Host,
  HostEvents,
  HostFiles,
  HostPaths,
  ListenOptions,
  LocalRun,
  RunHost,
} from "../providers/host.js";
export { cancelByPlace, jobIdAt, placeOf, statusesByPlace } from "../providers/job-ids.js";
export type {
  BlockJob,
  BlockLayout,
  CheckResult,
  Discovery,
  JobEnd,
  JobStatus,
  Provider,
  Submission,
} from "../providers/provider.js";
export { staysInside } from "../providers/relative-path.js";
export type {
  AllocationSupport,
  EnclosingJob,
  InspectOptions,
  JobNode,
  JobNodes,
  QueueFacts,
  Queues,
  Scheduler,
  SiteFacts,
  ThisNode,
} from "../providers/scheduler.js";
export { type SshOptions, sshSchema } from "../providers/ssh-options.js";
