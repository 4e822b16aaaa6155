import { readdirSync } from "node:fs";
import { RANK_TAG_VARIABLE } from "@blockyard/core/protocol";
import { nowMs } from "../clock.js";
import { readProc } from "../processes/proc-table.js";
import { readCpu } from "./readings.js";

const LISTING_LASTS_MS = 20;
/** After this long without a listing, a pid may have gone to another process. */
const FORGET_AFTER_MS = 10_000;
/** How long a process that was there before the first listing is taken to have been there. */
const EARLIER_MS = 2000;
const KERNEL_THREADS_PARENT = 2;
const TAG = new RegExp(`(?:^|\0)${RANK_TAG_VARIABLE}=([^\0]*)`);

interface Listed {
  readonly sinceMs: number;
  lookAtMs: number;
  tag?: string;
}

/** Finds MPI ranks, and what they have started, among all the processes of this machine. */
export class RankFinder {
  #listed = new Map<number, Listed>();
  #listedAtMs = Number.NEGATIVE_INFINITY;

  find(tag: string): number[] {
    if (nowMs() - this.#listedAtMs > LISTING_LASTS_MS) this.#list();
    const pids: number[] = [];
    for (const [pid, listed] of this.#listed) if (listed.tag === tag) pids.push(pid);
    return pids;
  }

  #list(): void {
    const atMs = nowMs();
    const before = atMs - this.#listedAtMs > FORGET_AFTER_MS ? undefined : this.#listed;
    const pids = new Set(readdirSync("/proc").map(Number).filter(Number.isInteger));
    // Those that are known keep their places, so that parents stay ahead of their children when pids wrap round.
    this.#listed = new Map([...(before ?? [])].filter(([pid]) => pids.has(pid)));
    for (const pid of pids) {
      const listed = this.#listed.get(pid) ?? { sinceMs: before ? atMs : atMs - EARLIER_MS, lookAtMs: 0 };
      this.#listed.set(pid, listed);
      if (listed.tag === undefined && listed.lookAtMs <= atMs) this.#look(pid, listed, atMs);
    }
    this.#listedAtMs = nowMs();
  }

  /** A rank shows its tag only once it has become the user's program, so a process is looked at again, ever less often. */
  #look(pid: number, listed: Listed, atMs: number): void {
    const parent = readCpu(pid)?.parent ?? 0;
    if (parent === KERNEL_THREADS_PARENT && !readProc(pid, "cmdline")) listed.lookAtMs = Number.POSITIVE_INFINITY;
    else {
      listed.tag = this.#listed.get(parent)?.tag ?? TAG.exec(readProc(pid, "environ"))?.[1];
      listed.lookAtMs = atMs + (atMs - listed.sinceMs) / 4;
    }
  }
}
