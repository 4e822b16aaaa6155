// Asks the strategy, and carries out its advice.

import { BlockyardError } from "../errors.js";
import { capOf, limitsAt } from "../executors/schedule.js";
import type { ScalingCap, ScalingDecision } from "../executors/status.js";
import { sizesIn, varyInSize } from "../providers/block-size.js";
import { type AffordableBlock, HOUR_MS } from "../scaling/budget.js";
import type { Demand } from "../scaling/demand.js";
import { describeDecision, describeRelease, type ReleaseCause } from "../scaling/describe.js";
import { nodesIn } from "../scaling/packing.js";
import { isWorthWaiting, oversized } from "../scaling/resizing.js";
import type { Rules, Supply } from "../scaling/situation.js";
import { type Advice, decide } from "../scaling/strategy.js";
import { releaseBlock } from "./block-ends.js";
import { SIGNALLED_ENDING, WALLTIME_ENDING } from "./blocks/ending.js";
import { demandOn } from "./demand.js";
import { handOver } from "./handover.js";
import { drainBlock } from "./managers.js";
import { type Block, type Ending, isLive, knownEnding, nameOf } from "./model/block.js";
import { reroute } from "./queues.js";
import { type ExecutorState, notify, type State } from "./state.js";
import { lacksHoursForWidest, liveBlocks, smallestAffordable, supplyOf, takesWork, withinBudget } from "./supply.js";
import { isUseless, noteUseless } from "./useless-blocks.js";

const DRAINED_ENDING: Ending = { end: "released", reason: "drained" };
const SET_ASIDE_ENDING: Ending = { end: "failed", reason: "its nodes have been set aside" };
const SUSPENDED_ENDING: Ending = { end: "released", reason: "it was suspended and empty while tasks waited" };
/** Gang scheduling suspends jobs in turn, by default for 30 s each. */
const LEAST_SUSPENSION_MS = 2 * 60_000;
const LEAST_GROWTH_PAUSE_MS = 2 * 60_000;
const GATHER_MS = 2000;
const GATHER_ON_HOST_MS = 200;
const GATHER_SHARE_OF_WAIT = 1 / 20;

/** What the strategy saw of one executor, and what it made of that. */
interface Round {
  readonly state: State;
  readonly executor: ExecutorState;
  readonly demand: Demand;
  readonly supply: Supply;
  readonly rules: Rules;
  readonly advice: Advice;
}

/** A program submits its tasks one by one, and a job for each node's worth would flood the queue. */
function gatherUntilMs(
  { nowMs, upcoming }: State,
  { policy, gatheringSinceMs = nowMs, waitMs = 0 }: ExecutorState,
): number {
  if (upcoming === 0) return -Infinity;
  return (
    gatheringSinceMs + (policy.layout.onHost ? GATHER_ON_HOST_MS : Math.max(GATHER_MS, waitMs * GATHER_SHARE_OF_WAIT))
  );
}

function rulesOf(state: State, executor: ExecutorState): Rules {
  const { scaling } = executor.policy;
  const { minBlocks, maxBlocks } = limitsAt(scaling, state.nowMs, state.options.isWindowOpen);
  executor.initDone ||=
    executor.asked >= scaling.initBlocks &&
    (state.upcoming === 0 || liveBlocks(executor).every((block) => block.hosts.length > 0));
  const initial = !executor.initDone && scaling.initBlocks > minBlocks;
  return {
    sizes: sizesIn(executor.policy.layout),
    floor: initial ? Math.min(scaling.initBlocks, maxBlocks) : minBlocks,
    floorCause: initial ? "init_blocks" : "min_blocks",
    maxBlocks,
    parallelism: scaling.parallelism,
    idleTimeoutMs: state.upcoming === 0 ? 0 : scaling.idleTimeout,
    upcoming: state.upcoming,
    elapsedMs: state.nowMs - state.beganMs,
    gathering: state.nowMs < gatherUntilMs(state, executor),
  };
}

function askFor(state: State, executor: ExecutorState, { nodes, walltimeMs }: AffordableBlock): void {
  const id = String(++state.lastBlockId);
  const { name } = executor.policy;
  const tag = `by-${state.options.runId}-${id}`;
  executor.tracker.ask({ id, executor: name, tag, nodes, walltimeMs, submittedAtMs: state.nowMs });
  executor.recentAsksMs.push(state.nowMs);
  executor.asked++;
}

