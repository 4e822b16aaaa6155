import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { parseStat, readProc } from "../../processes/proc-table.js";
import { signalProcess } from "../../processes/stop.js";
import { systemEnvironment } from "../../workers/system-tools.js";

let found: Promise<string | undefined> | undefined;

/**
 * The file that lists the children of whichever ancestor takes in this process's orphans, if there is one to read.
 * Whatever a task leaves running is on that list by the time the task has ended, or has an ancestor that is.
 */
export function orphanList(): Promise<string | undefined> {
  found ??= findByTrial().catch(() => undefined);
  return found;
}

/** Linux does not say which ancestor that is. */
async function findByTrial(): Promise<string | undefined> {
  const script = "sleep 10 >/dev/null 2>&1 & echo $!";
  const { stdout } = await promisify(execFile)("/bin/sh", ["-c", script], { env: systemEnvironment() });
  const orphan = parseStat(readProc(Number(stdout), "stat"));
  if (!orphan) return undefined;
  const file = `task/${orphan.parent}/children`;
  const isListed = readProc(orphan.parent, file).split(" ").includes(String(orphan.pid));
  signalProcess(orphan.pid, "SIGKILL");
  return isListed ? `/proc/${orphan.parent}/${file}` : undefined;
}
