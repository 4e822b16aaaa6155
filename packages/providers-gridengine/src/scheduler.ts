import type { Scheduler } from "@blockyard/core/providers";
import { allocation } from "./grant.js";
import { gridengine as onNode } from "./node.js";
import { gridengineSchema } from "./options.js";
import { gridengineProvider } from "./provider.js";
import { describeSite, findQueues } from "./site.js";

export const gridengine: Scheduler<typeof gridengineSchema> = {
  ...onNode,
  schema: gridengineSchema,
  provider: gridengineProvider,
  queueKey: "queue",
  findQueues,
  describeSite,
  mpi: { variables: "SGE_* | QRSH_* | QUEUE" },
  allocation,
};
