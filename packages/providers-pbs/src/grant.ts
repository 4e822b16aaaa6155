import { BlockyardError, invalidConfig, messageOf } from "@blockyard/core";
import {
  type AllocationSupport,
  couldNotAsk,
  type EnclosingJob,
  type Host,
  type InspectOptions,
  type JobNode,
  type JobNodes,
  notRunning,
  shapeRange,
  type ThisNode,
} from "@blockyard/core/providers";
import { type Environment, shortName, tally } from "@blockyard/core/resources";
import { launchLines, setupLines } from "./launch.js";
import { type Attributes, parseChunk, parseRecords } from "./records.js";
import { isExclusivePlace } from "./stated.js";
import { parseInteger, parseSizeMb, parseWalltimeMs, total } from "./units.js";

/** What a running job was given. */
export interface PbsJob {
  /** In the order of `PBS_NODEFILE`, each once and without its domain. Empty if PBS's list of them could not be read. */
  readonly hosts: readonly JobNode[];
  readonly exclusive: boolean;
  /** Absent if the job has no wall time. */
  readonly remainingMs?: number;
  readonly suspended?: boolean;
  /** What could not be read. */
  readonly notices?: readonly string[];
}

/** A node reports the time used at least every two minutes. */
const REPORT_LAG_MS = 130_000;

export const allocation: AllocationSupport = {
  variable: "PBS_JOBID",
  commands: { interactive: "qsub -I", launcher: "pbsdsh" },
  inspect,
  listNodes,
};

async function inspect(host: Host, env: Environment, options: InspectOptions): Promise<EnclosingJob> {
  const jobId = env.PBS_JOBID ?? "";
  // The node file must not replace what the server has said, above all the job's end.
  const fallback = options.isFirst ? env : {};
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
async function bestGrant(host: Host, jobId: string, env: Environment): Promise<PbsJob> {
  let grant: PbsJob | undefined;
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

async function listNodes({ env, probe, host, readText }: ThisNode): Promise<JobNodes | undefined> {
  if (!env.PBS_NODEFILE) return undefined;
  const text = await readText(env.PBS_NODEFILE).catch((cause: unknown) => {
    const message = `PBS_NODEFILE cannot be read (${messageOf(cause)}). Run this on the job's first node`;
    throw invalidConfig(message, cause);
  });
  const grant = await grantIfAnswered(env, host);
  const nodes = nodeFileHosts(text, env.NCPUS).map(({ name, cpus }) => {
    const granted = grant?.hosts.find((each) => each.name === shortName(name));
    if (!granted) return { name, cpus };
    // Where GPUs come with a whole node unasked, as on Aurora, PBS does not count them.
    return { ...granted, name, gpus: granted.gpus || (grant?.exclusive ? probe.foundGpus.length : 0) };
  });
  // That the site counts threads shows only when there are too few cores for the count.
  return { nodes, cpusPerCore: ({ cpus }) => (cpus > probe.cores.length ? (probe.cores[0]?.cpus.length ?? 1) : 1) };
}

/** Only the server knows each node's memory and GPUs, and some sites do not let compute nodes ask it. */
async function grantIfAnswered(env: Environment, host: Host): Promise<PbsJob | undefined> {
  try {
    return env.PBS_JOBID ? await askGrant(host, env.PBS_JOBID) : undefined;
  } catch (error) {
    if (error instanceof BlockyardError) return undefined;
    throw error;
  }
}

export async function askGrant(host: Host, jobId: string): Promise<PbsJob> {
  // qstat prints times in the local zone without naming it, and `resources_used` lags by up to two minutes.
  const result = await host.run(["qstat", "-f", "-w", jobId], { env: { TZ: "UTC0" } });
  const [job] = parseRecords(result.stdout).values();
  const state = job?.get("job_state") ?? "";
  if (job && /^[RSU]$/.test(state)) return grantOf(job, Date.now());
  const over = /^[QHWTMEFX]$/.test(state) || /Unknown Job Id|Job has finished/.test(result.stderr);
  throw over ? notRunning("PBS_JOBID", jobId) : couldNotAsk("qstat", result);
}

export function grantOf(job: Attributes, nowMs: number): PbsJob {
  // `exec_host` has one entry per chunk, and `exec_vnode` one bracket, which may span several vnodes.
  const entries = (job.get("exec_host") ?? "").split("+");
  const chunks = (job.get("exec_vnode") ?? "").split(")+(").map((chunk) => chunk.replace(/[()]/g, "").split("+"));
  const byHost = new Map<string, Attributes[]>();
  entries.forEach((entry, i) => {
    const name = entry.replace(/[./:].*/, "");
    const vnodes = (chunks[i] ?? []).map(parseChunk);
    // The entry has the chunk's CPUs too, as in `n1/0*4`.
    if (!vnodes.some((vnode) => vnode.has("ncpus"))) vnodes.push(parseChunk(entry.replace(/.*\*/, "ncpus=")));
    byHost.set(name, [...(byHost.get(name) ?? []), ...vnodes]);
  });
  const hosts = [...byHost].map(([name, vnodes]) => ({
    name,
    cpus: total(vnodes.map((vnode) => parseInteger(vnode.get("ncpus")))) || 1,
    memoryMb: total(vnodes.map((vnode) => parseSizeMb(vnode.get("mem")))) || undefined,
    gpus: total(vnodes.map((vnode) => parseInteger(vnode.get("ngpus")))),
  }));

  const limit = job.get("Resource_List.walltime");
  const limitMs = parseWalltimeMs(limit);
  const unread = `The job's wall time could not be read from qstat ("${limit}"). Set walltime to stop tasks in time`;
  return {
    hosts: entries.every((entry) => /^\w[\w.:-]*\/\d/.test(entry)) ? hosts : [],
    exclusive: isExclusivePlace(job.get("Resource_List.place") ?? ""),
    remainingMs: limitMs === undefined ? undefined : limitMs - usedMs(job, nowMs),
    suspended: /^[SU]$/.test(job.get("job_state") ?? ""),
    notices: limit !== undefined && limitMs === undefined ? [unread] : [],
  };
}

/** The time since the start is exact, unless the job has been suspended: PBS does not count that, and keeps `stime`. */
function usedMs(job: Attributes, nowMs: number): number {
  const sinceStartMs = Math.max(0, nowMs - Date.parse(`${job.get("stime")} UTC`) || 0);
  const reportedMs = parseWalltimeMs(job.get("resources_used.walltime"));
  if (reportedMs === undefined) return sinceStartMs;
  return Math.min(Math.max(sinceStartMs, reportedMs), reportedMs + REPORT_LAG_MS);
}

/** What `PBS_NODEFILE` and `NCPUS` alone say of a job's hosts, which keep the file's names. */
export function nodeFileHosts(text: string, ncpus: string | undefined): JobNode[] {
  // The file has a line per rank, and NCPUS is one chunk's CPUs or one rank's threads. The larger is safe.
  const lines = tally(text.split(/\s+/).filter(Boolean));
  return [...lines].map(([name, count]) => ({ name, cpus: Math.max(count, parseInteger(ncpus) ?? 1) }));
}
