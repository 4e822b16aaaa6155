// Answers to questions about a run. None of them changes it.

import { machineBlocks } from "../executors/machine.js";
import { type Route, routeTo } from "../executors/routes.js";
import { limitsAt } from "../executors/schedule.js";
import type { Availability, ExecutorStatus, NodeStatus, RunStatus } from "../executors/status.js";
import { spentMs } from "../executors/status.js";
import { HOUR_MS } from "../scaling/budget.js";
import { describeCap } from "../scaling/describe.js";
import type { RunningAttempt, TaskOptions, UnsettledTask } from "../tasks/types.js";
import { plural } from "../units.js";
import { ClaimCopies } from "./claim-copies.js";
import { looseClass } from "./classes.js";
import { coresOf } from "./grants.js";
import { whyLimited } from "./limits.js";
import { isLive, statusOf, wasSent } from "./model/block.js";
import type { Grant } from "./model/grant.js";
import { byRank } from "./model/shortlist.js";
import { backlogOf, isReservation, overflows, readyOf, readyOn, type Task, type TaskClass } from "./model/task.js";
import { takeRoom } from "./room.js";
import { type ExecutorState, executorOf, type State } from "./state.js";
import { isOpen } from "./supply.js";
import { busyCoresOf, liveUsageOf } from "./usage.js";

const WAITS_SHOWN = 10;
const LONGEST_SHOWN = 3;

export function roomForBlocks(state: State, { policy, tracker, machine, size }: ExecutorState): number {
  const { maxBlocks } = limitsAt(policy.scaling, state.nowMs, state.options.isWindowOpen);
  return tracker.halted ? 0 : Math.min(maxBlocks, machineBlocks(policy, machine, size.expected)) - tracker.blocks.size;
}

function mayGetBlock(state: State, executor: ExecutorState): boolean {
  const blocks = [...executor.tracker.blocks.values()].filter(isLive);
  return blocks.length === 0 || blocks.some((block) => block.hosts.length === 0) || roomForBlocks(state, executor) > 0;
}

/** Places the candidates for real, by priority, and then takes it all back. */
export function wouldFit(state: State, candidates: readonly Omit<TaskOptions, "name">[]): Availability[] {
  const answers: Availability[] = [];
  const undo: (() => void)[] = [];
  const asked = candidates.map(({ needs, executor, priority = 0 }, index) => {
    const taskClass = looseClass(state, { name: "", needs, executor });
    // A misspelt executor is a mistake to report, not a reason to wait for ever.
    if (taskClass.refusal?.code === "INVALID_TASK") throw taskClass.refusal;
    return { index, taskClass, priority };
  });
  const claims = new ClaimCopies(state);
  for (const { index, taskClass, priority } of asked.sort((a, b) => b.priority - a.priority)) {
    const [home] = taskClass.routes;
    const room = state.inheritance.awaited.size > 0 ? undefined : takeRoom(state, taskClass, claims.ahead(priority));
    if (room) {
      answers[index] = "fits";
      claims.took(room);
      undo.push(() => executorOf(state, room.executor).nodes.release(room.slots));
    } else if (home) {
      const homes = overflows(taskClass) ? taskClass.routes : [home];
      answers[index] = homes.some((one) => mayGetBlock(state, executorOf(state, one.executor)))
        ? "needs-block"
        : "busy";
      claims.blocked(taskClass, priority);
    } else answers[index] = "never";
  }
  for (const step of undo.reverse()) step();
  return answers;
}

export function nodesOf(state: State): NodeStatus[] {
  const open = [...state.managers.values()].filter(
    (manager) => manager.up && isOpen(manager) && manager.block.state.type !== "suspended",
  );
  return open.map(({ block, spec, busyCores }) => {
    const free = executorOf(state, block.executor).nodes.free(spec.name);
    return { executor: block.executor, block: block.id, spec, free, busyCores };
  });
}

