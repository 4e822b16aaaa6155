// What the job that we are inside was given, and how to start managers in it.
import { hasCode, invalidConfig, messageOf } from "@blockyard/core";
import {
  type AllocationSupport,
  type EnclosingJob,
  type Host,
  type InspectOptions,
  type JobNodes,
  notRunning,
  type ThisNode,
} from "@blockyard/core/providers";
import { type Environment, positive } from "@blockyard/core/resources";
import { JOB_VARIABLE, type JobHost, parseHostFile } from "./node.js";
import { listJobs } from "./queue.js";
import { startLines } from "./script.js";
import { elements, parseTimeMs } from "./syntax.js";

export const allocation: AllocationSupport = {
  variable: JOB_VARIABLE,
  commands: { interactive: "qrsh -pty y bash", launcher: "qrsh" },
  nodeCount: (env) => positive(env.NHOSTS),
  inspect,
  listNodes,
};

async function inspect(host: Host, env: Environment, { launcher, isFirst }: InspectOptions): Promise<EnclosingJob> {
  const jobId = env.JOB_ID ?? "";
  const hosts = await hostsOf(env, env.HOSTNAME ?? "", async (path) => {
    const bytes = await host.readFile(path);
    if (bytes === undefined) throw notRunning("JOB_ID", jobId);
    return Buffer.from(bytes).toString();
  });
  const time = await askTime(host, jobId).catch((error: unknown) => {
    // At many sites a compute node may not ask, and the job is being charged all the while.
    if (!isFirst || !(hasCode(error, "SCHEDULER_UNAVAILABLE") || hasCode(error, "COMMAND_NOT_FOUND"))) throw error;
    const problem = `Grid Engine could not be asked about job ${jobId} (${error.message.replaceAll("\n", "; ")})`;
    return { notices: [`${problem}. It ends a job without warning, so set walltime to stop tasks in time`] };
  });
  return {
    name: `Grid Engine job ${jobId}`,
    nodes: hosts.length,
    exclusive: false,
    ...time,
    script: (job) => startLines(job, { nodes: hosts.length, launcher }),
  };
}

/** A job that asked for no time has its queue's limit. Either runs on while the job is suspended. */
async function askTime(host: Host, jobId: string): Promise<Pick<EnclosingJob, "remainingMs">> {
  const job = (await listJobs(host, "-r")).find(({ id, state }) => id === jobId && !/[qd]/.test(state));
  if (job === undefined) throw notRunning("JOB_ID", jobId);
  let limitMs = job.walltimeMs;
  if (limitMs === undefined && job.queue !== undefined) {
    const { stdout } = await host.run(["qstat", "-f", "-xml", "-F", "h_rt", "-q", job.queue]);
    limitMs = parseTimeMs(elements(stdout, "resource", "h_rt")[0]);
  }
  return { remainingMs: limitMs && limitMs - Math.max(0, Date.now() - (job.startedAtMs ?? Infinity)) };
}

/** A job outside any parallel environment has no list. */
async function hostsOf(env: Environment, name: string, read: (path: string) => Promise<string>): Promise<JobHost[]> {
  const listed = env.PE_HOSTFILE ? parseHostFile(await read(env.PE_HOSTFILE)) : [];
  return listed.length > 0 ? listed : [{ name, cpus: positive(env.NSLOTS) ?? 1 }];
}

async function listNodes({ env, probe, readText }: ThisNode): Promise<JobNodes | undefined> {
  if (!env[JOB_VARIABLE]) return undefined;
  const nodes = await hostsOf(env, probe.hostname, readText).catch((cause: unknown) => {
    throw invalidConfig(`PE_HOSTFILE cannot be read (${messageOf(cause)}). Run this on the job's first host`, cause);
  });
  // That the site's slots are threads shows only when there are too few cores for them.
  return { nodes, cpusPerCore: ({ cpus }) => (cpus > probe.cores.length ? (probe.cores[0]?.cpus.length ?? 1) : 1) };
}
