import type { NodeScheduler } from "@blockyard/core/resources";
import { hasSignalIn } from "./delivery.js";
import { readProc } from "./proc-table.js";
import { signalProcess } from "./stop.js";
import type { ProcessInfo } from "./table.js";

/**
 * Signals the first process on each line of descent from `pid` that handles the signal. One that does not would die of
 * it, and one that does may pass it on to its children.
 */
export function warnProcesses(
  pid: number,
  descendants: readonly ProcessInfo[],
  signal: NodeJS.Signals,
  schedulers: readonly NodeScheduler[],
): void {
  const status = readProc(pid, "status");
  const name = /^Name:\s+(.*)$/m.exec(status)?.[1] ?? "";
  if (schedulers.some(({ signalledLauncher }) => signalledLauncher === name)) return;
  if (hasSignalIn(status, "SigCgt", signal)) signalProcess(pid, signal);
  else
    for (const child of descendants)
      if (child.parent === pid) warnProcesses(child.pid, descendants, signal, schedulers);
}
