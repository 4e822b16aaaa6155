import { BlockyardError, formatDuration, invalidConfig, shellJoin } from "@blockyard/core";
import { walltimeGraceMs } from "@blockyard/core/protocol";
import {
  type BlockJob,
  type BlockLayout,
  batchFields,
  type EnclosingJob,
  type Host,
  heldTo,
  jobScript,
  type Provider,
  providerFields,
  type Scheduler,
  type Submission,
} from "@blockyard/core/providers";
import { type Environment, impliedGpus, type Workers } from "@blockyard/core/resources";
import { nowMs } from "@blockyard/hosts/system";
import * as z from "zod";
import { processJobs } from "../local/jobs.js";

const fields = z.strictObject({
  type: z.literal("allocation"),
  ...providerFields,
  launcher: batchFields.launcher,
  exclusive: z.boolean().optional().describe("Whether the job has whole nodes. By default the scheduler is asked"),
});

export function allocationSchema(schedulers: readonly Scheduler[]): typeof fields {
  const types = schedulers.map(({ type }) => type);
  return fields
    .refine(({ nodesPerBlock }) => nodesPerBlock === undefined, {
      path: ["nodesPerBlock"],
      message:
        "an allocation is one block of all the job's nodes. Remove this, and ask for the nodes in the job script",
    })
    .refine(({ ssh }) => ssh === undefined, {
      path: ["ssh"],
      message: `an allocation is the job that this process is inside. Remove this, or use type ${anyOf(types)}`,
    });
}

export type AllocationOptions = z.output<typeof fields>;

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
  schedulers: readonly Scheduler[],
  env: Environment = process.env,
): Provider {
  const supported = schedulers.flatMap(({ allocation }) => allocation ?? []);
  const inside = supported.find(({ variable }) => env[variable]);
  const jobs = processJobs();
  let enclosing: EnclosingJob | undefined;
  let endsAtMs = Infinity;
  /** The time that was left at first. It must not shrink, or a task cut short would seem too long for any block. */
  let longestMs: number | undefined;
  let inspectedAtMs = -Infinity;
  let hasStarted = false;
  let looked = { atMs: -Infinity, suspended: false };

  async function inspect(host: Host): Promise<void> {
    if (!inside) throw invalidConfig(outsideAnyJob(schedulers));
    const { launcher, threadsPerCore } = options;
    enclosing = await inside.inspect(host, env, { launcher, threadsPerCore, isFirst: enclosing === undefined });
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

  async function isSuspended(host: Host): Promise<boolean> {
    if (!inside?.isSuspended) return false;
    if (nowMs() - looked.atMs >= TRUST_MS) {
      // Without an answer the last one stands, and the block's own process shows when the job is over.
      const suspended = await inside.isSuspended(host, env).catch(() => looked.suspended);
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
    const launchers = anyOf(supported.map(({ commands }) => commands.launcher));
    const unknown = { launch: [`# ${launchers} starts this once on each node.`, shellJoin(job.managerCommand)] };
    const lines = enclosing?.script(job) ?? unknown;
    return jobScript({ job, walltimeMs: shortened(job.walltimeMs), workerInit: options.workerInit, ...lines });
  }

  return {
    type: "allocation",
    get layout(): BlockLayout {
      const exclusive = options.exclusive ?? enclosing?.exclusive;
      return {
        nodes: enclosing?.nodes ?? inside?.nodeCount?.(env) ?? 1,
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
        notices: inside ? [] : [UNSIZED],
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

function outsideAnyJob(schedulers: readonly Scheduler[]): string {
  const supported = schedulers.flatMap(({ allocation }) => allocation ?? []);
  const variables = supported.map(({ variable }) => variable).join(" nor ");
  const ways = anyOf(["a batch script", ...supported.map(({ commands }) => commands.interactive)]);
  const types = anyOf([...schedulers.map(({ type }) => type), "local"]);
  return (
    `type: allocation uses the nodes of the job that it is started in, and neither ${variables} is set. ` +
    `Run this from ${ways}, or use type: ${types}`
  );
}

/** `a, b or c`. */
function anyOf(words: readonly string[]): string {
  return words.join(", ").replace(/, ([^,]*)$/, " or $1");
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
