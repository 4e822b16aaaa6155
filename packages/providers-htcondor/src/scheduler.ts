import type { Scheduler } from "@blockyard/core/providers";
import { htcondor as onNode } from "./node.js";
import { htcondorSchema } from "./options.js";
import { describeSite } from "./pool.js";
import { htcondorProvider } from "./provider.js";

export const htcondor: Scheduler<typeof htcondorSchema> = {
  ...onNode,
  schema: htcondorSchema,
  provider: htcondorProvider,
  // Its commands are also on machines that only run jobs, where no schedd answers.
  findQueues: async (ask) => ((await ask(["condor_q", "-totals"])).includes("Schedd") ? { queues: [] } : undefined),
  describeSite,
};
