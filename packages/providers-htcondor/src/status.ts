// Asks about jobs, and says what their states mean.
import {
  couldNotAsk,
  couldNotRead,
  type Host,
  ifInstalled,
  type JobEnd,
  type JobStatus,
  statusesByPlace,
  statusesOrUnknown,
} from "@blockyard/core/providers";
import * as z from "zod";
import { flagsFor } from "./schedd.js";

const STATE = { idle: 1, running: 2, removed: 3, completed: 4, held: 5, sendingOutput: 6, suspended: 7 };
const HOLD = { program: 6, output: 7, folder: 14, memory: 34, walltime: 47 };
const END_OF_HOLD: Readonly<Record<number, JobEnd>> = { [HOLD.memory]: "out-of-memory", [HOLD.walltime]: "walltime" };
const UNSHARED = "Blockyard needs a file system that the pool's machines share, so work in a folder that they see";
/** History is read from its end, and a job that has just ended is near there. */
const HISTORY_LIMIT = 20_000;
const HISTORY_MS = 10_000;
const NO_HISTORY =
  "condor_history does not work here, so jobs are followed with condor_q alone, which does not say how one ended";

// An attribute that a job lacks is left out, or null.
const text = z.string().optional().catch(undefined);
const integer = z.number().optional().catch(undefined);
const adSchema = z.object({
  ClusterId: z.number(),
  ProcId: z.number(),
  JobStatus: z.number(),
  NumJobStarts: integer,
  ExitCode: integer,
  ExitSignal: integer,
  HoldReason: text,
  HoldReasonCode: integer,
  LastHoldReason: text,
  LastHoldReasonCode: integer,
  LastRejMatchReason: text,
  LastRemoteHost: text,
  RemoveReason: text,
});
const AS_JSON = ["-json", "-attributes", Object.keys(adSchema.shape).join(",")];

type JobAd = z.output<typeof adSchema>;

export const idOf = (ad: JobAd): string => `${ad.ClusterId}.${ad.ProcId}`;
export const isOver = ({ JobStatus }: JobAd): boolean => JobStatus === STATE.removed || JobStatus === STATE.completed;

/** The list in an answer, whatever a site's wrapper has put round it. */
function parseAds(stdout: string): JobAd[] | undefined {
  try {
    return z.array(adSchema).safeParse(JSON.parse(/^\[\s*(\{.*\}\s*)?\]\s*$/ms.exec(stdout)?.[0] ?? "")).data;
  } catch {
    return undefined;
  }
}

/** Rejects if it could not ask. */
export async function askQueue(host: Host, selection: readonly string[]): Promise<JobAd[]> {
  const result = await host.run(["condor_q", ...AS_JSON, ...selection]);
  if (result.exitCode !== 0) throw couldNotAsk("condor_q", result);
  const ads = parseAds(result.stdout);
  if (ads) return ads;
  // Where no job matches there is no list, and a wrapper that has lost the exit code gives none either.
  const totals = await host.run(["condor_q", "-totals", ...selection]);
  if (totals.exitCode === 0 && /(\d+) jobs;/.exec(totals.stdout)?.[1] === "0") return [];
  throw couldNotRead("condor_q", `${result.stderr}${result.stdout}`);
}

export async function historyNotices(host: Host): Promise<string[]> {
  const argv = ["condor_history", "-limit", "1", "-af", "ClusterId"];
  const result = await ifInstalled(host.run(argv, { timeoutMs: HISTORY_MS }));
  return result?.exitCode === 0 ? [] : [NO_HISTORY];
}

/** It only adds how jobs ended, so any failure is as good as no record. */
async function askHistory(host: Host, flags: readonly string[], jobIds: readonly string[]): Promise<JobAd[]> {
  if (jobIds.length === 0) return [];
  const limits = ["-match", String(jobIds.length), "-scanlimit", String(HISTORY_LIMIT)];
  const argv = ["condor_history", ...flags, ...AS_JSON, ...limits, ...jobIds];
  return parseAds((await ifInstalled(host.run(argv, { timeoutMs: HISTORY_MS })))?.stdout ?? "") ?? [];
}

export function askStatus(host: Host, jobIds: readonly string[]): Promise<JobStatus[]> {
  return statusesByPlace(jobIds, (schedd, ids) => statusesOrUnknown(ids, askAt(host, schedd, ids)));
}

async function askAt(host: Host, schedd: string, jobIds: readonly string[]): Promise<JobStatus[]> {
  const flags = await flagsFor(host, schedd);
  const byId = (ads: readonly JobAd[]): Map<string, JobAd> => new Map(ads.map((ad) => [idOf(ad), ad]));
  const live = byId(await askQueue(host, [...flags, ...jobIds]));
  const unlisted = jobIds.filter((id) => !live.has(id));
  const past = byId(await askHistory(host, flags, unlisted));
  return jobIds.map((id) => {
    const ad = live.get(id);
    return ad ? statusOf(ad) : endOf(past.get(id));
  });
}

function statusOf(ad: JobAd): JobStatus {
  switch (ad.JobStatus) {
    case STATE.idle:
      // It was evicted, and its description keeps it from starting again.
      if (ad.NumJobStarts) return { type: "ending" };
      return {
        type: "queued",
        reason: ad.LastRejMatchReason && `${ad.LastRejMatchReason.trim()}; see condor_q -better-analyze ${idOf(ad)}`,
      };
    case STATE.running:
      return { type: "running" };
    case STATE.suspended:
      return { type: "suspended" };
    case STATE.held:
      if (ad.HoldReasonCode === HOLD.walltime) return { type: "ending" };
      return { type: "queued", never: true, reason: describeHold(ad.HoldReason, ad.HoldReasonCode) };
    case STATE.completed:
      // A site may keep finished jobs in the queue.
      return endOf(ad);
    case STATE.removed:
    case STATE.sendingOutput:
      return { type: "ending" };
    default:
      return { type: "unknown", message: `condor_q gave the job state ${ad.JobStatus}, which Blockyard does not know` };
  }
}

function describeHold(reason = "it gives no reason", code = 0): string {
  const unseen = [HOLD.program, HOLD.output, HOLD.folder].includes(code) && /No such file|errno 2\b/.test(reason);
  return `HTCondor held it: ${reason.replace(/\.$/, "")}${unseen ? `. ${UNSHARED}` : ""}`;
}

function endOf(ad: JobAd | undefined): JobStatus {
  if (ad === undefined) return { type: "gone" };
  if (ad.JobStatus === STATE.completed) {
    const exitCode = ad.ExitCode ?? (ad.ExitSignal && 128 + ad.ExitSignal);
    if (exitCode === 0) return { type: "gone", end: "completed", exitCode };
    return { type: "gone", end: "failed", exitCode, host: ad.LastRemoteHost?.replace(/.*@/, "") };
  }
  const code = ad.HoldReasonCode ?? ad.LastHoldReasonCode;
  if (code !== undefined) {
    const reason = describeHold(ad.HoldReason ?? ad.LastHoldReason, code);
    return { type: "gone", end: END_OF_HOLD[code] ?? "cancelled", reason };
  }
  const evicted = /job attribute PeriodicRemove/.test(ad.RemoveReason ?? "");
  if (evicted) return { type: "gone", end: "preempted" };
  // A site's own limit says which it was.
  return {
    type: "gone",
    end: "cancelled",
    reason: /^via condor_rm/.test(ad.RemoveReason ?? "") ? undefined : ad.RemoveReason,
  };
}