/** Releases the blocks that take no more work, once they are empty. */
function releaseDrained(state: State, executor: ExecutorState): void {
  for (const block of liveBlocks(executor)) {
    if (block.use.grants > 0 || block.hosts.length === 0 || takesWork(block)) continue;
    const causes = [...block.use.managers].map((manager) => manager.leaving);
    if (causes.includes("walltime")) releaseBlock(state, block, WALLTIME_ENDING);
    else if (causes.includes("signal")) releaseBlock(state, block, SIGNALLED_ENDING);
    else releaseBlock(state, block, block.use.draining ? DRAINED_ENDING : SET_ASIDE_ENDING);
  }
}

/** An executor stops when it has no block left and can get none. Its tasks then go elsewhere, or fail. */
function stopIfSpent(state: State, executor: ExecutorState, demand: Demand): void {
  const { tracker, policy } = executor;
  const { maxNodeHours } = policy.scaling;
  if (
    maxNodeHours &&
    demand.waiting > 0 &&
    tracker.blocks.size === 0 &&
    smallestAffordable(executor, 1, demand).length === 0
  ) {
    const used = Number((tracker.spentMs / HOUR_MS).toPrecision(3));
    const message = `Executor ${policy.name} has used ${used} node-hours, and max_node_hours (${maxNodeHours}) leaves too little for another block. Raise it, and run again to go on`;
    tracker.halt(new BlockyardError("LIMIT_REACHED", message, { executor: policy.name }), state.nowMs);
  }
  if (!tracker.halted) return;
  if ([...tracker.blocks.values()].some((block) => !knownEnding(block))) {
    if (liveBlocks(executor).some(takesWork))
      notify(state, policy.name, `No more blocks are asked for. ${tracker.halted.message}`);
    return;
  }
  executor.stopped = tracker.halted;
  reroute(state);
}

function report(
  { state, executor, demand, supply, advice }: Round,
  action: ScalingDecision["action"],
  blocks: readonly { readonly nodes: number }[],
  why: Partial<ScalingDecision["reason"]>,
): void {
  const { name, layout } = executor.policy;
  const { wantedBlocks, wantedNodes, cause } = advice;
  const held = [...supply.running, ...supply.pending];
  const inNodes = varyInSize(layout) && { wantedNodes, heldNodes: nodesIn(held) };
  const reason = { tasks: demand.tasks, wantedBlocks, heldBlocks: held.length, ...inNodes, cause, ...why };
  const sized = inNodes && blocks.length > 0 && { sizes: blocks.map(({ nodes }) => nodes) };
  const decision = { atMs: state.nowMs, executor: name, action, blocks: blocks.length, ...sized, reason };
  executor.lastDecision = { ...decision, message: describeDecision(decision) };
  state.effects.push({ type: "decision", decision: executor.lastDecision });
}

function blocksOf({ tracker }: ExecutorState, ids: readonly string[]): Block[] {
  return ids.map((id) => tracker.blocks.get(id) as Block);
}

function release(round: Round, ids: readonly string[], cause: ReleaseCause): void {
  if (ids.length === 0) return;
  report(round, "scale-in", blocksOf(round.executor, ids), { cause });
  const ending: Ending = { end: "released", reason: describeRelease(cause) };
  for (const block of blocksOf(round.executor, ids)) releaseBlock(round.state, block, ending);
}

/** What holds the work back, if anything does. */
function capIn({ executor, demand, rules, advice }: Round): ScalingCap | undefined {
  // Blocks on their way out count against the caps, but only for a moment.
  if (advice.ask.length === 0 && liveBlocks(executor).length < executor.tracker.blocks.size) return undefined;
  // An executor that has stopped submitting says why itself, and is not merely slowed.
  if (advice.cappedBy === "backoff" && executor.tracker.halted) return undefined;
  const measuring =
    !executor.measured && executor.size.expected.cores === undefined && demand.tasks > 1 && rules.maxBlocks > 1;
  return advice.cappedBy ?? (measuring ? "unmeasured" : undefined);
}

/**
 * Giving up a block can change the demand that called for a larger one, through limits, overflow or the budget. Each
 * time that the next is no larger, the pause before another try doubles.
 */
