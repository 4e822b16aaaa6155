import { type BlockyardError, invalidConfig } from "../errors.js";
import type { Scaling } from "../executors/scaling-options.js";
import type { Availability, BriefStatus, NodeStatus, Reservation, RunStatus } from "../executors/status.js";
import type { Identity, ManagerMessage, SavedResults, Work } from "../protocol/messages.js";
import type { Slot } from "../resources/types.js";
import { workersOn } from "../scaling/plan.js";
import type {
  OnSettled,
  Prepared,
  RunningAttempt,
  Settled,
  TaskHandle,
  TaskOptions,
  UnsettledTask,
} from "../tasks/types.js";
import { type Amounts, tidyUses, usesError } from "../tasks/uses.js";
import { inherit, recoverResults } from "./adoption.js";
import { reviewNodes } from "./bad-nodes.js";
import { addExecutor, inheritBlocks, inspectOverdue, onInspected } from "./block-ends.js";
import type { Remains } from "./blocks/ending.js";
import type { ProviderAnswer } from "./blocks/tracker.js";
import { activate, classOf, retireIdleClasses } from "./classes.js";
import { recall, stopAttempt } from "./grants.js";
import { beginSaving, releaseSaved } from "./handover.js";
import { findBlock, onHello } from "./joining.js";
import { holdAtLeast } from "./limits.js";
import { LookAhead } from "./look-ahead.js";
import { closeManager, loseOverdue, onAway } from "./managers.js";
import { nameOf } from "./model/block.js";
import type { LiveReservation } from "./model/grant.js";
import { DEPTH } from "./model/shortlist.js";
import type { PreparedTask, Task } from "./model/task.js";
import { onHostFailed, onHostUp, restartWaits } from "./outages.js";
import { spreadOverflow } from "./overflow.js";
import { place } from "./place.js";
import { nodesOf, runningAttempt, statusNow, unsettledTasks, wouldFit } from "./queries.js";
import { enqueue, reroute, settleQueued, settleUnrun } from "./queues.js";
import { newReservation, RESERVATION_NAME, releaseReservation, reserveSlots } from "./reservations.js";
import { onResults } from "./results.js";
import { releaseOversized, scale } from "./scale.js";
import { changed, type Effect, type EngineOptions, executorOf, newState, notify, type State } from "./state.js";
import { drainForShares } from "./unseen-tasks.js";
import { onUsage } from "./usage.js";

const SCALE_GAP_MS = 25;
const SCALE_GAP_PER_NODE_MS = 0.1;
const SCALE_GAP_PER_CLASS_MS = 1;

/** The strategy wakes on demand, but no more often than this. A round looks at every node and class. */
function scaleGapMs({ lastBlockId, unsettled, managers, active }: State): number {
  // A run's first task does not wait for its block to be asked for.
  if (lastBlockId === 0 && unsettled > 0) return 0;
  return (
    SCALE_GAP_MS + SCALE_GAP_PER_NODE_MS * managers.size + SCALE_GAP_PER_CLASS_MS * Math.max(0, active.size - DEPTH)
  );
}

export type EngineEvent =
  | ProviderAnswer
  | { readonly type: "message"; readonly manager: string; readonly message: ManagerMessage }
  /** It has missed a heartbeat. */
  | { readonly type: "quiet"; readonly manager: string }
  /** `silent` says that it had already been silent for the heartbeat timeout. */
  | { readonly type: "disconnected"; readonly manager: string; readonly silent: boolean }
  | { readonly type: "inspected"; readonly block: string; readonly remains?: Remains; readonly saved: SavedResults[] }
  /** Results saved in a block that had ended before this coordinator began. */
  | { readonly type: "recovered"; readonly executor: string; readonly block: string; readonly saved: SavedResults[] }
  | { readonly type: "host-down"; readonly executor: string; readonly reason: string }
  | { readonly type: "host-up"; readonly executor: string }
  | { readonly type: "host-failed"; readonly executor: string; readonly error: BlockyardError }
  /** The coordinator itself has not been running, so nobody's silence meanwhile means anything. */
  | { readonly type: "woke" };

export interface BlockLeft {
  readonly name: string;
  /** The scheduler has taken our cancel, or the job is gone. */
  readonly cancelled: boolean;
  readonly reachable: boolean;
  /** Why the scheduler or its host is not answering. */
  readonly problem?: string;
}

/**
 * Every decision of a run. It takes calls, events and the time, and gives effects; it touches no socket, file or
 * clock. The coordinator drives it with the real world, and the simulator with a virtual one.
 */
