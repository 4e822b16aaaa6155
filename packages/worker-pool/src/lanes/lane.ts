import { BlockyardError, messageOf } from "@blockyard/core";
import type { Failure, Lane } from "@blockyard/core/protocol";
import { Alarm, nowMs } from "../clock.js";
import { factoryFor } from "../runners/table.js";
import { suspensions } from "../suspensions.js";
import { FIRST_SAMPLE_MS } from "../usage/meter.js";
import type { Progress, Sampler } from "../usage/sampler.js";
import { outOfMemory } from "../workers/memory.js";
import type { Placement } from "../workers/placement.js";
import type { AttemptEnd, LiveAttempt, Runner } from "../workers/runner.js";
import { STOP_GRACE_MS } from "../workers/warm-process.js";
import { CheckpointedAttempt } from "./checkpoint.js";
import type { FollowedAttempt, Followers } from "./followers.js";
import { GentleStop } from "./gentle-stop.js";
import type { Worker, WorkerPool } from "./pool.js";
import { AttemptFiles, type NodeFiles } from "./task-files.js";
import { Waiting } from "./waiting.js";

/** How long a worker may go on starting the attempts of one batch. Only then can they be recalled or stopped. */
const SLICE_MS = 80;
/** The outcomes of a batch may wait for output to be written to a file. */
const COLLECT_AGAIN_MS = 5;
/** Warming does not count towards a task's time, but a task that has a limit must not hang in it for ever. */
const WARM_TIMEOUT_MS = 300_000;
const SLOW_WARM_MS = 60_000;
const MOST_STARTS = 3;
/** A launcher has ranks to end on other nodes, which it cannot do once it is killed. */
const MPI_STOP_GRACE_MS = 10_000;

export interface LaneEvents {
  /** Only for an attempt that is to be announced, and before its outcome. */
  onStarted(live: LiveAttempt): void;
  /** `more` is how many attempts the lane has left. */
  onOutcome(live: LiveAttempt, outcome: AttemptEnd, more: number): void;
  onReturned(live: LiveAttempt): void;
  onEmpty(lane: ActiveLane): void;
  notify(message: string): void;
}

/** A lane that has attempts. It runs them in order on one worker, and then is done with. */
export class ActiveLane {
  readonly lane: Lane;

  readonly #pool: WorkerPool;
  readonly #worker: Worker;
  readonly #sampler: Sampler;
  readonly #nodeFiles: NodeFiles;
  readonly #followers: Followers;
  readonly #events: LaneEvents;
  readonly #waiting: Waiting;
  readonly #sliceEnd = new Alarm(() => this.#endSlice());
  readonly #timeout = new Alarm(() => this.#timeOut());
  /** The attempts that the runner has been given. Those before `#next` have their outcome. */
  #batch: LiveAttempt[] = [];
  #next = 0;
  #runner: Runner | undefined;
  #isRunning = false;
  #startedAtMs = 0;
  /** When the batch began, plus the times of the attempts that have been reported. */
  #reportedUntilMs = 0;
  /** The times of those attempts alone. */
  #reportedMs = 0;
  #untilMs = 0;
  #graceMs: number = STOP_GRACE_MS;
  /** The reason of the stop that is under way. */
  #stoppingFor: Failure | undefined;
  /** Those of the present attempt, if it has any. */
  #files: AttemptFiles | undefined;
  #checkpoint: CheckpointedAttempt | undefined;
  #gentle: GentleStop | undefined;
  /** It has ended, and its outcome waits for its output to be passed on, or its files to be looked at. */
  #finishing: { readonly live: LiveAttempt; readonly outcome: AttemptEnd } | undefined;

  constructor(
    lane: Lane,
    placement: Placement,
    pool: WorkerPool,
    sampler: Sampler,
    files: NodeFiles,
    followers: Followers,
    events: LaneEvents,
  ) {
    this.lane = lane;
    this.#pool = pool;
    this.#sampler = sampler;
    this.#nodeFiles = files;
    this.#followers = followers;
    this.#worker = pool.take(placement);
    this.#events = events;
    this.#waiting = new Waiting((live) => events.onReturned(live));
  }

  /** For an attempt that is cancelled, or runs past its walltime. */
  get usualGraceMs(): number {
    return this.lane.mpi ? MPI_STOP_GRACE_MS : STOP_GRACE_MS;
  }

