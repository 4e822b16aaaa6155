// The blocks that an executor has, and the room that its limits leave for more, as the strategy sees them.

import { dividesMachine, machineBlocks } from "../executors/machine.js";
import { capOf } from "../executors/schedule.js";
import { sizesIn, varyInSize } from "../providers/block-size.js";
import { type AffordableBlock, affordable } from "../scaling/budget.js";
import { type Demand, narrowestIn } from "../scaling/demand.js";
import type { NewBlock } from "../scaling/packing.js";
import { hasSlack, missingWidth } from "../scaling/resizing.js";
import type { RunningBlock, Supply } from "../scaling/situation.js";
import { type Block, isLive, isSteady } from "./model/block.js";
import type { Grant, Manager } from "./model/grant.js";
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

/** How much longer its task may run. One that is the first of a backlog is taken to be half done. */
function remainingMs({ taskClass, reservation, busySinceMs }: Grant, nowMs: number): number {
  if (reservation || !taskClass) return Infinity;
  const { lengths, queue, needs } = taskClass;
  const ranMs = nowMs - busySinceMs;
  const guessMs = lengths.finished > 0 || queue.size > 0 ? Math.max(lengths.longMs(), ranMs) : Infinity;
  return Math.min(guessMs, (needs.walltimeMs ?? Infinity) - ranMs);
}

/** What decides whether a block should make way for one of another size. */
function usageOf(
  block: Block,
  { policy }: ExecutorState,
  demand: Demand,
  nowMs: number,
): Pick<RunningBlock, "slackMs" | "emptiesInMs" | "reserved"> {
  const { use, nodes } = block;
  const sizes = sizesIn(policy.layout);
  const busy = [...use.managers].filter(({ grants }) => grants.size > 0);
  const slack = demand.blocked === 0 && hasSlack(nodes, busy.length, sizes) && use.inheritedMpi === 0;
  use.slackSinceMs = slack ? (use.slackSinceMs ?? nowMs) : undefined;
  // A full block of the largest size stays, so its many tasks need not be looked at.
  if (!slack && nodes >= sizes.max) return { emptiesInMs: Infinity };
  let emptiesInMs = 0;
  let reserved = false;
  for (const { grants } of busy) {
    for (const grant of grants) {
      emptiesInMs = Math.max(emptiesInMs, remainingMs(grant, nowMs));
      if (grant.reservation) reserved = true;
    }
  }
  return { slackMs: nowMs - (use.slackSinceMs ?? nowMs), emptiesInMs, reserved };
}

function asRunning(block: Block, nodes: number, nowMs: number): RunningBlock {
  const forming =
    block.hosts.length < block.nodes && (block.state.type !== "running" || nowMs < block.state.connectByMs);
  const partial = forming || [...block.use.managers].some(({ up, restriction }) => !up || restriction === "paused");
  const idleMs = block.use.grants > 0 || partial ? undefined : nowMs - block.use.idleSinceMs;
  return {
    id: block.id,
    nodes,
    idleMs,
    partial,
    lifeMs: block.deadlineMs - nowMs,
    missing: missingShare(block, forming, nowMs),
  };
}

/** As much of these blocks as the budget allows. */
export function withinBudget(
  { policy, tracker }: ExecutorState,
  blocks: readonly NewBlock[],
  { shortestMs, shortestMsBySize }: Demand,
): AffordableBlock[] {
  let committedMs = tracker.spentMs;
  for (const block of tracker.blocks.values()) committedMs += block.nodes * (block.walltimeMs ?? 0);
  return affordable(policy, blocks, { committedMs, shortestMs, shortestMsBySize });
}

/** As many as the budget allows of `count` blocks, each as small as any waiting task could use. */
export function smallestAffordable(executor: ExecutorState, count: number, demand: Demand): AffordableBlock[] {
  const least = Math.max(sizesIn(executor.policy.layout).min, narrowestIn(demand));
  return withinBudget(executor, Array(Math.max(0, count)).fill({ nodes: least, least }), demand);
}

/** The most nodes that the budget allows a block for its whole wall time, once `before` others have had theirs. */
function largestAffordable(executor: ExecutorState, before: number, demand: Demand): number {
  const { layout } = executor.policy;
  const { min, max } = sizesIn(layout);
  const last = withinBudget(executor, Array(before + 1).fill({ nodes: max, least: min }), demand)[before];
  return last && (last.walltimeMs ?? Infinity) >= (layout.walltimeMs ?? 0) ? last.nodes : 0;
}

/** Whether the widest waiting task lacks a block, and the budget cannot pay for one beside those that are held. */
export function lacksHoursForWidest(executor: ExecutorState, demand: Demand, { running, pending }: Supply): boolean {
  const { layout, scaling } = executor.policy;
  if (scaling.maxNodeHours === undefined || !varyInSize(layout)) return false;
  return missingWidth(demand, [...running, ...pending]) > largestAffordable(executor, 0, demand);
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
  const varies = varyInSize(policy.layout);
  // Where the size is fixed, a block from before it was edited still counts as one.
  const nodesOf = (block: Block): number => (varies ? block.nodes : policy.layout.nodes);
  const leaving = [...tracker.blocks.values()].filter(
    (block) => !isLive(block) || (block.hosts.length > 0 && !takesWork(block)),
  ).length;
  const mayReplace = varies && !waiting && !onTrial && recentAsksMs.length < policy.scaling.maxSubmitsPerMinute;
  return {
    // A suspended block does no work for nobody knows how long, so the tasks that wait do not count on it.
    running: live
      .filter((block) => takesWork(block) && block.state.type !== "suspended")
      .map((block) =>
        Object.assign(asRunning(block, nodesOf(block), nowMs), varies && usageOf(block, executor, demand, nowMs)),
      ),
    pending: pending.map((block) => ({ id: block.id, nodes: nodesOf(block), queuedMs: nowMs - block.submittedAtMs })),
    leaving,
    obtainable: mayReplace ? largestAffordable(executor, leaving, demand) : 0,
    waitMs: Math.max(executor.waitMs ?? 0, nowMs - (pending[0]?.submittedAtMs ?? nowMs)),
    room: {
      // Of caps that bind equally the first is named, and raising max_blocks cannot make a machine larger.
      machine: machineBlocks(policy, executor.machine, executor.size.expected) - tracker.blocks.size,
      unmeasured: unmeasured ? 1 - tracker.blocks.size : Infinity,
      [capOf(policy.scaling, maxBlocks)]: underCap,
      max_node_hours: policy.scaling.maxNodeHours ? smallestAffordable(executor, underCap, demand).length : Infinity,
      max_queued_blocks: policy.scaling.maxQueuedBlocks - pending.length,
      max_submits_per_minute: policy.scaling.maxSubmitsPerMinute - recentAsksMs.length,
      // After a failure, one block at a time tries whether the trouble has passed.
      backoff: waiting ? 0 : onTrial ? 1 - pending.length : Infinity,
    },
  };
}
