import { constants } from "node:os";
import { readProc } from "./proc-table.js";
import { signalProcess } from "./stop.js";
import type { ProcessInfo } from "./table.js";

/**
 * Signals the first process on each line of descent from `pid` that handles the signal. One that does not would die of
 * it, and one that does may pass it on to its children.
 */
export function warnProcesses(pid: number, descendants: readonly ProcessInfo[], signal: NodeJS.Signals): void {
  const status = readProc(pid, "status");
  // Slurm signals each step itself.
  if (/^Name:\s+srun$/m.test(status)) return;
  const caught = BigInt(`0x${/^SigCgt:\s+(\w+)/m.exec(status)?.[1] ?? 0}`);
  if ((caught >> BigInt(constants.signals[signal] - 1)) & 1n) signalProcess(pid, signal);
  else for (const child of descendants) if (child.parent === pid) warnProcesses(child.pid, descendants, signal);
}
