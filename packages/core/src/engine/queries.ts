// Answers to questions about a run. None of them changes it.

import { machineBlocks } from "../executors/machine.js";
import { type Route, routeTo } from "../executors/routes.js";
import { limitsAt } from "../executors/schedule.js";
import type { ExecutorStatus, NodeStatus, RunStatus, Verdict } from "../executors/status.js";
import { spentMs } from "../executors/status.js";
import { HOUR_MS } from "../scaling/budget.js";
import { describeCap } from "../scaling/describe.js";
import type { TaskOptions } from "../tasks/types.js";
import { plural } from "../units.js";
import { looseClass } from "./classes.js";
import { isLive, statusOf, wasSent } from "./model/block.js";
import { takeRoom } from "./room.js";
import { type Pool, poolOf, type State } from "./state.js";
import { isOpen } from "./supply.js";
import { TrialClaims } from "./trial.js";

const WAITS_SHOWN = 10;

export function roomForBlocks(state: State, { policy, fleet, machine, size }: Pool): number {
  const { maxBlocks } = limitsAt(policy.scaling, state.nowMs, state.options.isWindowOpen);
  return fleet.halted ? 0 : Math.min(maxBlocks, machineBlocks(policy, machine, size.expected)) - fleet.blocks.size;
}

/** Places the candidates for real, by priority, and then takes it all back. */
export function wouldFit(state: State, candidates: readonly Omit<TaskOptions, "name">[]): Verdict[] {
  const verdicts: Verdict[] = [];
  const undo: (() => void)[] = [];
  const asked = candidates.map(({ needs, executor, priority = 0 }, index) => {
    const taskClass = looseClass(state, { name: "", needs, executor });
    // A misspelt executor is a mistake to report, not a reason to wait for ever.
    if (taskClass.refusal?.code === "INVALID_TASK") throw taskClass.refusal;
    return { index, taskClass, priority };
  });
  const trial = new TrialClaims(state);
  for (const { index, taskClass, priority } of asked.sort((a, b) => b.priority - a.priority)) {
    const [home] = taskClass.routes;
    const room = state.inheritance.awaited.size > 0 ? undefined : takeRoom(state, taskClass, trial.ahead(priority));
    if (room) {
      verdicts[index] = "fits";
      trial.took(room);
      undo.push(() => poolOf(state, room.executor).nodes.release(room.slots));
    } else if (home) {
      const pool = poolOf(state, home.executor);
      const blocks = [...pool.fleet.blocks.values()].filter(isLive);
      const coming = blocks.length === 0 || blocks.some((block) => block.hosts.length === 0);
      verdicts[index] = coming || roomForBlocks(state, pool) > 0 ? "needs-block" : "busy";
      trial.blocked(taskClass, priority);
    } else verdicts[index] = "never";
  }
  for (const step of undo.reverse()) step();
  return verdicts;
}

export function nodesOf(state: State): NodeStatus[] {
  const open = [...state.managers.values()].filter(
    (manager) => manager.up && isOpen(manager) && manager.block.state.type !== "suspended",
  );
  return open.map(({ block, spec }) => {
    const free = poolOf(state, block.executor).nodes.free(spec.name);
    return { executor: block.executor, block: block.id, spec, free };
  });
}

function whyWaiting(state: State, pool: Pool): string {
  const { awaited } = state.inheritance;
  if (pool.hostDown !== undefined) return `the link to ${pool.policy.hostName} is down: ${pool.hostDown}`;
  const blocks = [...pool.fleet.blocks.values()].map(statusOf);
  const suspended = blocks.filter((block) => block.state === "suspended").length;
  const paused = suspended > 0 && `the scheduler has suspended ${plural(suspended, "block")}`;
  if (awaited.size > 0) {
    return `waiting to hear what ${plural(awaited.size, "earlier block")} still run${paused ? `; ${paused}` : ""}`;
  }
  const managers = [...pool.fleet.blocks.values()].flatMap((block) => [...block.use.managers]);
  const suspected = managers.filter(({ standing }) => standing !== undefined).length;
  const running = blocks.some((block) => block.state === "running");
  const pending = blocks.filter((block) => ["submitting", "queued", "starting"].includes(block.state));
  const reason = pool.fleet.problem ?? pending.find((block) => block.reason)?.reason;
  const cap = pool.cappedBy;
  const parts = [
    running && "no slot is free",
    paused,
    suspected > 0 && `${plural(suspected, "node")} held back for failing tasks`,
    pending.length > 0 && `${plural(pending.length, "block")} on the way`,
    blocks.some((block) => block.state === "releasing") && "a block's end is yet to be confirmed",
    cap && describeCap(cap),
  ].filter(Boolean);
  return `${parts.join("; ") || "no block yet"}${reason ? ` (${reason})` : ""}`;
}

function executorStatus(pool: Pool): ExecutorStatus {
  const route = routeTo(pool, {});
  const known = typeof route !== "string" && Number.isFinite(route.perNode);
  return {
    workersPerNode: known ? route.perNode : undefined,
    limitedBy: known ? route.limitedBy : [],
    lastDecision: pool.lastDecision,
    problem: pool.fleet.halted?.message ?? pool.hostDown ?? pool.fleet.problem,
  };
}

export function statusNow(state: State): RunStatus {
  const pools = [...state.pools.values()];
  const { total, succeeded, failed, cancelled } = state.counts;
  const unsettled = total - succeeded - failed - cancelled;
  const running = Math.min(unsettled, state.counts.running);
  const live = pools.flatMap(({ fleet }) => [...fleet.blocks.values()].filter(wasSent).map(statusOf));
  const blocks = [...state.endedBlocks, ...live].sort((a, b) => Number(a.id) - Number(b.id));
  const waits = [...state.active]
    .filter(({ queue, routes }) => queue.size > 0 && routes.length > 0)
    .map(({ queue, forecast, routes }) => ({ tasks: queue.size + forecast, executor: (routes[0] as Route).executor }))
    .sort((a, b) => b.tasks - a.tasks)
    .slice(0, WAITS_SHOWN)
    .map((wait) => ({ ...wait, reason: whyWaiting(state, poolOf(state, wait.executor)) }));
  return {
    tasks: { total, succeeded, failed, cancelled, running, waiting: unsettled - running },
    waits,
    executors: Object.fromEntries(pools.map((pool) => [pool.policy.name, executorStatus(pool)])),
    blocks,
    nodeHours: blocks.reduce((sum, block) => sum + spentMs(block, state.nowMs), 0) / HOUR_MS,
  };
}
