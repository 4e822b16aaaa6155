// Works out all that a page shows. Whatever `status` also says is taken from its snapshot, and never counted again.
import { shorten } from "@blockyard/core";
import {
  type DecisionRecord,
  explainFailure,
  type FailureGroup,
  type NameUsage,
  type Snapshot,
  type StageCounts,
} from "@blockyard/journal";
import type { LiveNode, LiveTask } from "@blockyard/runtime";
import type { Inspection } from "../runs/inspect.js";
import { oneLine, printable } from "../view/text.js";
import type { Timeline } from "./common/chart-data.js";
import { Leaders, type TaskLine } from "./common/find-tasks.js";
import { type Ledger, type PlacedAttempt, parametersBeyond } from "./ledger.js";
import { type NodeView, nodeViews } from "./nodes.js";
import { type EndedBlock, heldCoreMs, periodsOf, type Span, shareOfHeld, timelineOf } from "./timeline.js";

const MOST_ROWS = 500;
const MOST_NODES = 240;
const SLOWEST = 10;
/** Telling a failure's kind means reading its output. */
const FAILURES_SORTED = 500;
const KEYS_PER_KIND = 12;

/** A run at one moment. */
export interface Moment extends Inspection {
  readonly running: readonly LiveTask[];
  readonly nodes: readonly LiveNode[];
  /** Why a live run's tasks and nodes could not be had. */
  readonly unreachable?: string;
}

/** Some of a list, and how long it is. */
export interface Some<Row> {
  readonly rows: readonly Row[];
  readonly total: number;
}

export interface StageView extends StageCounts {
  /** Of the latest successes. */
  readonly medianMs?: number;
  readonly percentile95Ms?: number;
  readonly longestMs?: number;
  /** Of every attempt. */
  readonly coreMs: number;
}

export type BlockView = EndedBlock & { readonly tasks: number; readonly grantedShare?: number };

export type FailureView = FailureGroup & { readonly keys: readonly string[] };

/** All of a page but its table of tasks. It is plain JSON, of a size that does not depend on the run's. */
export interface Overview extends Inspection, Pick<Moment, "unreachable"> {
  readonly starts: number;
  /** For which a coordinator was running. */
  readonly activeMs: number;
  /** Of the cores held. */
  readonly grantedShare?: number;
  readonly busyShare?: number;
  readonly timelines: readonly Timeline[];
  readonly stages: Some<StageView>;
  readonly usage: readonly NameUsage[];
  readonly failures: readonly FailureView[];
  readonly slowest: readonly TaskLine[];
  readonly nodes: Some<NodeView>;
  readonly blocks: Some<BlockView>;
  readonly decisions: Some<DecisionRecord>;
}

function bothEnds<Row>(all: readonly Row[]): Some<Row> {
  const rows = all.length > MOST_ROWS ? [...all.slice(0, MOST_ROWS / 2), ...all.slice(-MOST_ROWS / 2)] : all;
  return { rows, total: all.length };
}

/** The running tasks, and the latest outcome of every other that has one. */
export function* taskLines(ledger: Ledger, { running, snapshot }: Moment): Generator<TaskLine> {
  const runningRows = new Set(running.map(({ key }) => ledger.history.rowOf(key)));
  for (const [at, { key, name, parameters, node, attempt = 1, ms = 0, cores, usage }] of running.entries()) {
    yield {
      ...{ id: -1 - at, key, stage: name, parameters: parametersBeyond(key, parameters), state: "running", node },
      ...{ attempts: attempt, atMs: (snapshot?.atMs ?? 0) - ms, ms, cores },
      ...{ busyCores: usage?.busyCores, peakMemoryMb: usage?.peakMemoryMb },
    };
  }
  for (const task of ledger.tasks()) if (!runningRows.has(task.id)) yield task;
}

/** Adds why a task failed, was skipped or was tried again. */
export function explained(ledger: Ledger, task: TaskLine, withOutput = true): TaskLine {
  if (task.state === "failed" || task.state === "skipped") {
    const { message, tail, cause } = explainFailure(ledger.history.entry(task.id, withOutput));
    const summary = oneLine(cause ?? message.replace(/^Task .*? failed on \S+: /, ""), 160);
    const more = task.state === "failed" && withOutput && { message: printable(message), output: printable(tail) };
    return { ...task, why: { summary, ...more } };
  }
  const retried = task.attempts > 1 ? ledger.retried.get(task.key) : undefined;
  if (!retried) return task;
  return { ...task, why: { summary: oneLine(`Tried again after ${retried.node}: ${retried.error.message}`, 160) } };
}

function failureViews(ledger: Ledger, groups: readonly FailureGroup[], failed: readonly TaskLine[]): FailureView[] {
  const keys = new Map(groups.map(({ kind }) => [kind, [] as string[]]));
  for (const { id, key } of failed) {
    const kind = keys.get(explainFailure(ledger.history.entry(id)).kind) ?? keys.get("");
    if (kind && kind.length < KEYS_PER_KIND) kind.push(shorten(key, 300));
  }
  const views = groups.map((group) => {
    const found = keys.get(group.kind)?.slice(0, group.count);
    return { ...group, keys: found?.length ? found : [group.key] };
  });
  return views.sort((a, b) => b.count - a.count);
}

function add<Key>(sums: Map<Key, number>, key: Key, amount: number): void {
  sums.set(key, (sums.get(key) ?? 0) + amount);
}

