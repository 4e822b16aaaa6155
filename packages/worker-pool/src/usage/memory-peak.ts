import { nowMs } from "../clock.js";
import { readJointMb, readMemory } from "./readings.js";

/** A sum that is this near to what is known already is not worth a walk over every page. */
const NEAR = 1.02;
/** Some thirty times what such a walk takes. */
const WALK_GAP_MS_PER_MB = 0.5;
const LONGEST_WALK_GAP_MS = 10_000;

/** One at a time, since they use the threads that the manager's files need too. */
let walks: Promise<void> = Promise.resolve();

/** The most memory that a changing set of processes has held at once. */
export class MemoryPeak {
  /** Both absent until a process has been seen. */
  peakMb: number | undefined;
  nowMb: number | undefined;
  largestProcessMb = 0;

  readonly #beganAtMs: number = nowMs();
  #walkAtMs = 0;
  /** By pid, the most that each has had mapped. A file that it has let go of is still in the kernel's record. */
  #filesMb = new Map<number, number>();

  /** `isOlder` picks out the processes whose own record of their peak goes back to before this began. */
  sample(pids: readonly number[], isOlder: (pid: number) => boolean): void {
    let sumMb = 0;
    let largestMb = 0;
    const earlierFilesMb = this.#filesMb;
    this.#filesMb = new Map();
    for (const pid of pids) {
      const reading = readMemory(pid);
      if (!reading) continue;
      sumMb += reading.nowMb;
      largestMb = Math.max(largestMb, reading.nowMb);
      const filesMb = Math.max(reading.filesMb, earlierFilesMb.get(pid) ?? 0);
      this.#filesMb.set(pid, filesMb);
      const recordMb = isOlder(pid) ? 0 : reading.peakMb - filesMb;
      this.largestProcessMb = Math.max(this.largestProcessMb, reading.nowMb, recordMb);
    }
    if (sumMb > 0)
      this.peakMb = Math.max(this.peakMb ?? 0, this.largestProcessMb, sumMb <= largestMb * NEAR ? sumMb : 0);
    if (this.peakMb === undefined) return;
    this.nowMb = Math.min(sumMb, this.peakMb);
    if (sumMb > this.peakMb * NEAR && nowMs() >= this.#walkAtMs) this.#walk(pids, sumMb);
  }

  /** The sum counts a page for each process that shares it, as forked children do with their parent. */
  #walk(pids: readonly number[], sumMb: number): void {
    this.#walkAtMs = Number.POSITIVE_INFINITY;
    walks = walks.then(async () => {
      const jointMb = await readJointMb(pids);
      this.peakMb = Math.max(this.peakMb ?? 0, jointMb);
      const byAgeMs = Math.min((nowMs() - this.#beganAtMs) / 10, LONGEST_WALK_GAP_MS);
      this.#walkAtMs = nowMs() + Math.max(sumMb * WALK_GAP_MS_PER_MB, byAgeMs);
    });
  }
}
