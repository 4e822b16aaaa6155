import type { TaskRecord } from "./records.js";

/** A program may name each task differently. */
const MOST_NAMES = 200;
/** Start-up, and the steps in which CPU time is counted, say little about the cores that a shorter task keeps busy. */
const STEADY_MS = 1000;
const OVER_CORES = 1.25;

/** What the tasks of one name asked for and used. Amounts are for one process of an MPI task, as requests are. */
export interface NameUsage {
  readonly name: string;
  /** The successes that were measured, and the time that they took between them. */
  readonly tasks: number;
  readonly seconds: number;
  readonly isMpi: boolean;
  /** The largest request. `askedMemoryMb` is 0 where none was stated. */
  readonly askedCores: number;
  readonly askedMemoryMb: number;
  /** Whether rows asked for different amounts. */
  readonly varies: boolean;
  /** Averages over that time, of what was held and of what was busy. */
  readonly heldCores: number;
  readonly heldMemoryMb: number;
  readonly busyCores: number;
  /** The highest average of any one task. Absent if none ran for a second. */
  readonly mostCores?: number;
  /** The highest of any task, failed and stopped ones too. */
  readonly peakMemoryMb: number;
  /** How many tasks used more than they themselves asked for. */
  readonly overCores: number;
  readonly overMemory: number;
}

const NO_TOTALS = {
  ...{ tasks: 0, seconds: 0, cores: 0, memoryMb: 0, varies: false, isMpi: false },
  ...{ coreSeconds: 0, memoryMbSeconds: 0, cpuSeconds: 0, overCores: 0, overMemory: 0 },
};

type UsageTotals = typeof NO_TOTALS & {
  readonly name: string;
  /** Rises with each start and each reload, either of which may bring other requests. */
  edition: number;
  mostCores?: number;
  peakMemoryMb: number;
};

/** Plain data, since it is saved in the journal's index. */
export interface UsageState {
  readonly tallies: UsageTotals[];
  readonly reloadsAtMs: number[];
}

export function emptyUsage(): UsageState {
  return { tallies: [], reloadsAtMs: [] };
}

function isOf(tally: UsageTotals, cores: number, memoryMb: number): boolean {
  return tally.cores === cores && tally.memoryMb === memoryMb && !tally.varies;
}

/** Adds up task records by name, in constant space for each. */
export class UsageByName {
  readonly #tallies: UsageTotals[];
  readonly #reloadsAtMs: number[];

  constructor({ tallies, reloadsAtMs }: UsageState = emptyUsage()) {
    this.#tallies = tallies;
    this.#reloadsAtMs = reloadsAtMs;
  }

  reloaded(atMs: number): void {
    this.#reloadsAtMs.push(atMs);
  }

  /** `coordinator` numbers the one that wrote the record. */
  add(record: TaskRecord, coordinator: number): void {
    const { name, cpu_seconds: cpuSeconds, peak_memory_mb: peakMb, processes = 1 } = record;
    if (name === undefined || cpuSeconds === undefined || peakMb === undefined || !record.cores) return;
    const [cores, memoryMb] = [record.cores / processes, (record.memory_mb ?? 0) / processes];
    const reloads = this.#reloadsAtMs.findLastIndex((atMs) => atMs <= record.at - record.ms) + 1;
    const tally = this.#tallyFor(name, coordinator + reloads, cores, memoryMb);
    if (!tally) return;

    const seconds = record.ms / 1000;
    const processMb = Math.max(peakMb / processes, record.largest_process_mb ?? 0);
    tally.peakMemoryMb = Math.max(tally.peakMemoryMb, Math.ceil(processMb));
    const busyCores = record.ms >= STEADY_MS ? cpuSeconds / processes / seconds : undefined;
    if (busyCores !== undefined) tally.mostCores = Math.max(tally.mostCores ?? 0, busyCores);
    // It began before a reload, with a request that is no longer made.
    if (coordinator + reloads < tally.edition && !isOf(tally, cores, memoryMb)) return;
    if (memoryMb > 0 && peakMb > memoryMb * processes) tally.overMemory++;
    if ((busyCores ?? 0) > cores * (record.threads_per_core ?? 1) * OVER_CORES) tally.overCores++;
    tally.varies ||= tally.cores > 0 && (tally.cores !== cores || tally.memoryMb !== memoryMb);
    tally.cores = Math.max(tally.cores, cores);
    tally.memoryMb = Math.max(tally.memoryMb, memoryMb);
    tally.isMpi = record.processes !== undefined;
    if (record.state !== "succeeded") return;
    tally.tasks++;
    tally.seconds += seconds;
    tally.coreSeconds += cores * seconds;
    tally.memoryMbSeconds += memoryMb * seconds;
    tally.cpuSeconds += cpuSeconds / processes;
  }

  list(): NameUsage[] {
    return this.#tallies.map((tally) => {
      const average = (total: number): number => (tally.seconds > 0 ? total / tally.seconds : 0);
      const { name, tasks, seconds, isMpi, varies, mostCores, peakMemoryMb, overCores, overMemory } = tally;
      return {
        ...{ name, tasks, seconds, isMpi, askedCores: tally.cores, askedMemoryMb: tally.memoryMb, varies },
        ...{ heldCores: average(tally.coreSeconds), heldMemoryMb: average(tally.memoryMbSeconds) },
        ...{ busyCores: average(tally.cpuSeconds), mostCores, peakMemoryMb, overCores, overMemory },
      };
    });
  }

  /** A run that is resumed or reloaded with another request is judged by that, against the highest use ever seen. */
  #tallyFor(name: string, edition: number, cores: number, memoryMb: number): UsageTotals | undefined {
    const place = this.#tallies.findIndex((tally) => tally.name === name);
    const known = place < 0 ? undefined : this.#tallies[place];
    if (!known && this.#tallies.length >= MOST_NAMES) return undefined;
    const goesOn = known && (edition <= known.edition || isOf(known, cores, memoryMb));
    const tally = goesOn
      ? known
      : { ...NO_TOTALS, name, edition, mostCores: known?.mostCores, peakMemoryMb: known?.peakMemoryMb ?? 0 };
    tally.edition = Math.max(tally.edition, edition);
    this.#tallies[known ? place : this.#tallies.length] = tally;
    return tally;
  }
}