/** One pass through the tasks. */
function survey(tasks: Iterable<TaskLine>) {
  const slowest = new Leaders(SLOWEST, "time");
  const failed: TaskLine[] = [];
  const lengths = new Map<string, number[]>();
  for (const task of tasks) {
    if (task.ms) slowest.offer(task);
    if (task.state === "failed" && !task.earlier && failed.length < FAILURES_SORTED) failed.push(task);
    if (task.state !== "succeeded") continue;
    if (!lengths.has(task.stage)) lengths.set(task.stage, []);
    lengths.get(task.stage)?.push(task.ms ?? 0);
  }
  return { slowest: slowest.list(), failed, lengths };
}

function stageView(counts: StageCounts, lengths: readonly number[] = [], coreMs = 0): StageView {
  const sorted = Float64Array.from(lengths).sort();
  const within = (share: number): number | undefined => sorted[Math.ceil(share * sorted.length) - 1];
  return { ...counts, medianMs: within(0.5), percentile95Ms: within(0.95), longestMs: within(1), coreMs };
}

/** An earlier release counted no stages. Its successes and failures are on record, and the rest cannot be placed. */
function stagesOnRecord(ledger: Ledger): StageCounts[] {
  const stages = new Map<string, { -readonly [Key in keyof StageCounts]: StageCounts[Key] }>();
  for (const { stage: name, state } of ledger.tasks()) {
    const none = { total: 0, succeeded: 0, reused: 0, failed: 0, skipped: 0, cancelled: 0, running: 0, waiting: 0 };
    const counts = stages.get(name) ?? { name, ...none };
    stages.set(name, counts);
    counts.total++;
    counts[state === "stale" ? "waiting" : state]++;
  }
  return [...stages.values()];
}

function timelinesOf(
  ledger: Ledger,
  snapshot: Snapshot,
  blocks: EndedBlock[],
  attempts: () => Iterable<PlacedAttempt>,
) {
  const lifetimes: Span[] = [...ledger.lifetimes];
  if (!snapshot.end) lifetimes.push([snapshot.coordinator.startedAtMs, snapshot.atMs]);
  const periods = periodsOf([...lifetimes, ...blocks.map((block): Span => [block.submittedAtMs, block.endedAtMs])]);
  const loads = snapshot.load ? [...ledger.loads, snapshot.load] : ledger.loads;
  const { succeeded, failed } = ledger;
  const timelines = periods.map((period) => timelineOf(period, { loads, attempts, blocks, succeeded, failed }));
  for (const state of ["succeeded", "failed"] as const) timelines.at(-1)?.[state].fill(snapshot.tasks[state], -1);
  return timelines;
}

export function overviewOf(ledger: Ledger, moment: Moment): Overview {
  const { state, snapshot, running, unreachable } = moment;
  const { history, lifetimes } = ledger;
  const atMs = snapshot?.atMs ?? 0;
  function* attempts(): Generator<PlacedAttempt> {
    yield* ledger.attempts();
    for (const { name, block, ms = 0, cores = 0, usage } of running) {
      yield {
        stage: name,
        block,
        endMs: atMs,
        ms,
        cores,
        busyCores: usage && ms ? (1000 * usage.cpuSeconds) / ms : undefined,
      };
    }
  }
  const [stageCoreMs, blockCoreMs] = [new Map<string, number>(), new Map<string | undefined, number>()];
  for (const { stage, block, ms, cores } of attempts()) {
    add(stageCoreMs, stage, ms * cores);
    add(blockCoreMs, block, ms * cores);
  }
  const blocks = [...history.blocks.values()].map((recorded): BlockView => {
    const { hosts = [], ...use } = ledger.blocks.get(recorded.id) ?? { tasks: 0 };
    const block = { ...recorded, ...use, hosts: [...hosts].slice(0, 20), endedAtMs: recorded.endedAtMs ?? atMs };
    const [granted, held] = [blockCoreMs.get(block.id), heldCoreMs(block)];
    return { ...block, grantedShare: granted !== undefined && held > 0 ? granted / held : undefined };
  });
  const timelines = snapshot ? timelinesOf(ledger, snapshot, blocks, attempts) : [];
  const { slowest, failed, lengths } = survey(taskLines(ledger, moment));
  const stages = bothEnds(snapshot?.stages ?? stagesOnRecord(ledger));
  const nodes = nodeViews(ledger.nodes, moment.nodes, running);
  const earlierMs = lifetimes.slice(0, -1).reduce((sum, [fromMs, toMs]) => sum + toMs - fromMs, 0);
  return {
    state,
    snapshot,
    unreachable,
    starts: history.starts.length,
    activeMs: earlierMs + (snapshot ? (snapshot.end?.atMs ?? atMs) - snapshot.coordinator.startedAtMs : 0),
    grantedShare: shareOfHeld(timelines, "grantedCores"),
    busyShare: shareOfHeld(timelines, "busyCores"),
    timelines,
    stages: {
      ...stages,
      rows: stages.rows.map((one) => stageView(one, lengths.get(one.name), stageCoreMs.get(one.name))),
    },
    usage: snapshot?.usage ?? history.usage.list(),
    failures: failureViews(ledger, snapshot?.failures ?? [], failed),
    slowest,
    nodes: { rows: nodes.slice(0, MOST_NODES), total: nodes.length },
    blocks: bothEnds(blocks),
    decisions: bothEnds(ledger.decisions),
  };
}
