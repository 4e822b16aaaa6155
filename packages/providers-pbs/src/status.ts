import type { CommandResult, Host } from "@blockyard/core/hosts/host";
import { complaintOf } from "@blockyard/core/providers/batch/answers";
import type { JobEnd, JobStatus } from "@blockyard/core/providers/provider";
import { type Attributes, parseRecords } from "./records.js";
import { parseInteger, parseWalltime } from "./units.js";

const SUBSTATE = { provisioning: "71", terminated: "91", finished: "92" };

/** PBS's own reasons for ending a job, which it gives as negative exit codes. */
const END_OF_CODE: Record<number, JobEnd> = {
  [-4]: "node-failure",
  [-14]: "node-failure",
  [-20]: "node-failure",
  [-26]: "out-of-memory",
  [-27]: "out-of-memory",
  [-29]: "walltime",
};

/** `-x` is used only for jobs that PBS says it remembers: with history off, it hides even running jobs and exits 0. */
export async function askStatus(host: Host, jobIds: readonly string[]): Promise<JobStatus[]> {
  if (jobIds.length === 0) return [];
  const answers = readStatus(jobIds, await host.run(["qstat", "-f", "-w", ...jobIds]));
  const finished = jobIds.filter((_, i) => answers[i] === "in-history");
  const history =
    finished.length === 0 ? [] : readStatus(finished, await host.run(["qstat", "-x", "-f", "-w", ...finished]));
  return answers.map((answer) => {
    if (answer !== "in-history") return answer;
    const remembered = history.shift();
    return typeof remembered === "object" && remembered.type === "gone" ? remembered : { type: "gone" };
  });
}

/** The exit code is only that of the last id to fail, so each job is judged by what was said about it. */
export function readStatus(jobIds: readonly string[], result: CommandResult): (JobStatus | "in-history")[] {
  // A command that was cut short may have stopped in the middle of a job.
  const jobs = parseRecords(result.exitCode === undefined ? "" : result.stdout);
  const listed = new Map([...jobs].map(([id, job]) => [sequenceOf(id), job]));
  const named = (pattern: RegExp): Set<string> =>
    new Set([...result.stderr.matchAll(pattern)].map(([, id = ""]) => sequenceOf(id)));
  const forgotten = named(/Unknown Job Id (\S+)/g);
  const finished = named(/(\S+) Job has finished/g);
  return jobIds.map((id) => {
    const job = listed.get(sequenceOf(id));
    if (job !== undefined) return statusOf(job);
    if (finished.has(sequenceOf(id))) return "in-history";
    if (forgotten.has(sequenceOf(id))) return { type: "gone" };
    return { type: "unknown", message: complaintOf("qstat", { ...result, stdout: "" }) };
  });
}

/** The same job is `12`, `12.head` or `12.head.example.org`, depending on who says it. */
function sequenceOf(jobId: string): string {
  return jobId.replace(/\..*/, "");
}

export function statusOf(job: Attributes): JobStatus {
  const state = job.get("job_state");
  const comment = job.get("comment");
  const substate = job.get("substate");
  switch (state) {
    case "Q":
    case "T":
    case "W":
      return { type: "queued", reason: comment, never: comment?.startsWith("Can Never Run") ?? false };
    case "H":
      // PBS gives up on a job that the nodes keep refusing, and only an administrator can release it.
      return {
        type: "queued",
        reason: comment ?? "held",
        never: comment?.includes("too many failed attempts") ?? false,
      };
    case "M":
      // A job that went to another server stays in this state for good.
      if (substate === SUBSTATE.finished) return { type: "gone" };
      return { type: "queued", reason: comment ?? `moved to ${job.get("queue")}`, never: false };
    case "R":
      if (substate !== SUBSTATE.provisioning) return { type: "running" };
      return { type: "queued", reason: "its nodes are being provisioned", never: false };
    case "S":
    case "U":
      return { type: "running" };
    case "E":
      return { type: "ending" };
    case "F":
      return endOf(job);
    default:
      return { type: "unknown", message: `qstat gave the job state "${state ?? ""}", which Blockyard does not know` };
  }
}

function endOf(job: Attributes): JobStatus {
  const code = parseInteger(job.get("Exit_status"));
  const known = code === undefined ? undefined : END_OF_CODE[code];
  if (known !== undefined) return { type: "gone", end: known };
  if (code !== 0 && ranOutOfTime(job)) return { type: "gone", end: "walltime" };
  if (job.get("substate") === SUBSTATE.terminated) return { type: "gone", end: "cancelled" };
  return { type: "gone", end: code === 0 ? "completed" : "failed", exitCode: code };
}

/** Some servers report the end of the wall time only as death by SIGTERM. */
function ranOutOfTime(job: Attributes): boolean {
  const used = parseWalltime(job.get("resources_used.walltime")) ?? 0;
  return used >= (parseWalltime(job.get("Resource_List.walltime")) ?? Infinity);
}
