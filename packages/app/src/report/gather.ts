import type { BlockStatus } from "@blockyard/core/coordinator/status";
import { type FailureGroup, groupFailure } from "@blockyard/core/journal/failures";
import { readHistory } from "@blockyard/core/journal/history";
import type { DecisionRecord, TaskRecord } from "@blockyard/core/journal/records";
import { blockNodeHours } from "@blockyard/core/journal/snapshot";
import { type Inspection, inspectRun } from "../runs/inspect.js";
import { type Attempts, type EndedBlock, periodsOf, type Timeline, timelineOf } from "./timeline.js";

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

export function gatherReport(runDir: string, title: string): Report {
  const inspection = inspectRun(runDir);
  const attempts: Attempts = { endMs: [], ms: [], cores: [], failed: [] };
  const lifetimes: [number, number][] = [];
  const decisions: DecisionRecord[] = [];
  const uses = new Map<string, { tasks: number; busyCoreMs: number; cores: number; hosts: Set<string> }>();
  const summaries = new Map<string, TaskSummary>();
  /** By row. */
  const latest = { summary: [] as TaskSummary[], ms: [] as number[] };

  const takeTask = (
    { name = "(unnamed)", state, at, ms, cores = 0, block }: TaskRecord,
    row: number,
    endedAtMs = at,
  ): void => {
    const summary = summaries.get(name) ?? { name, succeeded: 0, failed: 0, skipped: 0, coreMs: 0, ms: [] };
    summaries.set(name, summary);
    summary.coreMs += ms * cores;
    [latest.summary[row], latest.ms[row]] = [summary, ms];
    const use = uses.get(block ?? "");
    if (use) Object.assign(use, { tasks: use.tasks + 1, busyCoreMs: use.busyCoreMs + ms * cores });
    if (state !== "succeeded" && state !== "failed") return;
    // A result that was collected after a crash is recorded later than its task ended.
    attempts.endMs.push(Math.min(at, endedAtMs));
    attempts.ms.push(ms);
    attempts.cores.push(cores);
    attempts.failed.push(state === "failed");
  };
  const history = readHistory(runDir, (record, history) => {
    if (record.type === "start") lifetimes.push([record.at, record.at]);
    const lifetime = lifetimes.at(-1);
    // `cancel` may record the end of a crashed run long afterwards.
    if (lifetime && (record.type === "task" || record.type === "decision")) lifetime[1] = record.at;
    if (record.type === "decision") decisions.push(record);
    if (record.type === "task") {
      takeTask(record, history.rowOf(record.key) as number, history.blocks.get(record.block ?? "")?.endedAtMs);
    }
    if (record.type !== "block") return;
    // Its managers have left by the time that a block ends, so its size is the most that it ever had.
    const use = uses.get(record.id) ?? { tasks: 0, busyCoreMs: 0, cores: 0, hosts: new Set<string>() };
    uses.set(record.id, { ...use, cores: Math.max(use.cores, record.cores) });
    for (const host of record.hosts) use.hosts.add(host);
  });

  const failures: FailureGroup[] = [];
  for (const row of history.listedRows()) {
    const [summary, state] = [latest.summary[row] as TaskSummary, history.state(row)];
    if (state === "succeeded" || state === "failed" || state === "skipped") summary[state]++;
    if (state === "succeeded") summary.ms.push(latest.ms[row] as number);
    if (state === "failed") groupFailure(failures, history.entry(row));
  }
  history.close();
  for (const { ms } of summaries.values()) ms.sort((a, b) => a - b);

  const lastSeenAtMs = inspection.snapshot?.atMs ?? Date.now();
  const blocks = [...history.blocks.values()].map((block: BlockStatus): ReportBlock => {
    const { hosts = [], tasks = 0, busyCoreMs = 0, cores = 0 } = uses.get(block.id) ?? {};
    return { ...block, endedAtMs: block.endedAtMs ?? lastSeenAtMs, hosts: [...hosts], tasks, busyCoreMs, cores };
  });
  const sum = (amount: (block: ReportBlock) => number): number =>
    blocks.reduce((total, block) => total + amount(block), 0);
  const periods = periodsOf([...lifetimes, ...blocks.map((block) => [block.submittedAtMs, block.endedAtMs] as const)]);
  return {
    ...inspection,
    title,
    coordinators: history.starts.length,
    activeMs: periods.reduce((total, [fromMs, toMs]) => total + toMs - fromMs, 0),
    nodeHours: sum((block) => blockNodeHours(block, lastSeenAtMs)),
    utilisation: sum(heldCoreMs) > 0 ? Math.min(1, sum((block) => block.busyCoreMs) / sum(heldCoreMs)) : undefined,
    timelines: periods.map((period) => timelineOf(period, attempts, blocks)),
    tasks: [...summaries.values()],
    blocks,
    decisions,
    failures: failures.sort((a, b) => b.count - a.count),
  };
}