export class Engine {
  /** Not `#state`, so that the engine's own tests can look at it. */
  private readonly state: State;
  /** When `step` should next be called, if nothing happens before. */
  wakeAtMs: number = 0;
  readonly #lookAhead: LookAhead = new LookAhead();
  #scaledAtMs: number = -Infinity;
  #scaleAtMs: number = 0;
  /** When a tracker has a call to make, or a wait runs out. */
  #actAtMs: number = 0;

  /** Throws `INVALID_CONFIG` if no worker fits an executor's nodes. */
  constructor(options: EngineOptions, nowMs: number) {
    this.state = newState(options, nowMs);
    for (const policy of options.policies) addExecutor(this.state, policy);
    for (const executor of this.state.executors.values()) workersOn(executor);
    inheritBlocks(this.state, options.earlierBlocks);
  }

  prepare(options: TaskOptions): Prepared {
    const uses = tidyUses(options.uses);
    const misuse = usesError(options.name, options.uses, this.state.limits.limits);
    if (misuse) throw misuse;
    const taskClass = classOf(this.state, { ...options, uses });
    const { refusal } = taskClass;
    if (refusal?.code === "NEVER_FITS" || refusal?.code === "INVALID_TASK") throw refusal;
    if (options.priority) this.state.hasPriorities = true;
    if (options.needs.checkpoint) this.state.hasCheckpoints = true;
    const prepared: PreparedTask = { options, taskClass, priority: options.priority ?? 0 };
    return prepared;
  }

  /** Only `reserve` leaves out `work`. */
  submit(
    checked: Prepared,
    work: Work | undefined,
    onSettled: OnSettled,
    identity?: Identity,
    within?: Reservation,
    context?: unknown,
  ): TaskHandle {
    const { state } = this;
    const prepared = checked as PreparedTask;
    const task: Task = {
      id: ++state.lastTaskId,
      prepared,
      taskClass: prepared.taskClass,
      work,
      identity,
      reservation: within as LiveReservation | undefined,
      onSettled,
      context,
      state: "waiting",
      waitsFor: undefined,
      attempt: undefined,
      attempts: 0,
      failures: 0,
      losses: 0,
      restarts: 0,
    };
    state.unsettled++;
    if (work) state.counts.total++;
    if (!identity || state.closed || !inherit(state, task, identity)) enqueue(state, task);
    return task;
  }

  /** A pending reservation waits its turn as a task does, and succeeds when it has its slots. */
  reserve(
    options: Omit<TaskOptions, "name">,
    onSettled: (settled: Settled) => void,
  ): { task: TaskHandle; reservation: Reservation } {
    const reservation = newReservation();
    const prepared = this.prepare({ ...options, name: RESERVATION_NAME });
    return { task: this.submit(prepared, undefined, onSettled, undefined, reservation), reservation };
  }

  /** Fails a task that was submitted a moment ago. */
  refuse(handle: TaskHandle, error: BlockyardError): void {
    const task = handle as Task;
    if (task.state === "waiting") settleUnrun(this.state, task, "failed", error);
  }

  cancel(handle: TaskHandle, error: BlockyardError): void {
    const task = handle as Task;
    if (task.attempt) {
      task.attempt.stopping = error;
      stopAttempt(this.state, task.attempt, error);
    } else if (task.state !== "settled") settleUnrun(this.state, task, "cancelled", error);
  }

  forecast(prepared: Prepared, change: number): void {
    const { taskClass } = prepared as PreparedTask;
    if (change > 0) activate(this.state, taskClass);
    taskClass.forecast += change;
    this.state.unscaled = true;
  }

  seal(upcoming: number = 0): void {
    this.state.upcoming = upcoming;
    this.state.unscaled = true;
  }

  /** Replaces an executor's scaling rules. Blocks above a lowered cap finish their tasks first. */
  setScaling(name: string, scaling: Scaling): void {
    const executor = this.state.executors.get(name);
    if (!executor)
      throw invalidConfig(
        `There is no executor "${name}". Choose one of: ${[...this.state.executors.keys()].join(", ")}`,
      );
    executor.policy = executor.tracker.policy = { ...executor.policy, scaling };
    // The budget that stopped it may have been raised. If not, it stops again.
    if (executor.tracker.halted?.code === "LIMIT_REACHED" && executor.hostDown === undefined)
      executor.tracker.halted = executor.stopped = undefined;
    reroute(this.state);
  }

  /** Running tasks go on above a lowered limit, and nothing is refused for it before the next step. */
  setLimits(limits: Amounts): void {
    const { state } = this;
    state.limits.limits = limits;
    for (const grant of state.streaming) if (grant.uses) recall(state, grant);
    changed(state);
  }

