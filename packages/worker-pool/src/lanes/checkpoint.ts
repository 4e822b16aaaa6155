// One attempt of a task that checkpoints: where it carries on from, its warning, and whether it has finished.

import { resolve } from "node:path";
import { BlockyardError, messageOf } from "@blockyard/core";
import {
  type Attempt,
  type AttemptCheckpoint,
  boundReached,
  CHECKPOINT_VARIABLE,
  type Failure,
  type Stamp,
  type Surroundings,
  type Work,
} from "@blockyard/core/protocol";
import { Alarm, nowMs } from "../clock.js";
import { suspensions } from "../suspensions.js";
import type { ManagerContext } from "../workers/context.js";
import type { AttemptEnd } from "../workers/runner.js";
import { CheckpointFolder, type CheckpointLedger, sizeOf } from "./checkpoint-folder.js";
import type { GentleStop } from "./gentle-stop.js";

/** The most of its time that goes uncounted when a node dies. */
const NOTE_EVERY_MS = 30_000;
const WARNED: Failure = { code: "NODE_LOST", message: "It stopped unfinished after its warning" };
const UNFINISHED: Failure = { code: "NODE_LOST", message: "It ended, and said that it is unfinished" };

export class CheckpointedAttempt {
  /** As it was sent. */
  readonly attempt: Attempt;

  readonly #checkpoint: AttemptCheckpoint;
  readonly #context: ManagerContext;
  readonly #folder: CheckpointFolder;
  readonly #warning = new Alarm(() => this.warn());
  readonly #timeUp = new Alarm(() => this.#stop?.stop(this.#graceMs));
  /** As the earlier attempts have left it. */
  #ledger: CheckpointLedger;
  #stop: GentleStop | undefined;
  #noting: NodeJS.Timeout | undefined;
  #writes: Promise<unknown> = Promise.resolve();
  #startedAtMs: number | undefined;
  #warnedAtMs: number | undefined;
  #graceMs = Number.POSITIVE_INFINITY;
  #next: "restart" | "give-up" | undefined;

  constructor(attempt: Attempt, checkpoint: AttemptCheckpoint, context: ManagerContext) {
    const { run, submission } = checkpoint;
    this.attempt = attempt;
    this.#checkpoint = checkpoint;
    this.#context = context;
    this.#folder = new CheckpointFolder(context.runDir, attempt.identity?.key ?? submission);
    const definition = `${run} ${attempt.identity?.fingerprint ?? ""}`;
    const owner = context.uniqueName();
    this.#ledger = { definition, submission, owner, attempts: 0, stops: 0, ms: 0, ended: "stopped" };
  }

  /**
   * Takes up what earlier attempts have left, given its inputs as they are now. Resolves to the stamps that they began
   * with, if this one carries on from them.
   */
  async open(stamps: readonly Stamp[]): Promise<readonly Stamp[] | undefined> {
    const { definition, submission, owner } = this.#ledger;
    const earlier = await this.#onFolder(this.#folder.read());
    const isEdited = stamps.some(([path, , now]) => earlier?.stamps?.some((was) => was[0] === path && was[2] !== now));
    const carriesOn =
      earlier?.definition === definition &&
      // A success that is sent again by the same coordinator was lost on its way there.
      (earlier.ended !== "succeeded" || earlier.submission === submission) &&
      !(earlier.ended === "failed" && earlier.attempts === 1 && isEdited);
    this.#ledger = carriesOn ? { ...earlier, submission, owner } : { ...this.#ledger, stamps };
    await this.#onFolder(this.#folder.prepare(carriesOn));
    return carriesOn ? (earlier.stamps ?? []) : undefined;
  }

