import { couldNotAsk, type Host, notRunning } from "@blockyard/core/providers";
import { tally } from "@blockyard/core/resources";
import { type Attributes, parseChunk, parseRecords } from "./records.js";
import { isExclusivePlace } from "./stated.js";
import { parseInteger, parseSizeMb, parseWalltimeMs, total } from "./units.js";

export interface GrantedHost {
  /** Without its domain. */
  readonly name: string;
  readonly cpus: number;
  readonly memoryMb?: number;
  readonly gpus?: number;
}

/** What a running job was given. */
export interface Grant {
  /** In the order of `PBS_NODEFILE`, each once. Empty if PBS's list of them could not be read. */
  readonly hosts: readonly GrantedHost[];
  readonly exclusive: boolean;
  /** Absent if the job has no wall time. */
  readonly remainingMs?: number;
  readonly suspended?: boolean;
  /** What could not be read. */
  readonly notices?: readonly string[];
}

/** A node reports the time used at least every two minutes. */
const REPORT_LAG_MS = 130_000;

export async function askGrant(host: Host, jobId: string): Promise<Grant> {
  // qstat prints times in the local zone without naming it, and `resources_used` lags by up to two minutes.
  const result = await host.run(["qstat", "-f", "-w", jobId], { env: { TZ: "UTC0" } });
  const [job] = parseRecords(result.stdout).values();
  const state = job?.get("job_state") ?? "";
  if (job && /^[RSU]$/.test(state)) return grantOf(job, Date.now());
  const over = /^[QHWTMEFX]$/.test(state) || /Unknown Job Id|Job has finished/.test(result.stderr);
  throw over ? notRunning("PBS_JOBID", jobId) : couldNotAsk("qstat", result);
}

export function grantOf(job: Attributes, nowMs: number): Grant {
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
export function nodeFileHosts(text: string, ncpus: string | undefined): GrantedHost[] {
  // The file has a line per rank, and NCPUS is one chunk's CPUs or one rank's threads. The larger is safe.
  const lines = tally(text.split(/\s+/).filter(Boolean));
  return [...lines].map(([name, count]) => ({ name, cpus: Math.max(count, parseInteger(ncpus) ?? 1) }));
}
