import { type BlockStatus, HOUR_MS, spentMs } from "@blockyard/core/engine";
import type { LoadRecord } from "@blockyard/journal";
import type { Timeline } from "./common/chart-data.js";

const BINS = 600;
const MAX_PERIODS = 12;
/** A shorter pause, as for a restart, stays inside one period. */
const MIN_GAP_MS = 10 * 60_000;

export type Span = readonly [fromMs: number, toMs: number];

/** A block that has not ended is given the time when it was last seen. */
export type EndedBlock = BlockStatus & { readonly endedAtMs: number };

export interface EndedAttempt {
  readonly endMs: number;
  readonly ms: number;
  readonly cores: number;
  readonly busyCores?: number;
}

/** What a timeline is drawn from. */
export interface Course {
  /** What the coordinators saw of their cores. Where none was watching, `attempts` tell. */
  readonly loads: readonly LoadRecord[];
  readonly attempts: () => Iterable<EndedAttempt>;
  readonly blocks: readonly EndedBlock[];
  readonly succeeded: Tallies;
  readonly failed: Tallies;
}

/** A count as it stood over time. */
export class Tallies {
  readonly #atMs: number[] = [];
  readonly #counts: number[] = [];

  get latest(): number {
    return this.#counts.at(-1) ?? 0;
  }

