import { posix } from "node:path";
import { BlockyardError, messageOf } from "@blockyard/core";
import type { BlockJob, Host, JobStatus, Provider, Submission } from "@blockyard/core/providers";
import {
  formatJobId,
  type ProcessJob,
  type ProcessSnapshot,
  parseJobId,
  shellsOf,
  supervisorLabel,
  takeSnapshot,
} from "./processes.js";
import { parseEnd, SUPERVISOR } from "./supervisor.js";

/** A job reports its own end in a file. Listing processes costs far more, and only finds one that was killed outright. */
const TRUST_RUNNING_MS = 10_000;
/** Twice what NFS may take to show another machine's write. */
const SILENCE_SECONDS = 120;

/** Prints the machine's name, and on stderr each tool that a supervisor needs and lacks. */
const SURVEY = "for tool in bash ps awk; do command -v $tool >/dev/null || echo $tool >&2; done; uname -n";

export type ProcessJobs = Pick<Provider, "submit" | "status" | "find" | "cancel">;

/** Runs each job's script as a supervised process on the host itself. */
export function processJobs(): ProcessJobs {
  const seenAtMs = new Map<string, number>();
  /** The tags of jobs seen running on other machines, where `ps` cannot find them. */
  const tagsElsewhere = new Map<string, string>();

  async function submit(host: Host, job: BlockJob): Promise<Submission> {
    const folder = posix.dirname(job.scriptPath);
    const supervisor = posix.join(folder, "supervisor.sh");
    const seconds = String(Math.ceil((job.walltimeMs ?? 0) / 1000));
    const argv = ["bash", supervisor, seconds, job.scriptPath, ...supervisorLabel(job.tag, folder)];
    const [tools] = await Promise.all([host.run(["sh", "-c", SURVEY]), host.writeFile(supervisor, SUPERVISOR)]);
    if (tools.exitCode !== 0) return { type: "busy", message: `The host did not answer: ${tools.stderr.trim()}` };
    const machine = tools.stdout.trim();
    const missing = tools.stderr.split("\n").filter((line) => /^(bash|ps|awk)$/.test(line));
    if (missing.length > 0) {
      const message = `${machine} has no ${missing.join(" and no ")}. Install bash, procps and awk there`;
      return { type: "rejected", message };
    }
    const pid = await host.start(argv, { cwd: job.workDir, logPath: job.logPath });
    const jobId = formatJobId({ pid, machine, folder });
    seenAtMs.set(jobId, performance.now());
    return { type: "accepted", jobId };
  }

  async function statusOf(host: Host, id: string, look: () => Promise<ProcessSnapshot>): Promise<JobStatus> {
    const job = parseJobId(id);
    if (job === undefined) return { type: "gone" };
    const ended = await readEnd(host, job);
    if (ended !== undefined) return ended;
    if (performance.now() - (seenAtMs.get(id) ?? -Infinity) < TRUST_RUNNING_MS) return { type: "running" };

    const snapshot = await look();
    const shells = shellsOf(job, snapshot);
    const supervisor = shells.find(({ pid }) => pid === job.pid);
    if (supervisor?.isStopped) return { type: "suspended" };
    if (supervisor) {
      seenAtMs.set(id, performance.now());
      return { type: "running" };
    }
    if (shells.length > 0) return { type: "ending" };
    if (job.machine !== snapshot.machine) {
      const beat = await readRecord(host, job, "alive");
      const [seconds, tag] = beat?.trim().split(" ") ?? [];
      if (tag !== undefined) tagsElsewhere.set(id, tag);
      // An empty file is one that is being written.
      if (beat === "" || snapshot.atSeconds - Number(seconds) < SILENCE_SECONDS) return { type: "running" };
    }
    // It may have ended since the first look.
    return (await readEnd(host, job)) ?? { type: "gone" };
  }

  function status(host: Host, jobIds: readonly string[]): Promise<JobStatus[]> {
    let snapshot: Promise<ProcessSnapshot> | undefined;
    const look = (): Promise<ProcessSnapshot> => {
      snapshot ??= takeSnapshot(host);
      return snapshot;
    };
    return Promise.all(
      jobIds.map(async (id): Promise<JobStatus> => {
        try {
          const answer = await statusOf(host, id, look);
          if (answer.type === "gone") for (const known of [seenAtMs, tagsElsewhere]) known.delete(id);
          return answer;
        } catch (error) {
          return { type: "unknown", message: messageOf(error) };
        }
      }),
    );
  }

  async function find(host: Host, tag: string): Promise<string[]> {
    const { machine, supervisors } = await takeSnapshot(host);
    const tagged = supervisors.filter((supervisor) => supervisor.tag === tag);
    const here = tagged.map(({ group, folder }) => formatJobId({ pid: group, machine, folder }));
    const elsewhere = [...tagsElsewhere].filter(([, each]) => each === tag).map(([id]) => id);
    return [...new Set([...here, ...elsewhere])];
  }

  async function cancel(host: Host, jobIds: readonly string[]): Promise<void> {
    const snapshot = await takeSnapshot(host);
    const pids: string[] = [];
    for (const id of jobIds) {
      const job = parseJobId(id);
      if (job === undefined) continue;
      if (shellsOf(job, snapshot).some(({ pid }) => pid === job.pid)) pids.push(String(job.pid));
      else if (job.machine === snapshot.machine) seenAtMs.delete(id);
      else if ((await readRecord(host, job, "alive")) !== undefined)
        await host.writeFile(recordPath(job, "cancel"), "");
    }
    if (pids.length === 0) return;
    // One that has ended meanwhile makes `kill` fail, and is no error. One that was stopped must wake to end.
    const script = 'kill -TERM "$@" 2>/dev/null; kill -CONT "$@" 2>/dev/null; exit 0';
    const { exitCode, stderr } = await host.run(["sh", "-c", script, "sh", ...pids]);
    if (exitCode !== 0) {
      throw new BlockyardError(
        "SCHEDULER_UNAVAILABLE",
        `Could not signal process ${pids.join(", ")}: ${stderr.trim()}`,
      );
    }
  }

  return { submit, status, find, cancel };
}

type RecordKind = "end" | "alive" | "cancel";

function recordPath(job: ProcessJob, kind: RecordKind): string {
  return posix.join(job.folder, `job-${job.pid}.${kind}`);
}

async function readRecord(host: Host, job: ProcessJob, kind: RecordKind): Promise<string | undefined> {
  const bytes = await host.readFile(recordPath(job, kind));
  return bytes && Buffer.from(bytes).toString();
}

async function readEnd(host: Host, job: ProcessJob): Promise<JobStatus | undefined> {
  return parseEnd((await readRecord(host, job, "end")) ?? "");
}
