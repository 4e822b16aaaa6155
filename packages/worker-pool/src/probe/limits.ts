import { type Probe, positive } from "@blockyard/core/resources";
import { pidsLimits } from "./cgroup.js";
import type { Machine } from "./machine.js";

/** A worker's pipes and socket, and the files that take its output. */
const DESCRIPTORS_PER_WORKER = 10;
const MANAGER_DESCRIPTORS = 64;
/** Linux counts threads as processes. */
export const PROCESSES = { shell: 3, node: 12, task: 2, manager: 16 } as const;

export interface Limit {
  readonly amount: number;
  /** As a user would look for it. */
  readonly name: string;
  /** The cgroup's file that counts what is in use. Without it, all of the user's processes count. */
  readonly usagePath?: string;
}

export interface Limits {
  readonly openFiles?: Limit;
  readonly processes: readonly Limit[];
}

/** Node has already raised its limit on open files as far as it may. */
export function probeLimits(machine: Machine): Limits {
  const text = machine.read("/proc/self/limits") ?? "";
  const ulimit = (row: string, flag: string): Limit | undefined => {
    const amount = positive(new RegExp(`^Max ${row} +(\\S+)`, "m").exec(text)?.[1]);
    return amount ? { amount, name: `the limit of ${amount} ${row} (ulimit -${flag})` } : undefined;
  };
  const isRoot = /^Uid:\s+0\s/m.test(machine.read("/proc/self/status") ?? "");
  const ofCgroups = pidsLimits(machine).map(({ amount, path }) => ({
    amount,
    name: `the limit of ${amount} processes (${path})`,
    usagePath: path.replace(/max$/, "current"),
  }));
  const ofUser = isRoot ? undefined : ulimit("processes", "u");
  return { openFiles: ulimit("open files", "n"), processes: ofUser ? [ofUser, ...ofCgroups] : ofCgroups };
}

export function workersWithin(openFiles: Limit): number {
  return Math.max(Math.floor((openFiles.amount - MANAGER_DESCRIPTORS) / DESCRIPTORS_PER_WORKER), 1);
}

/** The most workers that there could ever be, if all were shells and the user ran nothing else. */
export function workerLimit({ openFiles, processes }: Limits): Probe["workerLimit"] {
  const caps = processes.map(({ amount, name }) => ({
    workers: Math.max(Math.floor((amount - PROCESSES.manager) / (PROCESSES.shell + PROCESSES.task)), 1),
    source: name,
  }));
  if (openFiles) caps.push({ workers: workersWithin(openFiles), source: openFiles.name });
  return caps.sort((a, b) => a.workers - b.workers)[0];
}
