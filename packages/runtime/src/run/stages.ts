import type { RunCounts, StageCounts } from "@blockyard/journal";

/** A program may name each task differently. */
const MOST_NAMES = 200;
const OTHERS = "(others)";

export interface PlannedStage {
  readonly name: string;
  readonly chosen: number;
  readonly reused: number;
}

type Counted = "submitted" | Exclude<keyof RunCounts, "total" | "placeholders" | "running" | "waiting">;

const NONE: Readonly<Record<Counted, number>> = {
  submitted: 0,
  succeeded: 0,
  reused: 0,
  failed: 0,
  cancelled: 0,
  skipped: 0,
};

/** A run's counts, for each name of task. */
export class StageCounter {
  readonly #counts = new Map<string, Record<Counted, number>>();
  readonly #planned: readonly PlannedStage[] | undefined;

  /** Without `planned`, the tasks are those that are submitted. */
  constructor(planned?: readonly PlannedStage[]) {
    this.#planned = planned;
  }

  add(name: string, what: Counted): void {
    const stage = this.#stageOf(name);
    if (!this.#counts.has(stage)) this.#counts.set(stage, { ...NONE });
    (this.#counts.get(stage) as Record<Counted, number>)[what]++;
  }

  /** `running` has the name of each running task, and `rest` is what becomes of those that have not begun. */
  list(running: readonly string[], rest: "waiting" | "cancelled"): StageCounts[] {
    const runningIn = new Map<string, number>();
    for (const stage of running.map((name) => this.#stageOf(name)))
      runningIn.set(stage, (runningIn.get(stage) ?? 0) + 1);
    const stages =
      this.#planned ?? [...this.#counts].map(([name, { submitted }]) => ({ name, chosen: submitted, reused: 0 }));
    return stages.map(({ name, chosen, reused }) => {
      const { submitted: _, ...ended } = this.#counts.get(name) ?? NONE;
      const running = runningIn.get(name) ?? 0;
      const counts = {
        ...ended,
        succeeded: ended.succeeded + reused,
        reused: ended.reused + reused,
        running,
        waiting: 0,
      };
      counts[rest] += Math.max(0, chosen - ended.succeeded - ended.failed - ended.skipped - ended.cancelled - running);
      return { name, total: chosen + reused, ...counts };
    });
  }

  #stageOf(name: string): string {
    return this.#planned || this.#counts.has(name) || this.#counts.size < MOST_NAMES ? name : OTHERS;
  }
}
