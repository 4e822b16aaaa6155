import { type FileHandle, open } from "node:fs/promises";
import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { BlockyardError, messageOf } from "@blockyard/core";
import { payloadBytes, sharedOf } from "@blockyard/core/protocol";
import { nowMs } from "../clock.js";
import type { ManagerContext } from "./context.js";
import { outcomeOfDeath, signalWaitMs } from "./death.js";
import { openScratchFile } from "./pipes.js";
import type { Placement } from "./placement.js";
import { ResultLog } from "./result-log.js";
import type { AttemptEnd, LiveAttempt, Runner } from "./runner.js";
import { makeFolders, resolvePaths, withFiles } from "./surroundings.js";
import { type Launch, STOP_GRACE_MS, WarmProcess } from "./warm-process.js";

/** The descriptors that a worker is started with: a socket to its manager, and its result log. */
export const CHANNEL_FD = 3;
export const LOG_FD = 4;

const LARGEST_BATCH = 512;
const LARGEST_BATCHED_ARGUMENTS = 2 ** 16;

/** Ends a batch. Its earlier outcomes are in the result log. */
export interface BatchEnd {
  readonly last?: AttemptEnd;
  /** Whether the batch may have left a process. */
  readonly spawned?: boolean;
  /** Processes that belong to the worker from now on, and to no task. */
  readonly helpers?: readonly number[];
  /** Whether the worker is unfit for more. */
  readonly retire?: boolean;
}

/** The manager's side of a process that runs calls, in any language. It has one request at a time. */
export abstract class BatchRunner<Answer> implements Runner {
  readonly process: WarmProcess;
  /** Follows how many calls fit before a batch's deadline, so that few are sent twice. */
  batchSize = 8;
  isTidying = false;

  protected readonly context: ManagerContext;
  protected readonly socket: Socket | undefined;
  readonly #log: ResultLog = new ResultLog(openScratchFile());
  #onAnswer: ((answer: Answer | undefined) => void) | undefined;
  /** Present while a batch of several is running. */
  #report: ((outcome: AttemptEnd) => void) | undefined;

