import type { Host } from "@blockyard/core/hosts/host";
import { couldNotAsk, notRunning } from "@blockyard/core/providers/batch/answers";
import { tally } from "@blockyard/core/resources/worker-lists";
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
  /** In the order of `PBS_NODEFILE`, each once. */
  readonly hosts: readonly GrantedHost[];
  readonly exclusive: boolean;
  /** Absent if the job has no wall time. */
  readonly remainingMs?: number;
}

export async function askGrant(host: Host, jobId: string): Promise<Grant> {
  // qstat prints times in the local zone without naming it, and `resources_used` lags by up to two minutes.
  const result = await host.run(["qstat", "-f", "-w", jobId], { env: { TZ: "UTC0" } });
  const [job] = parseRecords(result.stdout).values();
  if (job?.get("job_state") === "R") return grantOf(job, Date.now());
  if (job === undefined && !/Unknown Job Id|Job has finished/.test(result.stderr)) throw couldNotAsk("qstat", result);
  throw notRunning("PBS_JOBID", jobId);
}

export function grantOf(job: Attributes, nowMs: number): Grant {
  // `exec_host` has one entry per chunk, and `exec_vnode` one bracket, which may span several vnodes.
  const names = (job.get("exec_host") ?? "").split("+").map((entry) => entry.replace(/[./:].*/, ""));
  const chunks = (job.get("exec_vnode") ?? "").split(")+(").map((chunk) => chunk.replace(/[()]/g, "").split("+"));
  const byHost = new Map<string, Attributes[]>();
  names.forEach((name, i) => {
    byHost.set(name, [...(byHost.get(name) ?? []), ...(chunks[i] ?? []).map(parseChunk)]);
  });
  const hosts = [...byHost].map(([name, vnodes]) => ({
    name,
    cpus: total(vnodes.map((vnode) => parseInteger(vnode.get("ncpus")))) || 1,
    memoryMb: total(vnodes.map((vnode) => parseSizeMb(vnode.get("mem")))) || undefined,
    gpus: total(vnodes.map((vnode) => parseInteger(vnode.get("ngpus")))),
  }));

  const limitMs = parseWalltimeMs(job.get("Resource_List.walltime"));
  const startMs = Date.parse(`${job.get("stime")} UTC`);
  const usedMs = Math.max(parseWalltimeMs(job.get("resources_used.walltime")) ?? 0, nowMs - startMs || 0);
  return {
    hosts,
    exclusive: isExclusivePlace(job.get("Resource_List.place") ?? ""),
    remainingMs: limitMs === undefined ? undefined : limitMs - usedMs,
  };
}

/** What `PBS_NODEFILE` and `NCPUS` alone say of a job's hosts, which keep the file's names. */
export function nodeFileHosts(text: string, ncpus: string | undefined): GrantedHost[] {
  // The file has a line per rank, and NCPUS is one chunk's CPUs or one rank's threads. The larger is safe.
  const lines = tally(text.split(/\s+/).filter(Boolean));
  return [...lines].map(([name, count]) => ({ name, cpus: Math.max(count, parseInteger(ncpus) ?? 1) }));
}
