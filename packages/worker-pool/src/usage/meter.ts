import type { LiveUsage, Usage } from "@blockyard/core/protocol";
import { codeOf } from "@blockyard/hosts/system";
import { nowMs } from "../clock.js";
import { CpuCount } from "./cpu-count.js";
import { MemoryPeak } from "./memory-peak.js";
import { CpuFile, readCpu, resetPeak, TICKS_PER_SECOND } from "./readings.js";

/** Memory is first sampled when an attempt is this old. A batch of quick ones is over by then. */
export const FIRST_SAMPLE_MS = 100;
/** Samples are this share of the attempt's age apart, so that is the most of it that can follow the last. */
const GAP_SHARE = 1 / 20;
const SHORTEST_GAP_MS = 25;
const LONGEST_GAP_MS = 1000;
/** A reading this fresh also serves as the start of the next attempt. */
const FRESH_MS = 5;
/** Batches of quick calls follow each other so closely that a reading before each would slow them. */
const FRESH_FOR_CALLS_MS = 20;

/** The processes of a warm worker. It is all that measuring knows of a runner. */
export interface ProcessTree {
  /** The process that outlives tasks, and either runs them itself or starts them and waits. */
  head(): { readonly pid: number; readonly runsTasks: boolean };
  /** The rest, parents first. Residents are those that warming up has left running. */
  members(): readonly { readonly pid: number; readonly resident: boolean }[];
}

/** Measures one attempt after another: those of a warm worker, or with no tree, the ranks of one MPI task. */
export class Meter {
  dueAtMs = 0;

  readonly #tree: ProcessTree | undefined;
  readonly #cpu = new CpuCount((pid) => (pid === this.#headFile?.pid ? this.#headFile.read() : readCpu(pid)));
  #headFile: CpuFile | undefined;
  #memory: MemoryPeak | undefined;
  #findRanks: (() => number[]) | undefined;
  #hasRanks = false;
  #sawRanks = false;
  #knowsResidents = false;
  #isHeadPeakReset = false;
  #peakResetAtMs = 0;
  #readAtMs = 0;
  #pacedFromMs = 0;
  #beganAtTicks = 0;
  #takenTicks: number | undefined;
  /** Where the span that `busyCores` covers begins, and where the next will. */
  #spans: [atMs: number, ticks: number][] = [];

  constructor(tree?: ProcessTree) {
    this.#tree = tree;
  }

  /** The worker has warmed up, and what that took is not the next attempt's. */
  onWarmed(): void {
    this.#knowsResidents = false;
  }