function checkGrowth({ state: { nowMs }, executor, supply }: Round, asked: readonly AffordableBlock[]): void {
  const { outgrownNodes, growthPause: last } = executor;
  executor.outgrownNodes = undefined;
  if (outgrownNodes === undefined || asked.some(({ nodes }) => nodes > outgrownNodes)) return;
  const isRepeat = last !== undefined && nowMs < last.untilMs + last.ms;
  const ms = Math.max(LEAST_GROWTH_PAUSE_MS, supply.waitMs, isRepeat ? 2 * last.ms : 0);
  executor.growthPause = { ms, untilMs: nowMs + ms };
}

/** A cap is reported once between two requests, however often the demand brushes against it. */
function scaleOut(round: Round): void {
  const { state, executor, demand, supply, advice } = round;
  let blocks = withinBudget(executor, advice.ask, demand);
  // What is too little for the widest task may still do for the others.
  if (blocks.length === 0 && advice.ask.length > 0 && supply.pending.length === 0)
    blocks = smallestAffordable(executor, 1, demand);
  const cappedBy = nodesIn(blocks) < nodesIn(advice.ask) ? "max_node_hours" : capIn(round);
  executor.gatheringSinceMs = advice.cappedBy === "gathering" ? (executor.gatheringSinceMs ?? state.nowMs) : undefined;
  // So short a pause is a reason for tasks to wait, and no news for the log.
  const news = cappedBy === "gathering" ? undefined : cappedBy;
  if (blocks.length > 0) {
    for (const block of blocks) askFor(state, executor, block);
    checkGrowth(round, blocks);
    report(round, "scale-out", blocks, { cappedBy: news });
    executor.reportedCaps.clear();
  } else if (news && !executor.reportedCaps.has(news)) report(round, "hold", [], { cappedBy });
  if (cappedBy) executor.reportedCaps.add(cappedBy);
  executor.cappedBy = cappedBy;
}

/** A place in the queue is hard to get back, so it is kept until it has been unwanted for a while. Says until when. */
function releaseSurplus(round: Round): number {
  const { state, executor, rules, advice } = round;
  executor.surplusSinceMs = advice.surplus.length > 0 ? (executor.surplusSinceMs ?? state.nowMs) : undefined;
  const dueAtMs = (executor.surplusSinceMs ?? Infinity) + rules.idleTimeoutMs;
  const overCap = liveBlocks(executor).length > rules.maxBlocks;
  if (state.nowMs >= dueAtMs || advice.idle.length > 0 || overCap) release(round, advice.surplus, "surplus");
  return dueAtMs;
}

function releaseIdle(round: Round): void {
  const { state, executor, supply, advice } = round;
  const empty = supply.running.filter((block) => block.idleMs !== undefined).map((block) => block.id);
  const useless = blocksOf(executor, empty).filter((block) => isUseless(state, executor, block));
  if (useless.length === 0) return release(round, advice.idle, "idle");
  for (const block of useless) noteUseless(state, executor, block);
  release(
    round,
    useless.map(({ id }) => id),
    "expiring",
  );
}

function drainExcess(round: Round): void {
  const { state, executor, rules, advice } = round;
  const excess = blocksOf(executor, advice.excess).filter(isLive);
  if (excess.length === 0) return;
  report(round, "scale-in", excess, {
    cause: "surplus",
    cappedBy: capOf(executor.policy.scaling, rules.maxBlocks),
  });
  for (const block of excess) drainBlock(state, block);
}

/** A block of the wrong size finishes its tasks and goes. The tasks that then wait bring one of the right size. */
function replaceMissized(round: Round): void {
  const { state, executor, advice } = round;
  const cause = advice.outgrown === undefined ? "oversized" : "outgrown";
  const block = executor.tracker.blocks.get(advice.outgrown ?? advice.underused ?? "");
  if (!block || !isLive(block) || block.use.draining) return;
  if (cause === "outgrown" && state.nowMs < (executor.growthPause?.untilMs ?? 0)) return;
  if (block.use.grants === 0) {
    if (cause === "outgrown") executor.outgrownNodes = block.nodes;
    return release(round, [block.id], cause);
  }
  report(round, "scale-in", [block], { cause });
  drainBlock(state, block);
}

function replaceDepleted({ state, executor, advice }: Round): void {
  // Where no other block is to be had, some nodes are better than none.
  if (executor.tracker.halted || executor.policy.layout.lastBlock) return;
  for (const block of blocksOf(executor, advice.depleted).filter(isLive)) {
    notify(state, block.executor, `Replacing ${nameOf(block)} once its tasks have ended, as it has lost nodes`);
    drainBlock(state, block);
  }
}

