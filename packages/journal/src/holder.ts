import { readFileSync } from "node:fs";
import { hostname } from "node:os";
import { codeOf, thisRealm } from "@blockyard/hosts/system";

/** Who holds a run's lock. */
export interface Holder {
  readonly host: string;
  readonly pid: number;
  /** Where `pid` has its meaning. */
  readonly realm: string;
  /** When the process began, in the kernel's ticks. It tells a holder from a later process with the same id. */
  readonly birth?: string;
}

function readStat(pid: number): { state: string; birth: string } | undefined {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    // The command name before these fields may itself hold spaces and brackets.
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return { state: fields[0] as string, birth: fields[19] as string };
  } catch {
    return undefined;
  }
}

export function thisProcess(): Holder {
  return { host: hostname(), pid: process.pid, realm: thisRealm(), birth: readStat(process.pid)?.birth };
}

/** What this machine can tell without waiting. `paused` is a stopped process, as after Ctrl-Z. */
export function fateOf(holder: Holder): "alive" | "paused" | "dead" | "unknown" {
  if (holder.realm !== thisRealm()) return "unknown";
  try {
    process.kill(holder.pid, 0);
  } catch (error) {
    if (codeOf(error) === "ESRCH") return "dead";
  }
  const stat = readStat(holder.pid);
  if (!stat) return "unknown";
  if (stat.birth !== holder.birth || stat.state === "Z" || stat.state === "X") return "dead";
  return stat.state === "T" ? "paused" : "alive";
}