  begin(atMs: number, findRanks?: () => number[]): void {
    const head = this.#tree?.head();
    if (head && !this.#knowsResidents) {
      this.#headFile?.close();
      this.#headFile = new CpuFile(head.pid);
      this.#cpu.add([head.pid, ...listed(() => this.#tree?.members()).map(({ pid }) => pid)]);
      this.#knowsResidents = true;
      this.#readAtMs = this.#peakResetAtMs = 0;
    }
    const freshMs = head?.runsTasks ? FRESH_FOR_CALLS_MS : FRESH_MS;
    if (atMs - this.#readAtMs > freshMs) this.readCpu();
    if (head?.runsTasks && atMs - this.#peakResetAtMs > freshMs) {
      this.#isHeadPeakReset = resetPeak(head.pid);
      this.#peakResetAtMs = atMs;
    }
    this.#cpu.settle();
    this.#beganAtTicks = this.#cpu.ticks;
    this.#takenTicks ??= this.#cpu.ticks;
    this.#spans = [[atMs, this.#cpu.ticks]];
    this.#memory = undefined;
    this.#findRanks = findRanks;
    this.#hasRanks = this.#sawRanks = false;
    this.#pacedFromMs = atMs;
    this.dueAtMs = atMs + FIRST_SAMPLE_MS;
  }

  /** Of the processes that are known already, which is far cheaper than a sample. */
  readCpu(): void {
    this.#cpu.update();
    this.#readAtMs = nowMs();
  }

  sample(): void {
    const head = this.#tree?.head();
    const members = listed(() => this.#tree?.members());
    const ranks = listed(() => this.#findRanks?.());
    const pids = [...new Set([...(head?.runsTasks ? [head.pid] : []), ...members.map(({ pid }) => pid), ...ranks])];
    this.#cpu.add(pids);
    this.readCpu();
    const older = new Set(members.filter(({ resident }) => resident).map(({ pid }) => pid));
    if (head && !this.#isHeadPeakReset) older.add(head.pid);
    this.#memory ??= new MemoryPeak();
    this.#memory.sample(pids, (pid) => older.has(pid));

    const atMs = nowMs();
    // Nobody here inherits the time of ranks, so a launch that comes late in a script is sampled as a new task is.
    if (ranks.length > 0 && !this.#hasRanks) this.#pacedFromMs = atMs;
    this.#hasRanks = ranks.length > 0;
    this.#sawRanks ||= this.#hasRanks;
    this.dueAtMs = atMs + Math.min(Math.max((atMs - this.#pacedFromMs) * GAP_SHARE, SHORTEST_GAP_MS), LONGEST_GAP_MS);
    if (atMs - (this.#spans.at(-1)?.[0] ?? 0) >= LONGEST_GAP_MS)
      this.#spans = [...this.#spans.slice(-1), [atMs, this.#cpu.ticks]];
  }

  /** The last look at an attempt. Only a process that is still there has memory to show. */
  finish(ms: number): void {
    if (ms >= FIRST_SAMPLE_MS && this.#tree?.head().runsTasks) this.sample();
    else this.readCpu();
  }

  /** `earlierMs` is how long the worker spent on others since `begin`, which are taken to have kept one core busy. */
  usage(earlierMs = 0): Usage | undefined {
    if (this.#findRanks && !this.#sawRanks) return undefined;
    const ticks = this.#cpu.ticks - this.#beganAtTicks - Math.round((earlierMs / 1000) * TICKS_PER_SECOND);
    const cpuSeconds = Math.max(ticks, 0) / TICKS_PER_SECOND;
    const { peakMb, largestProcessMb = 0 } = this.#memory ?? {};
    if (peakMb === undefined) return { cpuSeconds };
    const usage = { cpuSeconds, peakMemoryMb: Math.ceil(peakMb) };
    return this.#findRanks ? { ...usage, largestProcessMb: Math.ceil(largestProcessMb) } : usage;
  }

  /** Nothing before the first sample. */
  liveUsage(earlierMs = 0): LiveUsage | undefined {
    const usage = this.#memory && this.usage(earlierMs);
    const [[fromMs, fromTicks] = [0, 0]] = this.#spans;
    const memoryMb = this.#memory?.nowMb && Math.ceil(this.#memory.nowMb);
    return usage && { ...usage, memoryMb, busyCores: coresOf(this.#cpu.ticks - fromTicks, this.#readAtMs - fromMs) };
  }

  /** What has been used since the last call, by whichever attempts. */
  takeTicks(): number {
    const ticks = this.#cpu.ticks - (this.#takenTicks ?? this.#cpu.ticks);
    this.#takenTicks = this.#cpu.ticks;
    return ticks;
  }

  close(): void {
    this.#headFile?.close();
    this.#headFile = undefined;
  }
}

/** Listing processes takes a descriptor. A manager that has run out of them loses a sample, and not its tasks. */
function listed<Item>(list: () => readonly Item[] | undefined): readonly Item[] {
  try {
    return list() ?? [];
  } catch (error) {
    if (["EMFILE", "ENFILE"].includes(codeOf(error) ?? "")) return [];
    throw error;
  }
}

export function coresOf(ticks: number, ms: number): number {
  return ms > 0 ? Math.round((100 * 1000 * ticks) / TICKS_PER_SECOND / ms) / 100 : 0;
}
