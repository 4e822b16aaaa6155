import type { Scheduler } from "@blockyard/core/providers";
import { allocation } from "./grant.js";
import { mpi } from "./mpi.js";
import { flux as onNode } from "./node.js";
import { fluxSchema } from "./options.js";
import { fluxProvider } from "./provider.js";
import { describeSite, findQueues } from "./site.js";

export const flux: Scheduler<typeof fluxSchema> = {
  ...onNode,
  schema: fluxSchema,
  provider: fluxProvider,
  queueKey: "queue",
  findQueues,
  describeSite,
  mpi,
  allocation,
};
