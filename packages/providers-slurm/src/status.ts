import type { CommandResult, Host } from "@blockyard/core/hosts/host";
import { complaintOf } from "@blockyard/core/providers/batch/answers";
import type { JobStatus } from "@blockyard/core/providers/provider";
import { answered, clusterFlag, type JobGroup, runSlurm } from "./commands.js";
import { exitCodeOf, type JobRow, statusOf } from "./states.js";

// With --me the controller sends one user's jobs, not the whole queue. The reason is free text, so it comes last.
const SQUEUE = [
  "squeue",
  "--noheader",
  "--me",
  "--all",
  "--states=all",
  "--Format=JobID:|,State:|,exit_code:|,Reason:",
];
const ROW = /^\s*(\d+)\s*\|\s*([A-Z_]+)\s*\|\s*(\d*)\s*\|(.*)$/gm;
const NO_SUCH_JOB = /Invalid job id specified/;

/** The status of each job, by its number. Slurm forgets a job some minutes after its end; then there is no `end`. */
export async function askQueue(
  host: Host,
  group: JobGroup,
  severalPartitions: boolean,
): Promise<Map<string, JobStatus>> {
  const argv = [...SQUEUE, ...clusterFlag(group.cluster)];
  let result = await runSlurm(host, [...argv, `--jobs=${group.numbers.join(",")}`]);
  // This error does not say which job it means. A list of all the user's jobs does.
  if (NO_SUCH_JOB.test(result.stderr) && group.numbers.length > 1) result = await runSlurm(host, argv);
  return readQueue(result, group.numbers, severalPartitions);
}

export function readQueue(
  result: CommandResult,
  numbers: readonly string[],
  severalPartitions: boolean,
): Map<string, JobStatus> {
  const rows = new Map<string, JobRow>();
  for (const [, number = "", state = "", wait, reason = ""] of result.stdout.matchAll(ROW)) {
    const exitCode = wait ? exitCodeOf((Number(wait) >> 8) & 0xff, Number(wait) & 0x7f) : undefined;
    rows.set(number, { state, reason: reason.trim(), exitCode });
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
