// A live run: the coordinator, and the providers that need no queue.

export { allocationProvider, allocationSchema } from "../allocation/provider.js";
export type { Coordinator } from "../coordinator/api.js";
export { batches } from "../coordinator/provider-calls.js";
export { localProvider, localSchema } from "../local/provider.js";
export { neverRan, type Recipient, Run, type RunOptions, type RunTask, type SubmitOptions } from "../run/run.js";