  /** A task that is running turns out to have these uses. It holds them from now on, as do its later attempts. */
  setUses(handle: TaskHandle, stated: Amounts | undefined): void {
    const [task, uses] = [handle as Task, tidyUses(stated)];
    if (!task.attempt) return;
    task.taskClass = classOf(this.state, { ...task.taskClass, uses });
    if (uses) holdAtLeast(this.state, task.attempt.grant, uses);
    changed(this.state);
  }

  /** Each message is given once, unless it comes with `again`. */
  notify(executor: string | undefined, message: string, { again = false } = {}): void {
    if (again) this.state.noticed.delete(message);
    notify(this.state, executor, message);
  }

  /** Tasks and pending reservations. */
  get unsettled(): number {
    return this.state.unsettled;
  }

  /** Oldest first, unless only the running ones are asked for. */
  tasks(onlyRunning = false): UnsettledTask[] {
    return unsettledTasks(this.state, onlyRunning);
  }

  /** False for a task that has only been sent ahead, to follow another. */
  isRunning(handle: TaskHandle): boolean {
    const { attempt } = handle as Task;
    if (!attempt) return false;
    for (const other of attempt.grant.manager.attempts.values())
      if (other.grant === attempt.grant) return other === attempt;
    return false;
  }

  /** The task of an attempt that a manager has been sent. */
  taskAt(manager: string, attempt: number): TaskHandle | undefined {
    return this.state.managers.get(manager)?.attempts.get(attempt)?.task;
  }

  /** Absent unless the task has been sent to a manager. */
  attemptOf(handle: TaskHandle): { manager: string; id: number; running: RunningAttempt } | undefined {
    const task = handle as Task;
    if (!task.attempt) return undefined;
    const { id, grant } = task.attempt;
    return { manager: grant.manager.id, id, running: runningAttempt(task, grant) };
  }

  get isClosed(): boolean {
    return this.state.closed !== undefined;
  }

  /** It is closed, and still waits for tasks to checkpoint. */
  get isSaving(): boolean {
    return this.state.savingUntilMs !== undefined;
  }

  /** The blocks whose end is not yet confirmed. */
  blocksLeft(): BlockLeft[] {
    return [...this.state.executors.values()].flatMap(({ tracker, hostDown, stopped }) =>
      [...tracker.blocks.values()].map((block) => ({
        name: nameOf(block),
        cancelled: block.state.type === "gone" || (block.state.type === "releasing" && block.state.cancelled),
        // A link that is only down may come back in time. One that has failed will not.
        reachable: hostDown === undefined || !stopped,
        problem: hostDown ?? tracker.problem,
      })),
    );
  }

  get lookAhead(): number {
    return this.#lookAhead.tasks;
  }

  /** Tasks submitted a moment ago are placed first, as they would be before anything submitted now. */
  wouldFit(candidates: readonly Omit<TaskOptions, "name">[], nowMs: number): Availability[] {
    this.#placeAt(nowMs);
    return wouldFit(this.state, candidates);
  }

  nodes(nowMs: number): NodeStatus[] {
    this.#placeAt(nowMs);
    return nodesOf(this.state);
  }

  reserveSlots(slots: readonly Slot[], nowMs: number): Reservation {
    this.#placeAt(nowMs);
    return reserveSlots(this.state, slots);
  }

  release(reservation: Reservation): void {
    releaseReservation(this.state, reservation as LiveReservation);
  }

  status(nowMs: number): RunStatus {
    this.state.nowMs = nowMs;
    return statusNow(this.state);
  }

  /** Costs the same however many blocks have ended. */
  briefStatus(nowMs: number): BriefStatus {
    const { endedBlocks, savingUntilMs } = this.state;
    this.state.nowMs = nowMs;
    const blocksLeftOut = endedBlocks.count - endedBlocks.list(true).length;
    return { ...statusNow(this.state, true), blocksLeftOut, savingUntilMs };
  }

  /** The cores of running attempts, summed over time. */
  grantedCoreMs(nowMs: number): number {
    return this.state.granted.coreMs(nowMs);
  }

