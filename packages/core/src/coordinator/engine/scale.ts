import { type Block, isSteady, newBlock } from "../../blocks/block.js";
import { WALLTIME_ENDING } from "../../blocks/ending.js";
import { BlockyardError } from "../../errors.js";
import { affordable, HOUR_MS } from "../../scaling/budget.js";
import type { Demand } from "../../scaling/demand.js";
import { describeDecision, describeRelease } from "../../scaling/describe.js";
import { dividesMachine, machineBlocks } from "../../scaling/machine.js";
import { capOf, limitsAt } from "../../scaling/schedule.js";
import { decide, type Rules, type RunningBlock, type Supply } from "../../scaling/strategy.js";
import type { ScalingDecision } from "../status.js";
import { releaseBlock } from "./blocks.js";
import { demandOn } from "./demand.js";
import { closeManager } from "./managers.js";
import { isUseless, noteUseless } from "./misfits.js";
import { reroute } from "./queues.js";
import { notify, type Pool, type State } from "./state.js";

const MINUTE_MS = 60_000;

function liveBlocks({ fleet }: Pool): Block[] {
  return [...fleet.blocks.values()].filter((block) => !block.ending && block.job.type !== "gone");
}

function takesWork(block: Block): boolean {
  for (const manager of block.managers) if (!manager.closed) return true;
  return false;
}

function asRunning(block: Block, nowMs: number): RunningBlock {
  const forming = block.hosts.length < block.nodes && nowMs < (block.connectByMs ?? Infinity);
  const partial = forming || [...block.managers].some((manager) => !manager.up);
  const idleMs = block.grants > 0 || partial ? undefined : nowMs - block.idleSinceMs;
  return { id: block.id, idleMs, partial, lifeMs: block.deadlineMs - nowMs };
}

/** The wall times that the budget allows for up to `count` more blocks. */
function walltimesFor({ policy, fleet }: Pool, count: number, { shortestMs }: Demand): (number | undefined)[] {
  let committedMs = fleet.spentMs;
  for (const block of fleet.blocks.values()) committedMs += block.nodes * (block.walltimeMs ?? 0);
  return affordable(policy, { count, committedMs, shortestMs });
}

function supplyOf(state: State, pool: Pool, demand: Demand, maxBlocks: number): Supply {
  const { nowMs } = state;
  const { policy, fleet, recentAsksMs } = pool;
  const live = liveBlocks(pool);
  const pending = live.filter((block) => block.hosts.length === 0);
  while (nowMs - (recentAsksMs[0] ?? nowMs) >= MINUTE_MS) recentAsksMs.shift();
  const unmeasured = dividesMachine(policy) && !pool.machine;
  const waiting = fleet.halted !== undefined || pool.hostDown !== undefined || fleet.breaker.openAtMs > nowMs;
  const onTrial =
    fleet.breaker.rounds > 0 &&
    !live.some((block) => fleet.breaker.isTrial(block.submittedAtMs) && isSteady(block, nowMs));
  const underCap = maxBlocks - fleet.blocks.size;
  return {
    running: live.filter(takesWork).map((block) => asRunning(block, nowMs)),
    pending: pending.map((block) => block.id),
    waitMs: Math.max(pool.waitMs ?? 0, nowMs - (pending[0]?.submittedAtMs ?? nowMs)),
    room: {
      // Of caps that bind equally the first is named, and raising max_blocks cannot make a machine larger.
      machine: machineBlocks(policy, pool.machine, pool.size.expected) - fleet.blocks.size,
      unmeasured: unmeasured ? 1 - fleet.blocks.size : Infinity,
      [capOf(policy.scaling, maxBlocks)]: underCap,
      max_node_hours: policy.scaling.maxNodeHours ? walltimesFor(pool, Math.max(0, underCap), demand).length : Infinity,
      max_queued_blocks: policy.scaling.maxQueuedBlocks - pending.length,
      max_submits_per_minute: policy.scaling.maxSubmitsPerMinute - recentAsksMs.length,
      // After a failure, one block at a time tries whether the trouble has passed.
      backoff: waiting ? 0 : onTrial ? 1 - pending.length : Infinity,
    },
  };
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
  pool.fleet.blocks.set(
    id,
    newBlock({ id, executor, tag, nodes: layout.nodes, walltimeMs, submittedAtMs: state.nowMs }),
  );
  pool.recentAsksMs.push(state.nowMs);
  pool.asked++;
}

