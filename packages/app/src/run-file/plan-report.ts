import type {
  Definition,
  Group,
  GroupSelection,
  Join,
  Parameters,
  Reason,
  Selection,
  Standing,
} from "@blockyard/campaign";
import { type Executor, type ExecutorPlan, type Route, type ScalingCap, tasksWithin } from "@blockyard/core/engine";
import {
  combineNeeds,
  describeNeeds,
  describeRequest,
  type Limit,
  type Needs,
  type Totals,
  WHOLE,
} from "@blockyard/core/resources";
import type { CampaignPlan } from "./plan.js";
import type { UploadReport } from "./plan-uploads.js";
import type { Check } from "./sample-job.js";

export interface Counts extends Readonly<Record<Standing, number>> {
  readonly tasks: number;
  readonly toRun: number;
  /** How many of `tasks` stand for those that are found as the run goes. */
  readonly placeholders: number;
}

/** A count is null where nothing is known yet that would limit it. */
export interface RequestReport {
  readonly tasks: number;
  readonly request: string;
  readonly walltimeMs?: number;
  readonly checkpoint?: Needs["checkpoint"];
  readonly executor?: string;
  /** The executors that take, in turn, what that one cannot. */
  readonly overflowsTo?: readonly string[];
  readonly uses?: readonly { readonly name: string; readonly amount: number; readonly limit: number }[];
  /** The most such tasks that the limits let run together. */
  readonly mostAtOnce?: number;
  readonly perNode: number | null;
  readonly perBlock: number | null;
  readonly limitedBy: readonly Limit[];
  readonly arithmetic?: string;
}

export interface JoinReport {
  readonly task: string;
  readonly on: readonly string[];
  /** How many upstream tasks one task waits for. */
  readonly fewest: number;
  readonly most: number;
}

/** The tasks that have run before, and are to run again for one reason. */
export interface RerunReport extends Reason {
  readonly keys: readonly string[];
}

export interface GroupReport extends Counts {
  readonly reruns: readonly RerunReport[];
  readonly parameters: readonly string[];
  readonly needs: readonly JoinReport[];
  /** Its `files`, if that waits for `needs`. */
  readonly matchedLater?: string;
  readonly requests: readonly RequestReport[];
  readonly example?: { readonly key: string; readonly parameters: Parameters } & Definition;
}

export interface ExecutorReport {
  readonly type: string;
  readonly host: string;
  readonly worker: string;
  readonly workersPerNode: number | null;
  readonly limitedBy: readonly Limit[];
  readonly arithmetic: string;
  /** The most, where `minNodesPerBlock` is given. */
  readonly nodesPerBlock: number;
  readonly minNodesPerBlock?: number;
  readonly walltimeMs?: number;
  readonly exclusive: boolean;
  readonly blocks: number;
  /** The nodes in each block, where they vary. */
  readonly sizes?: readonly number[];
  readonly wantedBlocks: number;
  readonly cappedBy?: ScalingCap;
  readonly notices: readonly string[];
  readonly script: string;
  readonly check?: Pick<Check, "ok" | "message">;
}

/** All that `plan` says, as text or as JSON. */
export interface PlanReport extends Counts {
  readonly groups: Readonly<Record<string, GroupReport>>;
  /** Of the tasks that are to run. */
  readonly totals: { readonly serial: Totals; readonly parallel: Totals };
  readonly executors: Readonly<Record<string, ExecutorReport>>;
  readonly uploads: readonly UploadReport[];
  readonly notices: readonly string[];
}

interface PlanFacts {
  readonly selection: Selection;
  readonly plan: CampaignPlan;
  readonly executors: readonly Executor[];
  readonly checks?: ReadonlyMap<string, Check>;
  readonly uploads: readonly UploadReport[];
  readonly notices: readonly string[];
  reasonsFor(group: Group): (row: number) => Reason;
  scriptOf(executor: Executor, nodes?: number): string;
}

export function planReport(facts: PlanFacts): PlanReport {
  const { selection, plan, executors, notices } = facts;
  const groups = [...selection.groups].map(
    ([group, chosen]) => [group.name, groupReport(group, chosen, facts)] as const,
  );
  const sum = (key: keyof Counts): number => groups.reduce((total, [, group]) => total + group[key], 0);
  const demand = [...selection.groups].flatMap(([{ classes }, { chosen }]) =>
    classes.map((taskClass, index) => ({
      needs: withDefaults(taskClass.options.needs, plan.routes.get(taskClass)?.[0]),
      count: chosen[index] ?? 0,
    })),
  );
  return {
    tasks: sum("tasks"),
    toRun: sum("toRun"),
    placeholders: sum("placeholders"),
    done: sum("done"),
    new: sum("new"),
    changed: sum("changed"),
    failed: sum("failed"),
    groups: Object.fromEntries(groups),
    totals: { serial: combineNeeds(demand, "serial"), parallel: combineNeeds(demand, "parallel") },
    executors: Object.fromEntries(executors.map((executor) => [executor.name, executorReport(executor, facts)])),
    uploads: facts.uploads,
    notices: [...notices, ...plan.notices],
  };
}

