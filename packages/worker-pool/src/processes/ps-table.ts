import { execFileSync } from "node:child_process";
import { type ChildList, NO_CHILDREN, type ProcessInfo, type ProcessTable } from "./table.js";

type Listed = ProcessInfo & { readonly kilobytes: number };

const PS_COLUMNS = ["pid", "ppid", "pgid", "rss", "stat"];

export function parsePsListing(text: string): Listed[] {
  return text.split("\n").flatMap((line) => {
    const [pid, parent, group, kilobytes, state] = line.trim().split(/\s+/);
    if (!state || state.startsWith("Z")) return [];
    const numbers = { pid: Number(pid), parent: Number(parent), group: Number(group), kilobytes: Number(kilobytes) };
    return { ...numbers, session: 0, started: 0 };
  });
}

/** For systems without `/proc`, such as macOS. */
export class PsTable implements ProcessTable {
  readonly quick: boolean = false;

  all(): Listed[] {
    const columns = PS_COLUMNS.flatMap((name) => ["-o", `${name}=`]);
    return parsePsListing(execFileSync("ps", ["-A", ...columns], { encoding: "utf8", maxBuffer: 2 ** 26 }));
  }

  recent(): ProcessInfo[] {
    return this.all();
  }

  some(pids: readonly number[]): Listed[] {
    return pids.length === 0 ? [] : this.all().filter(({ pid }) => pids.includes(pid));
  }

  childrenOf(): ChildList {
    return NO_CHILDREN;
  }

  markOf(): undefined {
    return undefined;
  }

  memoryMb(pids: readonly number[]): number {
    return this.some(pids).reduce((sum, { kilobytes }) => sum + kilobytes, 0) / 1024;
  }
}