/** Releases the blocks that take no more work, once they are empty. */
function releaseDrained(state: State, pool: Pool): void {
  for (const block of liveBlocks(pool)) {
    if (block.grants > 0 || block.hosts.length === 0 || takesWork(block)) continue;
    const causes = [...block.managers].map((manager) => manager.leaving);
    const signalled = { end: "lost", reason: "its job was told to stop, as by a cancel or preemption" } as const;
    const unfit = { end: "failed", reason: "its nodes have been set aside" } as const;
    if (causes.includes("walltime")) releaseBlock(state, block, WALLTIME_ENDING);
    else if (causes.includes("signal")) releaseBlock(state, block, signalled);
    else releaseBlock(state, block, block.draining ? { end: "released", reason: "drained" } : unfit);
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
  if ([...fleet.blocks.values()].some((block) => !block.ending)) {
    if (liveBlocks(pool).some(takesWork))
      notify(state, policy.name, `No more blocks are asked for. ${fleet.halted.message}`);
    return;
  }
  pool.stopped = fleet.halted;
  reroute(state);
}

/** One round of the strategy for one executor. Gives the time at which it should run again, if nothing happens. */
export function scale(state: State, pool: Pool): number {
  const { nowMs } = state;
  const { policy, fleet } = pool;
  releaseDrained(state, pool);
  const demand = demandOn(state, pool);
  const rules = rulesOf(state, pool);
  const supply = supplyOf(state, pool, demand, rules.maxBlocks);
  const verdict = decide(demand, supply, rules);
  const blockOf = (id: string): Block => fleet.blocks.get(id) as Block;

  const record = (
    action: ScalingDecision["action"],
    blocks: number,
    reason: Partial<ScalingDecision["reason"]>,
  ): void => {
    const heldBlocks = supply.running.length + supply.pending.length;
    const facts = { tasks: demand.tasks, wantedBlocks: verdict.wanted, heldBlocks, cause: verdict.cause, ...reason };
    const decision = { atMs: nowMs, executor: policy.name, action, blocks, reason: facts };
    pool.lastDecision = { ...decision, message: describeDecision(decision) };
    state.effects.push({ type: "decision", decision: pool.lastDecision });
  };
  const release = (ids: readonly string[], cause: "idle" | "surplus" | "expiring"): void => {
    if (ids.length > 0) record("scale-in", ids.length, { cause });
    for (const id of ids) releaseBlock(state, blockOf(id), { end: "released", reason: describeRelease(cause) });
  };

  const measuring = !pool.measured && pool.size.expected.cores === undefined && demand.tasks > 1 && rules.maxBlocks > 1;
  // Blocks on their way out count against the caps, but only for a moment.
  const passing = verdict.ask === 0 && liveBlocks(pool).length < fleet.blocks.size;
  const cappedBy = passing ? undefined : (verdict.cappedBy ?? (measuring ? "unmeasured" : undefined));
  if (verdict.ask > 0) {
    for (const walltimeMs of walltimesFor(pool, verdict.ask, demand)) askFor(state, pool, walltimeMs);
    record("scale-out", verdict.ask, { cappedBy });
  } else if (cappedBy && !pool.reportedCaps.has(cappedBy)) record("hold", 0, { cappedBy });
  // A cap is reported once between two requests, however often the demand brushes against it.
  if (verdict.ask > 0) pool.reportedCaps.clear();
  if (cappedBy) pool.reportedCaps.add(cappedBy);
  pool.cappedBy = cappedBy;

  // A place in the queue is hard to get back, so it is given up only when it has been unwanted for a while.
  pool.surplusSinceMs = verdict.surplus.length > 0 ? (pool.surplusSinceMs ?? nowMs) : undefined;
  const surplusDueMs = (pool.surplusSinceMs ?? Infinity) + rules.idleTimeoutMs;
  const overCap = liveBlocks(pool).length > rules.maxBlocks;
  if (nowMs >= surplusDueMs || verdict.idle.length > 0 || overCap) release(verdict.surplus, "surplus");

  const idle = supply.running.filter((block) => block.idleMs !== undefined);
  if (idle.length > 0 && isUseless(state, pool)) {
    const useless = idle.map((block) => block.id);
    for (const id of useless) noteUseless(state, pool, blockOf(id));
    release(useless, "expiring");
  } else release(verdict.idle, "idle");

  const excess = verdict.excess.map(blockOf).filter((block) => !block.ending);
  if (excess.length > 0)
    record("scale-in", excess.length, { cause: "surplus", cappedBy: capOf(policy.scaling, rules.maxBlocks) });
  for (const block of excess) {
    block.draining = true;
    for (const manager of block.managers) closeManager(state, manager);
  }
  if (!pool.stopped) stopIfSpent(state, pool, demand);

  const times = idle.map((block) => nowMs - (block.idleMs as number) + rules.idleTimeoutMs);
  return Math.min(...[...times, surplusDueMs, fleet.breaker.openAtMs].filter((atMs) => atMs > nowMs));
}
