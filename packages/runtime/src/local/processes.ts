import { BlockyardError } from "@blockyard/core";
import type { Host } from "@blockyard/core/providers";
import { SUPERVISOR_MARK } from "./supervisor.js";

/** A job that is a process on a host. Its id holds all three parts, so that any later coordinator can follow it. */
export interface ProcessJob {
  /** The supervisor's, which is also the id of its process group. */
  readonly pid: number;
  readonly machine: string;
  /** Where its records are. */
  readonly folder: string;
}

/** One of the shells of a supervisor. */
export interface SupervisorProcess {
  readonly pid: number;
  readonly group: number;
  readonly isStopped: boolean;
  readonly tag: string;
  readonly folder: string;
}

/** What one machine was running at one moment. Behind one SSH name there may be several machines. */
export interface ProcessSnapshot {
  readonly machine: string;
  readonly atSeconds: number;
  readonly supervisors: readonly SupervisorProcess[];
}

export function formatJobId({ pid, machine, folder }: ProcessJob): string {
  return `${pid}@${machine}:${encodeURI(folder)}`;
}

export function parseJobId(id: string): ProcessJob | undefined {
  const [, pid, machine = "", encoded = ""] = /^([1-9]\d*)@([^:]*):(\/.*)$/.exec(id) ?? [];
  const folder = decodeFolder(encoded);
  return pid === undefined || folder === undefined ? undefined : { pid: Number(pid), machine, folder };
}

/** The last words of a supervisor's command. `ps` would garble a folder's spaces and accents, so they are encoded. */
export function supervisorLabel(tag: string, folder: string): string[] {
  return [SUPERVISOR_MARK, tag, encodeURI(folder)];
}

/** The shells of `job`. A process that has since been given the same id has no such label, and a zombie runs nothing. */
export function shellsOf(job: ProcessJob, snapshot: ProcessSnapshot): SupervisorProcess[] {
  return snapshot.supervisors.filter(({ group, folder }) => group === job.pid && folder === job.folder);
}

export async function takeSnapshot(host: Host): Promise<ProcessSnapshot> {
  // Filtering there keeps the thousands of processes of a login node off the SSH link.
  const list = `all=$(ps -A -ww -o pid= -o pgid= -o stat= -o args=) || exit`;
  const script = `uname -n; date +%s; ${list}; printf '%s\\n' "$all" | grep -F -e ' ${SUPERVISOR_MARK} '; exit 0`;
  const { exitCode, stdout, stderr, timedOut } = await host.run(["sh", "-c", script]);
  if (exitCode === 0) return parseSnapshot(stdout);
  const problem = timedOut ? "it did not answer" : stderr.trim();
  throw new BlockyardError("SCHEDULER_UNAVAILABLE", `Could not list processes with ps: ${problem}`);
}

export function parseSnapshot(text: string): ProcessSnapshot {
  const [machine = "", seconds, ...lines] = text.split("\n");
  const supervisors = lines.flatMap((line) => {
    const words = line.trim().split(/\s+/);
    const [mark, tag = "", encoded = ""] = words.slice(-3);
    const folder = decodeFolder(encoded);
    if (words.length < 7 || mark !== SUPERVISOR_MARK || words[2]?.startsWith("Z") || folder === undefined) return [];
    return [{ pid: Number(words[0]), group: Number(words[1]), isStopped: /^T/.test(words[2] ?? ""), tag, folder }];
  });
  return { machine: machine.trim(), atSeconds: Number(seconds), supervisors };
}

function decodeFolder(encoded: string): string | undefined {
  try {
    return decodeURI(encoded);
  } catch {
    return undefined;
  }
}
