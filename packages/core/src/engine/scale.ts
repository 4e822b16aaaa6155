// Asks the strategy, and carries out its advice.

import { BlockyardError } from "../errors.js";
import { capOf, limitsAt } from "../executors/schedule.js";
import type { ScalingCap, ScalingDecision } from "../executors/status.js";
import { HOUR_MS } from "../scaling/budget.js";
import type { Demand } from "../scaling/demand.js";
import { describeDecision, describeRelease, type ReleaseCause } from "../scaling/describe.js";
import { type Advice, decide, type Rules, type Supply } from "../scaling/strategy.js";
import { SIGNALLED_ENDING, WALLTIME_ENDING } from "./blocks/ending.js";
import { releaseBlock } from "./blocks.js";
import { demandOn } from "./demand.js";
import { closeManager } from "./managers.js";
import { isUseless, noteUseless } from "./misfits.js";
import { type Block, type Ending, isLive, knownEnding, nameOf } from "./model/block.js";
import { reroute } from "./queues.js";
import { notify, type Pool, type State } from "./state.js";
import { liveBlocks, supplyOf, takesWork, walltimesFor } from "./supply.js";

const DRAINED_ENDING: Ending = { end: "released", reason: "drained" };
const SET_ASIDE_ENDING: Ending = { end: "failed", reason: "its nodes have been set aside" };

/** What the strategy saw of one executor, and what it made of that. */
interface Round {
  readonly state: State;
  readonly pool: Pool;
  readonly demand: Demand;
  readonly supply: Supply;
  readonly rules: Rules;
  readonly advice: Advice;
}

function rulesOf(state: State, pool: Pool): Rules {
  const { scaling } = pool.policy;
  const { minBlocks, maxBlocks } = limitsAt(scaling, state.nowMs, state.options.isWindowOpen);
  pool.initDone ||=
    pool.asked >= scaling.initBlocks &&
    (state.upcoming === 0 || liveBlocks(pool).every((block) => block.hosts.length > 0));
  const initial = !pool.initDone && scaling.initBlocks > minBlocks;
  return {
    floor: initial ? Math.min(scaling.initBlocks, maxBlocks) : minBlocks,
    floorCause: initial ? "init_blocks" : "min_blocks",
    maxBlocks,
    parallelism: scaling.parallelism,
    idleTimeoutMs: state.upcoming === 0 ? 0 : scaling.idleTimeout,
    upcoming: state.upcoming,
    elapsedMs: state.nowMs - state.beganMs,
  };
}

function askFor(state: State, pool: Pool, walltimeMs: number | undefined): void {
  const id = String(++state.lastBlockId);
  const { name: executor, layout } = pool.policy;
  const tag = `by-${state.options.runId}-${id}`;
  pool.fleet.ask({ id, executor, tag, nodes: layout.nodes, walltimeMs, submittedAtMs: state.nowMs });
  pool.recentAsksMs.push(state.nowMs);
  pool.asked++;
}

/** Releases the blocks that take no more work, once they are empty. */
function releaseDrained(state: State, pool: Pool): void {
  for (const block of liveBlocks(pool)) {
    if (block.use.grants > 0 || block.hosts.length === 0 || takesWork(block)) continue;
    const causes = [...block.use.managers].map((manager) => manager.leaving);
    if (causes.includes("walltime")) releaseBlock(state, block, WALLTIME_ENDING);
    else if (causes.includes("signal")) releaseBlock(state, block, SIGNALLED_ENDING);
    else releaseBlock(state, block, block.use.draining ? DRAINED_ENDING : SET_ASIDE_ENDING);
  }
}

/** An executor stops when it has no block left and can get none. Its tasks then go elsewhere, or fail. */
function stopIfSpent(state: State, pool: Pool, demand: Demand): void {
  const { fleet, policy } = pool;
  const { maxNodeHours } = policy.scaling;
  if (maxNodeHours && demand.waiting > 0 && fleet.blocks.size === 0 && walltimesFor(pool, 1, demand).length === 0) {
    const used = Number((fleet.spentMs / HOUR_MS).toPrecision(3));
    const message = `Executor ${policy.name} has used ${used} node-hours, and max_node_hours (${maxNodeHours}) leaves too little for another block. Raise it, and run again to go on`;
    fleet.halt(new BlockyardError("LIMIT_REACHED", message, { executor: policy.name }), state.nowMs);
  }
  if (!fleet.halted) return;
  if ([...fleet.blocks.values()].some((block) => !knownEnding(block))) {
    if (liveBlocks(pool).some(takesWork))
      notify(state, policy.name, `No more blocks are asked for. ${fleet.halted.message}`);
    return;
  }
  pool.stopped = fleet.halted;
  reroute(state);
}

function report(
  { state, pool, demand, supply, advice }: Round,
  action: ScalingDecision["action"],
  blocks: number,
  why: Partial<ScalingDecision["reason"]>,
): void {
  const heldBlocks = supply.running.length + supply.pending.length;
  const reason = { tasks: demand.tasks, wantedBlocks: advice.wanted, heldBlocks, cause: advice.cause, ...why };
  const decision = { atMs: state.nowMs, executor: pool.policy.name, action, blocks, reason };
  pool.lastDecision = { ...decision, message: describeDecision(decision) };
  state.effects.push({ type: "decision", decision: pool.lastDecision });
}

