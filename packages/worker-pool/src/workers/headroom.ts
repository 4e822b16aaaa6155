import { statSync } from "node:fs";
import { type Limit, type Limits, probeLimits, workersWithin } from "../probe/limits.js";
import { localMachine, type Machine, numbered } from "../probe/machine.js";

/** With fewer processes than this to spare, the limit is the likely cause of a failure to start. */
const NEAR_PROCESSES = 32;

/** What the limits on open files and processes leave, now, for more workers. */
export class Headroom {
  readonly #machine: Machine = localMachine();
  readonly #limits: Limits = probeLimits(this.#machine);

  /** The limit that does not allow this many warm processes in all, with this many more processes than there are. */
  exceededBy(warm: number, moreProcesses: number): Limit | undefined {
    const { openFiles, processes } = this.#limits;
    if (openFiles && warm > workersWithin(openFiles)) return openFiles;
    return processes.find((limit) => this.#usesMoreThan(limit, limit.amount - moreProcesses));
  }

  nearProcessLimit(): Limit | undefined {
    return this.exceededBy(0, NEAR_PROCESSES);
  }

  #usesMoreThan({ usagePath }: Limit, count: number): boolean {
    const machine = this.#machine;
    if (usagePath) return Number(machine.read(usagePath)) > count;
    // The machine's total is quick to read, and usually settles it.
    if (Number(/\/(\d+)/.exec(machine.read("/proc/loadavg") ?? "")?.[1]) <= count) return false;
    const uid = process.getuid?.();
    const threadsOf = (pid: number): number => {
      try {
        // This folder has a link for each thread, and two more.
        const { uid: owner, nlink } = statSync(`/proc/${pid}/task`);
        return owner === uid ? Math.max(nlink - 2, 1) : 0;
      } catch {
        return 0; // It has just ended, or is hidden.
      }
    };
    return numbered(machine, "/proc", "").reduce((sum, pid) => sum + threadsOf(pid), 0) > count;
  }
}
