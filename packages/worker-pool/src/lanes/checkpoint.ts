// One attempt of a task that checkpoints: where it carries on from, its warning, and whether it has finished.

import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { BlockyardError, messageOf } from "@blockyard/core";
import {
  type Attempt,
  type AttemptCheckpoint,
  boundReached,
  CHECKPOINT_VARIABLE,
  type Failure,
  runFiles,
  type Stamp,
  type Surroundings,
  type Work,
} from "@blockyard/core/protocol";
import { keeperOf, moveMarkers } from "@blockyard/hosts/system";
import { Alarm, nowMs } from "../clock.js";
import { suspensions } from "../suspensions.js";
import type { ManagerContext } from "../workers/context.js";
import type { AttemptEnd } from "../workers/runner.js";
import { type Declared, editedSince, stampsSoFar, whyAnew } from "./carrying-on.js";
import { CheckpointFolder, type CheckpointLedger, sizeOf } from "./checkpoint-folder.js";
import type { GentleStop } from "./gentle-stop.js";

/** The most of its time that goes uncounted when a node dies. */
const NOTE_EVERY_MS = 30_000;
/** How often it looks whether a later attempt has taken over, as after this node was given up for lost. */
const CHECK_EVERY_MS = 1000;
const NO_FILES: Declared = { stamps: [], readOnly: [], outputs: [] };
const REPLACED: Failure = { code: "NODE_LOST", message: "Another attempt has taken over its checkpoint" };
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
  #checking: NodeJS.Timeout | undefined;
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
    this.#folder = new CheckpointFolder(context.runDir, run, attempt.identity?.key ?? submission);
    const definition = `${run} ${attempt.identity?.fingerprint ?? ""}`;
    const owner = context.uniqueName();
    this.#ledger = { definition, submission, owner, attempts: 0, stops: 0, ms: 0, ended: "stopped" };
  }

  /** The same for all of the task's attempts. */
  get name(): string {
    return this.#folder.name;
  }

  /** Takes up what earlier attempts have left. If this one carries on, resolves to the stamps that they rest on. */
  open(declared: Declared = NO_FILES): Promise<readonly Stamp[] | undefined> {
    return this.#onFolder(this.#open(declared));
  }

  async #open(declared: Declared): Promise<readonly Stamp[] | undefined> {
    const { definition, submission, owner } = this.#ledger;
    const { runDir, notify } = this.#context;
    const { asked = {} } = this.attempt.identity ?? {};
    const task = `A task of "${this.attempt.name}"`;
    const earlier = await this.#takeOver();
    const lostOutput = earlier && (await this.#lostOutput(earlier, declared));
    const why = earlier && whyAnew(earlier, { ...declared, ...asked, definition, submission, lostOutput });
    if (!earlier || why !== undefined) {
      if (earlier && earlier.ended !== "succeeded")
        notify(`${task} starts anew, since ${why}. What it had saved is in ${await this.#folder.setAside()}`);
      this.#ledger = { ...this.#ledger, runDir, stamps: declared.stamps, rerun: asked.rerun };
      await this.#folder.prepare(false);
      return undefined;
    }
    const isResumed = earlier.submission !== submission;
    const first = isResumed && asked.accept ? declared.stamps : earlier.stamps;
    const edited = editedSince(first, declared.stamps).find((path) => declared.readOnly.includes(path));
    if (edited) notify(`${task} carries on from a state that is older than ${edited}, so it will be out of date`);
    else if (isResumed) notify(`${task} carries on from an earlier run's checkpoint`);
    this.#ledger = { ...earlier, submission, owner, runDir, stamps: stampsSoFar(first, declared.stamps) };
    await this.#folder.prepare(true);
    return this.#ledger.stamps;
  }

  /** Gives the ledger once the folder is this attempt's alone. An earlier one may be alive on a node that is cut off. */
  async #takeOver(): Promise<CheckpointLedger | undefined> {
    const earlier = await this.#folder.read();
    if (!earlier) return undefined;
    const { runDir } = this.#context;
    const { runDir: from = runDir, outputs = [] } = earlier;
    const { run } = this.#checkpoint;
    if (from !== runDir && runFiles.checkpoints(from, run) === runFiles.checkpoints(runDir, run))
      await moveMarkers(from, runDir, outputs);
    if (!earlier.isOpen) return earlier;
    const taken = { ...earlier, owner: this.#ledger.owner, isOpen: false };
    await this.#folder.write(taken);
    await sleep(CHECK_EVERY_MS * 2);
    return taken;
  }

  async #lostOutput({ outputs = [], written = [] }: CheckpointLedger, now: Declared): Promise<string | undefined> {
    for (const path of outputs.filter((one) => now.outputs.includes(one))) {
      if ((await keeperOf(this.#context.runDir, path)) !== this.name) return path;
      if (written.includes(path) && (await sizeOf(path)) === undefined) return path;
    }
    return undefined;
  }

  /** Set if an attempt that nobody saw end has used up the task's allowance. */
  get refusal(): Failure | undefined {
    const message = boundReached(this.#ledger, this.#checkpoint.maxRestarts, this.attempt.timeoutMs);
    return message === undefined ? undefined : { code: "TASK_TIMEOUT", message };
  }

  /** Puts the attempt on record, and gives it as it is to run. */
  async begin(outputs: readonly string[]): Promise<Attempt> {
    this.#ledger = { ...this.#ledger, outputs };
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
  start(stop: GentleStop, kill: (reason: Failure) => void): void {
    this.#stop = stop;
    this.#startedAtMs = nowMs();
    this.#warning.set(this.#context.stopsAtMs() - this.#checkpoint.beforeMs);
    this.#noting = setInterval(() => this.#note(this.#ifCut()), NOTE_EVERY_MS);
    this.#checking = setInterval(async () => {
      const owner = (await this.#folder.read().catch(() => undefined))?.owner;
      if (this.#stop && owner !== undefined && owner !== this.#ledger.owner) kill(REPLACED);
    }, CHECK_EVERY_MS);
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
    clearInterval(this.#checking);
  }

  /** What its end means. `outcome` is how its processes ended, and `stopReason` why they were told to. */
  async judge(outcome: AttemptEnd, stopReason: Failure | undefined): Promise<AttemptEnd> {
    const { work, timeoutMs } = this.attempt;
    if (stopReason === REPLACED) return { ms: outcome.ms, usage: outcome.usage, failure: REPLACED };
    const flags = await this.#folder.raised();
    const [finished, unfinished] = [flags.has("finished"), flags.has("unfinished")];
    const isExact = work.kind === "command" && work.exactOutput === true;
    const output =
      outcome.output && (await this.#folder.asCaptured(outcome.output, isExact).catch(() => outcome.output));
    if (finished && !outcome.failure) return { ...outcome, output };
    // The task obeys the file whoever made it: its user, or the manager of an attempt that this one has replaced.
    const warned = (this.#warnedAtMs !== undefined || flags.has("warned")) && !finished;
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
    const left = { ...cut, ...(next === "give-up" ? { stops: 0, ms: 0 } : spent), ended, isOpen: false } as const;
    this.#note(left, next === "give-up");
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
    return {
      ...this.#ledger,
      attempts: attempts + 1,
      stops: stops + 1,
      ms: ms + ranMs,
      ended: "stopped",
      isOpen: true,
    };
  }

  /** Unless a later attempt has taken over, as after this node was given up for lost. */
  #note(ledger: CheckpointLedger, isRefused = false): void {
    const write = async (): Promise<void> => {
      const sizes = await Promise.all((ledger.outputs ?? []).map(sizeOf));
      const isOurs = (await this.#folder.read())?.owner === ledger.owner;
      if (!isOurs && !(isRefused && this.#startedAtMs === undefined)) return;
      await this.#folder.write({ ...ledger, written: ledger.outputs?.filter((_, at) => sizes[at] !== undefined) });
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