/**
 * A suspended block that holds no task gives up its place under the cap to one that can work. It first gets as long to
 * resume as that one would take to come. Says when the next is due.
 */
function replaceSuspended({ state, executor, demand, rules, advice }: Round): number {
  const { tracker, policy, waitMs = 0 } = executor;
  const inTheWay = demand.waiting > 0 && advice.cappedBy === capOf(policy.scaling, rules.maxBlocks);
  const live = liveBlocks(executor);
  if (!inTheWay || tracker.halted || policy.layout.lastBlock || live.length < tracker.blocks.size) return Infinity;
  let nextMs = Infinity;
  for (const block of live) {
    if (block.state.type !== "suspended" || block.hosts.length === 0 || block.use.grants > 0) continue;
    const dueAtMs = block.state.sinceMs + Math.max(waitMs, LEAST_SUSPENSION_MS);
    if (dueAtMs <= state.nowMs) {
      releaseBlock(state, block, SUSPENDED_ENDING);
      return Infinity;
    }
    nextMs = Math.min(nextMs, dueAtMs);
  }
  return nextMs;
}

function roundOf(state: State, executor: ExecutorState, demand: Demand): Round {
  const usual = rulesOf(state, executor);
  const supply = supplyOf(state, executor, demand, usual.maxBlocks);
  // Small blocks that stand by would use up the hours that the task needs. Their going must not bring them back at once.
  if (usual.floor > 0 && lacksHoursForWidest(executor, demand, supply)) executor.noFloorUntilMs = state.nowMs + HOUR_MS;
  const rules = state.nowMs < (executor.noFloorUntilMs ?? 0) ? { ...usual, floor: 0 } : usual;
  return { state, executor, demand, supply, rules, advice: decide(demand, supply, rules) };
}

/**
 * Call it before placement: once a long task has started in a large block, all of the block is paid for until it ends.
 * Where any number of tasks may be about to join those that wait, nothing is given back.
 */
export function releaseOversized(state: State): void {
  if (state.upcoming === Infinity || state.closed || state.inheritance.awaited.size > 0) return;
  for (const executor of state.executors.values()) {
    const { layout } = executor.policy;
    if (!varyInSize(layout)) continue;
    const unused = liveBlocks(executor).filter(({ use }) => use.grants === 0);
    const empty = unused.filter(takesWork).sort((a, b) => a.nodes - b.nodes);
    if (empty.length === 0) continue;
    const demand = demandOn(state, executor);
    if (!isWorthWaiting(demand, executor.waitMs ?? 0)) continue;
    const round = roundOf(state, executor, demand);
    if (round.supply.obtainable === 0 || !isWorthWaiting(demand, round.supply.waitMs)) continue;
    const queued = unused.filter(({ hosts }) => hosts.length === 0);
    release(
      round,
      oversized(demand, [...empty, ...queued], sizesIn(layout)).map(({ id }) => id),
      "oversized",
    );
  }
}

/** One round of the strategy for one executor. Gives the time at which it should run again, if nothing happens. */
export function scale(state: State, executor: ExecutorState): number {
  const { nowMs } = state;
  releaseDrained(state, executor);
  handOver(state, executor);
  const round = roundOf(state, executor, demandOn(state, executor));
  const { demand, supply, rules } = round;

  scaleOut(round);
  const surplusDueAtMs = releaseSurplus(round);
  releaseIdle(round);
  drainExcess(round);
  replaceDepleted(round);
  replaceMissized(round);
  const suspendedDueAtMs = replaceSuspended(round);
  if (!executor.stopped) stopIfSpent(state, executor, demand);

  const idleDueAtMs = supply.running.flatMap(({ idleMs }) =>
    idleMs === undefined ? [] : nowMs - idleMs + rules.idleTimeoutMs,
  );
  const gatheredAtMs = executor.gatheringSinceMs === undefined ? Infinity : gatherUntilMs(state, executor);
  return Math.min(
    ...[...idleDueAtMs, gatheredAtMs, surplusDueAtMs, suspendedDueAtMs, executor.tracker.breaker.openAtMs].filter(
      (atMs) => atMs > nowMs,
    ),
  );
}