  /** Cancels every task and lets every block go. `step` must still be called until they are gone. */
  close(reason: BlockyardError, nowMs: number): void {
    const { state } = this;
    state.nowMs = nowMs;
    state.closed = reason;
    state.inheritance.awaited.clear();
    for (const taskClass of state.active) settleQueued(state, taskClass, "cancelled", reason);
    for (const reservation of state.reservations)
      for (const task of reservation.waiting.splice(0)) this.cancel(task, reason);
    for (const { attempts } of state.managers.values())
      for (const attempt of attempts.values()) attempt.stopping = reason;
    for (const { tracker } of state.executors.values()) tracker.clock.reset(nowMs);
    beginSaving(state, reason);
    releaseSaved(state);
    this.#actAtMs = nowMs;
  }

  handle(event: EngineEvent, nowMs: number): void {
    const { state } = this;
    state.nowMs = nowMs;
    if (event.type === "message") return this.#message(event.manager, event.message);
    this.#actAtMs = nowMs;
    state.unscaled = true;
    switch (event.type) {
      case "quiet": {
        // Its job may have been suspended.
        const manager = state.managers.get(event.manager);
        return manager && executorOf(state, manager.block.executor).tracker.clock.hurry(nowMs);
      }
      case "disconnected": {
        const manager = state.managers.get(event.manager);
        return manager && onAway(state, manager, event.silent);
      }
      case "inspected": {
        const block = findBlock(state, event.block);
        return block && onInspected(state, block, event.remains, event.saved);
      }
      case "recovered":
        for (const { node, results } of event.saved) {
          recoverResults(state, results, { executor: event.executor, block: event.block, node });
        }
        return;
      case "host-down":
        executorOf(state, event.executor).hostDown = event.reason;
        return;
      case "host-up":
        return onHostUp(state, executorOf(state, event.executor));
      case "host-failed":
        return onHostFailed(state, executorOf(state, event.executor), event.error);
      case "woke":
        return restartWaits(state);
      default:
        return executorOf(state, event.executor).tracker.handle(event, nowMs);
    }
  }

  /** Decides what follows from all that has happened since the last step. */
  step(nowMs: number): Effect[] {
    const { state } = this;
    state.nowMs = nowMs;
    const gapMs = scaleGapMs(state);
    const acting = nowMs >= this.#actAtMs || nowMs >= this.#scaleDueAtMs(gapMs);
    const overdueAtMs = acting ? Math.min(loseOverdue(state), inspectOverdue(state)) : Infinity;
    if (state.unplaced) releaseOversized(state);
    // Time alone changes what fits before a deadline, so a round of scaling starts from a fresh placement.
    if (state.unplaced || acting) place(state);
    if (nowMs >= this.#scaleDueAtMs(gapMs)) this.#scale();
    if (acting) {
      const reachable = [...state.executors.values()].filter((executor) => executor.hostDown === undefined);
      this.#actAtMs = Math.min(overdueAtMs, ...reachable.map(({ tracker }) => tracker.act(nowMs)));
    }
    this.wakeAtMs = state.unplaced ? nowMs : Math.min(this.#actAtMs, this.#scaleDueAtMs(gapMs));
    const { effects } = state;
    state.effects = [];
    return effects;
  }

  #scaleDueAtMs(gapMs: number): number {
    return Math.min(this.#scaleAtMs, this.state.unscaled ? this.#scaledAtMs + gapMs : Infinity);
  }

  #scale(): void {
    const { state } = this;
    const reviewAtMs = reviewNodes(state);
    // The strategy takes a blocked class to mean that no room will do, so each must have been tried.
    if (state.shortlist.listAll() || state.unplaced) place(state);
    retireIdleClasses(state);
    state.unscaled = false;
    this.#scaledAtMs = state.nowMs;
    this.#scaleAtMs = Math.min(reviewAtMs, state.nowMs + state.options.tickMs);
    this.#lookAhead.update(state);
    if (this.isSaving) releaseSaved(state);
    if (state.closed || state.inheritance.awaited.size > 0) return;
    drainForShares(state);
    spreadOverflow(state);
    for (const executor of state.executors.values())
      this.#scaleAtMs = Math.min(this.#scaleAtMs, scale(state, executor));
  }

  #placeAt(nowMs: number): void {
    this.state.nowMs = nowMs;
    if (this.state.unplaced) place(this.state);
  }

  #message(id: string, message: ManagerMessage): void {
    const { state } = this;
    if (message.type === "hello") return onHello(state, message);
    const manager = state.managers.get(id);
    if (!manager) return;
    if (message.type === "results") onResults(state, manager, message.results, message.returned);
    else if (message.type === "usage" || message.type === "ranks") onUsage(manager, message);
    else if (message.type === "notice") notify(state, manager.block.executor, message.message);
    else if (message.type === "leaving") {
      manager.leaving = message.cause;
      closeManager(state, manager);
    }
  }
}
