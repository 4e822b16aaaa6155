import { BlockyardError } from "@blockyard/core/errors";
import type { Host } from "@blockyard/core/hosts/host";
import { couldNotAsk } from "@blockyard/core/providers/batch/answers";
import { userLaunchLine } from "@blockyard/core/providers/batch/script";
import { answered, runSlurm } from "@blockyard/providers-slurm/commands";
import { managerStep } from "@blockyard/providers-slurm/launch";
import { parseTimeMs } from "@blockyard/providers-slurm/units";
import type { EnclosingJob } from "./job.js";

// Under `srun --pty bash`, these describe that one step, and srun would read them as options for the managers' step.
const STEP_VARIABLES = [
  "${!SLURM_STEP*} ${!SLURM_CPU_BIND*} ${!SLURM_NTASKS*} ${!SLURM_PTY_*} ${!SLURM_PMI*} ${!PMI_*}",
  "SLURM_NPROCS SLURM_NNODES SLURM_JOB_NUM_NODES SLURM_TASKS_PER_NODE SLURM_DISTRIBUTION",
].join(" ");

export async function slurmJob(host: Host, jobId: string, launcher: string | undefined): Promise<EnclosingJob> {
  const result = await runSlurm(host, ["squeue", "--noheader", `--jobs=${jobId}`, "--format=%A|%T|%D|%L|%h"]);
  if (!answered(result) && !result.stderr.includes("Invalid job id")) throw couldNotAsk("squeue", result);
  // One element of an array has the id of the whole array, so its siblings may be listed too.
  const rows = result.stdout.split("\n").map((line) => line.trim().split("|"));
  const [, state, count, left = "", sharing] = rows.find(([id]) => id === jobId) ?? [];
  if (state !== "RUNNING") {
    const message = `SLURM_JOB_ID names job ${jobId}, which is not running. Start a new job, and run this inside it`;
    throw new BlockyardError("INVALID_CONFIG", message, { jobId });
  }
  const nodes = Number(count);
  // Time that has run out reads 0:00 or INVALID.
  const remainingMs = /^(0:00|INVALID)$/.test(left) ? 0 : parseTimeMs(left);
  return {
    name: `Slurm job ${jobId}`,
    nodes,
    exclusive: sharing === "NO",
    remainingMs: Number.isFinite(remainingMs) ? remainingMs : undefined,
    script: ({ managerCommand }) => ({
      setup: [`unset ${STEP_VARIABLES}`],
      launch: launcher ? [userLaunchLine(launcher, nodes, managerCommand)] : managerStep(nodes, managerCommand),
    }),
  };
}
