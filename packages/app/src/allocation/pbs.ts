import type { Host } from "@blockyard/core/hosts/host";
import { shapeRange } from "@blockyard/core/providers/batch/discovery";
import { readGrant } from "@blockyard/providers-pbs/grant";
import { launchLines, setupLines } from "@blockyard/providers-pbs/launch";
import type { EnclosingJob } from "./job.js";

export async function pbsJob(
  host: Host,
  jobId: string,
  options: { readonly launcher?: string; readonly threadsPerCore?: number },
): Promise<EnclosingJob> {
  const { hosts, exclusive, remainingMs } = await readGrant(host, jobId);
  const launch = {
    nodes: hosts.length,
    // Even on one node, a manager that pbsdsh did not start would be unknown to PBS, and outlive the job.
    launcher: options.launcher ?? "pbsdsh",
    linePerNode: false,
    cpus: new Map(hosts.map(({ name, cpus }) => [name, cpus])),
  };
  const coresOf = (cpus: number): number => Math.ceil(cpus / (options.threadsPerCore ?? 1));
  const { smallest } = shapeRange(hosts.map(({ cpus, memoryMb, gpus }) => ({ cores: coresOf(cpus), memoryMb, gpus })));
  return {
    name: `PBS job ${jobId}`,
    nodes: hosts.length,
    exclusive,
    remainingMs,
    granted: smallest,
    script: (job) => ({ setup: setupLines(job, launch), launch: launchLines(job, launch) }),
  };
}
