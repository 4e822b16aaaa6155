import { type CommandResult, complaintOf, type Host, type JobStatus } from "@blockyard/core/providers";
import { askAccounting } from "./accounting.js";
import {
  answered,
  askSlurm,
  clusterFlag,
  errorLines,
  groupByCluster,
  type JobGroup,
  jobIdOf,
  runSlurm,
  SQUEUE,
  strayLines,
  unreadableAnswer,
} from "./commands.js";
import { type SlurmRequest, settingOf } from "./request.js";
import { exitCodeOf, type JobRow, statusOf } from "./states.js";

// The reason is free text, so it comes last.
const FORMAT = "--Format=JobID:|,State:|,exit_code:|,Reason:";
const ROW = /^\s*(\d+)\s*\|\s*([A-Z_]+)\s*(?:\|([^|]*)(?:\|(.*))?)?$/s;
const HOST_ROW = /^(\d+)\|([\w.-]+)$/gm;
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
    const failures = await askFailedHosts(host, group, queue);
    for (const [number, status] of [...queue, ...ends, ...failures]) byId.set(jobIdOf(number, group.cluster), status);
  }
  const statuses = jobIds.map((jobId) => byId.get(jobId) as JobStatus);
  return settingOf(request, "qos")?.includes(",") ? statuses.map(withAnotherQos) : statuses;
}

/** The jobs that failed, each with the node that ran its script. A node that Slurm does not name is left out. */
async function askFailedHosts(
  host: Host,
  { cluster }: JobGroup,
  queue: ReadonlyMap<string, JobStatus>,
): Promise<[string, JobStatus][]> {
  const numbers = [...queue].flatMap(([number, status]) =>
    status.type === "gone" && status.end === "failed" ? number : [],
  );
  if (numbers.length === 0) return [];
  const { stdout } = await runSlurm(host, [
    ...SQUEUE,
    "--format=%i|%B",
    ...clusterFlag(cluster),
    `--jobs=${numbers.join(",")}`,
  ]);
  return [...stdout.matchAll(HOST_ROW)].flatMap(([, number = "", node]): [string, JobStatus][] => {
    const status = queue.get(number);
    return status?.type === "gone" ? [[number, { ...status, host: node }]] : [];
  });
}

/** Since Slurm 24.11 a job may name several QOS. It shows the limit of one, and may yet start under another. */
function withAnotherQos(status: JobStatus): JobStatus {
  return status.type === "queued" && status.reason?.includes("QOS")
    ? { type: "queued", reason: status.reason }
    : status;
}

/** The status of each job, by its number. Slurm forgets a job some minutes after its end; then there is no `end`. */
async function askQueue(host: Host, group: JobGroup, severalPartitions: boolean): Promise<Map<string, JobStatus>> {
  const argv = [...SQUEUE, FORMAT, ...clusterFlag(group.cluster)];
  const ask = (numbers: readonly string[]): Promise<CommandResult> =>
    askSlurm(host, [...argv, `--jobs=${numbers.join(",")}`]);
  let result = await ask(group.numbers);
  if (group.numbers.length === 1) return readStatus(result, group.numbers, severalPartitions);
  // This error does not say which job it means. A list of all the user's jobs does.
  if (NO_SUCH_JOB.test(result.stderr)) result = await askSlurm(host, argv);
  const statuses = readStatus(result, group.numbers, severalPartitions);
  if (result.exitCode !== 0) return statuses;

  // Absence from a doubtful list proves nothing. Asked about one job alone, Slurm says outright that it has none.
  for (const number of group.numbers) {
    if (statuses.get(number)?.type !== "unknown" || mentions(result.stdout, number)) continue;
    if (!NO_SUCH_JOB.test((await ask([number])).stderr)) break;
    statuses.set(number, { type: "gone" });
  }
  return statuses;
}

export function readStatus(
  result: CommandResult,
  numbers: readonly string[],
  severalPartitions: boolean,
): Map<string, JobStatus> {
  const rows = new Map<string, JobRow>();
  const unread: string[] = [];
  for (const line of result.stdout.split("\n")) {
    const [, number, state = "", exit = "", reason = ""] = ROW.exec(line) ?? [];
    if (number !== undefined) rows.set(number, { state, reason: reason.trim(), exitCode: readExitCode(exit.trim()) });
    else unread.push(line);
  }
  const rest = unread.join("\n");
  // Beside rows that can be read, other words are a wrapper's. With no row, they may be the whole answer.
  const readable =
    errorLines(rest).length === 0 && (rows.size > 0 || (strayLines(rest).length === 0 && !rest.includes("|")));

  const statusFor = (number: string): JobStatus => {
    const row = rows.get(number);
    if (row) return statusOf(row, severalPartitions);
    if (numbers.length === 1 && NO_SUCH_JOB.test(result.stderr)) return { type: "gone" };
    if (!answered(result)) return { type: "unknown", message: complaintOf("squeue", { ...result, stdout: rest }) };
    const own = unread.find((line) => mentions(line, number));
    if (readable && own === undefined) return { type: "gone" };
    return { type: "unknown", message: unreadableAnswer("squeue", own ?? rest) };
  };
  return new Map(numbers.map((number) => [number, statusFor(number)]));
}

function mentions(text: string, number: string): boolean {
  return [...text.matchAll(/^\W*(\d+)/gm)].some(([, first]) => first === number);
}

/** `code:signal` since Slurm 23.02. Before, a raw wait status: the code in the high byte, and the signal in the low. */
function readExitCode(text: string): number | undefined {
  const [, first, signal] = /^(\d+)(?::(\d+))?$/.exec(text) ?? [];
  if (first === undefined) return undefined;
  if (signal !== undefined) return exitCodeOf(Number(first), Number(signal));
  return exitCodeOf((Number(first) >> 8) & 0xff, Number(first) & 0x7f);
}
