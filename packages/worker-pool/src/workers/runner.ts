import type { Attempt, Code, Failure, Result, Work, WorkKind } from "@blockyard/core/protocol";
import type { ManagerContext } from "./context.js";
import type { Placement } from "./placement.js";
import type { WarmProcess } from "./warm-process.js";

/** An attempt on its way through a lane. */
export interface LiveAttempt {
  /** Replaced as it starts, if it checkpoints. */
  attempt: Attempt;
  /** What a call calls. Its number is not kept, because that means something only on the socket that brought it. */
  readonly code: Code | undefined;
  readonly arrivedAtMs: number;
  readonly startWithinMs: number;
  /** The coordinator is yet to be told, at its own request, that it has started. */
  announce: boolean;
  /** It is to be returned if it turns out not to have started. */
  recalled: boolean;
  /** Why it is to be stopped. Once its processes are signalled, this is its failure whatever they do. */
  stopReason: Failure | undefined;
}

export type AttemptEnd = Omit<Result, "attempt" | "identity">;

/** How to get a runner for one kind of work. */
export interface RunnerFactory<Kind extends WorkKind> {
  /** How many processes and threads a runner takes. */
  readonly processes: number;
  /** What a task waits for while its runner warms up, as in "has waited a minute for ...". */
  readonly warming: string;
  /** Work of this kind shares a runner if it has the same key. */
  keyOf(work: Work<Kind>, placement: Placement): string;
  create(work: Work<Kind>, placement: Placement, context: ManagerContext): Runner;
}

/** Runs one kind of work in a warm process. */
export interface Runner {
  readonly process: WarmProcess;
  /** The most attempts that `run` should be given. */
  readonly batchSize: number;
  /** The work given to `run` has ended, and its last outcome is yet to be reported. */
  readonly isTidying: boolean;
  /** Called once, first. Resolves to whether the process has shown life before it died. */
  start(): Promise<boolean>;
  isWarmFor(live: LiveAttempt): boolean;
  /** Resolves to the attempt's outcome if it failed, once the process has gone. */
  warm(live: LiveAttempt): Promise<AttemptEnd | undefined>;
  /** Whether the attempt can run in a batch with others. */
  canBatch(live: LiveAttempt): boolean;
  /**
   * Runs the first attempt, and as many more as can start before `untilMs`. Outcomes are reported in order, each after
   * its processes have gone. If the worker dies, one more outcome says so. It waits for nothing after the last, or
   * the slot's next lane would find this worker busy, and start another.
   */
  run(
    attempts: readonly LiveAttempt[],
    untilMs: number,
    placement: Placement,
    report: (outcome: AttemptEnd) => void,
  ): Promise<void>;
  /**
   * Ends the batch if it can, and reports what has finished so far, or gives false if that takes a moment. Once it has
   * given true after `untilMs`, only the first attempt still unreported can be running.
   */
  collect(): boolean;
  close(): Promise<void>;
}
