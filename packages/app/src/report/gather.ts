import {
  type BlockRecord,
  blockNodeHours,
  type DecisionRecord,
  type FailureGroup,
  groupFailure,
  type History,
  type JournalRecord,
  readHistory,
  type TaskRecord,
} from "@blockyard/journal";
import { type Inspection, inspectRun } from "../runs/inspect.js";
import { type Attempts, type EndedBlock, periodsOf, type Span, type Timeline, timelineOf } from "./timeline.js";

/** The latest outcomes of the tasks of one name. */
export interface TaskSummary {
  readonly name: string;
  succeeded: number;
  failed: number;
  skipped: number;
  coreMs: number;
  /** Of those that succeeded, sorted. */
  readonly ms: number[];
}

/** A block that has not ended is given the time when it was last seen. */
export type ReportBlock = EndedBlock & { readonly tasks: number; readonly busyCoreMs: number };

/** Everything that a report shows, over all the run's coordinators. */
export interface Report extends Inspection {
  readonly title: string;
  readonly coordinators: number;
  readonly activeMs: number;
  readonly nodeHours: number;
  /** The share of the cores held that tasks were using. */
  readonly utilisation?: number;
  readonly timelines: readonly Timeline[];
  readonly tasks: readonly TaskSummary[];
  readonly blocks: readonly ReportBlock[];
  readonly decisions: readonly DecisionRecord[];
  readonly failures: readonly FailureGroup[];
}

export function heldCoreMs({ cores, startedAtMs, endedAtMs }: EndedBlock): number {
  return cores * (endedAtMs - (startedAtMs ?? endedAtMs));
}

interface BlockUse {
  tasks: number;
  busyCoreMs: number;
  cores: number;
  readonly hosts: Set<string>;
}

/** What the report needs of every record, where the history keeps only the last for each task and block. */
class Tally {
  readonly attempts: Attempts = { endMs: [], ms: [], cores: [], failed: [] };
  /** Of each coordinator. */
  readonly lifetimes: [fromMs: number, toMs: number][] = [];
  readonly decisions: DecisionRecord[] = [];
  readonly uses = new Map<string, BlockUse>();
  readonly summaries = new Map<string, TaskSummary>();
  /** By row. */
  readonly latest = { summary: [] as TaskSummary[], ms: [] as number[] };

  take(record: JournalRecord, history: History): void {
    if (record.type === "start") this.lifetimes.push([record.at, record.at]);
    else if (record.type === "decision") this.decisions.push(record);
    else if (record.type === "task") this.#takeTask(record, history);
    else if (record.type === "block") this.#takeBlock(record);
    // Not by the `end` record, which `cancel` may write long after a crash.
    const lifetime = this.lifetimes.at(-1);
    if (lifetime && (record.type === "task" || record.type === "decision")) lifetime[1] = record.at;
  }

  #takeTask({ key, name = "(unnamed)", state, at, ms, cores = 0, block = "" }: TaskRecord, history: History): void {
    const summary = this.summaries.get(name) ?? { name, succeeded: 0, failed: 0, skipped: 0, coreMs: 0, ms: [] };
    this.summaries.set(name, summary);
    summary.coreMs += ms * cores;
    const row = history.rowOf(key) as number;
    this.latest.summary[row] = summary;
    this.latest.ms[row] = ms;
    const use = this.uses.get(block);
    if (use) {
      use.tasks++;
      use.busyCoreMs += ms * cores;
    }
    if (state !== "succeeded" && state !== "failed") return;
    // A result that was collected after a crash is recorded later than its task ended.
    this.attempts.endMs.push(Math.min(at, history.blocks.get(block)?.endedAtMs ?? at));
    this.attempts.ms.push(ms);
    this.attempts.cores.push(cores);
    this.attempts.failed.push(state === "failed");
  }

  #takeBlock({ id, cores, hosts }: BlockRecord): void {
    const use = this.uses.get(id) ?? { tasks: 0, busyCoreMs: 0, cores: 0, hosts: new Set<string>() };
    this.uses.set(id, use);
    // Its managers have left by the time that a block ends, so its size is the most that it ever had.
    use.cores = Math.max(use.cores, cores);
    for (const host of hosts) use.hosts.add(host);
  }
}

/** Counts each listed task once, by its latest outcome. */
function countOutcomes(history: History, { latest, summaries }: Tally): Pick<Report, "tasks" | "failures"> {
  const failures: FailureGroup[] = [];
  for (const row of history.listedRows()) {
    const summary = latest.summary[row] as TaskSummary;
    const state = history.state(row);
    if (state === "succeeded" || state === "failed" || state === "skipped") summary[state]++;
    if (state === "succeeded") summary.ms.push(latest.ms[row] as number);
    if (state === "failed") groupFailure(failures, history.entry(row));
  }
  for (const { ms } of summaries.values()) ms.sort((a, b) => a - b);
  return { tasks: [...summaries.values()], failures: failures.sort((a, b) => b.count - a.count) };
}

export function gatherReport(runDir: string, title: string): Report {
  const inspection = inspectRun(runDir);
  const tally = new Tally();
  const history = readHistory(runDir, (record, history) => tally.take(record, history));
  const outcomes = countOutcomes(history, tally);
  history.close();

  const lastSeenAtMs = inspection.snapshot?.atMs ?? Date.now();
  const blocks = [...history.blocks.values()].map((block): ReportBlock => {
    const { hosts, ...use } = tally.uses.get(block.id) as BlockUse;
    return { ...block, ...use, hosts: [...hosts], endedAtMs: block.endedAtMs ?? lastSeenAtMs };
  });
  const sum = (amount: (block: ReportBlock) => number): number =>
    blocks.reduce((total, block) => total + amount(block), 0);
  const blockSpans = blocks.map((block): Span => [block.submittedAtMs, block.endedAtMs]);
  const periods = periodsOf([...tally.lifetimes, ...blockSpans]);
  return {
    ...inspection,
    ...outcomes,
    title,
    coordinators: history.starts.length,
    activeMs: periods.reduce((total, [fromMs, toMs]) => total + toMs - fromMs, 0),
    nodeHours: sum((block) => blockNodeHours(block, lastSeenAtMs)),
    utilisation: sum(heldCoreMs) > 0 ? Math.min(1, sum((block) => block.busyCoreMs) / sum(heldCoreMs)) : undefined,
    timelines: periods.map((period) => timelineOf(period, tally.attempts, blocks)),
    blocks,
    decisions: tally.decisions,
  };
}