function whyWaiting(state: State, executor: ExecutorState): string {
  const { awaited } = state.inheritance;
  if (executor.hostDown !== undefined) return `the link to ${executor.policy.hostName} is down: ${executor.hostDown}`;
  const blocks = [...executor.tracker.blocks.values()].map(statusOf);
  const suspended = blocks.filter((block) => block.state === "suspended").length;
  const paused = suspended > 0 && `the scheduler has suspended ${plural(suspended, "block")}`;
  if (awaited.size > 0) {
    return `waiting to hear what ${plural(awaited.size, "earlier block")} still run${paused ? `; ${paused}` : ""}`;
  }
  const managers = [...executor.tracker.blocks.values()].flatMap((block) => [...block.use.managers]);
  const suspected = managers.filter(({ restriction }) => restriction !== undefined).length;
  const running = blocks.some((block) => block.state === "running");
  const pending = blocks.filter((block) => ["submitting", "queued", "starting"].includes(block.state));
  const reason = executor.tracker.problem ?? pending.find((block) => block.reason)?.reason;
  const cap = executor.cappedBy;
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

/** Why the tasks of a class wait: those at its front for room, and any others for a limit. It has a route. */
function waitsOf(state: State, taskClass: TaskClass): RunStatus["waits"] {
  const [{ executor }, ...later] = taskClass.routes as [Route, ...Route[]];
  const limited = whyLimited(state, taskClass);
  const forRoom = limited ? readyOf(taskClass) : backlogOf(taskClass);
  const overflow = later
    .filter((route) => readyOn(taskClass, route.executor) > 0)
    .map((route) => `. Overflowing to ${route.executor}: ${whyWaiting(state, executorOf(state, route.executor))}`);
  return [
    { tasks: forRoom, executor, reason: whyWaiting(state, executorOf(state, executor)) + overflow.join("") },
    { tasks: backlogOf(taskClass) - forRoom, executor, reason: limited ?? "" },
  ].filter(({ tasks }) => tasks > 0);
}

export function runningAttempt(task: Task, grant: Grant): RunningAttempt {
  const { block, spec } = grant.manager;
  const where = { executor: block.executor, block: block.id, node: spec.hostname };
  return {
    attempt: task.attempts,
    ...where,
    startedAtMs: grant.busySinceMs,
    cores: coresOf(grant),
    slots: grant.slots,
  };
}

function longestTasks(state: State): RunStatus["longest"] {
  let oldest: Grant[] = [];
  for (const manager of state.managers.values()) {
    for (const grant of manager.grants) {
      if (grant.inFlight === 0 || grant.manager !== manager) continue;
      if (grant.busySinceMs >= (oldest[LONGEST_SHOWN - 1]?.busySinceMs ?? Infinity)) continue;
      oldest = [...oldest, grant].sort((a, b) => a.busySinceMs - b.busySinceMs).slice(0, LONGEST_SHOWN);
    }
  }
  return oldest.flatMap((grant) => {
    const { attempts, spec } = grant.manager;
    const task = [...attempts.values()].find((attempt) => attempt.grant === grant)?.task;
    if (!task) return [];
    return { name: task.taskClass.name, key: task.identity?.key, node: spec.hostname, startedAtMs: grant.busySinceMs };
  });
}

export function unsettledTasks(state: State, onlyRunning: boolean): UnsettledTask[] {
  const found: UnsettledTask[] = [];
  const busy = new Set<Grant>();
  for (const { attempts, spec } of state.managers.values()) {
    const reason = `sent to ${spec.hostname}, to follow another task there`;
    for (const attempt of attempts.values()) {
      const { task, grant } = attempt;
      if (task && busy.has(grant)) found.push({ task, state: "waiting", reason });
      else if (task)
        found.push({ task, running: runningAttempt(task, grant), state: "running", usage: liveUsageOf(attempt) });
      busy.add(grant);
    }
  }
  if (onlyRunning) return found.filter(({ running }) => running);
  for (const task of [...state.reservations].flatMap(({ waiting }) => waiting)) {
    if (task.state === "waiting") found.push({ task, state: "waiting", reason: "its reservation is in use" });
  }
  for (const taskClass of state.active) {
    if (taskClass.queue.size === 0) continue;
    const [front, rest = front] = taskClass.routes.length > 0 ? waitsOf(state, taskClass) : [];
    const tasks = [...taskClass.queue.list()];
    if (rest !== front) tasks.sort(byRank);
    tasks.forEach((task, at) => {
      const reason = (at < (front?.tasks ?? 0) ? front : rest)?.reason;
      if (!isReservation(task)) found.push({ task, state: "waiting", reason });
    });
  }
  return found.sort((one, other) => one.task.id - other.task.id);
}

function executorStatus(executor: ExecutorState): ExecutorStatus {
  const route = routeTo(executor, {});
  const known = typeof route !== "string" && Number.isFinite(route.perNode);
  return {
    workersPerNode: known ? route.perNode : undefined,
    limitedBy: known ? route.limitedBy : [],
    lastDecision: executor.lastDecision,
    problem: executor.tracker.halted?.message ?? executor.hostDown ?? executor.tracker.problem,
  };
}

export function statusNow(state: State, isBrief = false): RunStatus {
  const executors = [...state.executors.values()];
  const { total, succeeded, failed, cancelled } = state.counts;
  const unsettled = total - succeeded - failed - cancelled;
  const running = Math.min(unsettled, state.counts.running);
  const live = executors.flatMap(({ tracker }) => [...tracker.blocks.values()].filter(wasSent).map(statusOf));
  const blocks = [...state.endedBlocks.list(isBrief), ...live].sort((a, b) => Number(a.id) - Number(b.id));
  const waits = [...state.active]
    .filter(({ queue, routes }) => queue.size > 0 && routes.length > 0)
    .sort((a, b) => backlogOf(b) - backlogOf(a))
    .slice(0, WAITS_SHOWN)
    .flatMap((taskClass) => waitsOf(state, taskClass));
  return {
    tasks: { total, succeeded, failed, cancelled, running, waiting: unsettled - running },
    waits,
    longest: longestTasks(state),
    busyCores: busyCoresOf(state),
    executors: Object.fromEntries(executors.map((executor) => [executor.policy.name, executorStatus(executor)])),
    blocks,
    nodeHours:
      live.reduce((sum, block) => sum + spentMs(block, state.nowMs), state.endedBlocks.spentMs(state.nowMs)) / HOUR_MS,
  };
}
