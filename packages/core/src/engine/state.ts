// All that the engine knows. The other modules of this folder are functions over it.

import type { BlockyardError } from "../errors.js";
import type { ExecutorPolicy } from "../executors/executor.js";
import type { Measured, NodeSize } from "../executors/node-size.js";
import type { WindowTest } from "../executors/schedule.js";
import type { BlockStatus, Notice, RecordedBlock, ScalingCap, ScalingDecision } from "../executors/status.js";
import type { CoordinatorMessage, Identity } from "../protocol/messages.js";
import type { NodePool } from "../resources/node-pool.js";
import type { Probe } from "../resources/probe.js";
import type { RetriedAttempt, Settled } from "../tasks/types.js";
import type { Amounts } from "../tasks/uses.js";
import type { BlockTracker, ProviderCall } from "./blocks/tracker.js";
import type { Block } from "./model/block.js";
import { EndedBlocks } from "./model/ended-blocks.js";
import type { Grant, LiveAttempt, LiveReservation, Manager } from "./model/grant.js";
import { GrantedCores } from "./model/granted-cores.js";
import type { Lengths } from "./model/lengths.js";
import { LimitLedger } from "./model/limit-ledger.js";
import type { NodeHealth } from "./model/node-health.js";
import { Shortlist } from "./model/shortlist.js";
import type { Task, TaskClass } from "./model/task.js";

export interface EngineOptions {
  readonly policies: readonly ExecutorPolicy[];
  readonly limits?: Amounts;
  readonly runId: string;
  readonly earlierBlocks: readonly RecordedBlock[];
  /** Whether the task of an attempt in one of those blocks may yet be submitted. By default, any may. */
  isWanted?(key: string): boolean;
  readonly heartbeatTimeoutMs: number;
  readonly isWindowOpen: WindowTest;
  /** The longest that the strategy sleeps when nothing happens. */
  readonly tickMs: number;
}

/** What the engine wants done. `settled`, `retried`, `block` and `decision` go on record before any is acted on. */
export type Effect =
  | ProviderCall
  /** Read what an ended block left behind, and answer with `inspected`. */
  | { readonly type: "inspect"; readonly executor: string; readonly block: string; readonly failedAtStart?: boolean }
  | { readonly type: "send"; readonly manager: string; readonly message: CoordinatorMessage }
  | {
      readonly type: "settled";
      readonly onSettled?: (settled: Settled) => void;
      readonly identity?: Identity;
      readonly settled: Settled;
    }
  | { readonly type: "retried"; readonly attempt: RetriedAttempt }
  | { readonly type: "block"; readonly block: BlockStatus; readonly protocol: number }
  | { readonly type: "decision"; readonly decision: ScalingDecision }
  | { readonly type: "notice"; readonly notice: Notice };

/** An executor as the engine holds it. */
export interface ExecutorState {
  policy: ExecutorPolicy;
  readonly nodes: NodePool;
  readonly tracker: BlockTracker;
  readonly health: NodeHealth;
  size: NodeSize;
  measured?: Measured;
  /** The whole machine, where the managers divide one. */
  machine?: Probe;
  stopped?: BlockyardError;
  /** Why each node so far could not be used, while none could. */
  readonly unusable: Map<string, string>;
  /** Why its host cannot be reached. */
  hostDown?: string;
  /** Since when it has been unable to get a job into the queue. */
  troubledSinceMs?: number;
  /** How long its blocks have taken from submission to connection. */
  waitMs?: number;
  /** Since when a block smaller than the largest has been held back, in case more work comes to share it. */
  gatheringSinceMs?: number;
  /** When the blocks of the last minute were asked for, and how many there have been in all. */
  readonly recentAsksMs: number[];
  asked: number;
  /** `initBlocks` have been asked for, and none of them is still on its way. */
  initDone: boolean;
  /** Since when it has had queued blocks that nothing waits for. */
  surplusSinceMs?: number;
  /** The size of an empty block that was given up for a larger one, until the next is asked for. */
  outgrownNodes?: number;
  /** That brought no larger one, so no other is given up for now. */
  growthPause?: { readonly ms: number; readonly untilMs: number };
  /** Until then, `min_blocks` leaves the budget to a task that needs a wider block. */
  noFloorUntilMs?: number;
  lastDecision?: ScalingDecision;
  /** What holds the work back now, and all that have been reported since blocks were last asked for. */
  cappedBy?: ScalingCap;
  readonly reportedCaps: Set<ScalingCap>;
}

