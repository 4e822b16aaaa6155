import type { Scheduler } from "@blockyard/core/providers";
import { grantedCores } from "./cores.js";
import { allocation } from "./grant.js";
import { mpi } from "./mpi.js";
import { slurm as onNode } from "./node.js";
import { slurmSchema } from "./options.js";
import { slurmProvider } from "./provider.js";
import { describeSite } from "./site.js";

export const slurm: Scheduler<typeof slurmSchema> = {
  ...onNode,
  schema: slurmSchema,
  provider: slurmProvider,
  queueKey: "partition",
  async findQueues(ask) {
    const partitions = await ask(["sinfo", "--noheader", "--format=%P"]);
    if (!partitions) return undefined;
    const names = [...new Set(partitions.split(/\s+/).filter(Boolean))];
    const usual = names.find((name) => name.endsWith("*"));
    return { queues: names.map((name) => name.replace(/\*$/, "")), usual: usual?.slice(0, -1) };
  },
  describeSite,
  grantedCores,
  mpi,
  allocation,
};
