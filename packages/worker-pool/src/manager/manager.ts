import { randomBytes } from "node:crypto";
import { setImmediate as nextLoop, setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "@blockyard/core";
import {
  type Code,
  type CoordinatorMessage,
  type Hello,
  PROTOCOL_VERSION,
  type RunMessage,
  type Welcome,
  walltimeGraceMs,
} from "@blockyard/core/protocol";
import type { NodeScheduler, Probe } from "@blockyard/core/resources";
import { Alarm, deadlineIn, nowMs } from "../clock.js";
import { Lanes } from "../lanes/lanes.js";
import { Census } from "../processes/census.js";
import { Guardian } from "../processes/guardian.js";
import { RankSignals } from "../usage/rank-signals.js";
import { Sampler } from "../usage/sampler.js";
import type { ManagerContext } from "../workers/context.js";
import { Headroom } from "../workers/headroom.js";
import { KernelKills } from "../workers/memory.js";
import type { LiveAttempt } from "../workers/runner.js";
import { SharedStore } from "../workers/shared-store.js";
import { SIGNAL_GRACE_MS, STOP_GRACE_MS } from "../workers/warm-process.js";
import { CoordinatorLink } from "./coordinator-link.js";
import { reasonToGiveUp } from "./lease.js";
import { Reporter } from "./reporter.js";
import { saveResults } from "./saved.js";
import { type WarningSignal, Warnings } from "./warnings.js";

const TICK_MS = 250;
/** How long a manager that is leaving waits for its last results to be acknowledged. */
const LAST_ACK_MS = 3000;

export interface ManagerOptions {
  readonly runDir: string;
  readonly block: string;
  readonly managerPath: string;
  readonly schedulers: readonly NodeScheduler[];
  readonly probe: Probe;
  /** From `startedAtMs` until the end of the job's wall time. */
  readonly walltimeMs?: number;
  readonly startedAtMs: number;
  log(message: string): void;
  exit(code: number): void;
}

/** Runs on one node what its coordinator sends. */
export class Manager {
  readonly #options: ManagerOptions;
  readonly #id: string = randomBytes(6).toString("hex");
  readonly #guardian: Guardian;
  readonly #warnings = new Warnings();
  readonly #link: CoordinatorLink;
  readonly #reporter: Reporter;
  readonly #sampler = new Sampler((message) => this.#link.isWelcomed && this.#link.send(message));
  readonly #rankSignals: RankSignals;
  readonly #lanes: Lanes;
  readonly #walltime: Alarm;
  /** By the numbers of the present socket. */
  readonly #codes = new Map<number, Code>();
  readonly #shared = new SharedStore();
  #welcome: Welcome | undefined;
  #saving: Promise<number> = Promise.resolve(0);
  #lastId = 0;
  #leaving: "walltime" | "signal" | undefined;
  #isOutOfTime = false;
  #exiting = false;
  #dismissed = false;
  #tickedAtMs: number = nowMs();
  #aloneMs = 0;
  #idleMs = 0;

  constructor(options: ManagerOptions) {
    this.#options = options;
    this.#guardian = new Guardian(options.managerPath, options.runDir, this.#id);
    this.#link = new CoordinatorLink(options.runDir, {
      hello: () => this.#hello(),
      onMessage: (message) => this.#handle(message),
      onCut: (reason) => {
        options.log(`Lost the coordinator (${reason}). Dialling again`);
        this.#lanes.followers.clear();
      },
    });
    this.#rankSignals = new RankSignals(options.runDir, options.block);
    this.#reporter = new Reporter(this.#link);
    this.#lanes = new Lanes(this.#context(), {
      onOutcome: (live, outcome, more) => this.#reporter.result(live, outcome, more, this.#lanes.count),
      onStarted: (live) => this.#reporter.started(live),
      onOutput: (message) => this.#link.send(message),
      onReturned: (live) => this.#reporter.returned(live),
    });
    const { walltimeMs = Number.POSITIVE_INFINITY, startedAtMs } = options;
    const graceMs = walltimeGraceMs(Math.max(walltimeMs, 0));
    // The last of the grace is for sending the results.
    this.#walltime = new Alarm(() => {
      this.#isOutOfTime = true;
      void this.#leave("walltime", graceMs * 0.8);
    });
    const scheduler = options.schedulers.find(({ type }) => type === options.probe.job?.scheduler);
    const movesFromMs = scheduler?.countsSuspensions ? Number.POSITIVE_INFINITY : startedAtMs;
    this.#walltime.set(startedAtMs + walltimeMs - graceMs, movesFromMs);
  }

  start(): void {
    this.#link.open();
    setInterval(() => this.#tick(), TICK_MS);
  }

  /** The job's end may have moved by the time suspended. The coordinator learns where it is from a hello. */
  resumed(suspendedMs: number): void {
    this.#options.log(`The job was suspended for ${(suspendedMs / 1000).toFixed(1)} s`);
    if (this.#options.walltimeMs === undefined) return;
    // A suspended job is also woken to be cancelled, and then SIGTERM is close behind.
    setImmediate(() => this.#leaving || this.#exiting || this.#link.dialAgain("the job's end has moved"));
  }

  /** Sees that the running tasks get a scheduler's warning. */
  async warn(signal: WarningSignal): Promise<void> {
    if (this.#exiting) return;
    this.#options.log(`The job was sent ${signal}`);
    const reached = this.#warnings.reachedTasks(signal);
    this.#lanes.warnToSave();
    if (!(await reached)) this.#lanes.warn(signal);
  }

  /** The job has been told to end. */
  signalled(signal: NodeJS.Signals): void {
    if (this.#leaving || this.#exiting) return;
    void this.#warnings.reachedTasks(signal);
    void this.#leave("signal", SIGNAL_GRACE_MS);
  }

  /** The job is ending: signals the tasks, reports them lost, and exits. */
  async #leave(cause: "walltime" | "signal", graceMs: number): Promise<void> {
    if (this.#leaving || this.#exiting) return;
    this.#leaving = cause;
    const why = cause === "walltime" ? "reached its wall time" : "was told to end";
    this.#options.log(`The job ${why}. Stopping its tasks`);
    if (this.#link.isWelcomed) this.#link.send({ type: "leaving", cause });
    const stopped = this.#lanes.stopAll({ code: "NODE_LOST", message: `The job ${why} while the task ran` }, graceMs);
    // SIGKILL may come before the grace is over.
    void this.#save();
    await Promise.all([stopped, this.#rankSignals.outlast(graceMs)]);
    const giveUpAtMs = nowMs() + LAST_ACK_MS;
    while (!this.#reporter.outbox.isEmpty && nowMs() < giveUpAtMs) await sleep(10);
    await this.#exit(0);
  }

  #context(): ManagerContext {
    const { runDir, block, managerPath, schedulers } = this.#options;
    const link = this.#link;
    let names = 0;
    return {
      runDir,
      block,
      managerPath,
      schedulers,
      get workDir(): string {
        return link.contact?.workDir ?? runDir;
      },
      census: new Census(),
      sampler: this.#sampler,
      rankSignals: this.#rankSignals,
      guardian: this.#guardian,
      kernelKills: new KernelKills(),
      headroom: new Headroom(),
      shared: this.#shared,
      wasWarnedSince: (atMs) => this.#warnings.lastAtMs >= atMs,
      jobSignal: (signal) => this.#warnings.whoHasHad(signal),
      stopsAtMs: () => (this.#isOutOfTime ? nowMs() : this.#walltime.atMs),
      jobEndsWithin: async (ms) => {
        const deadline = deadlineIn(ms);
        while (!this.#leaving && !this.#exiting && nowMs() < deadline()) await sleep(10);
        // A signal that came while this process was stalled is read first.
        await nextLoop();
        return this.#leaving !== undefined || this.#exiting;
      },
      uniqueName: () => `${this.#id}-${++names}`,
      notify: (message) => this.#reporter.notice(message),
    };
  }

  #hello(): Hello {
    this.#codes.clear();
    this.#lanes.followers.clear();
    const { managerPath: installPath, block, probe, walltimeMs } = this.#options;
    const remainingMs = this.#leaving === "walltime" ? 0 : Math.max(this.#walltime.atMs - nowMs(), 0);
    return {
      type: "hello",
      version: PROTOCOL_VERSION,
      installPath,
      block,
      manager: this.#id,
      probe,
      node: this.#welcome?.node,
      remainingMs: walltimeMs === undefined ? undefined : remainingMs,
      lastId: this.#lastId,
      shared: this.#shared.ids,
      lanes: this.#lanes.describe(),
      ...this.#reporter.outbox.takeForHello(),
    };
  }

  #handle(message: CoordinatorMessage): void {
    switch (message.type) {
      case "welcome":
        this.#welcome = message;
        this.#aloneMs = this.#idleMs = 0;
        this.#sampler.watch(message.watched ?? []);
        this.#rankSignals.watch(message.watched ?? [], { keep: true });
        if (this.#leaving) this.#link.send({ type: "leaving", cause: this.#leaving });
        this.#reporter.flush();
        break;
      case "code":
        this.#codes.set(message.id, message.code);
        break;
      case "share":
        this.#shared.add(message.id, message.bulk);
        break;
      case "forget":
        this.#shared.forget(message.ids);
        break;
      case "run":
        this.#run(message);
        break;
      case "recall":
        this.#lanes.recall(message.lane);
        break;
      case "cancel":
        this.#lanes.cancel(message.attempts);
        break;
      case "warn":
        this.#lanes.warnToSave(message.lane);
        break;
      case "follow":
      case "more":
      case "unfollow":
        this.#lanes.followers.handle(message);
        break;
      case "watch":
        this.#sampler.watch(message.tags);
        this.#rankSignals.watch(message.tags);
        break;
      case "ack":
        this.#reporter.outbox.acknowledge(message.sequence);
        break;
      case "shutdown":
        this.#dismissed = true;
        if (message.refusal) this.#options.log(`The coordinator refused this manager: ${message.refusal}`);
        void this.#exit(message.refusal ? 1 : 0);
        break;
    }
  }

  #run({ lane, attempts, startWithinMs, announce = false, ack }: RunMessage): void {
    const arrivedAtMs = nowMs();
    const live = attempts.map((attempt): LiveAttempt => {
      const code = attempt.work.kind === "call" ? this.#codes.get(attempt.work.code) : undefined;
      return { attempt, code, arrivedAtMs, startWithinMs, announce, recalled: false, stopReason: undefined };
    });
    this.#lastId = attempts.reduce((last, { id }) => Math.max(last, id), Math.max(this.#lastId, lane.id));
    if (this.#welcome && !this.#leaving && !this.#exiting) this.#lanes.run(lane, live, this.#welcome);
    else for (const one of live) this.#reporter.returned(one);
    if (ack !== undefined) this.#reporter.outbox.acknowledge(ack);
  }

  #tick(): void {
    // A longer gap means that this process was paused.
    const awakeMs = Math.min(nowMs() - this.#tickedAtMs, 2 * TICK_MS);
    this.#tickedAtMs = nowMs();
    this.#link.elapse(awakeMs);
    this.#shared.sweep(() => this.#lanes.sharedInUse());
    if (this.#link.isWelcomed || this.#link.awaitsContact || this.#leaving) return;
    this.#aloneMs += awakeMs;
    this.#idleMs = this.#lanes.isIdle ? this.#idleMs + awakeMs : 0;
    const wasEverWelcomed = this.#welcome !== undefined;
    const { contact } = this.#link;
    const reason = reasonToGiveUp({ contact, wasEverWelcomed, aloneMs: this.#aloneMs, idleMs: this.#idleMs });
    if (reason) void this.#exit(wasEverWelcomed ? 0 : 1, reason);
  }

  async #exit(code: number, reason?: string): Promise<void> {
    if (this.#exiting) return;
    this.#exiting = true;
    const { log, exit } = this.#options;
    this.#reporter.flush();
    // The link goes first, so that no coordinator can come back to tasks that are being stopped for want of one.
    const ranksGone = this.#leaving ?? this.#rankSignals.outlast(STOP_GRACE_MS);
    const [problems] = await Promise.all([this.#link.close(), this.#lanes.close(), ranksGone]);
    const saved = await this.#save();
    if (saved > 0) log(`Saved ${saved} results for the next run`);
    await Promise.all([this.#guardian.dismiss(), this.#warnings.close()]);
    if (reason) log([`${reason}. Tried:`, ...problems].join("\n  "));
    exit(code);
  }

  /** One at a time, since each replaces the last. */
  #save(): Promise<number> {
    this.#saving = this.#saving.then(() => this.#saveNow());
    return this.#saving;
  }

  async #saveNow(): Promise<number> {
    if (!this.#link.contact?.resumable || !this.#welcome) return 0;
    const { runDir, block, log } = this.#options;
    try {
      const saver = { runDir, block, manager: this.#id, node: this.#welcome.node.name, isUnattended: !this.#dismissed };
      return await saveResults(saver, this.#reporter.outbox.unacknowledged());
    } catch (error) {
      log(`Could not save results, so their tasks will run again: ${messageOf(error)}`);
      return 0;
    }
  }
}