  /** Set if an attempt that nobody saw end has used up the task's allowance. */
  get refusal(): Failure | undefined {
    const message = boundReached(this.#ledger, this.#checkpoint.maxRestarts, this.attempt.timeoutMs);
    return message === undefined ? undefined : { code: "TASK_TIMEOUT", message };
  }

  /** Puts the attempt on record, and gives it as it is to run. */
  async begin(): Promise<Attempt> {
    const { work, timeoutMs } = this.attempt;
    const { attempts, ms } = this.#ledger;
    const { stdout = this.#folder.fileFor("stdout"), stderr = this.#folder.fileFor("stderr") } =
      work.surroundings ?? {};
    const env = {
      ...work.surroundings?.env,
      [CHECKPOINT_VARIABLE]: this.#folder.own,
      BLOCKYARD_RESTARTS: `${attempts}`,
    };
    const appendAt = attempts > 0 ? ((await sizeOf(resolve(this.#context.workDir, stdout))) ?? 0) : undefined;
    await this.#onFolder(this.#folder.write(this.#ifCut()));
    const surroundings = { ...work.surroundings, env, stdout, stderr, appendAt };
    return { ...this.attempt, work: surrounded(work, surroundings), timeoutMs: timeoutMs && timeoutMs - ms };
  }

  /** It starts now. Not every scheduler warns of a job's end, so the warning comes from this manager's own clock. */
  start(stop: GentleStop): void {
    this.#stop = stop;
    this.#startedAtMs = nowMs();
    this.#warning.set(this.#context.stopsAtMs() - this.#checkpoint.beforeMs);
    this.#noting = setInterval(() => this.#note(this.#ifCut()), NOTE_EVERY_MS);
  }

  /** Only the first call counts. */
  warn(): void {
    const stop = this.#stop;
    if (!stop || this.#warnedAtMs !== undefined) return;
    const { signal } = this.#checkpoint;
    this.#warnedAtMs = nowMs();
    stop.ask();
    // The file comes first, so that whoever has had the signal finds it.
    const raised = this.#folder.raise("warned").catch(() => {});
    if (signal !== "none") void raised.then(() => stop.ask(`SIG${signal}`));
    this.#writes = Promise.all([this.#writes, raised]);
    this.#note(this.#ifCut());
  }

  /** Once it has had its time to save, it is stopped as any task is. The job's wall time cannot wait for that. */
  stop(graceMs: number): void {
    this.warn();
    this.#graceMs = Math.min(this.#graceMs, graceMs);
    const fromMs = this.#warnedAtMs ?? nowMs();
    const savedByMs = fromMs + this.#checkpoint.beforeMs + suspensions.within(fromMs);
    this.#timeUp.set(Math.min(savedByMs, this.#context.stopsAtMs()));
  }

  /** Its processes have gone, so a warning would come too late to have caused that. */
  halt(): void {
    this.#stop = undefined;
    this.#warning.clear();
    this.#timeUp.clear();
    clearInterval(this.#noting);
  }

  /** What its end means. `outcome` is how its processes ended, and `stopReason` why they were told to. */
  async judge(outcome: AttemptEnd, stopReason: Failure | undefined): Promise<AttemptEnd> {
    const { work, timeoutMs } = this.attempt;
    const [finished, unfinished] = await Promise.all([this.#folder.has("finished"), this.#folder.has("unfinished")]);
    const isExact = work.kind === "command" && work.exactOutput === true;
    const output =
      outcome.output && (await this.#folder.asCaptured(outcome.output, isExact).catch(() => outcome.output));
    if (finished && !outcome.failure) return { ...outcome, output };
    const warned = this.#warnedAtMs !== undefined && !finished;
    let failure = stopReason ?? (warned ? WARNED : unfinished ? UNFINISHED : outcome.failure);
    if (!failure) return { ...outcome, output };
    if (failure.code === "NODE_LOST" || failure.code === "TASK_TIMEOUT") {
      const spent = failure.code === "NODE_LOST" ? this.#ifCut() : { ...this.#ledger, ms: timeoutMs ?? 0 };
      const bound = this.refusal?.message ?? boundReached(spent, this.#checkpoint.maxRestarts, timeoutMs);
      this.#next = bound === undefined ? "restart" : "give-up";
      if (bound !== undefined) failure = { code: "TASK_TIMEOUT", message: bound };
    }
    if (failure.code !== "NODE_LOST" && failure.code !== "CANCELLED") {
      failure = { ...failure, message: `${failure.message}. To start it anew, delete ${this.#folder.path}` };
    }
    return { ms: outcome.ms, usage: outcome.usage, output, failure };
  }

  /** Puts its end on record. */
  async end(outcome: AttemptEnd): Promise<AttemptEnd> {
    const next = this.#next;
    const cut = this.#ifCut();
    const code = outcome.failure?.code;
    const ended = code === undefined ? "succeeded" : next || code === "CANCELLED" ? "stopped" : "failed";
    const spent = { stops: next ? cut.stops : this.#ledger.stops, ms: cut.ms };
    this.#note({ ...cut, ...(next === "give-up" ? { stops: 0, ms: 0 } : spent), ended }, next === "give-up");
    await this.#writes;
    return { ...outcome, checkpoint: { ...spent, next } };
  }

  /** The attempt did not start after all. */
  async withdraw(): Promise<void> {
    this.#note(this.#ledger);
    await this.#writes;
  }

  #ifCut(): CheckpointLedger {
    const { attempts, stops, ms } = this.#ledger;
    const fromMs = this.#startedAtMs ?? nowMs();
    const ranMs = Math.round(nowMs() - fromMs - suspensions.within(fromMs));
    return { ...this.#ledger, attempts: attempts + 1, stops: stops + 1, ms: ms + ranMs, ended: "stopped" };
  }

  /** Unless a later attempt has taken over, as after this node was given up for lost. */
  #note(ledger: CheckpointLedger, isRefused = false): void {
    const write = async (): Promise<void> => {
      const isOurs = (await this.#folder.read())?.owner === ledger.owner;
      if (isOurs || (isRefused && this.#startedAtMs === undefined)) await this.#folder.write(ledger);
    };
    this.#writes = this.#writes.then(write).catch((error: unknown) => {
      this.#context.notify(`Could not note the progress of a task of "${this.attempt.name}": ${messageOf(error)}`);
    });
  }

  #onFolder<T>(work: Promise<T>): Promise<T> {
    return work.catch((error: unknown) => {
      const remedy = "Check your quota, or delete that folder to start the task anew";
      throw new BlockyardError("TASK_FAILED", `Could not use ${this.#folder.path} (${messageOf(error)}). ${remedy}`);
    });
  }
}

function surrounded(work: Work, surroundings: Surroundings): Work {
  if (work.kind !== "python" || !work.launch) return { ...work, surroundings };
  return { ...work, surroundings, launch: { ...work.launch, work: { ...work.launch.work, surroundings } } };
}
