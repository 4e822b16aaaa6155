import type { CommandResult, Host } from "@blockyard/core/hosts/host";
import { complaintOf } from "@blockyard/core/providers/batch/answers";
import type { JobStatus } from "@blockyard/core/providers/provider";
import { askAccounting } from "./accounting.js";
import { answered, clusterFlag, groupByCluster, type JobGroup, jobIdOf, runSlurm, SQUEUE } from "./commands.js";
import { type SlurmRequest, settingOf } from "./request.js";
import { exitCodeOf, type JobRow, statusOf } from "./states.js";

// The reason is free text, so it comes last.
const FORMAT = "--Format=JobID:|,State:|,exit_code:|,Reason:";
const ROW = /^\s*(\d+)\s*\|\s*([A-Z_]+)\s*\|([^|\n]*)\|(.*)$/gm;
const NO_SUCH_JOB = /Invalid job id specified/;

export async function askStatus(host: Host, request: SlurmRequest, jobIds: readonly string[]): Promise<JobStatus[]> {
  const severalPartitions = settingOf(request, "partition")?.includes(",") ?? false;
  const byId = new Map<string, JobStatus>();
  for (const group of groupByCluster(jobIds)) {
    const queue = await askQueue(host, group, severalPartitions);
    const forgotten = [...queue]
      .filter(([, status]) => status.type === "gone" && !status.end)
      .map(([number]) => number);
    const worthAsking = forgotten.length > 0 && request.learned.accounting !== false;
    const ends = worthAsking ? await askAccounting(host, { ...group, numbers: forgotten }) : [];
    for (const [number, status] of [...queue, ...ends]) byId.set(jobIdOf(number, group.cluster), status);
  }
  return jobIds.map((jobId) => byId.get(jobId) as JobStatus);
}

/** The status of each job, by its number. Slurm forgets a job some minutes after its end; then there is no `end`. */
async function askQueue(host: Host, group: JobGroup, severalPartitions: boolean): Promise<Map<string, JobStatus>> {
  const argv = [...SQUEUE, FORMAT, ...clusterFlag(group.cluster)];
  let result = await runSlurm(host, [...argv, `--jobs=${group.numbers.join(",")}`]);
  // This error does not say which job it means. A list of all the user's jobs does.
  if (NO_SUCH_JOB.test(result.stderr) && group.numbers.length > 1) result = await runSlurm(host, argv);
  return readStatus(result, group.numbers, severalPartitions);
}

export function readStatus(
  result: CommandResult,
  numbers: readonly string[],
  severalPartitions: boolean,
): Map<string, JobStatus> {
  const rows = new Map<string, JobRow>();
  for (const [, number = "", state = "", exit = "", reason = ""] of result.stdout.matchAll(ROW)) {
    rows.set(number, { state, reason: reason.trim(), exitCode: readExitCode(exit.trim()) });
  }
  const complete = answered(result) || (numbers.length === 1 && NO_SUCH_JOB.test(result.stderr));
  const mentioned = new Set(result.stdout.match(/^\s*\d+/gm)?.map((number) => number.trim()));

  const statusFor = (number: string): JobStatus => {
    const row = rows.get(number);
    if (row) return statusOf(row, severalPartitions);
    if (!complete) return { type: "unknown", message: complaintOf("squeue", { ...result, stdout: "" }) };
    if (!mentioned.has(number)) return { type: "gone" };
    return { type: "unknown", message: `squeue's answer could not be read: ${result.stdout.trim().slice(0, 200)}` };
  };
  return new Map(numbers.map((number) => [number, statusFor(number)]));
}

/** `code:signal` since Slurm 23.02. Before, a raw wait status: the code in the high byte, and the signal in the low. */
function readExitCode(text: string): number | undefined {
  const [, first, signal] = /^(\d+)(?::(\d+))?$/.exec(text) ?? [];
  if (first === undefined) return undefined;
  if (signal !== undefined) return exitCodeOf(Number(first), Number(signal));
  return exitCodeOf((Number(first) >> 8) & 0xff, Number(first) & 0x7f);
}
