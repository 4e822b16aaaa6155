import { setFlagsFromString } from "node:v8";
import { haltsClass } from "@blockyard/campaign";
import { BlockyardError, messageOf } from "@blockyard/core";
import type { Executor, Notice, Prepared, Settled } from "@blockyard/core/engine";
import { type Output, STREAMS, type StreamName } from "@blockyard/core/protocol";
import { nowMs } from "@blockyard/hosts/system";
import { type FailureGroup, groupFailure, Rate, type RunCounts } from "@blockyard/journal";
import type { BacklogTask, Run, RunTask, TaskFollower } from "@blockyard/runtime";
import type { LineTasks } from "./entry.js";
import type { Fault, Line, LineEnd, LineIntake, LineProgress, Send, Values } from "./line.js";
import { type FilePart, Outlet, type Part } from "./outlet.js";
import { ReadAhead, type ReadRow } from "./read-ahead.js";

const PROGRESS_MS = 250;
/** After this many tasks, heartbeats and results get their turn. */
const MOST_PER_TURN = 2000;
const NOT_WHOLE = /\n\[Blockyard could not keep the whole stream: (.*)\]\n$/;

export interface LineFeedOptions {
  /** It has started. */
  readonly run: Run;
  readonly executors: readonly Executor[];
  readonly line: Line;
  readonly tasks: LineTasks;
  readonly send: Send;
  /** The run is someone else's: the tasks use its blocks, and leave no trace in its record. */
  readonly isGuest?: boolean;
}

/** Submits a line's tasks as its values come, and sends their output. What it holds does not grow with their number. */
export class LineFeed implements LineIntake {
  /** Resolves once no task is left, and all output that is wanted has been sent. */
  readonly done: Promise<LineEnd>;

  readonly #options: LineFeedOptions;
  readonly #prepared: Prepared;
  readonly #outlet: Outlet;
  readonly #ahead = new ReadAhead();
  readonly #submitted = new Set<RunTask>();
  readonly #ended = { succeeded: 0, reused: 0, failed: 0, cancelled: 0 };
  readonly #failures: FailureGroup[] = [];
  readonly #rate = new Rate();
  readonly #startedAtMs = nowMs();
  /** How often each key has come, in a run that is recorded. */
  readonly #repeats: Map<string, number> | undefined;
  #finish: (() => void) | undefined;
  #onRoom: (() => void) | undefined;
  #total = 0;
  #turns = 0;
  #forecast = 0;
  #isAllRead = false;
  #isScheduled = false;
  #isAbandoned = false;
  #state: "feeding" | "halted" = "feeding";
  #fault: Fault | undefined;
  #exit: LineEnd["exit"];

