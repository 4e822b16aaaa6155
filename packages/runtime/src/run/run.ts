import { BlockyardError, invalidTask, messageOf } from "@blockyard/core";
import {
  type OnSettled,
  type Prepared,
  type Reservation,
  type RunStatus,
  type Scaling,
  type Settled,
  settledAs,
  type TaskHandle,
  type TaskOptions,
  type UnsettledTask,
} from "@blockyard/core/engine";
import type { Identity, Work } from "@blockyard/core/protocol";
import type { Beginning, Description, Journal, RunCounts, RunEnd, StageCounts } from "@blockyard/journal";
import { ControlServer } from "../control/server.js";
import type { Coordinator, CoordinatorOptions } from "../coordinator/api.js";
import type { TaskFollower } from "../coordinator/follows.js";
import { startCoordinator } from "../coordinator/start.js";
import { FOLLOW_TASK, followTask } from "./follow-request.js";
import { isCurrent } from "./inherited.js";
import { LIST_NODES, listNodes } from "./node-requests.js";
import { type PlannedStage, StageCounter } from "./stages.js";
import { type BacklogTask, CANCEL_TASKS, CancelledAlone, cancelTasks, LIST_TASKS, listTasks } from "./task-requests.js";

const KEEP_ALIVE_MS = 3_600_000;

export interface Planned {
  readonly chosen: number;
  readonly reused: number;
  readonly stages?: readonly PlannedStage[];
}

export interface RunOptions extends Omit<CoordinatorOptions, "record"> {
  /** Makes the run resumable. */
  readonly journal?: Journal;
  /** What the journal is to say of the run. */
  readonly about?: Omit<Beginning, "workDir" | "counts">;
  /**
   * How many tasks a client that knows them all will submit, and how many it has found done. They count from the
   * start, and those that a limit stops stay waiting, for the next run.
   */
  readonly planned?: Planned;
  /** More may be planned later, so the run starts, and keeps the process alive, even with nothing to do. */
  readonly keep?: boolean;
}

/** Who is told how a task ended: once, after it is on record, and never during `submit`. */
export interface Recipient {
  settle(settled: Settled): void;
}

export interface SubmitOptions {
  readonly record?: RecordAs;
  readonly reservation?: Reservation;
  /** Gets the task's output from its first byte. A result that is reused has none. */
  readonly follower?: TaskFollower;
}

/** How the journal knows a task. By default its one parameter is its key, and its position is its turn. */
export interface RecordAs extends Omit<Description, "name" | "outputs"> {
  readonly key: string;
  fingerprint(work: Work): string;
  /** An earlier success with this key and fingerprint stands for the task. */
  readonly reuse?: boolean;
  readonly asked?: Identity["asked"];
}

/** A task that the coordinator does not have, or not yet. */
class HeldTask {
  handle: TaskHandle | undefined;

  constructor(
    readonly prepared: Prepared,
    readonly recipient: Recipient,
    readonly options: SubmitOptions | undefined,
  ) {}
}

/** What to cancel a task by. */
export type RunTask = TaskHandle | HeldTask;

/** A row of the table of unsettled tasks. */
export interface TaskRow extends Omit<UnsettledTask, "task">, Description {
  readonly task: RunTask;
  readonly key: string | undefined;
}

type SettledListener = (settled: Settled, name: string, key: string | undefined) => void;

/**
 * A run: its journal, its coordinator and its tasks. Clients decide what to submit, and when. Here tasks are known by
 * key, recorded, counted, listed and cancelled. There may be millions, so one that the coordinator has is kept only there.
 */
export class Run {
  readonly journal: Journal | undefined;
  /** Open, if there is a journal, from `start` to `close`. A client of the run may add requests of its own. */
  readonly control: ControlServer = new ControlServer();
  /** Set by a client that submits its planned tasks a few at a time, so that the rest can be listed and cancelled. */
  backlog: (() => Iterable<BacklogTask>) | undefined;
  /** Set by a client some of whose planned tasks stand for others that are yet to be found. Gives how many. */
  placeholders: (() => number) | undefined;
  /** Set by a client with no plan that reads its tasks ahead of submitting them. Gives how many, for the counts. */
  unsubmitted: (() => number) | undefined;
  /** Called before each task's recipient. */
  onSettled: SettledListener | undefined;
  /** Another coordinator has taken the run, and its blocks with it. */
  onLost: ((error: BlockyardError) => void) | undefined;

