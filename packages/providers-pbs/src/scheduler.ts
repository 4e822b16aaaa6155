import type { BlockLayout, Scheduler } from "@blockyard/core/providers";
import type { Probe } from "@blockyard/core/resources";
import { allocation } from "./grant.js";
import { mpi } from "./mpi.js";
import { pbs as onNode } from "./node.js";
import { pbsSchema } from "./options.js";
import { pbsProvider } from "./provider.js";
import { describeSite } from "./site.js";

export const pbs: Scheduler<typeof pbsSchema> = {
  ...onNode,
  schema: pbsSchema,
  provider: pbsProvider,
  queueKey: "queue",
  async findQueues(ask) {
    // Other schedulers have a qstat too.
    const server = await ask(["qstat", "-B", "-f"]);
    return server.includes("pbs_version")
      ? { queues: [], usual: /default_queue = (\S+)/.exec(server)?.[1] }
      : undefined;
  },
  describeSite,
  grantedCores,
  mpi,
  allocation,
};

function grantedCores({ job }: Probe, { hints, onHost, exclusive }: BlockLayout): number | undefined {
  // PBS's own variable holds `ompthreads` where that is set, so what was asked for is the better witness.
  if (!onHost && hints.cores !== undefined) return hints.cores;
  const cores = job?.cpus && Math.ceil(job.cpus / (hints.threadsPerCore ?? 1));
  // Without `ncpus`, PBS reports one CPU even for a whole node.
  return exclusive && cores === 1 ? undefined : cores;
}
