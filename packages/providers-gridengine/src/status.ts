// Asks about jobs, and says what their states mean.
import { ifInstalled, type JobStatus, jobIdAt } from "@blockyard/core/providers";
import type { Commands } from "./cell.js";
import { type ListedJob, listJobs } from "./queue.js";
import { parseFields } from "./syntax.js";

/** qacct reads the site's whole history for each job. */
const ACCOUNTING_MS = 5000;
const MOST_ACCOUNTS = 10;
/** A job's record is written up to 15 s after it has left the queue. */
const ACCOUNTING_POLLS = 2;
const AT_A_LIMIT =
  "Grid Engine killed it at h_rt, h_cpu or h_vmem. h_vmem counts all processes' address space, so try more mem_per_node";
const NO_ACCOUNTING =
  "qacct does not work here, so jobs are followed with qstat alone, which does not say how one ended";
/** The file does not exist until a job has ended. */
const NO_RECORD = /job id \d+ not found|no jobs running since/;

/** A qacct that takes its time is reading a long history, so it has one. */
export async function accountingNotices(host: Commands): Promise<string[]> {
  const [result, settings] = await Promise.all([
    ifInstalled(host.run(["qacct", "-j", "1"], { timeoutMs: 3000 })),
    host.run(["qconf", "-sconf"]),
  ]);
  const works = result && (result.timedOut || result.exitCode === 0 || NO_RECORD.test(result.stdout + result.stderr));
  return works && !/\baccounting=false/i.test(settings.stdout) ? [] : [NO_ACCOUNTING];
}

/** Follows jobs. What it remembers only adds how they ended, so a later coordinator can do without. */
export class JobFollower {
  /** For each job that was live, how many more times to look for its record. */
  readonly #looks = new Map<string, number>();
  readonly #cancelled = new Set<string>();
  #hasAccounting = true;

  submitted(jobId: string): void {
    this.#looks.set(jobId, ACCOUNTING_POLLS);
  }

  cancelled(jobIds: readonly string[]): void {
    for (const id of jobIds) this.#cancelled.add(id);
  }

  async status(host: Commands, cell: string, ids: readonly string[]): Promise<JobStatus[]> {
    const live = new Map((await listJobs(host)).map((job) => [job.id, job]));
    const statuses: JobStatus[] = [];
    let accounts = 0;
    for (const id of ids) {
      const job = live.get(id);
      if (job) statuses.push(await statusOf(host, job));
      else if (this.#cancelled.has(jobIdAt(id, cell))) statuses.push({ type: "gone", end: "cancelled" });
      else statuses.push(accounts++ < MOST_ACCOUNTS ? await this.#endOf(host, cell, id) : { type: "gone" });
    }
    return statuses;
  }

  async #endOf(host: Commands, cell: string, id: string): Promise<JobStatus> {
    if (!this.#hasAccounting) return { type: "gone" };
    const result = await ifInstalled(host.run(["qacct", "-j", id], { timeoutMs: ACCOUNTING_MS }));
    const end = endOf(parseFields(result?.stdout ?? ""));
    const isLate = !end && NO_RECORD.test(`${result?.stdout}${result?.stderr}`);
    if (!end && !isLate) this.#hasAccounting = false;
    const jobId = jobIdAt(id, cell);
    const looks = isLate ? (this.#looks.get(jobId) ?? 0) : 0;
    if (looks > 0) this.#looks.set(jobId, looks - 1);
    else this.#looks.delete(jobId);
    return end ?? { type: looks > 0 ? "ending" : "gone" };
  }
}

async function statusOf(host: Commands, { id, state }: ListedJob): Promise<JobStatus> {
  if (state.includes("d")) return { type: "ending" };
  if (state.includes("E")) return { type: "queued", never: true, reason: await errorOf(host, id) };
  // The job, or its queue, or a threshold. Altair's also preempts by suspending.
  if (/[sSTNP]/.test(state)) return { type: "suspended" };
  if (/[rt]/.test(state)) return { type: "running" };
  if (/[qw]/.test(state)) return { type: "queued", reason: state.includes("h") ? "held" : undefined };
  // Altair's and Open Cluster Scheduler's letters for a job that is over.
  if (/[xf]/.test(state)) return { type: "ending" };
  return { type: "unknown", message: `qstat gave the job state "${state}", which Blockyard does not know` };
}

async function errorOf(host: Commands, id: string): Promise<string> {
  const { stdout } = await host.run(["qstat", "-j", id]);
  const [, reason] = /^error[ _]reason\s+\d+:\s*(?:.*\[\d+:\d+\]: )?(.*)/m.exec(stdout) ?? [];
  const remedy = /No such file/.test(reason ?? "") ? ". Work in a folder on a file system that the nodes share" : "";
  return `Grid Engine put it in an error state (Eqw): ${reason?.trim() ?? `see qstat -j ${id}`}${remedy}`;
}

/** `failed` is Grid Engine's own part, as in `26 : opening input/output file`. The script's record comes last. */
function endOf(record: ReadonlyMap<string, string>): JobStatus | undefined {
  const failed = record.get("failed")?.replace(/\s+/g, " ");
  const exitCode = Number.parseInt(record.get("exit_status") ?? "", 10);
  if (failed === undefined || Number.isNaN(exitCode)) return undefined;
  const host = record.get("hostname");
  const code = Number.parseInt(failed, 10);
  if (code === 0)
    return exitCode === 0
      ? { type: "gone", end: "completed", exitCode }
      : { type: "gone", end: "failed", exitCode, host };
  // A signal ended the script, which is what qdel does.
  if (code === 100) return { type: "gone", end: "cancelled" };
  // It does not say which limit. The coordinator knows for itself whether the wall time was over.
  if (code === 37) return { type: "gone", end: "failed", reason: AT_A_LIMIT };
  return { type: "gone", end: "failed", host, reason: `qacct says that it failed with ${failed}` };
}
