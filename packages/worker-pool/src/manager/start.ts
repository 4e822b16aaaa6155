import { resolve } from "node:path";
import { setFlagsFromString } from "node:v8";
import { DEADLINE_VARIABLE } from "@blockyard/core/protocol";
import type { NodeScheduler } from "@blockyard/core/resources";
import { nowMs } from "../clock.js";
import { probeNode } from "../probe/probe.js";
import { suspensions } from "../suspensions.js";
import { scratchFolder } from "../workers/scratch.js";
import { log, logWritten } from "./log.js";
import { Manager } from "./manager.js";
import { WARNING_SIGNALS } from "./warnings.js";

/** Makes this process a manager. */
export async function startManager(
  runDir: string,
  block: string,
  managerPath: string,
  schedulers: readonly NodeScheduler[],
): Promise<void> {
  // After a burst of tasks V8 would keep 30 MB more for young objects, and that memory is the tasks'.
  setFlagsFromString("--semi-space-growth-factor=1");
  // A warning that comes while the node is being probed is no reason to die.
  process.on("SIGUSR2", () => {});
  const deadlineMs = Number(process.env[DEADLINE_VARIABLE]) * 1000;
  const times = { startedAtMs: nowMs(), walltimeMs: deadlineMs > 0 ? deadlineMs - Date.now() : undefined };
  let onResumed: ((suspendedMs: number) => void) | undefined;
  suspensions.watch(nowMs, (suspendedMs) => onResumed?.(suspendedMs));
  // Looked at now, while no heartbeat is due.
  scratchFolder();
  const manager = new Manager({
    runDir: resolve(runDir),
    block,
    managerPath,
    schedulers,
    probe: await probeNode(schedulers),
    ...times,
    log,
    exit: (code) => void logWritten().then(() => process.exit(code)),
  });
  onResumed = (suspendedMs) => manager.resumed(suspendedMs);
  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"] as const) process.on(signal, () => manager.signalled(signal));
  for (const signal of WARNING_SIGNALS) process.on(signal, () => void manager.warn(signal));
  manager.start();
}
