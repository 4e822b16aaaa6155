import { type CommandResult, type Host, ifInstalled, type JobStatus } from "@blockyard/core/providers";
import { clusterFlag, type JobGroup, runSlurm } from "./commands.js";
import { exitCodeOf, statusOf } from "./states.js";

const SACCT = ["sacct", "--noheader", "--parsable2", "--allocations", "--format=JobIDRaw,State,ExitCode"];
// The state may read `CANCELLED by 1000`, and the exit code may be empty.
// Before 25.11, sacct takes 128 off a code of 128 or more, and no other field gives it back.
const ROW = /^(\d+)\|([A-Z_]+)[^|\n]*\|(?:(\d+):(\d+))?/gm;
// Accounting only adds detail, so a slow database must hold nothing up.
const TIMEOUT_MS = 3000;

export async function hasAccounting(host: Host): Promise<boolean> {
  const result = await sacct(host, ["--starttime=now"]);
  return result !== undefined && !/accounting storage is disabled/i.test(result.stderr);
}

/** How jobs that `squeue` has forgotten ended, by their numbers, as far as accounting knows. */
export async function askAccounting(host: Host, { cluster, numbers }: JobGroup): Promise<Map<string, JobStatus>> {
  const result = await sacct(host, [...clusterFlag(cluster), `--jobs=${numbers.join(",")}`]);
  const ends = new Map<string, JobStatus>();
  for (const [, number = "", state = "", code, signal] of result?.stdout.matchAll(ROW) ?? []) {
    const exitCode = code === undefined ? undefined : exitCodeOf(Number(code), Number(signal));
    const status = statusOf({ state, exitCode }, false);
    // The database lags behind the controller, and can show a job as running for ever.
    if (status.type === "gone" && numbers.includes(number)) ends.set(number, status);
  }
  return ends;
}

function sacct(host: Host, args: readonly string[]): Promise<CommandResult | undefined> {
  return ifInstalled(runSlurm(host, [...SACCT, ...args], { timeoutMs: TIMEOUT_MS }));
}
