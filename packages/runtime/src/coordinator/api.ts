import type { BlockyardError } from "@blockyard/core";
import type {
  Amounts,
  Availability,
  BlockStatus,
  BriefStatus,
  Executor,
  NodeStatus,
  Notice,
  OnSettled,
  Prepared,
  Reservation,
  RunningAttempt,
  RunStatus,
  Scaling,
  ScalingDecision,
  TaskHandle,
  TaskOptions,
  UnsettledTask,
} from "@blockyard/core/engine";
import type { Identity, Work } from "@blockyard/core/protocol";
import type { Needs, Slot } from "@blockyard/core/resources";
import type { RunRecord } from "@blockyard/journal";
import type { Follows } from "./follows.js";
import type { SharedValue } from "./shared-values.js";

export interface CoordinatorOptions {
  readonly executors: readonly Executor[];
  readonly limits?: Amounts;
  /** Absolute, on this machine. */
  readonly runDir: string;
  readonly workDir: string;
  /** The bundled manager, on this machine. */
  readonly managerPath: string;
  /** Makes the run resumable. */
  readonly record?: RunRecord;
  /** Asked once the blocks are gone. If so, the run's folder is removed from each host. */
  readonly isDisposable?: () => boolean;
  readonly leaseMs: number;
  readonly heartbeatTimeoutMs: number;
}

export interface CoordinatorEvents {
  /** Only for attempts that are sent while someone listens. The listener must not throw. */
  start: [task: TaskHandle, attempt: RunningAttempt];
  block: [block: BlockStatus];
  scaling: [decision: ScalingDecision];
  /** Each message comes once. */
  notice: [notice: Notice];
}

export interface TaskExtras {
  readonly identity?: Identity;
  readonly reservation?: Reservation;
  /** Comes back with the task. */
  readonly context?: unknown;
}

export interface ReserveOptions extends Pick<TaskOptions, "executor" | "priority"> {
  readonly signal?: AbortSignal;
}

/** What a `Run` drives. It keeps the process alive only while tasks are unsettled or it is closing. */
export interface Coordinator {
  readonly follows: Pick<Follows, "add" | "end">;
  /** Throws `NEVER_FITS` or `INVALID_TASK`. Keep the result for tasks with equal options. */
  prepare(options: TaskOptions): Prepared;
  /** Gives the `code` of a `CallWork`. */
  defineFunction(source: string): number;
  /** Stages a bundle on every host. The function that it resolves to gives the `code` of an export. */
  defineModule(bundle: string, resolveFrom: string): Promise<(exportName: string) => number>;
  /** Keeps the value on the nodes that get it, until the function is called. An unsettled task holds its own. */
  hold(value: SharedValue): () => void;
  /** `onSettled` is called once, and never during `submit`. A task with an identity is recorded first. */
  submit(prepared: Prepared, work: Work, onSettled: OnSettled, extra?: TaskExtras): TaskHandle;
  /** Oldest first, unless only the running ones are asked for. */
  tasks(onlyRunning?: boolean): UnsettledTask[];
  isRunning(task: TaskHandle): boolean;
  /** The task settles as cancelled once its processes are gone. */
  cancel(task: TaskHandle, reason?: unknown): void;
  /** Adds to, or takes from, the number of such tasks that are ready but not yet submitted. They count as demand. */
  forecast(prepared: Prepared, change: number): void;
  /** How many unsettled tasks a lazy source should keep submitted for no slot to go hungry. */
  lookAhead(): number;
  /** Promises that at most `upcoming` tasks are yet to be submitted or forecast, so few idle blocks need wait for more. */
  seal(upcoming?: number): void;
  /** Replaces an executor's scaling rules. Throws `INVALID_CONFIG` for an unknown executor. */
  setScaling(executor: string, scaling: Scaling): void;
  /** Running tasks go on above a lowered limit. */
  setLimits(limits: Amounts): void;
  /** Has a task that is already running hold these from now on. */
  setUses(task: TaskHandle, uses: Amounts | undefined): void;
  /** Changes nothing. Throws `INVALID_TASK` for an unknown executor. */
  wouldFit(candidates: readonly Omit<TaskOptions, "name">[]): Availability[];
  nodes(): NodeStatus[];
  /** Waits its turn like a task. Rejects with `NEVER_FITS` or `CANCELLED`. */
  reserve(needs: Needs, options: ReserveOptions): Promise<Reservation>;
  /** Throws `STALE_SLOTS` unless all are free. */
  reserveSlots(slots: readonly Slot[]): Reservation;
  /** The slots are freed once the tasks already submitted to them have ended. */
  release(reservation: Reservation): void;
  status(): RunStatus;
  /** For those who ask again and again. */
  briefStatus(): BriefStatus;
  on<E extends keyof CoordinatorEvents>(event: E, listener: (...args: CoordinatorEvents[E]) => void): void;
  off<E extends keyof CoordinatorEvents>(event: E, listener: (...args: CoordinatorEvents[E]) => void): void;
  /** Cancels what is unsettled, with `reason` as its error, releases every block and closes the hosts. Idempotent. */
  close(reason?: BlockyardError): Promise<void>;
}