  set(atMs: number, count: number): void {
    if (this.#atMs.at(-1) === atMs) this.#counts[this.#counts.length - 1] = count;
    else if (count !== this.latest) {
      this.#atMs.push(atMs);
      this.#counts.push(count);
    }
  }

  /** `times` rise. */
  at(times: readonly number[]): number[] {
    let next = 0;
    return times.map((atMs) => {
      while ((this.#atMs[next] ?? Infinity) <= atMs) next++;
      return this.#counts[next - 1] ?? 0;
    });
  }
}

/** A run that is resumed next week would be two slivers on one axis, so long pauses split it. */
export function periodsOf(spans: readonly Span[]): Span[] {
  const merged = union(spans, MIN_GAP_MS);
  const gapAfter = (at: number): number => (merged[at + 1] as Span)[0] - (merged[at] as Span)[1];
  while (merged.length > MAX_PERIODS) {
    const gaps = merged.slice(1).map((_, at) => gapAfter(at));
    const at = gaps.indexOf(Math.min(...gaps));
    merged.splice(at, 2, [(merged[at] as Span)[0], (merged[at + 1] as Span)[1]]);
  }
  return merged;
}

function union(spans: readonly Span[], gapMs: number): Span[] {
  const merged: [number, number][] = [];
  for (const [from, to] of spans.toSorted((a, b) => a[0] - b[0])) {
    const last = merged.at(-1);
    if (last && from - last[1] < gapMs) last[1] = Math.max(last[1], to);
    else merged.push([from, Math.max(to, from + 1)]);
  }
  return merged;
}

/** Sums amounts over time. Each is added as a rise and a fall, so a long span costs no more than a short one. */
class Steps {
  readonly #changes = new Float64Array(BINS + 3);
  readonly #stepMs: number;

  constructor(readonly period: Span) {
    this.#stepMs = (period[1] - period[0]) / BINS;
  }

  hold(fromMs: number, toMs: number, amount: number): void {
    if (toMs <= fromMs) return;
    this.#change(fromMs, amount);
    this.#change(toMs, -amount);
  }

  values(): number[] {
    let level = 0;
    return Array.from(this.#changes.subarray(0, BINS + 1), (change) => {
      level += change;
      return level < 1e-6 ? 0 : level;
    });
  }

  #change(atMs: number, amount: number): void {
    const position = Math.max(0, Math.min(BINS, (atMs - this.period[0]) / this.#stepMs));
    const step = Math.floor(position);
    (this.#changes[step + 1] as number) += amount * (step + 1 - position);
    (this.#changes[step + 2] as number) += amount * (position - step);
  }
}

/** Results are recorded in batches, after their attempts end. So what exceeds the cores held in fact ran earlier. */
function fitUnder(held: readonly number[], used: readonly number[]): number[] {
  const fitted = [...used];
  for (let step = BINS, excess = 0; step >= 0; step--) {
    const wanted = (used[step] as number) + excess;
    fitted[step] = Math.min(wanted, held[step] as number);
    excess = wanted - (fitted[step] as number);
  }
  return fitted;
}

/** Cores in one kind of use: as a coordinator saw them, and otherwise by the attempts on record. */
class CoreUse {
  readonly #seen: Steps;
  readonly #watched: Steps;
  readonly #recorded: Steps;
  readonly #known: Steps;

  constructor(period: Span) {
    const steps = (): Steps => new Steps(period);
    [this.#seen, this.#watched, this.#recorded, this.#known] = [steps(), steps(), steps(), steps()];
  }

  see({ at, ms }: LoadRecord, cores: number | undefined): void {
    if (cores === undefined) return;
    this.#seen.hold(at - ms, at, cores);
    this.#watched.hold(at - ms, at, 1);
  }

  record({ endMs, ms }: EndedAttempt, cores: number | undefined): void {
    if (cores === undefined) return;
    this.#recorded.hold(endMs - ms, endMs, cores);
    this.#known.hold(endMs - ms, endMs, 1);
  }

  /** `null` where there is no word of them. */
  values(held: readonly number[]): (number | null)[] {
    const [watched, known] = [this.#watched.values(), this.#known.values()];
    const recorded = fitUnder(held, this.#recorded.values());
    return this.#seen.values().map((seen, step) => {
      if (!watched[step] && !known[step] && !recorded[step]) return null;
      const unwatched = Math.max(0, 1 - (watched[step] as number));
      return Math.min(held[step] as number, seen + unwatched * (recorded[step] as number));
    });
  }
}

function heldSpan({ startedAtMs, endedAtMs, walltimeMs = Infinity, suspendedMs = 0 }: EndedBlock): Span {
  const fromMs = startedAtMs ?? endedAtMs;
  return [fromMs, Math.min(endedAtMs, fromMs + walltimeMs + suspendedMs)];
}

export function heldCoreMs(block: EndedBlock): number {
  const [fromMs, toMs] = heldSpan(block);
  return block.cores * (toMs - fromMs);
}

export function timelineOf(period: Span, course: Course): Timeline {
  const steps = (): Steps => new Steps(period);
  const [held, runningBlocks, queuedBlocks, nodes] = [steps(), steps(), steps(), steps()];
  const [granted, busy] = [new CoreUse(period), new CoreUse(period)];
  for (const load of course.loads) {
    granted.see(load, load.granted_cores);
    busy.see(load, load.busy_cores);
  }
  for (const attempt of course.attempts()) {
    granted.record(attempt, attempt.cores);
    busy.record(attempt, attempt.busyCores);
  }
  const stepMs = (period[1] - period[0]) / BINS;
  let hours = 0;
  for (const block of course.blocks) {
    const [fromMs, toMs] = heldSpan(block);
    queuedBlocks.hold(block.submittedAtMs, fromMs, 1);
    runningBlocks.hold(fromMs, toMs, 1);
    held.hold(fromMs, toMs, block.cores);
    nodes.hold(fromMs, toMs, spentMs(block, toMs) / (toMs - fromMs));
    if (toMs <= period[0]) hours += spentMs(block, toMs) / HOUR_MS;
  }

  const round = (value: number): number => Math.round(value * 100) / 100;
  const times = Array.from({ length: BINS + 1 }, (_, step) => (step === BINS ? period[1] : period[0] + step * stepMs));
  const heldCores = held.values();
  const grantedCores = granted.values(heldCores).map((cores) => round(cores ?? 0));
  return {
    seconds: times.map((atMs) => Number((atMs / 1000).toFixed(4))),
    succeeded: course.succeeded.at(times),
    failed: course.failed.at(times),
    nodeHours: nodes.values().map((count) => {
      hours += (count * stepMs) / HOUR_MS;
      return Number(hours.toPrecision(6));
    }),
    heldCores: heldCores.map(round),
    grantedCores,
    busyCores: busy
      .values(heldCores)
      .map((cores, step) => (cores === null && grantedCores[step] ? null : round(cores ?? 0))),
    runningBlocks: runningBlocks.values().map(round),
    queuedBlocks: queuedBlocks.values().map(round),
  };
}

/** The share of the cores held that a series makes up, over the steps for which it is known. */
export function shareOfHeld(timelines: readonly Timeline[], series: "grantedCores" | "busyCores"): number | undefined {
  let [used, held, granted] = [0, 0, 0];
  for (const timeline of timelines) {
    const seconds = (timeline.seconds.at(-1) as number) - (timeline.seconds[0] as number);
    for (const [step, cores] of timeline[series].entries()) {
      if (cores === null) continue;
      used += cores * seconds;
      held += (timeline.heldCores[step] as number) * seconds;
      granted += timeline.grantedCores[step] as number;
    }
  }
  return held > 0 && (series === "grantedCores" || granted > 0) ? used / held : undefined;
}