function blocksOf({ fleet }: Pool, ids: readonly string[]): Block[] {
  return ids.map((id) => fleet.blocks.get(id) as Block);
}

function release(round: Round, ids: readonly string[], cause: ReleaseCause): void {
  if (ids.length === 0) return;
  report(round, "scale-in", ids.length, { cause });
  const ending: Ending = { end: "released", reason: describeRelease(cause) };
  for (const block of blocksOf(round.pool, ids)) releaseBlock(round.state, block, ending);
}

/** What holds the work back, if anything does. */
function capIn({ pool, demand, rules, advice }: Round): ScalingCap | undefined {
  // Blocks on their way out count against the caps, but only for a moment.
  if (advice.ask === 0 && liveBlocks(pool).length < pool.fleet.blocks.size) return undefined;
  // An executor that has stopped submitting says why itself, and is not merely slowed.
  if (advice.cappedBy === "backoff" && pool.fleet.halted) return undefined;
  const measuring = !pool.measured && pool.size.expected.cores === undefined && demand.tasks > 1 && rules.maxBlocks > 1;
  return advice.cappedBy ?? (measuring ? "unmeasured" : undefined);
}

/** A cap is reported once between two requests, however often the demand brushes against it. */
function scaleOut(round: Round): void {
  const { state, pool, demand, advice } = round;
  const cappedBy = capIn(round);
  if (advice.ask > 0) {
    for (const walltimeMs of walltimesFor(pool, advice.ask, demand)) askFor(state, pool, walltimeMs);
    report(round, "scale-out", advice.ask, { cappedBy });
    pool.reportedCaps.clear();
  } else if (cappedBy && !pool.reportedCaps.has(cappedBy)) report(round, "hold", 0, { cappedBy });
  if (cappedBy) pool.reportedCaps.add(cappedBy);
  pool.cappedBy = cappedBy;
}

/** A place in the queue is hard to get back, so it is kept until it has been unwanted for a while. Says until when. */
function releaseSurplus(round: Round): number {
  const { state, pool, rules, advice } = round;
  pool.surplusSinceMs = advice.surplus.length > 0 ? (pool.surplusSinceMs ?? state.nowMs) : undefined;
  const dueAtMs = (pool.surplusSinceMs ?? Infinity) + rules.idleTimeoutMs;
  const overCap = liveBlocks(pool).length > rules.maxBlocks;
  if (state.nowMs >= dueAtMs || advice.idle.length > 0 || overCap) release(round, advice.surplus, "surplus");
  return dueAtMs;
}

function releaseIdle(round: Round): void {
  const { state, pool, supply, advice } = round;
  const empty = supply.running.filter((block) => block.idleMs !== undefined).map((block) => block.id);
  if (empty.length === 0 || !isUseless(state, pool)) return release(round, advice.idle, "idle");
  for (const block of blocksOf(pool, empty)) noteUseless(state, pool, block);
  release(round, empty, "expiring");
}

function drain(state: State, block: Block): void {
  block.use.draining = true;
  for (const manager of block.use.managers) closeManager(state, manager);
}

function drainExcess(round: Round): void {
  const { state, pool, rules, advice } = round;
  const excess = blocksOf(pool, advice.excess).filter(isLive);
  if (excess.length === 0) return;
  report(round, "scale-in", excess.length, { cause: "surplus", cappedBy: capOf(pool.policy.scaling, rules.maxBlocks) });
  for (const block of excess) drain(state, block);
}

function replaceDepleted({ state, pool, advice }: Round): void {
  // Where no other block is to be had, some nodes are better than none.
  if (pool.fleet.halted || pool.policy.layout.lastBlock) return;
  for (const block of blocksOf(pool, advice.depleted).filter(isLive)) {
    notify(state, block.executor, `Replacing ${nameOf(block)} once its tasks have ended, as it has lost nodes`);
    drain(state, block);
  }
}

/** One round of the strategy for one executor. Gives the time at which it should run again, if nothing happens. */
export function scale(state: State, pool: Pool): number {
  const { nowMs } = state;
  releaseDrained(state, pool);
  const demand = demandOn(state, pool);
  const rules = rulesOf(state, pool);
  const supply = supplyOf(state, pool, demand, rules.maxBlocks);
  const round: Round = { state, pool, demand, supply, rules, advice: decide(demand, supply, rules) };

  scaleOut(round);
  const surplusDueAtMs = releaseSurplus(round);
  releaseIdle(round);
  drainExcess(round);
  replaceDepleted(round);
  if (!pool.stopped) stopIfSpent(state, pool, demand);

  const idleDueAtMs = supply.running.flatMap(({ idleMs }) =>
    idleMs === undefined ? [] : nowMs - idleMs + rules.idleTimeoutMs,
  );
  return Math.min(...[...idleDueAtMs, surplusDueAtMs, pool.fleet.breaker.openAtMs].filter((atMs) => atMs > nowMs));
}