  constructor(argv: readonly string[], placement: Placement, context: ManagerContext) {
    this.context = context;
    const launch: Launch = { argv, stdio: (out, err) => ["ignore", out, err, "pipe", this.#log.descriptor] };
    try {
      this.process = new WarmProcess(launch, placement, context);
    } catch (error) {
      this.#log.close();
      throw error;
    }
    this.socket = this.process.child.stdio?.[CHANNEL_FD] as Socket | undefined;
    // What the worker said before it died is read first.
    void this.process.died.then(() => setImmediate(() => this.#onAnswer?.(undefined)));
  }

  abstract start(): Promise<boolean>;
  abstract isWarmFor(live: LiveAttempt): boolean;
  abstract warm(live: LiveAttempt): Promise<AttemptEnd | undefined>;

  /** Resolves to nothing if the worker dies first. */
  protected abstract askToRun(
    attempts: readonly LiveAttempt[],
    untilMs: number,
    placement: Placement,
  ): Promise<BatchEnd | undefined>;

  /** Whether the attempt is work for this process. */
  protected abstract takes(live: LiveAttempt): boolean;

  canBatch(live: LiveAttempt): boolean {
    const { work } = live.attempt;
    if (work.kind === "command" || !this.takes(live) || payloadBytes(work.args) > LARGEST_BATCHED_ARGUMENTS)
      return false;
    if (work.surroundings?.stdout || work.surroundings?.stderr || !this.isWarmFor(live)) return false;
    return sharedOf(work).every((value) => this.context.shared.isLight(value));
  }

  /** Resolves to the next answer, or to nothing if the worker dies first. */
  protected ask(send: () => void): Promise<Answer | undefined> {
    if (this.process.gone) return Promise.resolve(undefined);
    send();
    return new Promise((answer) => {
      this.#onAnswer = answer;
    });
  }

  protected onAnswer(answer: Answer): void {
    this.#onAnswer?.(answer);
  }

  /** Usually the worker is dying. If instead a task has spoilt the socket, nothing more would ever be heard. */
  protected onSocketClosed(): void {
    setTimeout(() => this.process.gone ?? this.process.end(0), STOP_GRACE_MS).unref();
  }

  async run(
    attempts: readonly LiveAttempt[],
    untilMs: number,
    placement: Placement,
    report: (outcome: AttemptEnd) => void,
  ): Promise<void> {
    this.isTidying = false;
    const { work } = (attempts[0] as LiveAttempt).attempt;
    const { surroundings } = work;
    const writing = this.context.shared.writing(sharedOf(work));
    if (writing) await writing;
    if (!surroundings?.stdout && !surroundings?.stderr) return this.#runBatch(attempts, untilMs, placement, report);
    const paths = resolvePaths(surroundings, this.context.workDir);
    await makeFolders(paths);
    const files = new Map<string | undefined, FileHandle>();
    let outcome: AttemptEnd = { ms: 0 };
    let problem: string | undefined;
    try {
      const flags = surroundings.appendAt === undefined ? "w" : "a";
      for (const path of new Set([paths.stdout, paths.stderr]))
        if (path) files.set(path, await openOutput(path, flags));
      this.process.stdout.redirect(files.get(paths.stdout)?.fd);
      this.process.stderr.redirect(files.get(paths.stderr)?.fd);
      await this.#runBatch(attempts, untilMs, placement, (only) => {
        outcome = only;
      });
    } finally {
      // NFS may report a full quota only now.
      for (const file of files.values()) await file.close().catch((error: unknown) => (problem = messageOf(error)));
    }
    problem ??= this.process.stdout.redirectProblem ?? this.process.stderr.redirectProblem;
    if (problem && !outcome.failure) {
      const message = `Could not write the task's output file: ${problem}`;
      outcome = { ms: outcome.ms, output: outcome.output, failure: { code: "TASK_FAILED", message } };
    }
    const { output = { stdout: "", stderr: "" }, failure } = outcome;
    report({ ...outcome, output: await withFiles(output, paths, failure !== undefined) });
  }

  collect(): boolean {
    if (this.#report) this.#log.read(this.#report);
    return true;
  }

  async close(): Promise<void> {
    await this.process.close();
    this.#log.close();
  }

  async #runBatch(
    attempts: readonly LiveAttempt[],
    untilMs: number,
    placement: Placement,
    report: (outcome: AttemptEnd) => void,
  ): Promise<void> {
    let finished = 0;
    let finishedMs = 0;
    const reportLogged = (outcome: AttemptEnd): void => {
      finished += 1;
      finishedMs += outcome.ms;
      report(outcome);
    };
    this.#report = attempts.length > 1 ? reportLogged : undefined;
    const startedAtMs = nowMs();
    const end = await this.askToRun(attempts, untilMs, placement);
    this.collect();
    this.#report = undefined;
    if (!end) return report(await outcomeOfDeath(this.process, nowMs() - startedAtMs - finishedMs, this.context));
    this.isTidying = true;
    this.#log.tidy();
    if (finished + 1 < attempts.length) this.batchSize = finished + 2;
    else if (attempts.length >= this.batchSize) this.batchSize = Math.min(this.batchSize * 2, LARGEST_BATCH);

    if (end.helpers?.length) this.process.keepHelpers(end.helpers);
    // A module may think that it still has the process that was ended, so its worker goes too.
    const hasStrays = end.spawned && this.process.hasStrays();
    const attempt = attempts[finished]?.attempt;
    // The signal handlers of a function that checkpoints would outlive it.
    const isSpoilt = end.retire || attempt?.checkpoint !== undefined;
    const retire = (hasStrays && (await this.process.endStrays(attempt?.name ?? ""))) || isSpoilt;
    if (end.last && signalWaitMs(end.last.ms) > 0) await sleep(signalWaitMs(end.last.ms));
    if (retire && !this.process.gone) this.process.end(STOP_GRACE_MS);
    if (this.process.gone) await this.process.gone;
    if (!end.last) return;
    const output = await this.process.takeOutput();
    report(output.stdout || output.stderr ? { ...end.last, output } : end.last);
  }
}

function openOutput(path: string, flags: "w" | "a"): Promise<FileHandle> {
  return open(path, flags).catch((error: unknown) => {
    throw new BlockyardError("TASK_FAILED", `Could not open the task's output file: ${messageOf(error)}`);
  });
}