  readonly #options: RunOptions;
  readonly #stop = new AbortController();
  readonly #awaitingWork = new Set<HeldTask>();
  readonly #byKey = new Map<string, RunTask>();
  /** Of the unsettled tasks that have parameters of their own. */
  readonly #described = new Map<string, RecordAs>();
  readonly #ended = { succeeded: 0, reused: 0, failed: 0, cancelled: 0, skipped: 0 };
  /** The blocks that an earlier coordinator left running. */
  readonly #inherited: ReadonlySet<string>;
  /** The keys of the unsettled tasks that have left the plan. */
  readonly #withdrawn = new Set<string>();
  readonly #guestKinds = new WeakSet<Prepared>();
  #guests = 0;
  #planned: Planned | undefined;
  #stages = new StageCounter();
  #coordinator: Coordinator | undefined;
  #keepAlive: NodeJS.Timeout | undefined;
  /** How many times `recheckInputs` has been called. */
  #rechecks = 0;
  #submitted = 0;
  #unsettled = 0;
  #position = 0;
  #closing: Promise<void> | undefined;
  /** What becomes of planned tasks that have not ended. */
  #rest: "waiting" | "cancelled" = "waiting";

  constructor(options: RunOptions) {
    this.#options = options;
    this.journal = options.journal;
    this.#inherited = new Set(this.journal?.earlierBlocks.filter(({ state }) => state !== "ended").map(({ id }) => id));
    if (options.planned) this.replan(options.planned);
    this.journal?.onCancel(() => this.stop(new BlockyardError("CANCELLED", "The run was cancelled")));
    this.journal?.onLost((error) => this.onLost?.(error));
    this.control.answer(LIST_NODES, async () => listNodes(this.#coordinator?.nodes() ?? []));
    this.control.answer(LIST_TASKS, (choice, answering) => listTasks(this, choice, answering));
    this.control.answer(CANCEL_TASKS, (choice, answering) => cancelTasks(this, choice, answering));
    this.control.answer(FOLLOW_TASK, (params, answering) => followTask(this, params, answering));
  }

  /** Gives false if nothing is planned and no earlier block is left to release, which needs no coordinator. */
  async start(launch: (options: CoordinatorOptions) => Promise<Coordinator> = startCoordinator): Promise<boolean> {
    const { journal, about, planned, keep, ...options } = this.#options;
    if (journal) await this.control.open(journal.runDir);
    journal?.begin({
      ...about,
      workDir: options.workDir,
      counts: () => this.#counts(this.#coordinator?.briefStatus()),
      stages: () => this.#stageCounts(),
    });
    if (planned?.chosen === 0 && !keep && this.#inherited.size === 0) return false;
    this.stopped.throwIfAborted();
    this.#coordinator = await launch({ ...options, record: journal });
    if (keep) this.#keepAlive = setInterval(() => {}, KEEP_ALIVE_MS);
    return true;
  }

  /** Where its tasks run, and the working directory on this machine. */
  get places(): Pick<RunOptions, "executors" | "workDir"> {
    return this.#options;
  }

  /** For what is not about one task: preparing, code, forecasts, slots and events. */
  get coordinator(): Coordinator {
    return this.#started;
  }

  /** Aborted when the run is asked to end. Whoever started it then closes it. */
  get stopped(): AbortSignal {
    return this.#stop.signal;
  }

  get unsettled(): number {
    return this.#unsettled;
  }

  get failed(): number {
    return this.#ended.failed;
  }

  /** Its planned tasks are counted, but cannot yet be listed or cancelled. */
  get isStarting(): boolean {
    return this.#planned !== undefined && !this.backlog && !this.isClosing;
  }

  get isClosing(): boolean {
    return this.#closing !== undefined;
  }

  /** Tasks of this kind only borrow the run's blocks. They show while unsettled, and how they end is not counted. */
  admitGuests(prepared: Prepared): void {
    this.#guestKinds.add(prepared);
  }

  /** Work that is rejected fails its task. Throws `INVALID_TASK` for a key that cannot be used. */
  submit(prepared: Prepared, work: Work | Promise<Work>, recipient: Recipient, options?: SubmitOptions): RunTask {
    const key = options?.record?.key;
    if (key !== undefined) this.#checkKey(key);
    if (this.#guestKinds.has(prepared)) {
      this.#guests++;
    } else {
      this.#submitted++;
      this.#stages.add(prepared.options.name, "submitted");
      this.#unsettled++;
    }
    const task =
      work instanceof Promise
        ? this.#hold(new HeldTask(prepared, recipient, options), work)
        : this.#dispatch(prepared, work, recipient, options);
    if (key !== undefined) this.#byKey.set(key, task);
    if (options?.record?.parameters) this.#described.set(options.record.key, options.record);
    return task;
  }

  /** Records and counts a planned task whose work could not be made. */
  fail(identity: Identity, description: Description, error: BlockyardError): Settled {
    const settled = settledAs("failed", 1, undefined, error);
    this.journal?.describe(identity.key, description);
    this.journal?.recordTask(identity, settled);
    this.recount(description.name, "failed");
    return settled;
  }

  /** Records and counts a planned task that cannot run, for want of another. */
  skip(key: string, description: Description, reason: string): void {
    this.journal?.recordSkipped({ key, fingerprint: "" }, description, reason);
    this.recount(description.name, "skipped");
  }

  /** Records and counts a task of the backlog that has been cancelled. */
  cancelUnsubmitted(key: string, description: Description): void {
    this.journal?.recordCancelled(key, description, CancelledAlone.MESSAGE);
    this.recount(description.name, "cancelled");
  }

  /** Counts afresh, for another plan. Its tasks that have ended already are each to be given to `recount`. */
  replan(planned: Planned): void {
    this.#planned = planned;
    this.#stages = new StageCounter(planned.stages);
    Object.assign(this.#ended, {
      succeeded: planned.reused,
      reused: planned.reused,
      failed: 0,
      cancelled: 0,
      skipped: 0,
    });
  }

  recount(name: string, state: Settled["state"] | "skipped" | "reused"): void {
    this.#ended[state]++;
    this.#stages.add(name, state);
  }

  /** Has each task that is now unsettled run again, if by its end its declared inputs are no longer those that it read. */
  recheckInputs(): void {
    this.#rechecks++;
  }

  /** Stops an unsettled task that has left the plan. However it ends, it is not counted. */
  withdraw(key: string): void {
    if (this.cancel(key, new BlockyardError("CANCELLED", "The task was changed or removed"))) this.#withdrawn.add(key);
  }

  /** The unsettled tasks. A planned one is among them once it has been submitted. */
  tasks(onlyRunning = false): TaskRow[] {
    const rows: TaskRow[] = (this.#coordinator?.tasks(onlyRunning) ?? []).map((row) => {
      const key = row.task.identity?.key;
      return { ...row, key, ...this.#describe(row.task.prepared, key) };
    });
    for (const task of onlyRunning ? [] : this.#awaitingWork) {
      const key = task.options?.record?.key;
      const reason = "its arguments are not ready";
      rows.push({ task, key, ...this.#describe(task.prepared, key), state: "waiting", reason });
    }
    return rows;
  }

  /** Ends one task, given itself or its key, and no other. Gives false if no unsettled task has that key. */
  cancel(which: RunTask | string, error?: BlockyardError): boolean {
    const task = typeof which === "string" ? this.#byKey.get(which) : which;
    if (!task) return false;
    const reason = error ?? new BlockyardError("CANCELLED", "The task was cancelled");
    const handle = task instanceof HeldTask ? task.handle : task;
    if (handle) this.#started.cancel(handle, reason);
    else this.#giveUp(task as HeldTask, reason);
    return true;
  }

  /** Whether an unsettled task has this key. */
  has(key: string): boolean {
    return this.#byKey.has(key);
  }

  /** Follows an unsettled task's output, and gives the function that stops. Nothing until the coordinator has it. */
  follow(which: RunTask | string, follower: TaskFollower): (() => void) | undefined {
    const task = typeof which === "string" ? this.#byKey.get(which) : which;
    const handle = task instanceof HeldTask ? task.handle : task;
    return handle && this.#started.follows.add(handle, follower);
  }

  /** Has the task with this key, if it is running, hold these from now on. */
  setUses(key: string, uses: TaskOptions["uses"]): void {
    const task = this.#byKey.get(key);
    const handle = task instanceof HeldTask ? task.handle : task;
    if (handle) this.#started.setUses(handle, uses);
  }

  /** Replaces an executor's scaling rules. Throws `INVALID_CONFIG` for an unknown executor. */
  setScaling(executor: string, scaling: Scaling): void {
    this.#started.setScaling(executor, scaling);
  }

  status(): RunStatus & { readonly tasks: RunCounts } {
    const status = this.#started.status();
    return { ...status, tasks: this.#counts(status) };
  }

  /** The first reason stands. */
  stop(reason: BlockyardError): void {
    this.#stop.abort(reason);
  }

  /** Cancels what is unsettled, with `reason` as its error, and releases every block. Idempotent. */
  close(reason: BlockyardError = new BlockyardError("CANCELLED", "The run was closed first")): Promise<void> {
    this.#closing ??= (async () => {
      try {
        for (const task of this.#awaitingWork) this.#giveUp(task, reason);
        await this.#coordinator?.close(reason);
      } finally {
        if (reason.code !== "LIMIT_REACHED") this.#rest = "cancelled";
        clearInterval(this.#keepAlive);
        await this.control.close();
      }
    })();
    return this.#closing;
  }

  /** After `close`: records how the run ended, and unlocks it. Throws `JOURNAL_FAILED` if any record was lost. */
  end(end?: RunEnd): void {
    this.control.destroy();
    this.journal?.close(end);
  }

  get #started(): Coordinator {
    if (this.#coordinator) return this.#coordinator;
    throw new BlockyardError("INTERNAL", "The run has no coordinator yet");
  }

  #counts(status: RunStatus | undefined): RunCounts {
    const planned = this.#planned;
    const { succeeded, reused, failed, skipped } = this.#ended;
    const own = planned ? planned.reused + planned.chosen : this.#submitted + (this.unsubmitted?.() ?? 0);
    const total = own + this.#guests;
    const stopping =
      this.#withdrawn.size > 0 ? this.tasks(true).filter(({ key = "" }) => this.#withdrawn.has(key)) : [];
    const running = Math.max(0, (status?.tasks.running ?? 0) - stopping.length);
    // A cancellation shows at once, where a result counts only when it is on record.
    const cancelled = planned ? this.#ended.cancelled : this.#ended.cancelled + (status?.tasks.cancelled ?? 0);
    const counts = { total, succeeded, reused, failed, skipped, cancelled, running, waiting: 0 };
    counts[this.#rest] += Math.max(0, total - succeeded - failed - skipped - cancelled - running);
    const placeholders = this.placeholders?.();
    return placeholders ? { ...counts, placeholders } : counts;
  }

  #stageCounts(): StageCounts[] {
    const running = this.#coordinator?.tasks(true) ?? [];
    const counted = running.filter(({ task }) => !this.#withdrawn.has(task.identity?.key ?? ""));
    return this.#stages.list(
      counted.map(({ task }) => task.prepared.options.name),
      this.#rest,
    );
  }

  #describe({ options: { name } }: Prepared, key: string | undefined): Description {
    if (key === undefined) return { name };
    const { parameters = { key }, position } = this.#described.get(key) ?? {};
    return { name, parameters, position };
  }

  #checkKey(key: string): void {
    if (!this.journal) throw invalidTask("A task's `key` is remembered in the run directory. Pass `runDir` to `start`");
    if (typeof key !== "string" || key === "") throw invalidTask(`A task's key is text that is not empty, not ${key}`);
    if (this.#byKey.has(key))
      throw invalidTask(`The key "${key}" is that of another unfinished task. Give each its own`);
  }

  #hold(task: HeldTask, work: Promise<Work>): HeldTask {
    this.#awaitingWork.add(task);
    work.then(
      (ready) => {
        if (!this.#awaitingWork.delete(task)) return;
        const sent = this.#dispatch(task.prepared, ready, task.recipient, task.options);
        if (!(sent instanceof HeldTask)) task.handle = sent;
      },
      (error: unknown) => this.#giveUp(task, error),
    );
    return task;
  }

  #giveUp(task: HeldTask, cause: unknown): void {
    if (this.#awaitingWork.delete(task)) this.#settleHere(task, neverRan(cause));
  }

  #dispatch(
    prepared: Prepared,
    work: Work,
    recipient: Recipient,
    options: SubmitOptions | undefined,
    mayInherit = true,
  ): RunTask {
    try {
      let identity: Identity | undefined;
      if (options?.record && this.journal) {
        const { key, reuse, parameters = { key }, position, module, asked } = options.record;
        identity = { key, fingerprint: options.record.fingerprint(work), ...(asked && { asked }) };
        const earlier = reuse && earlierSuccess(this.journal, identity);
        if (earlier) return this.#settleHere(new HeldTask(prepared, recipient, options), earlier);
        const [name, outputs] = [prepared.options.name, work.taskFiles?.outputs];
        this.journal.describe(key, { name, parameters, position: position ?? this.#position++, module, outputs });
      }
      const extra = { identity, reservation: options?.reservation, context: recipient };
      const isChecked = work.taskFiles?.inputs ?? (this.#inherited.size > 0 && work.taskFiles?.outputs);
      const onSettled = isChecked ? this.#checking(work, options, mayInherit) : this.#onCoordinatorSettled;
      const task = this.#started.submit(prepared, work, onSettled, extra);
      if (options?.follower) this.follow(task, options.follower);
      return task;
    } catch (error) {
      return this.#settleHere(new HeldTask(prepared, recipient, options), neverRan(error));
    }
  }

  /** Runs a task again, in place of delivering a success that its files overtook before a restart or a recheck. */
  #checking(work: Work, options: SubmitOptions | undefined, mayInherit: boolean): OnSettled {
    const rechecks = this.#rechecks;
    const check: OnSettled = async (settled, task) => {
      const { state, executor, block = "" } = settled;
      const host = this.#options.executors.find(({ name }) => name === executor)?.host;
      const isInherited = mayInherit && this.#inherited.has(block);
      const isDoubted = state === "succeeded" && (isInherited || rechecks < this.#rechecks);
      const files = isDoubted && host?.files(this.#options.workDir);
      // Outputs that were written a moment ago may not be in sight yet.
      const { inputs, outputs } = work.taskFiles ?? {};
      const declared = isInherited ? { inputs, outputs } : { inputs };
      const stands = !files || (await isCurrent(settled, declared, files).catch(() => false));
      const isWithdrawn = this.#withdrawn.has(task.identity?.key ?? "");
      if (stands || this.isClosing || isWithdrawn) return this.#onCoordinatorSettled(settled, task);
      this.#started.follows.end(task, settled);
      const again = this.#dispatch(task.prepared, work, task.context as Recipient, options, false);
      if (task.identity) this.#byKey.set(task.identity.key, again);
    };
    // Most need no check, and what goes wrong in delivering them is to reach the driver.
    return (settled, task) =>
      (this.#inherited.size > 0 || rechecks < this.#rechecks ? check : this.#onCoordinatorSettled)(settled, task);
  }

  #settleHere(task: HeldTask, settled: Settled): HeldTask {
    if (!this.#guestKinds.has(task.prepared)) this.recount(task.prepared.options.name, settled.state);
    if (settled.state === "succeeded") this.recount(task.prepared.options.name, "reused");
    queueMicrotask(() => this.#deliver(settled, task.prepared, task.options?.record?.key, task.recipient));
    return task;
  }

  readonly #onCoordinatorSettled: OnSettled = (settled, task) => {
    const { prepared, identity, context } = task;
    this.#started.follows.end(task, settled);
    const { state, error } = settled;
    const counts = this.#planned ? error?.code !== "LIMIT_REACHED" : state !== "cancelled";
    const isOurs = !this.#guestKinds.has(prepared) && !(identity && this.#withdrawn.has(identity.key));
    if (counts && isOurs) this.recount(prepared.options.name, state);
    else if (!this.#planned) this.#stages.add(prepared.options.name, state);
    this.#deliver(settled, prepared, identity?.key, context as Recipient);
  };

  #deliver(settled: Settled, prepared: Prepared, key: string | undefined, recipient: Recipient): void {
    if (this.#guestKinds.has(prepared)) this.#guests--;
    else this.#unsettled--;
    if (key !== undefined) {
      if (settled.attempts === 0 && settled.error instanceof CancelledAlone) {
        this.journal?.recordCancelled(key, this.#describe(prepared, key), CancelledAlone.MESSAGE);
      }
      this.#byKey.delete(key);
      this.#described.delete(key);
      this.#withdrawn.delete(key);
    }
    this.onSettled?.(settled, prepared.options.name, key);
    recipient.settle(settled);
  }
}

function earlierSuccess(journal: Journal, { key, fingerprint }: Identity): Settled | undefined {
  const latest = journal.outcome(key);
  const entry = latest?.state === "succeeded" && latest.fingerprint === fingerprint ? journal.read(key) : undefined;
  return entry && settledAs("succeeded", 0, { value: entry.value, output: entry.output, ms: 0 });
}

/** The end of a task that never ran. */
export function neverRan(cause: unknown): Settled {
  const error = cause instanceof BlockyardError ? cause : invalidTask(messageOf(cause), cause);
  return settledAs(error.code === "CANCELLED" ? "cancelled" : "failed", 0, undefined, error);
}
