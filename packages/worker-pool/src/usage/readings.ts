// What Linux says that one process has used.
import { closeSync, openSync, readSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { readProc } from "../processes/proc-table.js";

/** `/proc` counts in these, whatever the kernel's own rate. */
export const TICKS_PER_SECOND = 100;

export interface CpuReading {
  readonly parent: number;
  /** Tells apart two processes that had one pid. */
  readonly started: number;
  /** Its own, and those of all the descendants that have been waited for. */
  readonly ticks: number;
}

export interface MemoryReading {
  /** Without the pages of files, which the kernel can drop. */
  readonly nowMb: number;
  readonly filesMb: number;
  /** The kernel's own record, which has what came and went between two samples. It includes files. */
  readonly peakMb: number;
}

/** Zombies are read too, since their time has yet to pass to their parents. */
function parseCpu(stat: string): CpuReading | undefined {
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ", 20);
  if (fields.length < 20) return undefined;
  const ticks = Number(fields[11]) + Number(fields[12]) + Number(fields[13]) + Number(fields[14]);
  return { parent: Number(fields[1]), started: Number(fields[19]), ticks };
}

export function readCpu(pid: number): CpuReading | undefined {
  return parseCpu(readProc(pid, "stat"));
}

const buffer = Buffer.allocUnsafeSlow(512);

/** For a process that is read after every task. Opening the file would cost more than reading it does. */
export class CpuFile {
  #descriptor: number | undefined;

  constructor(readonly pid: number) {}

  read(): CpuReading | undefined {
    try {
      this.#descriptor ??= openSync(`/proc/${this.pid}/stat`, "r");
      return parseCpu(buffer.toString("latin1", 0, readSync(this.#descriptor, buffer, 0, buffer.length, 0)));
    } catch {
      return readCpu(this.pid);
    }
  }

  close(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }
}

function megabytes(text: string, name: string): number | undefined {
  const at = text.indexOf(`\n${name}:`);
  return at < 0 ? undefined : Number.parseInt(text.slice(at + name.length + 2, at + name.length + 32), 10) / 1024;
}

export function readMemory(pid: number): MemoryReading | undefined {
  const status = readProc(pid, "status");
  const residentMb = megabytes(status, "VmRSS");
  if (residentMb === undefined) return undefined;
  const filesMb = megabytes(status, "RssFile") ?? 0;
  return { nowMb: residentMb - filesMb, filesMb, peakMb: megabytes(status, "VmHWM") ?? residentMb };
}

/** Makes the kernel's record of the peak start again. Gives whether it could. */
export function resetPeak(pid: number): boolean {
  try {
    writeFileSync(`/proc/${pid}/clear_refs`, "5");
    return true;
  } catch {
    return false;
  }
}

/** What the processes hold between them, with shared pages counted once. The kernel walks every page for it. */
export async function readJointMb(pids: readonly number[]): Promise<number> {
  const shares: number[] = [];
  for (const pid of pids) {
    const text = await readFile(`/proc/${pid}/smaps_rollup`, "latin1").catch(() => "");
    const anonymousMb = megabytes(text, "Pss_Anon") ?? megabytes(text, "Pss") ?? Number.POSITIVE_INFINITY;
    shares.push(anonymousMb + (megabytes(text, "Pss_Shmem") ?? 0));
  }
  // The share of one that has ended meanwhile has passed to those that were read after it.
  return pids.reduce((sum, pid, at) => sum + Math.min(shares[at] as number, readMemory(pid)?.nowMb ?? 0), 0);
}