function finiteOrNull(count: number | undefined): number | null {
  return count !== undefined && Number.isFinite(count) ? count : null;
}

function withDefaults(needs: Needs, route: Route | undefined): Needs {
  if (!route) return needs;
  const { coreShares, gpuShares, memoryMb } = route.request;
  return { ...needs, cores: coreShares / WHOLE, gpus: gpuShares / WHOLE, memoryMb };
}

function groupReport(group: Group, { standings, cancelled, chosen }: GroupSelection, facts: PlanFacts): GroupReport {
  const { plan, selection } = facts;
  const { rows } = group;
  // The example is the first task that is to run, or else the first of all.
  let row = 0;
  while (row < rows.count && !selection.isChosen(group, row)) row++;
  if (row === rows.count) row = 0;
  const requests = group.classes.map((taskClass): RequestReport => {
    const { needs, uses } = taskClass.options;
    const [route, ...later] = plan.routes.get(taskClass) ?? [];
    const limitOf = (name: string): number => plan.limits[name] ?? 0;
    return {
      tasks: taskClass.count,
      request: route ? describeRequest(route.request) : describeNeeds(needs),
      walltimeMs: needs.walltimeMs,
      checkpoint: needs.checkpoint,
      executor: route?.executor,
      overflowsTo: later.length > 0 ? later.map(({ executor }) => executor) : undefined,
      uses: uses && Object.entries(uses).map(([name, amount]) => ({ name, amount, limit: limitOf(name) })),
      mostAtOnce: uses && tasksWithin(uses, limitOf).tasks,
      perNode: finiteOrNull(route?.perNode),
      perBlock: finiteOrNull(route?.perBlock),
      limitedBy: route?.limitedBy ?? [],
      arithmetic: route?.arithmetic,
    };
  });
  return {
    tasks: rows.count,
    toRun: chosen.reduce((total, count) => total + count, 0),
    placeholders: [...rows.placeholders()].length,
    ...standings,
    reruns: standings.new === rows.count && cancelled.length === 0 ? [] : rerunReports(group, facts),
    parameters: rows.names,
    needs: group.joins.filter((join) => !join.isProvisional).map(joinReport),
    matchedLater: group.searches?.pattern.typed,
    requests,
    example:
      rows.count > 0 ? { key: group.keyOf(row), parameters: rows.parameters(row), ...group.define(row) } : undefined,
  };
}

function rerunReports(group: Group, { selection, reasonsFor }: PlanFacts): RerunReport[] {
  const reasonOf = reasonsFor(group);
  const reports = new Map<string, Reason & { keys: string[] }>();
  for (let row = 0; row < group.rows.count; row++) {
    const reason = selection.isChosen(group, row) ? reasonOf(row) : undefined;
    if (!reason || reason.cause === "new") continue;
    const report = reports.get(reason.message) ?? { ...reason, keys: [] };
    report.keys.push(group.keyOf(row));
    reports.set(reason.message, report);
  }
  return [...reports.values()];
}

function joinReport({ upstream, on, bucketCount, upstreamRows, downstreamRows }: Join): JoinReport {
  let [fewest, most] = [upstream.rows.count, 0];
  for (let bucket = 0; bucket < bucketCount; bucket++) {
    if (downstreamRows.rowsIn(bucket).length === 0) continue;
    const { length } = upstreamRows.rowsIn(bucket);
    [fewest, most] = [Math.min(fewest, length), Math.max(most, length)];
  }
  return { task: upstream.name, on, fewest: Math.min(fewest, most), most };
}

function executorReport(executor: Executor, { plan, checks, scriptOf }: PlanFacts): ExecutorReport {
  const { name, provider, host } = executor;
  const { workers, blocks, sizes, wantedBlocks, cappedBy, notices } = plan.executors[name] as ExecutorPlan;
  const check = checks?.get(name);
  return {
    type: provider.type,
    host: host.name,
    worker: describeRequest(workers.request),
    workersPerNode: finiteOrNull(workers.perNode),
    limitedBy: workers.limitedBy,
    arithmetic: workers.arithmetic,
    nodesPerBlock: provider.layout.nodes,
    ...(provider.layout.minNodes !== undefined && { minNodesPerBlock: provider.layout.minNodes, sizes }),
    walltimeMs: provider.layout.walltimeMs,
    exclusive: provider.layout.exclusive ?? false,
    blocks,
    wantedBlocks,
    cappedBy,
    notices,
    script: scriptOf(executor, sizes[0]),
    check: check && { ok: check.ok, message: check.message },
  };
}
