// Compares what tasks used with what they asked for, and says what to ask for instead.
import { formatCount, plural } from "@blockyard/core";
import type { NameUsage } from "./usage.js";

/** Above the highest use that was seen. Memory has the wider one, since too little of it ends a task. */
const CORES_MARGIN = 1.1;
const MEMORY_MARGIN = 1.25;
const LEAST_MEMORY_MB = 128;
/** A smaller request is advised only where a node would hold at least this many times as many tasks. */
const WORTHWHILE = 1.5;
/** Less than this to a core is not what fills a node. */
const LEAST_SAVED_MB = 512;
/** Of all the time for which the run's tasks held cores. */
const LEAST_SHARE = 0.02;

export interface Advice {
  readonly name: string;
  readonly kind: "over-asks" | "under-asks";
  /** Only what should change. For an MPI task, these are for each process. */
  readonly cores?: number;
  readonly memoryMb?: number;
  readonly message: string;
}

/** Tasks that use more than they ask for come first, and then those that hold the most. */
export function adviseOn(names: readonly NameUsage[]): Advice[] {
  const held = ({ heldCores, seconds }: NameUsage): number => heldCores * seconds;
  const least = LEAST_SHARE * names.reduce((sum, usage) => sum + held(usage), 0);
  return names
    .toSorted((a, b) => held(b) - held(a))
    .flatMap((usage) => adviceFor(usage, held(usage) >= least) ?? [])
    .sort((a, b) => Number(b.kind === "under-asks") - Number(a.kind === "under-asks"));
}

function adviceFor(usage: NameUsage, weighs: boolean): Advice | undefined {
  const { name, mostCores, heldCores, heldMemoryMb, overCores, overMemory } = usage;
  // A thread that is always busy needs no margin to be sure of its one core.
  const safeCores = Math.max(1, Math.ceil((mostCores ?? 0) * CORES_MARGIN - 0.2));
  const safeMb = roundUpMb(usage.peakMemoryMb * MEMORY_MARGIN);
  const mayShrink = weighs && mostCores !== undefined;
  const hasSpareCores = mayShrink && heldCores >= safeCores * WORTHWHILE;
  const hasSpareMemory = mayShrink && heldMemoryMb >= Math.max(safeMb * WORTHWHILE, safeMb + LEAST_SAVED_MB);
  const cores = overCores > 0 || hasSpareCores ? safeCores : undefined;
  const memoryMb = overMemory > 0 || hasSpareMemory ? safeMb : undefined;
  if (cores === undefined && memoryMb === undefined) return undefined;
  const kind = overCores + overMemory > 0 ? "under-asks" : "over-asks";
  return { name, kind, cores, memoryMb, message: `${comparison(usage)} ${remedy(usage, cores, memoryMb)}` };
}

/** To a figure that a person would type. */
function roundUpMb(megabytes: number): number {
  const step = megabytes <= 1024 ? 64 : megabytes <= 8192 ? 256 : 1024;
  return Math.max(LEAST_MEMORY_MB, Math.ceil(megabytes / step) * step);
}

function size(megabytes: number, decimals: number): string {
  return megabytes < 1024 ? `${Math.ceil(megabytes)}M` : `${Number((megabytes / 1024).toFixed(decimals))}G`;
}

function comparison(usage: NameUsage): string {
  const { name, askedCores, askedMemoryMb, mostCores, peakMemoryMb, overCores, overMemory } = usage;
  const asks: string[] = [];
  const uses: string[] = [];
  if (mostCores !== undefined) {
    asks.push(`${Number(askedCores.toFixed(2))} ${askedCores === 1 ? "core" : "cores"}`);
    uses.push(mostCores.toFixed(1));
  }
  if (askedMemoryMb > 0) {
    asks.push(size(askedMemoryMb, 2));
    uses.push(size(peakMemoryMb, 1));
  }
  const asked = `${usage.varies ? "up to " : ""}${asks.join(" and ")}${usage.isMpi ? " a process" : ""}`;
  const over = [overMemory > 0 && `more memory in ${plural(overMemory, "task")}`];
  over.push(overCores > 0 && `more cores in ${plural(overCores, "task")}`);
  const basis = over.some(Boolean)
    ? `: ${over.filter(Boolean).join(" and ")} than was asked for`
    : usage.tasks > 1
      ? ` at most, over ${formatCount(usage.tasks)} tasks`
      : "";
  return `${name} asks for ${asked}, and uses ${uses.join(" and ")}${basis}.`;
}

function remedy({ isMpi }: NameUsage, cores: number | undefined, memoryMb: number | undefined): string {
  const keys = [
    cores !== undefined && `${isMpi ? "threads_per_process" : "cores"}: ${cores}`,
    memoryMb !== undefined && `${isMpi ? "memory_per_process" : "memory"}: ${size(memoryMb, 2)}`,
  ];
  return `Ask for { ${keys.filter(Boolean).join(", ")} }.`;
}
