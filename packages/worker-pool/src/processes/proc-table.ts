import { closeSync, existsSync, openSync, readdirSync, readFileSync, readSync } from "node:fs";
import { sleepSync } from "@blockyard/hosts/system";
import { nowMs } from "../clock.js";
import { markInLimits } from "./mark.js";
import { type ChildList, MARK_VARIABLE, NO_CHILDREN, type ProcessInfo, type ProcessTable } from "./table.js";

/** The fields of `/proc/PID/stat` after the program's name, which is in brackets and may itself hold anything. */
function statFields(text: string): string[] {
  return text.slice(text.lastIndexOf(")") + 2).split(" ");
}

export function parseStat(text: string): ProcessInfo | undefined {
  const fields = statFields(text);
  const [state, parent, group, session] = fields;
  const isThread = fields[35] === "-1";
  // A zombie with threads is a live program whose main thread has ended.
  const isDead = (state === "Z" || state === "X") && Number(fields[17]) <= 1;
  if (fields.length < 36 || isThread || isDead) return undefined;
  return {
    pid: Number.parseInt(text, 10),
    parent: Number(parent),
    group: Number(group),
    session: Number(session),
    started: Number(fields[19]),
  };
}

/** Beyond these, counting through new pids is slower than a listing, or may miss that the numbers have wrapped. */
const MOST_NEW_PIDS = 1024;
const LONGEST_GAP_MS = 2000;

/** Linux hands out pids in order and says which was last, so new processes are found without listing all. */
export class ProcTable implements ProcessTable {
  readonly quick: boolean = true;

  readonly #loadFile: number = openSync("/proc/loadavg", "r");
  readonly #buffer: Buffer = Buffer.alloc(4096);
  #lastPid: number = this.#newestPid();
  #lookedAtMs: number = nowMs();
  /** A pid is taken slightly before its process appears, so those that were absent get a second look. */
  #absent: number[] = [];

  all(): ProcessInfo[] {
    return this.some(readdirSync("/proc").map(Number).filter(Number.isInteger));
  }

  recent(except: Iterable<ChildList> = []): ProcessInfo[] {
    const from = this.#lastPid;
    const to = this.#newestPid();
    const gapMs = nowMs() - this.#lookedAtMs;
    this.#lastPid = to;
    this.#lookedAtMs += gapMs;
    if (!(to > 0 && to >= from && to - from <= MOST_NEW_PIDS && gapMs <= LONGEST_GAP_MS)) return this.all();
    const found = this.some(this.#absent);
    this.#absent = [];
    if (from === to) return found;
    const excepted: number[] = [];
    for (const children of except) excepted.push(...children.read());
    for (let pid = from + 1; pid <= to; pid++) {
      if (excepted.includes(pid)) continue;
      const info = this.#infoOf(pid);
      if (info) found.push(info);
      else this.#absent.push(pid);
    }
    return found;
  }

  some(pids: readonly number[]): ProcessInfo[] {
    return pids.map((pid) => this.#infoOf(pid)).filter((info) => info !== undefined);
  }

  childrenOf(pid: number): ChildList {
    try {
      const file = openSync(`/proc/${pid}/task/${pid}/children`, "r");
      return { read: () => this.#reread(file).split(" ").slice(0, -1).map(Number), close: () => closeSync(file) };
    } catch {
      return NO_CHILDREN; // It has just ended, or the kernel was built without the list.
    }
  }

  markOf(pid: number): string | undefined {
    const prefix = `${MARK_VARIABLE}=`;
    const entries = readEnvironment(pid).split("\0");
    return (
      entries.find((entry) => entry.startsWith(prefix))?.slice(prefix.length) ?? markInLimits(readProc(pid, "limits"))
    );
  }

  memoryMb(pids: readonly number[], exact: boolean): number {
    const kilobytesOf = (pid: number): number =>
      (exact && sumOf(readProc(pid, "smaps_rollup"), /^Pss_(?:Anon|Shmem):\s+(\d+)/gm)) ||
      sumOf(readProc(pid, "status"), /^Rss(?:Anon|Shmem):\s+(\d+)/gm);
    return pids.reduce((sum, pid) => sum + kilobytesOf(pid), 0) / 1024;
  }

  #newestPid(): number {
    const load = this.#reread(this.#loadFile);
    return Number(load.slice(load.lastIndexOf(" ")));
  }

  #reread(file: number): string {
    return this.#buffer.toString("latin1", 0, readSync(file, this.#buffer, 0, this.#buffer.length, 0));
  }

  #infoOf(pid: number): ProcessInfo | undefined {
    // Most are gone, and asking first costs far less than an exception.
    return existsSync(`/proc/${pid}`) ? parseStat(readProc(pid, "stat")) : undefined;
  }
}

function sumOf(text: string, pattern: RegExp): number {
  return [...text.matchAll(pattern)].reduce((sum, match) => sum + Number(match[1]), 0);
}

export function readProc(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return ""; // It has just ended, or is another user's.
  }
}

const LONGEST_LOAD_MS = 200;
/** A process may run several programs in quick succession, and be caught loading each. */
const MOST_EMPTY_READS = 3;

/** It reads as empty while the process loads a program, which is just what a new daemon is doing. */
function readEnvironment(pid: number): string {
  const giveUpAtMs = nowMs() + LONGEST_LOAD_MS;
  try {
    for (let emptyReads = 0; emptyReads < MOST_EMPTY_READS && nowMs() < giveUpAtMs; ) {
      const text = readFileSync(`/proc/${pid}/environ`, "utf8");
      if (text) return text;
      if (isLoading(pid)) sleepSync(1);
      else emptyReads += 1;
    }
  } catch {
    // It has just ended, or is another user's.
  }
  return "";
}

/** The kernel sets the address of a program's code only after it has laid out the variables. */
function isLoading(pid: number): boolean {
  const stat = readProc(pid, "stat");
  return parseStat(stat) !== undefined && statFields(stat)[23] === "0";
}
