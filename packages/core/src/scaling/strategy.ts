// How many blocks to ask for, and which to let go. It sees only numbers, and the engine acts on its advice.
import type { ScalingCap, ScalingDecision } from "../executors/status.js";
import { type Demand, wholeBlocks } from "./demand.js";

/** A block whose managers have connected. */
export interface RunningBlock {
  readonly id: string;
  /** Absent while it holds a grant. */
  readonly idleMs?: number;
  /** Some of its managers are yet to connect, or to reconnect, so it may have room that placement cannot see. */
  readonly partial?: boolean;
  /** Until it stops its tasks for the wall time. */
  readonly lifeMs: number;
  /** The share of its nodes that are paid for and of no use. */
  readonly missing?: number;
}

export interface Supply {
  readonly running: readonly RunningBlock[];
  /** Asked for and not yet connected, oldest first. */
  readonly pending: readonly string[];
  /** How long a block asked for now is expected to take to connect. */
  readonly waitMs: number;
  /** How many more blocks each limit lets be asked for. */
  readonly room: Partial<Record<ScalingCap, number>>;
}

export interface Rules {
  readonly floor: number;
  readonly floorCause: "min_blocks" | "init_blocks";
  readonly maxBlocks: number;
  readonly parallelism: number;
  readonly idleTimeoutMs: number;
  /** The most tasks that may yet become ready. No more idle blocks than that wait out the timeout. */
  readonly upcoming: number;
  /** How long the run has been going. */
  readonly elapsedMs: number;
}

export interface Advice {
  /** How many blocks there would be with no limits, and how many more to ask for now. */
  readonly wanted: number;
  readonly ask: number;
  readonly cause: ScalingDecision["reason"]["cause"];
  readonly cappedBy?: ScalingCap;
  /** Pending blocks that nothing waits for, youngest first. */
  readonly surplus: readonly string[];
  readonly idle: readonly string[];
  /** Running blocks above a `maxBlocks` that has been lowered. They take nothing new. */
  readonly excess: readonly string[];
  /** Running blocks that have lost so many nodes that a new one would do more. They take nothing new either. */
  readonly depleted: readonly string[];
}

/** How many blocks the work calls for. */
export function wantedBlocks(total: number, parallelism: number): number {
  return wholeBlocks(total * parallelism);
}

/** The share of the waiting work that running blocks will not have started when a new block arrives. */
function leftOnArrival({ workMs }: Demand, { running, waitMs }: Supply): number {
  if (!Number.isFinite(workMs) || workMs === 0) return 1;
  const doneMs = running.reduce((sum, block) => sum + Math.max(0, Math.min(waitMs, block.lifeMs)), 0);
  return Math.max(0, 1 - doneMs / workMs);
}

/** Every block ends in a tail of idle cores, which so small a gain in the run's time does not pay for. */
const LEAST_GAIN = 0.04;
/** However long the run, more than this many task lengths are worth gaining. */
const MOST_LENGTHS_FORGONE = 2;

/** Asking takes more gain than keeping, or a wavering estimate would cancel and ask in turn. */
const ASKING_MARGIN = 1.25;

/** How much sooner `most` blocks would end the run than the running ones, in units of the least gain worth having. */
function worthOfMore({ workMs, total }: Demand, { running }: Supply, rules: Rules, most: number): number {
  const leftMs = workMs / running.length;
  const known = rules.upcoming === 0 && leftMs > 0 && running.every(({ lifeMs }) => lifeMs > 2 * leftMs);
  if (!known || !Number.isFinite(leftMs)) return Infinity;
  const gainMs = leftMs - workMs / Math.max(most, running.length);
  return gainMs / Math.min(LEAST_GAIN * (rules.elapsedMs + leftMs), (MOST_LENGTHS_FORGONE * workMs) / total);
}