  /** Those waiting or running. */
  get attempts(): LiveAttempt[] {
    return [
      ...(this.#finishing ? [this.#finishing.live] : []),
      ...this.#batch.slice(this.#next),
      ...this.#waiting.attempts,
    ];
  }

  /** The attempt that the worker's streams belong to, unless that is unknown or they may have been taken already. */
  get running(): FollowedAttempt | undefined {
    const [runner, live] = [this.#runner, this.#batch[this.#next]];
    if (!this.#isRunning || this.#inSlice() || !live || !runner || runner.isTidying || runner.process.gone)
      return undefined;
    return { attempt: live.attempt, process: runner.process };
  }

  add(attempts: readonly LiveAttempt[]): void {
    this.#waiting.add(attempts);
  }

  async drive(): Promise<void> {
    let live = this.#waiting.shift();
    // The first attempt never waits, so a lane of one sets no timer.
    this.#waiting.resume();
    for (; live; live = this.#waiting.shift()) {
      this.#batch = [live];
      this.#next = 0;
      try {
        await this.#step(live);
      } catch (error) {
        this.#report({ ms: 0, failure: failureOf(error) });
      }
      this.#isRunning = false;
      this.#stopWatching();
      if (this.#runner) this.#sampler.end(this.#runner.process.meter);
      this.#sliceEnd.clear();
      this.#timeout.clear();
      if (this.#files ?? this.#finishing ?? this.#checkpoint) await this.#finish();
      this.#waiting.putBack(this.#batch.splice(this.#next));
      this.#runner = this.#stoppingFor = undefined;
      this.#graceMs = STOP_GRACE_MS;
    }
    this.#waiting.pause();
    this.#pool.release(this.#worker);
    this.#events.onEmpty(this);
  }

  /** Returns the attempts that have not started. */
  recall(): void {
    for (const live of this.#batch.slice(this.#next + 1)) live.recalled = true;
    this.#waiting.returnWhere(() => true);
    this.#hurry();
  }

  /** Each chosen attempt is returned if it has not started, and otherwise ends with `stopReason`. */
  stop(chosen: (live: LiveAttempt) => boolean, stopReason: Failure, graceMs: number): void {
    this.#waiting.returnWhere(chosen);
    if (this.#finishing && chosen(this.#finishing.live)) this.#files?.stop(stopReason);
    const given = this.#batch.slice(this.#next).filter(chosen);
    if (given.length === 0) return;
    for (const live of given) live.stopReason ??= stopReason;
    this.#graceMs = graceMs;
    this.#hurry();
    this.#signalStop();
  }

  warn(signal: NodeJS.Signals): void {
    if (this.#isRunning && !this.#checkpoint) this.#runner?.process.warn(signal);
  }

  warnToSave(): void {
    this.#checkpoint?.warn();
  }

  enforceMemory(): void {
    const { limitMb } = this.#worker.placement;
    if (limitMb === undefined || this.#inSlice()) return;
    const usedMb = this.#runner?.process.memoryOver(limitMb);
    if (usedMb === undefined) return;
    this.#stopCurrent(outOfMemory(`the task used ${Math.ceil(usedMb)} MiB, and its share is ${limitMb} MiB`), 0);
  }

  async #step(first: LiveAttempt): Promise<void> {
    const { placement } = this.#worker;
    const clearing = this.#pool.clearGpus(this.#worker, first);
    // The attempt then comes round again, unless it has been stopped meanwhile.
    if (clearing) return void (await clearing);
    const runner = this.#pool.runnerFor(this.#worker, first) ?? (await this.#start(first));
    if (!runner) return;
    this.#runner = runner;
    if (runner.process.cpus !== placement.cpus || !runner.isWarmFor(first)) {
      if (!(await this.#warm(runner, first))) return;
    }
    if (first.attempt.work.taskFiles ?? first.attempt.checkpoint) {
      if (!(await this.#prepareFiles(first)) || runner.process.gone) return;
    }
    if (this.#followers.has(first.attempt)) {
      await this.#followers.begin({ attempt: first.attempt, process: runner.process });
      if (runner.process.gone) return;
    }
    const mayShare = (live: LiveAttempt): boolean =>
      !(live.attempt.work.taskFiles ?? live.attempt.checkpoint) &&
      runner.canBatch(live) &&
      !this.#followers.has(live.attempt);
    if (mayShare(first)) this.#waiting.moveTo(this.#batch, runner.batchSize, mayShare);
    this.#startedAtMs = this.#reportedUntilMs = nowMs();
    this.#untilMs = this.#startedAtMs + Math.min(SLICE_MS, first.startWithinMs);
    // A worker usually ends its batch soon after the slice, and looking sooner would wake this process for nothing.
    if (this.#batch.length > 1) this.#sliceEnd.set(this.#untilMs + SLICE_MS);
    else this.#startTimeout();
    this.#isRunning = true;
    this.#reportedMs = 0;
    this.#sampler.begin(runner.process.meter, first.attempt, this.#startedAtMs, () => this.#progress());
    this.#announce();
    if (GentleStop.suits(first.attempt)) {
      this.#gentle = new GentleStop(first.attempt, runner, this.#nodeFiles.context);
      this.#checkpoint?.start(this.#gentle, (reason) => this.#stopCurrent(reason, 0));
    }
    await runner.run(this.#batch.slice(), this.#untilMs, placement, (outcome) => this.#report(outcome));
  }

  /** Its declared files, and those that it keeps between attempts. Resolves to whether it can now run. */
  async #prepareFiles(live: LiveAttempt): Promise<boolean> {
    const { attempt } = live;
    if (live.stopReason) return false;
    if (attempt.work.taskFiles) {
      this.#files = new AttemptFiles(this.#nodeFiles, attempt);
      if (!(await this.#files.stampInputs())) return false;
    }
    if (attempt.checkpoint) {
      const checkpoint = new CheckpointedAttempt(attempt, attempt.checkpoint, this.#nodeFiles.context);
      const firstStamps = await checkpoint.open(this.#files?.declared);
      this.#checkpoint = checkpoint;
      if (firstStamps) this.#files?.carryOn(firstStamps);
      if (checkpoint.refusal) {
        this.#report({ ms: 0, failure: checkpoint.refusal });
        return false;
      }
    }
    const outputs = await this.#files?.claimOutputs(this.#checkpoint?.name);
    if (this.#checkpoint) live.attempt = await this.#checkpoint.begin(outputs ?? []);
    return true;
  }

  /** Resolves to a process that is alive. Without one, an attempt that has no outcome goes back to wait. */
  async #start(live: LiveAttempt): Promise<Runner | undefined> {
    this.#waiting.pause();
    try {
      for (let starts = 1; ; starts++) {
        const runner = await this.#pool.provide(this.#worker, live);
        if (!runner) return undefined;
        this.#runner = runner;
        this.#signalStop();
        const failed = await this.#pool.start(runner);
        if (!failed) return runner;
        if (isBlameless(live)) return undefined;
        if (!failed.mayPass || live.stopReason || starts === MOST_STARTS || !this.#pool.hasProcesses)
          return void this.#report(failed.outcome);
      }
    } finally {
      this.#waiting.resume();
    }
  }

  /** Resolves to whether the attempt can now run. If it cannot, and has no outcome, it goes back to wait. */
  async #warm(runner: Runner, live: LiveAttempt): Promise<boolean> {
    const { name, timeoutMs, work } = live.attempt;
    const { cpus } = this.#worker.placement;
    const { warming } = factoryFor(work);
    const slow = (): void => this.#events.notify(`A task of "${name}" has waited a minute for ${warming}`);
    const reminder = new Alarm(slow);
    reminder.set(nowMs() + SLOW_WARM_MS);
    if (timeoutMs !== undefined) this.#timeout.set(nowMs() + Math.max(timeoutMs, WARM_TIMEOUT_MS));
    this.#waiting.pause();
    try {
      if (cpus && cpus !== runner.process.cpus) await runner.process.pin(cpus);
      const movedAndDied = runner.process.gone !== undefined;
      const failed = movedAndDied || runner.isWarmFor(live) ? undefined : await runner.warm(live);
      if (!runner.process.gone) return true;
      await runner.process.gone;
      if (failed && !isBlameless(live)) this.#report(failed);
      return false;
    } finally {
      reminder.clear();
      this.#timeout.clear();
      this.#waiting.resume();
    }
  }

  #report(outcome: AttemptEnd): void {
    const live = this.#batch[this.#next];
    if (!live) return;
    this.#announce();
    const usage = this.#usageOf(live, outcome.ms);
    this.#next += 1;
    this.#reportedMs += outcome.ms;
    const ms = outcome.ms - suspensions.within(this.#reportedUntilMs, this.#reportedUntilMs + outcome.ms);
    this.#reportedUntilMs += outcome.ms;
    const timed = ms === outcome.ms ? outcome : { ...outcome, ms };
    this.#stopWatching();
    const ending =
      this.#stoppingFor && !this.#checkpoint ? { ms, output: outcome.output, failure: this.#stoppingFor } : timed;
    const measured = usage ? { ...ending, usage } : ending;
    // Only the last of a batch can have been read from.
    const isFollowed = this.#next === this.#batch.length && this.#followers.has(live.attempt);
    if (this.#files || this.#checkpoint || isFollowed) this.#finishing = { live, outcome: measured };
    else this.#events.onOutcome(live, measured, this.#batch.length - this.#next + this.#waiting.length);
  }

  /** The attempt has ended, or its runner has given it back unstarted. */
  #stopWatching(): void {
    this.#checkpoint?.halt();
    this.#gentle?.end();
    this.#gentle = undefined;
  }

  async #finish(): Promise<void> {
    if (this.#finishing) {
      const { live, outcome } = this.#finishing;
      const checkpoint = this.#checkpoint;
      // First, since a failure's files are then set aside.
      await this.#followers.end(live.attempt);
      const judged = (await checkpoint?.judge(outcome, this.#stoppingFor)) ?? outcome;
      const checked = (await this.#files?.end(judged)) ?? judged;
      this.#events.onOutcome(live, (await checkpoint?.end(checked)) ?? checked, this.#waiting.length);
    } else {
      await Promise.all([this.#files?.withdraw(), this.#checkpoint?.withdraw()]);
      const live = this.#batch[this.#next];
      if (live && this.#checkpoint) live.attempt = this.#checkpoint.attempt;
    }
    this.#files = this.#finishing = this.#checkpoint = undefined;
  }

  #announce(): void {
    const live = this.#batch[this.#next];
    if (!live?.announce) return;
    live.announce = false;
    this.#events.onStarted(live);
  }

  /** An attempt that outlasts a slice is the last of its batch. Quicker ones cannot be told from each other. */
  #usageOf({ attempt }: LiveAttempt, ms: number): AttemptEnd["usage"] {
    const runner = this.#runner;
    if (!runner || (runner.batchSize > 1 && ms < FIRST_SAMPLE_MS)) return undefined;
    return this.#sampler.usageOf(runner.process.meter, { attempt, earlierMs: this.#reportedMs }, ms);
  }

  #progress(): Progress | undefined {
    const live = this.#batch[this.#next];
    return live && !this.#inSlice() ? { attempt: live.attempt, earlierMs: this.#reportedMs } : undefined;
  }

  #inSlice(): boolean {
    return this.#sliceEnd.atMs !== Number.POSITIVE_INFINITY;
  }

  #hurry(): void {
    if (!this.#inSlice()) return;
    if (this.#sliceEnd.atMs > this.#untilMs) this.#sliceEnd.set(this.#untilMs);
    // A shell can be stopped before its slice is over.
    this.#runner?.collect();
  }

  /** The worker is busy with a long attempt and will start no other, so the rest can be taken from it. */
  #endSlice(): void {
    if (this.#runner && !this.#runner.collect()) {
      this.#sliceEnd.set(nowMs() + COLLECT_AGAIN_MS);
      return;
    }
    // All that is known of a later attempt is that it started within the slice.
    if (this.#next > 0) this.#startedAtMs = this.#untilMs;
    this.#waiting.putBack(this.#batch.splice(this.#next + 1));
    this.#announce();
    this.#startTimeout();
    this.#signalStop();
  }

  #startTimeout(): void {
    const timeoutMs = this.#batch[this.#next]?.attempt.timeoutMs;
    if (timeoutMs !== undefined) this.#timeout.set(this.#startedAtMs + timeoutMs, this.#startedAtMs);
  }

  #timeOut(): void {
    // The attempt has ended, one way or another, and only its last children are being waited for.
    if (this.#runner?.isTidying || this.#runner?.process.gone) return;
    const seconds = (this.#batch[this.#next]?.attempt.timeoutMs ?? 0) / 1000;
    const message = `The task ran past its walltime of ${seconds} s. Raise \`walltime\` in its resources`;
    this.#stopCurrent({ code: "TASK_TIMEOUT", message }, this.usualGraceMs);
  }

  #stopCurrent(stopReason: Failure, graceMs: number): void {
    const live = this.#batch[this.#next];
    if (!live) return;
    live.stopReason ??= stopReason;
    this.#graceMs = graceMs;
    this.#signalStop();
  }

  /** During a slice it is unknown which attempt is running, and ending the worker could cost an innocent one. */
  #signalStop(): void {
    const stopReason = this.#batch[this.#next]?.stopReason;
    if (!stopReason || this.#inSlice()) return;
    this.#stoppingFor = stopReason;
    this.#files?.stop(stopReason);
    if (!this.#gentle || this.#graceMs === 0) void this.#runner?.process.end(this.#graceMs);
    else (this.#checkpoint ?? this.#gentle).stop(this.#graceMs);
  }
}

/** It was stopped for a reason that is not its own. */
function isBlameless({ stopReason }: LiveAttempt): boolean {
  return stopReason?.code === "CANCELLED" || stopReason?.code === "NODE_LOST";
}

function failureOf(error: unknown): Failure {
  if (error instanceof BlockyardError) return { code: error.code, message: error.message };
  return { code: "WORKER_CRASHED", message: `The worker could not start: ${messageOf(error)}` };
}
