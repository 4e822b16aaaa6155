import { BlockyardError, formatDuration, invalidConfig, shellJoin } from "@blockyard/core";
import { walltimeGraceMs } from "@blockyard/core/protocol";
import {
  type BlockJob,
  type BlockLayout,
  batchFields,
  type Host,
  heldTo,
  jobScript,
  type Provider,
  providerFields,
  type Submission,
} from "@blockyard/core/providers";
import { type Environment, impliedGpus, type Workers } from "@blockyard/core/resources";
import { nowMs } from "@blockyard/hosts/system";
import { askRow } from "@blockyard/providers-slurm";
import { processJobs } from "@blockyard/runtime";
import * as z from "zod";
import type { EnclosingJob } from "./job.js";
import { pbsJob } from "./pbs.js";
import { slurmJob } from "./slurm.js";

const fields = z.strictObject({
  type: z.literal("allocation"),
  ...providerFields,
  launcher: batchFields.launcher,
  exclusive: z.boolean().optional().describe("Whether the job has whole nodes. By default the scheduler is asked"),
});

export const allocationSchema: typeof fields = fields
  .refine(({ nodesPerBlock }) => nodesPerBlock === undefined, {
    path: ["nodesPerBlock"],
    message: "an allocation is one block of all the job's nodes. Remove this, and ask for the nodes in the job script",
  })
  .refine(({ ssh }) => ssh === undefined, {
    path: ["ssh"],
    message: "an allocation is the job that this process is inside. Remove this, or use type slurm or pbs",
  });

export type AllocationOptions = z.output<typeof fields>;

const OUTSIDE =
  "type: allocation uses the nodes of the job that it is started in, and neither SLURM_JOB_ID nor PBS_JOBID is set. " +
  "Run this from a batch script, salloc or qsub -I, or use type: slurm, pbs or local";
const UNSIZED = "An allocation's nodes and remaining time are read from the scheduler when the run starts";
/** A block with less time than this would end before it had done anything. */
const STARTUP_MS = 2000;
/** The block is followed as a process, which troubles no scheduler. */
const POLL_INTERVAL_MS = 250;
/** How long the scheduler's word about the job is relied on. */
const TRUST_MS = 10_000;

