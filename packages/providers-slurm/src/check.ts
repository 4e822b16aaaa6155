import { formatDuration } from "@blockyard/core";
import { type BlockJob, type CheckResult, complaintOf, type Host } from "@blockyard/core/providers";
import { sbatch } from "./jobs.js";
import { askNodes, longestTimeMs } from "./nodes.js";
import { type SlurmRequest, settingOf } from "./request.js";

export async function checkRequest(host: Host, request: SlurmRequest, job: BlockJob): Promise<CheckResult> {
  const result = await sbatch(host, request, job, "--test-only");
  const message = complaintOf("sbatch", result);
  if (result.exitCode !== 0) return { ok: false, message };

  // --test-only passes a wall time that the partition will never run.
  const limitMs = longestTimeMs(await askNodes(host, request));
  const walltimeMs = job.walltimeMs ?? request.layout.walltimeMs ?? 0;
  if (walltimeMs <= limitMs) return { ok: true, message };
  const over = `walltime is ${formatDuration(walltimeMs)}, and the partition allows ${formatDuration(limitMs)}`;
  if (settingOf(request, "qos")) return { ok: true, message: `${message}\n${over}, unless the QOS lifts that` };
  return { ok: false, message: `${over}, so the job would never start (PartitionTimeLimit). Shorten it` };
}
