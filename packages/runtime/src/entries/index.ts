// A live run: the coordinator, and the providers that need no queue.

export type { Coordinator } from "../coordinator/api.js";
export { batches } from "../coordinator/provider-calls.js";
export { startCoordinator } from "../coordinator/start.js";
export { processJobs } from "../local/jobs.js";
export { localProvider, localSchema } from "../local/provider.js";
