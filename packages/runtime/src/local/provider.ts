import { shellJoin } from "@blockyard/core";
import { jobScript, type Provider, providerFields, sizesOf } from "@blockyard/core/providers";
import { impliedGpus, type Workers } from "@blockyard/core/resources";
import * as z from "zod";
import { processJobs } from "./jobs.js";

export const localSchema = z.strictObject({ type: z.literal("local"), ...providerFields });

export type LocalOptions = z.output<typeof localSchema>;

/** Blocks are manager processes on the host itself: this machine, or a workstation reached over SSH. */
export function localProvider(options: LocalOptions, workers: Workers): Provider {
  const sizes = sizesOf(options.nodesPerBlock ?? 1);
  return {
    type: "local",
    layout: {
      ...sizes,
      hints: {
        cores: options.coresPerNode,
        memoryMb: options.memPerNode,
        gpus: options.gpusPerNode ?? impliedGpus(workers),
        threadsPerCore: options.threadsPerCore,
      },
      walltimeMs: options.walltime,
      oversubscribe: options.oversubscribe,
      onHost: true,
      pollIntervalMs: options.ssh === undefined ? 250 : 2000,
    },
    render: (job) =>
      jobScript({
        job,
        walltimeMs: job.walltimeMs,
        workerInit: options.workerInit,
        launch: startManagers(job.managerCommand, job.nodes ?? sizes.nodes),
      }),
    ...processJobs(),
  };
}

/** One manager's death leaves the others running. The script fails if any of them did. */
function startManagers(command: readonly string[], nodes: number): string[] {
  if (nodes === 1) return [`exec ${shellJoin(command)}`];
  // Plainer names could be variables that `workerInit` exported.
  return [
    "by_managers=",
    `for ((by_node = 0; by_node < ${nodes}; by_node++)); do`,
    `  ${shellJoin(command)} &`,
    '  by_managers="$by_managers $!"',
    "done",
    "code=0",
    "for manager in $by_managers; do wait $manager || code=$?; done",
    "exit $code",
  ];
}