/** Applies each limit in turn, and names the one that binds. `tooLate` says that `ask` is already less than is needed. */
function capped(ask: number, tooLate: boolean, room: Supply["room"]): Pick<Advice, "ask" | "cappedBy"> {
  let result: Pick<Advice, "ask" | "cappedBy"> = { ask, cappedBy: tooLate ? "too-late" : undefined };
  for (const [cap, blocks] of Object.entries(room) as [ScalingCap, number][]) {
    const most = Math.max(0, blocks);
    // A limit that would have bound anyway is a better reason to give than lateness.
    const binds = result.cappedBy === "too-late" ? result.ask >= most : result.ask > most;
    if (binds) result = { ask: most, cappedBy: cap };
  }
  return result;
}

/** The running blocks to let go, given how many the work fills. Of the idle ones, those nearest their end go first. */
function unwanted(running: Supply["running"], forWork: number, rules: Rules): Pick<Advice, "idle" | "excess"> {
  const spare = Math.max(0, running.length - Math.max(forWork, rules.floor));
  const idle = running
    .filter((block) => block.idleMs !== undefined)
    // Two blocks with no wall time differ by NaN.
    .sort((a, b) => a.lifeMs - b.lifeMs || 0)
    .filter(({ idleMs = 0 }, i, all) => idleMs >= rules.idleTimeoutMs || i < all.length - rules.upcoming)
    .slice(0, spare);
  const busyFirst = running
    .filter((block) => !idle.includes(block))
    .sort((a, b) => Number(a.idleMs !== undefined) - Number(b.idleMs !== undefined));
  return { idle: idle.map(({ id }) => id), excess: busyFirst.slice(rules.maxBlocks).map(({ id }) => id) };
}

/** Replacing a block costs its tail, about one task's length, and a wait in the queue. */
function depleted({ workMs, total }: Demand, { running, waitMs }: Supply): string[] {
  if (!Number.isFinite(workMs) || workMs === 0) return [];
  const costMs = workMs / total + waitMs;
  return running
    .filter(({ missing = 0, lifeMs }) => missing * Math.min(lifeMs, workMs / running.length) > costMs)
    .map(({ id }) => id);
}

export function decide(demand: Demand, supply: Supply, rules: Rules): Advice {
  const { running, pending, waitMs } = supply;
  const busy = running.filter((block) => block.idleMs === undefined && !block.partial).length;
  const forWork = wantedBlocks(demand.total, rules.parallelism);
  // Free room may be there in sum and yet too scattered for the tasks that wait.
  const forBlocked = rules.parallelism === 1 && demand.blocked > 0 ? busy + wholeBlocks(demand.blocked) : 0;
  const wanted = Math.max(forWork, forBlocked);

  // A block that ends before a new one could arrive is no supply: its successor is queued now.
  const lasting = running.filter((block) => block.lifeMs - demand.shortestMs > waitMs).length;
  const needed = Math.min(wanted - lasting, wholeBlocks(demand.waiting));
  const worth = worthOfMore(demand, supply, rules, Math.min(wanted, rules.maxBlocks));
  const inTime =
    worth < ASKING_MARGIN ? 0 : Math.min(needed, wholeBlocks(demand.waiting * leftOnArrival(demand, supply)));
  const forFloor = rules.floor - lasting;
  const uncapped = Math.max(0, Math.max(inTime, forFloor) - pending.length);
  const { ask, cappedBy } = capped(uncapped, uncapped < needed - pending.length, supply.room);

  let cause: Advice["cause"] = forFloor > Math.max(0, needed) ? rules.floorCause : "demand";
  if (ask > 0 && running.length + pending.length >= Math.max(wanted, rules.floor)) cause = "successor";

  // Which blocks will last is a guess that wavers, so a queued job is kept for as long as there is work to fill it.
  const fillable = worth < 1 ? 0 : Math.min(wanted, wholeBlocks(demand.waiting));
  const keep = Math.max(0, Math.min(Math.max(fillable, forFloor), rules.maxBlocks - running.length));
  return {
    wanted: Math.max(wanted, rules.floor),
    ask,
    cause,
    cappedBy,
    surplus: pending.slice(keep).reverse(),
    depleted: depleted(demand, supply),
    ...unwanted(running, forWork, rules),
  };
}
