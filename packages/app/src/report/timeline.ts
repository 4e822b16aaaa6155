import { type BlockStatus, HOUR_MS } from "@blockyard/core/engine";

const BINS = 600;
const MAX_PERIODS = 12;
/** A shorter pause, as for a restart, stays inside one period. */
const MIN_GAP_MS = 10 * 60_000;

export type Span = readonly [fromMs: number, toMs: number];

/** Each task's last attempt, by column, since a million objects would cost ten times the memory. */
export interface Attempts {
  readonly endMs: number[];
  readonly ms: number[];
  readonly cores: number[];
  readonly failed: boolean[];
}

export type EndedBlock = BlockStatus & { readonly endedAtMs: number };

/** One stretch of a run, in equal steps of time. Its size does not depend on the number of tasks. */
export interface Timeline {
  /** Since the epoch. */
  readonly seconds: number[];
  /** Totals since the stretch began. */
  readonly succeeded: number[];
  readonly failed: number[];
  readonly nodeHours: number[];
  /** Means over the step that ends at each time. */
  readonly busyCores: number[];
  readonly heldCores: number[];
  readonly runningBlocks: number[];
  readonly queuedBlocks: number[];
}

/** A run that is resumed next week would be two slivers on one axis, so long pauses split it. */
export function periodsOf(spans: readonly Span[]): Span[] {
  const merged: [number, number][] = [];
  for (const [from, to] of spans.toSorted((a, b) => a[0] - b[0])) {
    const last = merged.at(-1);
    if (last && from - last[1] < MIN_GAP_MS) last[1] = Math.max(last[1], to);
    else merged.push([from, Math.max(to, from + 1)]);
  }
  const gapAfter = (at: number): number => (merged[at + 1] as Span)[0] - (merged[at] as Span)[1];
  while (merged.length > MAX_PERIODS) {
    const gaps = merged.slice(1).map((_, at) => gapAfter(at));
    const at = gaps.indexOf(Math.min(...gaps));
    merged.splice(at, 2, [(merged[at] as Span)[0], (merged[at + 1] as Span)[1]]);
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

  count(atMs: number): void {
    if (atMs < this.period[0] || atMs > this.period[1]) return;
    this.#add(Math.ceil(this.#position(atMs)), 1);
  }

  values(): number[] {
    let level = 0;
    return Array.from(this.#changes.subarray(0, BINS + 1), (change) => {
      level += change;
      return Math.max(0, level);
    });
  }

  #position(atMs: number): number {
    return Math.max(0, Math.min(BINS, (atMs - this.period[0]) / this.#stepMs));
  }

  #change(atMs: number, amount: number): void {
    const position = this.#position(atMs);
    const step = Math.floor(position);
    this.#add(step + 1, amount * (step + 1 - position));
    this.#add(step + 2, amount * (position - step));
  }

  #add(step: number, amount: number): void {
    this.#changes[step] = (this.#changes[step] as number) + amount;
  }
}

export function timelineOf(period: Span, attempts: Attempts, blocks: readonly EndedBlock[]): Timeline {
  const steps = (): Steps => new Steps(period);
  const [succeeded, failed, busyCores] = [steps(), steps(), steps()];
  const [heldCores, runningBlocks, queuedBlocks, nodes] = [steps(), steps(), steps(), steps()];
  for (const [at, endMs] of attempts.endMs.entries()) {
    const startMs = endMs - (attempts.ms[at] as number);
    if (endMs < period[0] || startMs > period[1]) continue;
    (attempts.failed[at] ? failed : succeeded).count(endMs);
    busyCores.hold(startMs, endMs, attempts.cores[at] as number);
  }
  for (const block of blocks) {
    const { submittedAtMs, endedAtMs, startedAtMs = endedAtMs } = block;
    queuedBlocks.hold(submittedAtMs, startedAtMs, 1);
    runningBlocks.hold(startedAtMs, endedAtMs, 1);
    heldCores.hold(startedAtMs, endedAtMs, block.cores);
    nodes.hold(startedAtMs, endedAtMs, block.nodes);
  }

  const stepMs = (period[1] - period[0]) / BINS;
  const rounded = (series: Steps): number[] => series.values().map((value) => Math.round(value * 100) / 100);
  let hours = 0;
  return {
    seconds: Array.from({ length: BINS + 1 }, (_, step) => Number(((period[0] + step * stepMs) / 1000).toFixed(4))),
    succeeded: succeeded.values(),
    failed: failed.values(),
    nodeHours: nodes.values().map((held) => {
      hours += (held * stepMs) / HOUR_MS;
      return Number(hours.toFixed(8));
    }),
    busyCores: rounded(busyCores),
    heldCores: rounded(heldCores),
    runningBlocks: rounded(runningBlocks),
    queuedBlocks: rounded(queuedBlocks),
  };
}
