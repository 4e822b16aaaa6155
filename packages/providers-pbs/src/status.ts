import { type CommandResult, complaintOf, type Host, type JobStatus } from "@blockyard/core/providers";
import { parseRecords } from "./records.js";
import { statusOf } from "./states.js";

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
  // Other jobs' records say nothing about this one, but an answer in another form has to be seen.
  const text = /^Job Id: /m.test(result.stdout) ? "" : result.stdout.trim().slice(0, 200);
  const unread = text && `qstat's answer could not be read: ${text}`;
  return jobIds.map((id) => {
    const job = listed.get(sequenceOf(id));
    if (job !== undefined) return statusOf(job);
    if (finished.has(sequenceOf(id))) return "in-history";
    if (forgotten.has(sequenceOf(id))) return { type: "gone" };
    return { type: "unknown", message: complaintOf("qstat", { ...result, stdout: unread }) };
  });
}

/** The same job is `12`, `12.head` or `12.head.example.org`, depending on who says it. */
function sequenceOf(jobId: string): string {
  return jobId.replace(/\..*/, "");
}