  /** Throws if its tasks fit nowhere. */
  constructor(options: LineFeedOptions) {
    const { run, tasks, send, isGuest } = options;
    this.#options = options;
    this.#prepared = run.coordinator.prepare(tasks.options);
    if (isGuest) run.admitGuests(this.#prepared);
    this.#repeats = run.journal && !isGuest ? new Map() : undefined;
    this.#outlet = new Outlet({
      send,
      onRoom: () => this.#schedule(),
      onMissing: (problem) => this.#lackOutput(problem),
    });
    // Rows wait long enough to be taken for lasting, and V8 would let the spent ones pile up to thrice what is live.
    if (options.line.name === "map") setFlagsFromString("--heap-growing-percent=25");
    this.done = this.#watch();
  }

  /** How many tasks have been read and not yet submitted. */
  get unsubmitted(): number {
    return this.#ahead.size;
  }

  /** Once it is done: leaves in the run's results only the tasks of these values, unless some were never read. */
  hideOthers(): void {
    const { journal } = this.#options.run;
    if (!this.#isAllRead || this.#fault || this.#total === 0) return;
    for (const [key, count] of this.#repeats ?? []) {
      for (let repeat = 1; repeat <= count; repeat++) journal?.outcome(key + suffixOf(repeat));
    }
    journal?.hideUnseen();
  }

  async add(batch: readonly Values[]): Promise<boolean> {
    this.#take(() => {
      for (const values of batch) this.#enqueue(this.#options.tasks.cellsOf(values));
    });
    while (this.#ahead.isFull && this.#isOpen) {
      await new Promise<void>((resolve) => {
        this.#onRoom = resolve;
      });
    }
    return this.#isOpen;
  }

  /** What came before a fault still runs, so that what has been done does not depend on timing. */
  end(fault?: Fault): void {
    if (!fault) this.#take(() => this.#enqueue(this.#options.tasks.lastCells()));
    this.#fault ??= fault;
    this.#isAllRead = true;
    this.#schedule();
  }

  cancel(reason: Fault = { code: "CANCELLED", message: "It was interrupted" }): void {
    this.#isAbandoned = true;
    this.#outlet.abandon();
    this.#halt(reason);
    this.#cancelSubmitted();
  }

  *backlog(): Generator<BacklogTask> {
    const { line, tasks } = this.#options;
    for (const row of this.#ahead.rows()) {
      const { key, parameters } = tasks.taskOf(row.cells);
      const cancel = (): void => {
        if (this.#ahead.remove(row)) this.#ended.cancelled++;
        this.#schedule();
      };
      yield { key: key + row.suffix, name: line.name, parameters, position: row.position, cancel };
    }
  }

  get #isOpen(): boolean {
    return !this.#isAllRead && this.#state === "feeding";
  }

  async #watch(): Promise<LineEnd> {
    const { run, send, tasks } = this.#options;
    const onNotice = ({ executor, message }: Notice): void =>
      this.#notify(executor ? `${executor}: ${message}` : message);
    const onStopped = (): void => this.cancel(run.stopped.reason);
    let isShowing = false;
    const timer = setInterval(async () => {
      if (isShowing) return;
      isShowing = true;
      await send({ type: "progress", progress: this.#progress() });
      isShowing = false;
    }, PROGRESS_MS);
    run.coordinator.on("notice", onNotice);
    run.stopped.addEventListener("abort", onStopped);
    for (const notice of tasks.notices) this.#notify(notice);
    if (run.stopped.aborted) onStopped();
    await new Promise<void>((resolve) => {
      this.#finish = resolve;
    });
    clearInterval(timer);
    run.coordinator.off("notice", onNotice);
    run.stopped.removeEventListener("abort", onStopped);
    const fault = this.#fault && { code: this.#fault.code, message: this.#fault.message };
    return {
      tasks: this.#counts(0),
      failures: this.#failures,
      ms: nowMs() - this.#startedAtMs,
      exit: this.#exit,
      fault,
    };
  }

  #notify(message: string): void {
    void this.#options.send({ type: "notice", message });
  }

  #take(read: () => void): void {
    try {
      if (this.#isOpen) read();
    } catch (error) {
      this.end(faultOf(error));
    }
    this.#schedule();
  }

  #enqueue(cells: string[] | undefined): void {
    if (!cells) return;
    let suffix = "";
    if (this.#repeats) {
      const { key } = this.#options.tasks.taskOf(cells);
      const count = (this.#repeats.get(key) ?? 0) + 1;
      this.#repeats.set(key, count);
      suffix = suffixOf(count);
    }
    this.#ahead.push({ cells, suffix, position: this.#total++ });
  }

  #schedule(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    setImmediate(() => {
      this.#isScheduled = false;
      try {
        this.#pump();
      } catch (error) {
        this.cancel(faultOf(error));
      }
    });
  }

  #pump(): void {
    const { run, line, isGuest } = this.#options;
    const { coordinator } = run;
    const { jobs = Infinity } = line;
    const mayStart = this.#state === "feeding" && !this.#outlet.isFull;
    const window = mayStart ? Math.min(jobs, coordinator.lookAhead()) : 0;
    for (let room = MOST_PER_TURN; this.#submitted.size < window && this.#ahead.size > 0; room--) {
      if (room === 0) return this.#schedule();
      this.#submit(this.#ahead.shift());
    }
    const wanted = mayStart ? Math.min(this.#ahead.size, jobs - this.#submitted.size) : 0;
    if (wanted !== this.#forecast) coordinator.forecast(this.#prepared, wanted - this.#forecast);
    this.#forecast = wanted;
    if (!this.#ahead.isFull || !this.#isOpen) this.#onRoom?.();

    const isLast = this.#state === "halted" || (this.#isAllRead && this.#ahead.size === 0);
    if (isLast && !isGuest) coordinator.seal();
    if (isLast && this.#submitted.size === 0 && (this.#isAbandoned || !this.#outlet.isBusy)) this.#finish?.();
  }

  #submit({ cells, suffix, position }: ReadRow): void {
    const { run, line, tasks } = this.#options;
    const { key: plainKey, parameters, work, fingerprint } = tasks.taskOf(cells);
    const key = plainKey + suffix;
    const { cwd, env } = work.surroundings ?? {};
    // With no variables to set, a warm shell starts a program without a subshell.
    const surroundings = { cwd, env: tasks.needsVariables ? env : undefined };
    const turn = line.keepOrder ? this.#turns++ : undefined;
    const settle = (settled: Settled): void => {
      this.#submitted.delete(task);
      const parts = this.#partsOf(key, settled);
      void this.#outlet.put(turn ?? this.#turns++, parts);
      this.#count(settled, key, parameters);
      this.#schedule();
    };
    const task = run.submit(
      this.#prepared,
      { ...work, surroundings, taskFiles: undefined, exactOutput: true },
      { settle },
      {
        record: this.#repeats && { key, parameters, position, fingerprint, reuse: true },
        follower: line.name === "exec" ? this.#follower() : undefined,
      },
    );
    this.#submitted.add(task);
  }

  #follower(): TaskFollower {
    let lastAttempt: number | undefined;
    return {
      whole: true,
      onOutput: (pieces, { attempt }) => {
        // What was printed cannot be taken back, and a file that takes it would look like the work of one attempt.
        if (attempt !== (lastAttempt ?? attempt)) {
          this.#notify(`The command starts again (attempt ${attempt}). Its output follows what it has printed so far.`);
        }
        lastAttempt = attempt;
        return this.#outlet.put(
          this.#turns++,
          pieces.map(({ stream, bytes }) => [stream, bytes]),
        );
      },
      onEnd: ({ output, executor }, unsent) => {
        const parts = STREAMS.flatMap(
          (stream) => this.#filePart(output, stream, executor, unsent[stream] ?? Infinity) ?? [],
        );
        void this.#outlet.put(this.#turns++, parts);
      },
    };
  }

  #partsOf(key: string, { state, attempts, output, executor }: Settled): Part[] {
    if (!output) return [];
    const earlier = attempts === 0 ? this.#options.run.journal?.read(key) : undefined;
    if (earlier?.outputLoss)
      this.#lackOutput(`what ${key} wrote is no longer stored whole. To run it all again, add --fresh`);
    if (this.#options.line.name === "exec" && attempts > 0) return [];
    return STREAMS.map((stream): Part => {
      const [, problem] = NOT_WHOLE.exec(output[stream].slice(-1000)) ?? [];
      if (problem && state === "succeeded") this.#lackOutput(`the ${stream} of ${key} could not be kept (${problem})`);
      return this.#filePart(output, stream, earlier?.executor ?? executor, 0) ?? [stream, output[stream]];
    });
  }

  #filePart(
    output: Output | undefined,
    stream: StreamName,
    executor: string | undefined,
    offset: number,
  ): FilePart | undefined {
    const { executors } = this.#options;
    const file = output?.[`${stream}File`];
    const { host } = executors.find(({ name }) => name === executor) ?? (executors[0] as Executor);
    return file === undefined ? undefined : { stream, host, file, offset, isSpent: !this.#repeats };
  }

  #lackOutput(problem: string): void {
    this.#fault ??= { code: "TASK_FAILED", message: `Some output is missing: ${problem}` };
  }

  #count(settled: Settled, key: string, parameters: FailureGroup["parameters"]): void {
    const { state, attempts, error, output, node } = settled;
    const { line, run } = this.#options;
    if (error && (haltsClass(settled, run) || error.code === "NEVER_FITS")) return this.#halt(error);
    this.#ended[state]++;
    if (state === "succeeded" && attempts === 0) this.#ended.reused++;
    if (state !== "failed" || !error) return;

    this.#exit = error.code === "COMMAND_FAILED" ? { exitCode: output?.exitCode, signal: output?.signal } : undefined;
    const kinds = this.#failures.length;
    // The error's own stack is ours, and would be shown in place of what the task said.
    const { code, message } = error;
    groupFailure(this.#failures, { key, name: line.name, parameters, node, output, error: { code, message } });
    // The first of each kind is told at once, so that a doomed line can be stopped early.
    if (this.#failures.length > kinds && line.name === "map") this.#notify(`✗ ${key}: ${message.split("\n")[0]}`);
    if (!line.failFast) return;
    this.#halt({ code: "TASK_FAILED", message: "Stopped at the first failure" });
    this.#cancelSubmitted();
  }

  /** No more tasks are submitted. */
  #halt(fault: Fault): void {
    if (this.#state === "feeding") this.#fault = fault;
    this.#state = "halted";
    this.#schedule();
  }

  /** The last go first, so that none of them starts in a slot that the others free. */
  #cancelSubmitted(): void {
    for (const task of [...this.#submitted].reverse()) this.#options.run.cancel(task);
  }

  #counts(running: number): RunCounts {
    const { succeeded, failed, cancelled } = this.#ended;
    const waiting = this.#total - succeeded - failed - cancelled - running;
    return { ...this.#ended, total: this.#total, skipped: 0, running, waiting };
  }

  #progress(): LineProgress {
    const { run } = this.#options;
    const { blocks, waits, executors } = run.coordinator.status();
    const running = run.coordinator.tasks(true).filter(({ task }) => task.prepared === this.#prepared).length;
    const { succeeded, reused, failed } = this.#ended;
    const problem = Object.values(executors).find((executor) => executor.problem)?.problem;
    const isHeldUp = running === 0 && this.#submitted.size > 0;
    return {
      tasks: this.#counts(running),
      isAllRead: this.#isAllRead,
      tasksPerSecond: this.#rate.measure(nowMs(), succeeded - reused + failed, running),
      blocks: blocks.filter(({ state }) => state !== "ended"),
      reason: isHeldUp ? (problem ?? waits[0]?.reason) : undefined,
    };
  }
}

/** As in a run file's keys. */
function suffixOf(repeat: number): string {
  return repeat > 1 ? `#${repeat}` : "";
}

function faultOf(error: unknown): Fault {
  return error instanceof BlockyardError ? error : { code: "INTERNAL", message: messageOf(error) };
}