/** One block of every node of the job that we are already inside. It is a launcher process here, so nothing is queued. */
export function allocationProvider(
  options: AllocationOptions,
  workers: Workers,
  env: Environment = process.env,
): Provider {
  const jobs = processJobs();
  let enclosing: EnclosingJob | undefined;
  let endsAtMs = Infinity;
  /** The time that was left at first. It must not shrink, or a task cut short would seem too long for any block. */
  let longestMs: number | undefined;
  let inspectedAtMs = -Infinity;
  let hasStarted = false;
  let looked = { atMs: -Infinity, suspended: false };

  async function inspect(host: Host): Promise<void> {
    // The node file must not replace what the server has said, above all the job's end.
    const fallback = enclosing === undefined ? env : {};
    if (env.SLURM_JOB_ID) enclosing = await slurmJob(host, env.SLURM_JOB_ID, options.launcher);
    else if (env.PBS_JOBID) enclosing = await pbsJob(host, env.PBS_JOBID, options, fallback);
    else throw invalidConfig(OUTSIDE);
    endsAtMs = nowMs() + (enclosing.remainingMs ?? Infinity);
    inspectedAtMs = nowMs();
    longestMs ??= shortened(options.walltime);
  }

  /** Why a block that started now would finish nothing. Managers leave shortly before the end. */
  function whyOver({ neededMs = 0 }: BlockJob): string | undefined {
    const leftMs = endsAtMs - nowMs();
    const usableMs = leftMs - walltimeGraceMs(longestMs ?? 0) - STARTUP_MS;
    if (usableMs <= 0) return "has run out of time";
    // What a task needs may be a guess, which must not keep it from its first try.
    if (!hasStarted || usableMs > neededMs) return undefined;
    return `is ending: it has ${formatDuration(leftMs)} left, too little to start and run a task of ${formatDuration(neededMs)}`;
  }

  /** Only under salloc does this process run while its job is stopped. */
  async function isSuspended(host: Host): Promise<boolean> {
    if (!env.SLURM_JOB_ID || env.SLURMD_NODENAME) return false;
    if (nowMs() - looked.atMs >= TRUST_MS) {
      // Without an answer the last one stands, and the block's own process shows when the job is over.
      const { suspended } = await askRow(host, env.SLURM_JOB_ID).catch(() => looked);
      looked = { atMs: nowMs(), suspended };
    }
    return looked.suspended;
  }

  /** A block may start long after the job did, and ends with it. */
  function shortened(walltimeMs: number | undefined): number | undefined {
    const leftMs = Math.min(walltimeMs ?? Infinity, Math.floor((endsAtMs - nowMs()) / 1000) * 1000);
    return leftMs === Infinity ? undefined : Math.max(leftMs, 1000);
  }

  function render(job: BlockJob): string {
    const unknown = { launch: ["# srun or pbsdsh starts this once on each node.", shellJoin(job.managerCommand)] };
    const lines = enclosing?.script(job) ?? unknown;
    return jobScript({ job, walltimeMs: shortened(job.walltimeMs), workerInit: options.workerInit, ...lines });
  }

  return {
    type: "allocation",
    get layout(): BlockLayout {
      const inside = Boolean(env.SLURM_JOB_ID || env.PBS_JOBID);
      const exclusive = options.exclusive ?? enclosing?.exclusive;
      return {
        nodes: enclosing?.nodes ?? (Number(env.SLURM_JOB_NUM_NODES) || 1),
        hints: {
          ...hintsOf(options, workers, exclusive ? undefined : enclosing?.granted),
          threadsPerCore: options.threadsPerCore ?? enclosing?.threadsPerCore,
        },
        walltimeMs: longestMs ?? options.walltime,
        exclusive,
        oversubscribe: options.oversubscribe,
        maxBlocks: 1,
        lastBlock: true,
        pollIntervalMs: POLL_INTERVAL_MS,
        notices: enclosing === undefined && !inside ? [UNSIZED] : [],
      };
    },
    discover: async (host) => {
      await inspect(host);
      return { notices: enclosing?.notices };
    },
    render,
    ...jobs,
    submit: async (host, job) => {
      try {
        // The scheduler may have been away at first, or have moved the job's end since.
        if (nowMs() - inspectedAtMs >= TRUST_MS || enclosing?.suspended || hasStarted || whyOver(job))
          await inspect(host);
      } catch (error) {
        if (!(error instanceof BlockyardError)) throw error;
        const { code, message } = error;
        if (enclosing === undefined) return { type: code === "SCHEDULER_UNAVAILABLE" ? "busy" : "rejected", message };
        if (code === "INVALID_CONFIG") return refusal(`${enclosing.name} has ended`);
        // Otherwise the end that was last heard has to do.
        enclosing = { ...enclosing, suspended: false };
      }
      if (enclosing?.suspended) return { type: "busy", message: `${enclosing.name} is suspended` };
      const over = whyOver(job);
      if (over) return refusal(`${enclosing?.name} ${over}`);
      await host.writeFile(job.scriptPath, render(job), { mode: 0o700 });
      // The managers keep the deadline, and move it after a suspension. A supervisor would not.
      const submission = await jobs.submit(host, { ...job, walltimeMs: undefined });
      hasStarted ||= submission.type === "accepted";
      return submission;
    },
    status: async (host, jobIds) => {
      const statuses = await jobs.status(host, jobIds);
      const suspended = statuses.some(({ type }) => type === "running") && (await isSuspended(host));
      return statuses.map((status) => (suspended && status.type === "running" ? { type: "suspended" } : status));
    },
  };
}

function refusal(why: string): Submission {
  return { type: "rejected", limit: true, message: `${why}. Run this again in a new job to carry on` };
}

/** The user's hints, held to the grant. Cores need no hint, since each manager is told its own node's. */
function hintsOf(options: AllocationOptions, workers: Workers, granted: EnclosingJob["granted"]): BlockLayout["hints"] {
  return {
    cores: options.coresPerNode && heldTo(granted?.cores, options.coresPerNode, options),
    memoryMb: heldTo(granted?.memoryMb, options.memPerNode, options),
    gpus: heldTo(granted?.gpus, options.gpusPerNode ?? impliedGpus(workers), options),
  };
}
