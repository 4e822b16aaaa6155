import type { Host } from "@blockyard/core/hosts/host";
import { couldNotAsk, notRunning } from "@blockyard/core/providers/batch/answers";
import { ifInstalled } from "@blockyard/core/providers/batch/missing";
import { answered, runSlurm } from "./commands.js";
import { countGresGpus, parseWalltimeMs } from "./units.js";

/** What a running job was given. */
export interface Grant {
  readonly nodes: number;
  readonly exclusive: boolean;
  /** Absent if the job has no wall time. */
  readonly remainingMs?: number;
  /** Absent unless every node is known to have the same number. */
  readonly gpusPerNode?: number;
}

export async function askGrant(host: Host, jobId: string): Promise<Grant> {
  const result = await runSlurm(host, ["squeue", "--noheader", `--jobs=${jobId}`, "--format=%A|%T|%D|%L|%h"]);
  if (!answered(result) && !result.stderr.includes("Invalid job id")) throw couldNotAsk("squeue", result);
  // One element of an array has the id of the whole array, so its siblings may be listed too.
  const rows = result.stdout.split("\n").map((line) => line.trim().split("|"));
  const [, state, nodes, left = "", sharing] = rows.find(([id]) => id === jobId) ?? [];
  if (state !== "RUNNING") throw notRunning("SLURM_JOB_ID", jobId);

  // Time that has run out reads 0:00 or INVALID.
  const remainingMs = /^(0:00|INVALID)$/.test(left) ? 0 : parseWalltimeMs(left);
  const details = await ifInstalled(runSlurm(host, ["scontrol", "--details", "show", "job", jobId]));
  return {
    nodes: Number(nodes),
    exclusive: sharing === "NO",
    remainingMs: Number.isFinite(remainingMs) ? remainingMs : undefined,
    gpusPerNode: gpusPerNodeIn(details?.stdout ?? "", jobId),
  };
}

function gpusPerNodeIn(details: string, jobId: string): number | undefined {
  const job = details.split(/^(?=JobId=)/m).find((each) => each.startsWith(`JobId=${jobId} `)) ?? "";
  const counts = [...job.matchAll(/ CPU_IDs=.* GRES=(\S*)/g)].map(([, gres = ""]) => countGresGpus(gres) ?? 0);
  return new Set(counts).size === 1 ? counts[0] : undefined;
}
