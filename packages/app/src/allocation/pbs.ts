import { BlockyardError } from "@blockyard/core";
import { type Host, shapeRange } from "@blockyard/core/providers";
import { type Environment, shortName } from "@blockyard/core/resources";
import { askGrant, type Grant, launchLines, nodeFileHosts, setupLines } from "@blockyard/providers-pbs";
import type { EnclosingJob } from "./job.js";

/** If the server cannot be asked, the node file that `fallback` names has to do. */
export async function pbsJob(
  host: Host,
  jobId: string,
  options: { readonly launcher?: string; readonly threadsPerCore?: number },
  fallback: Environment,
): Promise<EnclosingJob> {
  const { hosts, exclusive, remainingMs, suspended, notices } = await bestGrant(host, jobId, fallback);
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
    suspended,
    granted: smallest,
    notices,
    script: (job) => ({ setup: setupLines(job, launch), launch: launchLines(job, launch) }),
  };
}

/** Some sites do not let compute nodes ask the server, and the job is being charged all the while. */
async function bestGrant(host: Host, jobId: string, env: Environment): Promise<Grant> {
  let grant: Grant | undefined;
  try {
    grant = await askGrant(host, jobId);
    if (grant.hosts.length > 0) return grant;
    throw new BlockyardError("SCHEDULER_UNAVAILABLE", "qstat's exec_host could not be read", { jobId });
  } catch (error) {
    if (!(error instanceof BlockyardError) || error.code === "INVALID_CONFIG" || !env.PBS_NODEFILE) throw error;
    const hosts = nodeFileHosts(Buffer.from((await host.readFile(env.PBS_NODEFILE)) ?? []).toString(), env.NCPUS);
    if (hosts.length === 0) throw error;
    const keys = grant ? "mem_per_node and gpus_per_node" : "walltime, mem_per_node, gpus_per_node and exclusive";
    const notice =
      `PBS could not be asked about job ${jobId} (${error.message.replaceAll("\n", "; ")}), so its nodes are read from ` +
      `PBS_NODEFILE. Set ${keys} to say what else it has`;
    const short = hosts.map(({ name, cpus }) => ({ name: shortName(name), cpus }));
    return { exclusive: false, ...grant, hosts: short, notices: [notice, ...(grant?.notices ?? [])] };
  }
}
