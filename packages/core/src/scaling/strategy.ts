// How many blocks to ask for, how large, and which to let go. It sees only numbers, and the engine acts on its advice.
import type { ScalingCap, ScalingDecision } from "../executors/status.js";
import type { Demand } from "./demand.js";
import { type NewBlock, nodesFor, nodesIn, pack } from "./packing.js";
import { isOfUse, missingWidth, outgrown, underused } from "./resizing.js";
import type { Rules, RunningBlock, Supply } from "./situation.js";

export interface Advice {
  /** What there would be with no limits, and the blocks to ask for now. */
  readonly wantedNodes: number;
  readonly wantedBlocks: number;
  readonly ask: readonly NewBlock[];
  readonly cause: ScalingDecision["reason"]["cause"];
  readonly cappedBy?: ScalingCap;
  /** Pending blocks that nothing waits for, youngest first. */
  readonly surplus: readonly string[];
  readonly idle: readonly string[];
  /** Running blocks above a `maxBlocks` that has been lowered. They take nothing new. */
  readonly excess: readonly string[];
  /** Running blocks that have lost so many nodes that a new one would do more. They take nothing new either. */
  readonly depleted: readonly string[];
  /** A block that should make way for a larger one, and one that should for a smaller. */
  readonly outgrown?: string;
  readonly underused?: string;
}

/** The share of the waiting work that running blocks will not have started when a new block arrives. */
function leftOnArrival({ workMs }: Demand, { running, waitMs }: Supply, { sizes }: Rules): number {
  if (!Number.isFinite(workMs) || workMs === 0) return 1;
  const doneMs = running.reduce(
    (sum, block) => sum + (block.nodes / sizes.max) * Math.max(0, Math.min(waitMs, block.lifeMs)),
    0,
  );
  return Math.max(0, 1 - doneMs / workMs);
}

/** Every block ends in a tail of idle cores, which so small a gain in the run's time does not pay for. */
const LEAST_GAIN = 0.04;
/** However long the run, more than this many task lengths are worth gaining. */
const MOST_LENGTHS_FORGONE = 2;

/** Asking takes more gain than keeping, or a wavering estimate would cancel and ask in turn. */
const ASKING_MARGIN = 1.25;

/** How much sooner `most` nodes would end the run than the running ones, in units of the least gain worth having. */
function worthOfMore({ workMs, total }: Demand, { running }: Supply, rules: Rules, most: number): number {
  const held = nodesIn(running) / rules.sizes.max;
  const leftMs = workMs / held;
  const known = rules.upcoming === 0 && leftMs > 0 && running.every(({ lifeMs }) => lifeMs > 2 * leftMs);
  if (!known || !Number.isFinite(leftMs)) return Infinity;
  const gainMs = leftMs - workMs / Math.max(most / rules.sizes.max, held);
  return gainMs / Math.min(LEAST_GAIN * (rules.elapsedMs + leftMs), (MOST_LENGTHS_FORGONE * workMs) / total);
}

/** Applies each limit in turn, and names the one that binds. `tooLate` says that `count` is already less than is needed. */
function capped(count: number, tooLate: boolean, room: Supply["room"]): { count: number; cappedBy?: ScalingCap } {
  let result: ReturnType<typeof capped> = { count, cappedBy: tooLate ? "too-late" : undefined };
  for (const [cap, blocks] of Object.entries(room) as [ScalingCap, number][]) {
    const most = Math.max(0, blocks);
    // A limit that would have bound anyway is a better reason to give than lateness.
    const binds = result.cappedBy === "too-late" ? result.count >= most : result.count > most;
    if (binds) result = { count: most, cappedBy: cap };
  }
  return result;
}

/** The running blocks to let go, given how many nodes the work fills. Of the idle ones, the largest and nearest their end go first. */
function unwanted(
  running: Supply["running"],
  counts: (block: RunningBlock) => boolean,
  forWork: number,
  rules: Rules,
): Pick<Advice, "idle" | "excess"> {
  let spare = nodesIn(running.filter(counts)) - forWork;
  const canSpare = (block: RunningBlock): boolean => {
    if (!counts(block)) return true;
    if (block.nodes > spare) return false;
    spare -= block.nodes;
    return true;
  };
  const idle = running
    .filter((block) => block.idleMs !== undefined)
    // Two blocks with no wall time differ by NaN.
    .sort((a, b) => b.nodes - a.nodes || a.lifeMs - b.lifeMs || 0)
    .filter(({ idleMs = 0 }, i, all) => idleMs >= rules.idleTimeoutMs || i < all.length - rules.upcoming)
    .filter(canSpare)
    .slice(0, Math.max(0, running.length - rules.floor));
  const busyFirst = running
    .filter((block) => !idle.includes(block))
    .sort((a, b) => Number(a.idleMs !== undefined) - Number(b.idleMs !== undefined) || b.nodes - a.nodes);
  return { idle: idle.map(({ id }) => id), excess: busyFirst.slice(rules.maxBlocks).map(({ id }) => id) };
}