/** What earlier coordinators of the run left under way. */
interface Inheritance {
  /** No task starts while one of these may still report that it is running it. Each is waited for until its time. */
  readonly awaited: Map<Block, number>;
  /** By key: tasks submitted meanwhile, attempts whose task is yet to be submitted, and their successes. */
  readonly tasks: Map<string, Task>;
  readonly attempts: Map<string, LiveAttempt>;
  readonly successes: Map<string, { readonly fingerprint: string; readonly settled: Settled }>;
}

export interface State {
  readonly options: EngineOptions;
  readonly beganMs: number;
  nowMs: number;
  effects: Effect[];
  readonly executors: Map<string, ExecutorState>;
  /** Counts the changes to executors that may have changed where tasks can run. */
  routesVersion: number;
  /** By their traits. Idle ones may have been forgotten. */
  readonly classes: Map<string, TaskClass>;
  /** The classes with tasks ready, forecast or placed. */
  readonly active: Set<TaskClass>;
  readonly shortlist: Shortlist;
  /** By task name. */
  readonly lengths: Map<string, Lengths>;
  /** By id, and by node name. */
  readonly managers: Map<string, Manager>;
  readonly nodes: Map<string, Manager>;
  /** The managers that are not up. */
  readonly away: Set<Manager>;
  /** The managers whose nodes are suspected of failing tasks. */
  readonly suspected: Set<Manager>;
  /** Grants that have had an answer since the last placement. */
  readonly touched: Set<Grant>;
  /** Grants with attempts sent ahead. */
  readonly streaming: Set<Grant>;
  readonly reservations: Set<LiveReservation>;
  readonly limits: LimitLedger;
  readonly inheritance: Inheritance;
  readonly endedBlocks: EndedBlocks;
  /** The notices given so far. */
  readonly noticed: Set<string>;
  readonly counts: { total: number; succeeded: number; failed: number; cancelled: number; running: number };
  readonly granted: GrantedCores;
  /** Tasks and pending reservations. */
  unsettled: number;
  lastTaskId: number;
  lastBlockId: number;
  /** Something has happened that placement, or scaling, has yet to see. */
  unplaced: boolean;
  unscaled: boolean;
  /** Whether any task has a priority. If none does, nothing is ever recalled for one. */
  hasPriorities: boolean;
  /** Whether any task checkpoints. If none does, none is looked for. */
  hasCheckpoints: boolean;
  /** While the run is ending: the latest that it waits for tasks to checkpoint. */
  savingUntilMs?: number;
  /** The most tasks that may yet be submitted or forecast. */
  upcoming: number;
  /** Once the run is ending, the error that its tasks are cancelled with. */
  closed?: BlockyardError;
}

export function executorOf(state: State, executor: string): ExecutorState {
  return state.executors.get(executor) as ExecutorState;
}

export function changed(state: State): void {
  state.unplaced = true;
  state.unscaled = true;
}

export function send(state: State, manager: Manager, message: CoordinatorMessage): void {
  if (manager.up) state.effects.push({ type: "send", manager: manager.id, message });
}

export function notify(state: State, executor: string | undefined, message: string): void {
  if (state.noticed.has(message)) return;
  state.noticed.add(message);
  state.effects.push({ type: "notice", notice: { executor, message } });
}

export function newState(options: EngineOptions, nowMs: number): State {
  return {
    options,
    beganMs: nowMs,
    nowMs,
    effects: [],
    executors: new Map(),
    routesVersion: 1,
    classes: new Map(),
    active: new Set(),
    shortlist: new Shortlist(),
    lengths: new Map(),
    managers: new Map(),
    nodes: new Map(),
    away: new Set(),
    suspected: new Set(),
    touched: new Set(),
    streaming: new Set(),
    reservations: new Set(),
    limits: new LimitLedger(options.limits ?? {}),
    inheritance: { awaited: new Map(), tasks: new Map(), attempts: new Map(), successes: new Map() },
    endedBlocks: new EndedBlocks(),
    noticed: new Set(),
    counts: { total: 0, succeeded: 0, failed: 0, cancelled: 0, running: 0 },
    granted: new GrantedCores(),
    unsettled: 0,
    lastTaskId: 0,
    lastBlockId: 0,
    unplaced: false,
    unscaled: true,
    hasPriorities: false,
    hasCheckpoints: false,
    upcoming: Infinity,
    closed: undefined,
  };
}
