// The blocks that an executor has, and the room that its limits leave for more, as the strategy sees them.

import { dividesMachine, machineBlocks } from "../executors/machine.js";
import { capOf } from "../executors/schedule.js";
import { affordable } from "../scaling/budget.js";
import type { Demand } from "../scaling/demand.js";
import type { RunningBlock, Supply } from "../scaling/strategy.js";
import { type Block, isLive, isSteady } from "./model/block.js";
import type { Manager } from "./model/grant.js";
import type { ExecutorState, State } from "./state.js";

const MINUTE_MS = 60_000;
const MISSING_MS = 3 * MINUTE_MS;

export function liveBlocks({ tracker }: ExecutorState): Block[] {
  return [...tracker.blocks.values()].filter(isLive);
}

export function isOpen({ closed, restriction }: Manager): boolean {
  return !closed && restriction !== "set-aside";
}

export function takesWork(block: Block): boolean {
  for (const manager of block.use.managers) if (isOpen(manager)) return true;
  return false;
}

/** A manager that was given up may yet come back, so a node counts as missing only after a while. */
function missingShare(block: Block, forming: boolean, nowMs: number): number {
  let missing = forming ? 0 : block.nodes;
  for (const manager of block.use.managers) if (isOpen(manager)) missing--;
  block.use.shortSinceMs = missing > 0 ? (block.use.shortSinceMs ?? nowMs) : undefined;
  return nowMs - (block.use.shortSinceMs ?? nowMs) >= MISSING_MS ? missing / block.nodes : 0;
}

function asRunning(block: Block, nowMs: number): RunningBlock {
  const forming =
    block.hosts.length < block.nodes && (block.state.type !== "running" || nowMs < block.state.connectByMs);
  const partial = forming || [...block.use.managers].some(({ up, restriction }) => !up || restriction === "paused");
  const idleMs = block.use.grants > 0 || partial ? undefined : nowMs - block.use.idleSinceMs;
  return {
    id: block.id,
    idleMs,
    partial,
    lifeMs: block.deadlineMs - nowMs,
    missing: missingShare(block, forming, nowMs),
  };
}

/** The wall times that the budget allows for up to `count` more blocks. */
export function walltimesFor(
  { policy, tracker }: ExecutorState,
  count: number,
  { shortestMs }: Demand,
): (number | undefined)[] {
  let committedMs = tracker.spentMs;
  for (const block of tracker.blocks.values()) committedMs += block.nodes * (block.walltimeMs ?? 0);
  return affordable(policy, { count, committedMs, shortestMs });
}

export function supplyOf(state: State, executor: ExecutorState, demand: Demand, maxBlocks: number): Supply {
  const { nowMs } = state;
  const { policy, tracker, recentAsksMs } = executor;
  const live = liveBlocks(executor);
  const pending = live.filter((block) => block.hosts.length === 0);
  while (nowMs - (recentAsksMs[0] ?? nowMs) >= MINUTE_MS) recentAsksMs.shift();
  const unmeasured = dividesMachine(policy) && !executor.machine;
  const waiting = tracker.halted !== undefined || executor.hostDown !== undefined || tracker.breaker.openAtMs > nowMs;
  const onTrial =
    tracker.breaker.rounds > 0 &&
    !live.some((block) => tracker.breaker.isTrial(block.submittedAtMs) && isSteady(block, nowMs));
  const underCap = maxBlocks - tracker.blocks.size;
  return {
    // A suspended block does no work for nobody knows how long, so the tasks that wait do not count on it.
    running: live
      .filter((block) => takesWork(block) && block.state.type !== "suspended")
      .map((block) => asRunning(block, nowMs)),
    pending: pending.map((block) => block.id),
    waitMs: Math.max(executor.waitMs ?? 0, nowMs - (pending[0]?.submittedAtMs ?? nowMs)),
    room: {
      // Of caps that bind equally the first is named, and raising max_blocks cannot make a machine larger.
      machine: machineBlocks(policy, executor.machine, executor.size.expected) - tracker.blocks.size,
      unmeasured: unmeasured ? 1 - tracker.blocks.size : Infinity,
      [capOf(policy.scaling, maxBlocks)]: underCap,
      max_node_hours: policy.scaling.maxNodeHours
        ? walltimesFor(executor, Math.max(0, underCap), demand).length
        : Infinity,
      max_queued_blocks: policy.scaling.maxQueuedBlocks - pending.length,
      max_submits_per_minute: policy.scaling.maxSubmitsPerMinute - recentAsksMs.length,
      // After a failure, one block at a time tries whether the trouble has passed.
      backoff: waiting ? 0 : onTrial ? 1 - pending.length : Infinity,
    },
  };
}
