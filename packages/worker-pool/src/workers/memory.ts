import { readFileSync, writeFileSync } from "node:fs";
import type { Failure } from "@blockyard/core/protocol";

const SAMPLE_EVERY_MS = 5000;

/** Tells a kill for memory from any other SIGKILL, by the kernel's count of them. */
export class KernelKills {
  readonly #path: string;
  /** Kills up to this one are too old to matter, or are already put down to a task. */
  #explained: number;

  constructor(path = "/proc/vmstat") {
    this.#path = path;
    this.#explained = this.#count();
    let sample = this.#explained;
    setInterval(() => {
      this.#explained = Math.max(this.#explained, sample);
      sample = this.#count();
    }, SAMPLE_EVERY_MS).unref();
  }

  /** Whether the kernel has lately killed a process for memory. Each kill answers for one task. */
  claim(): boolean {
    if (this.#count() <= this.#explained) return false;
    this.#explained += 1;
    return true;
  }

  #count(): number {
    try {
      return Number(/^oom_kill (\d+)/m.exec(readFileSync(this.#path, "utf8"))?.[1] ?? 0);
    } catch {
      return 0;
    }
  }
}

/** When memory runs out, the kernel should take a task rather than the manager, which would cost every task. */
export function offerToKernel(pid: number): void {
  try {
    writeFileSync(`/proc/${pid}/oom_score_adj`, "800");
  } catch {
    // Only Linux has the setting.
  }
}

export function outOfMemory(what: string): Failure {
  return { code: "OUT_OF_MEMORY", message: `Out of memory: ${what}. Ask for more memory in the task's resources` };
}
