import { BlockyardError } from "@blockyard/core/errors";
import type { Host } from "@blockyard/core/hosts/host";
import { couldNotAsk } from "@blockyard/core/providers/batch/answers";
import { userLaunchLine } from "@blockyard/core/providers/batch/script";
import { answered, runSlurm } from "@blockyard/providers-slurm/commands";
import { managerStep } from "@blockyard/providers-slurm/launch";
import { countGresGpus, parseTimeMs } from "@blockyard/providers-slurm/units";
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
  const gpus = await gpusOnEachNode(host, jobId);
  return {
    name: `Slurm job ${jobId}`,
    nodes,
    exclusive: sharing === "NO",
    remainingMs: Number.isFinite(remainingMs) ? remainingMs : undefined,
    script: ({ managerCommand }) => ({
      setup: [`unset ${STEP_VARIABLES}`],
      launch: launcher ? [userLaunchLine(launcher, nodes, managerCommand)] : wholeStep(nodes, gpus, managerCommand),
    }),
  };
}

/** Left to itself, a step gets one task's GPUs of those asked per task, and none of those that came with a whole node. */
function wholeStep(nodes: number, gpus: number, command: readonly string[]): string[] {
  if (gpus === 0) return managerStep(nodes, command);
  return ["unset ${!SLURM_GPUS*}", ...managerStep(nodes, command, [`--gres=gpu:${gpus}`])];
}

/** 0 where the nodes differ, since a step can only ask for the same on each, or where scontrol does not answer. */
async function gpusOnEachNode(host: Host, jobId: string): Promise<number> {
  const { stdout } = await runSlurm(host, ["scontrol", "--details", "show", "job", jobId]);
  const own = stdout.split(/^(?=JobId=)/m).find((job) => job.startsWith(`JobId=${jobId} `)) ?? "";
  const counts = [...own.matchAll(/ CPU_IDs=.* GRES=(\S*)/g)].map(([, gres = ""]) => countGresGpus(gres) ?? 0);
  return new Set(counts).size === 1 ? (counts[0] as number) : 0;
}
