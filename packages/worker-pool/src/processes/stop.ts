import { setTimeout as sleep } from "node:timers/promises";
import { deadlineIn, nowMs } from "../clock.js";
import type { ProcessInfo } from "./table.js";

/** A process stuck in the kernel, as on a dead file server, cannot be killed. */
const UNKILLABLE_AFTER_MS = 30_000;
const LONGEST_POLL_MS = 100;

export type Target = Pick<ProcessInfo, "pid" | "group">;

/** Whether the process, or with a negative number the process group, was there to be signalled. */
export function signalProcess(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch {
    return false;
  }
}

/** Gives the processes that were still there at the deadline, or none as soon as all have gone. */
export async function waitUntilGone(
  find: () => readonly Target[],
  deadlineMs: () => number,
): Promise<readonly Target[]> {
  for (let pollMs = 1; ; pollMs = Math.min(pollMs * 2, LONGEST_POLL_MS)) {
    const left = find();
    if (left.length === 0 || nowMs() >= deadlineMs()) return left;
    await sleep(pollMs);
  }
}

/** Asks with SIGTERM, and insists with SIGKILL from `killAtMs`, which may move. Gives those that would not die. */
export async function stopProcesses(find: () => readonly Target[], killAtMs: () => number): Promise<readonly Target[]> {
  if (nowMs() < killAtMs()) {
    for (const { pid } of find()) if (signalProcess(pid, "SIGTERM")) signalProcess(pid, "SIGCONT");
    if ((await waitUntilGone(find, killAtMs)).length === 0) return [];
  }
  return waitUntilGone(() => killAll(find()), deadlineIn(UNKILLABLE_AFTER_MS));
}

function killAll(targets: readonly Target[]): readonly Target[] {
  for (const { pid, group } of targets) {
    // Signalling the group also catches a child that is being forked just now.
    if (group === pid) signalProcess(-group, "SIGKILL");
    signalProcess(pid, "SIGKILL");
  }
  return targets;
}