/** Replacing a block costs its tail, about one task's length, and a wait in the queue. */
function depleted({ workMs, total }: Demand, { running, waitMs }: Supply, { sizes }: Rules): string[] {
  if (!Number.isFinite(workMs) || workMs === 0) return [];
  const costMs = workMs / total + waitMs;
  return running
    .filter(({ missing = 0, lifeMs }) => missing * Math.min(lifeMs, workMs / (nodesIn(running) / sizes.max)) > costMs)
    .map(({ id }) => id);
}

/** The queued jobs that `nodes` of the waiting work leave empty, and those above the cap. The floor keeps the oldest. */
function surplus(
  demand: Demand,
  { running, pending }: Supply,
  rules: Rules,
  nodes: number,
  forFloor: number,
): string[] {
  if (pending.length === 0) return [];
  const { filled } = pack(demand, { nodes, existing: pending.map((block) => block.nodes), most: 0 }, rules.sizes);
  const [used, empty] = [pending.filter((_, at) => filled[at]), pending.filter((_, at) => !filled[at])];
  const keep = Math.max(0, Math.min(Math.max(used.length, forFloor), rules.maxBlocks - running.length));
  return [...used, ...empty]
    .slice(keep)
    .map(({ id }) => id)
    .reverse();
}

export function decide(demand: Demand, supply: Supply, rules: Rules): Advice {
  const { running, pending, waitMs, room } = supply;
  const { sizes } = rules;
  const busy = nodesIn(running.filter((block) => block.idleMs === undefined && !block.partial));
  const forWork = nodesFor(demand.total * rules.parallelism, sizes);
  // Free room may be there in sum and yet too scattered for the tasks that wait.
  const forBlocked = rules.parallelism === 1 && demand.blocked > 0 ? busy + nodesFor(demand.blocked, sizes) : 0;
  const wanted = Math.max(forWork, forBlocked);
  const waiting = nodesFor(demand.waiting, sizes);

  // A block that ends before a new one could arrive is no supply: its successor is queued now.
  const lasting = running.filter((block) => block.lifeMs - demand.shortestMs > waitMs);
  const needed = Math.min(wanted - nodesIn(lasting.filter((block) => isOfUse(block, demand))), waiting);
  const worth = worthOfMore(demand, supply, rules, Math.min(wanted, rules.maxBlocks * sizes.max));
  const left = nodesFor(demand.waiting * leftOnArrival(demand, supply, rules), sizes);
  const inTime = worth < ASKING_MARGIN ? 0 : Math.min(needed, left);
  const forFloor = rules.floor - lasting.length;
  // No number of smaller blocks does for the widest task.
  const forWidest = missingWidth(demand, running) > 0 ? (demand.spans[0]?.nodes ?? 0) : 0;

  const fewest = forFloor - pending.length;
  const existing = pending.map(({ nodes }) => nodes);
  const most = Math.max(0, Math.min(...Object.values(room))) + 1;
  const { added } = pack(demand, { nodes: Math.max(inTime, forWidest), existing, fewest, most }, sizes);
  const ripe = added.filter(({ nodes }, at) => !rules.gathering || nodes === sizes.max || at < fewest);
  const tooLate = Math.max(inTime, forFloor * sizes.min, nodesIn(pending)) < needed;
  const { count, cappedBy } = capped(ripe.length, tooLate, room);
  const isGathering = ripe.length < added.length && ripe.length < most - 1;

  let cause: Advice["cause"] = forFloor * sizes.min > Math.max(0, needed) ? rules.floorCause : "demand";
  const holdsEnough = nodesIn(running) + nodesIn(pending) >= wanted && running.length + pending.length >= rules.floor;
  if (count > 0 && forWidest === 0 && holdsEnough) cause = "successor";

  // Which blocks will last is a guess that wavers, so a queued job is kept for as long as there is work to fill it.
  const fillable = worth < 1 ? 0 : Math.min(wanted, waiting);
  const places = Math.min(room.machine ?? Infinity, room.max_blocks ?? room.schedule ?? Infinity);
  const varies = sizes.min < sizes.max;
  // A successor may be smaller than the block that it follows, and is no more to be spared for that.
  const counts = (block: RunningBlock): boolean =>
    isOfUse(block, demand) && (!varies || waiting === 0 || block.idleMs !== undefined || lasting.includes(block));
  // Nor is one that the floor asked for, while the block that it follows is still busy.
  const followed = rules.floor > 0 ? running.filter((block) => block.idleMs === undefined && !counts(block)).length : 0;
  const { idle, excess } = unwanted(running, counts, forWork, { ...rules, floor: rules.floor + followed });
  return {
    wantedNodes: wanted,
    wantedBlocks: Math.max(Math.ceil(wanted / sizes.max), rules.floor),
    ask: ripe.slice(0, count),
    cause,
    cappedBy: isGathering ? "gathering" : cappedBy,
    surplus: surplus(demand, supply, rules, Math.max(fillable, forWidest), forFloor),
    depleted: depleted(demand, supply, rules),
    outgrown: varies && places <= 0 ? outgrown(demand, supply, rules, inTime, places) : undefined,
    underused: varies ? underused(supply, rules) : undefined,
    idle,
    excess,
  };
}
