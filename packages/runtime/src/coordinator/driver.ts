import { EventEmitter } from "node:events";
import { BlockyardError, hasCode, messageOf } from "@blockyard/core";
import type { Effect, Engine, EngineEvent, Executor, ProviderCall } from "@blockyard/core/engine";
import {
  type Code,
  type ManagerMessage,
  PROTOCOL_VERSION,
  runFiles,
  type SavedResults,
} from "@blockyard/core/protocol";
import { nowMs } from "@blockyard/hosts/system";
import type { CoordinatorEvents, CoordinatorOptions } from "./api.js";
import { Follows } from "./follows.js";
import { Links } from "./links.js";
import type { Log } from "./log.js";
import { type OpenHost, readRemains } from "./open-hosts.js";
import { callProvider } from "./provider-calls.js";
import { readSaved } from "./saved-results.js";

export const TICK_MS = 1000;
const INSPECT_AGAIN_MS = 2000;

export interface DriverHooks {
  code(id: number, opened: OpenHost): Code;
  /** The record cannot be written, or the engine has a bug. */
  broken(error: BlockyardError): void;
}

/** Turns sockets, timers and providers into the engine's events, and its effects into deeds. */
export class Driver {
  readonly events: EventEmitter<CoordinatorEvents> = new EventEmitter();
  readonly links: Links;
  readonly follows: Follows;
  /** Called after each step. */
  onStep?: () => void;
  /** Whether the process is to stay alive although no task is unsettled. */
  holding: boolean = false;
  /** Another coordinator has taken the run, or this one never began: its blocks and files are no longer ours to touch. */
  deposed: boolean = false;
  readonly #engine: Engine;
  readonly #options: CoordinatorOptions;
  readonly #openHosts: readonly OpenHost[];
  readonly #log: Log;
  readonly #hooks: DriverHooks;
  readonly #ticker: NodeJS.Timeout;
  /** When the link to each host last came up. Infinity while it is down. */
  readonly #listeningSinceMs: Map<OpenHost, number> = new Map();
  /** Files of saved results, which can go once those are on record. */
  #collected: { opened: OpenHost; path: string }[] = [];
  #timer?: NodeJS.Timeout;
  #timerAtMs: number = Infinity;
  #tickedAtMs: number = nowMs();
  #wokeAtMs: number = 0;
  #stepDue: boolean = false;
  /** The last write to the journal failed. */
  #unrecorded: boolean = false;
  #begun: boolean = false;
  #stopped: boolean = false;

  constructor(
    engine: Engine,
    options: CoordinatorOptions,
    openHosts: readonly OpenHost[],
    log: Log,
    hooks: DriverHooks,
  ) {
    this.#engine = engine;
    this.#options = options;
    this.#openHosts = openHosts;
    this.#log = log;
    this.#hooks = hooks;
    this.links = new Links(options.heartbeatTimeoutMs, {
      event: (event) => (event.type === "message" ? this.#receive(event.manager, event.message) : this.handle(event)),
      areStartsHeard: () => this.events.listenerCount("start") > 0,
      code: hooks.code,
      dropped: (manager, reason) => log.write("info", "link closed", { manager, reason }),
    });
    this.follows = new Follows(engine, (manager, message) => this.links.send(manager, message));
    this.#ticker = setInterval(() => this.#tick(), Math.min(TICK_MS, options.heartbeatTimeoutMs / 4)).unref();
  }

  handle(event: EngineEvent): void {
    if (this.#stopped) return;
    this.#guarded(() => this.#engine.handle(event, nowMs()));
    this.wake();
  }

  /** All that happens in one turn of the event loop is decided on in one step. */
  wake(): void {
    if (this.#stepDue || !this.#begun) return;
    this.#stepDue = true;
    setImmediate(() => this.#step());
  }

  /** No step is taken before this, so whoever started the run can listen to its first events. */
  begin(): void {
    this.#begun = true;
    this.wake();
  }

  linkChanged(opened: OpenHost, up: boolean): void {
    this.#listeningSinceMs.set(opened, up ? nowMs() : Infinity);
  }

  /** Recovers what was saved in a block that ended before this coordinator began. */
  async collectSaved(executor: string, block: string): Promise<void> {
    await this.#collect(executor, block, (saved) => ({ type: "recovered", executor, block, saved }));
  }

  stop(): void {
    this.#step();
    this.#stopped = true;
    clearInterval(this.#ticker);
    clearTimeout(this.#timer);
    this.links.close();
    this.#publish();
  }

  /** Output and starts are only passed on, so they cost no step. */
  #receive(manager: string, message: ManagerMessage): void {
    if (message.type === "output") return void this.follows.receive(message);
    if (message.type === "started") {
      const task = this.#engine.taskAt(manager, message.attempt);
      const at = task && this.#engine.attemptOf(task);
      if (task && at) this.events.emit("start", task, at.running);
      return;
    }
    this.handle({ type: "message", manager, message });
    if (message.type !== "hello" || message.version !== PROTOCOL_VERSION) return;
    for (const { attempts } of message.lanes) this.follows.expect(manager, attempts);
  }

  #guarded(action: () => void): void {
    try {
      action();
    } catch (cause) {
      this.#log.write("error", "the coordinator cannot go on", { err: cause });
      const known = cause instanceof BlockyardError;
      if (known && cause.code === "RUN_LOCKED") this.deposed = true;
      const message = `Blockyard met a bug of its own, and has stopped the run: ${messageOf(cause)}`;
      this.#hooks.broken(known ? cause : new BlockyardError("INTERNAL", message, { cause }));
    }
  }

  /** A gap between ticks means that this process was stopped, or its machine asleep. */
  #noticePause(atMs: number): void {
    const gapMs = atMs - this.#tickedAtMs;
    if (gapMs < Math.min(2 * TICK_MS, this.#options.heartbeatTimeoutMs / 2)) return;
    this.#tickedAtMs = atMs;
    this.#wokeAtMs = atMs;
    this.#engine.handle({ type: "woke" }, atMs);
  }

  #tick(): void {
    const atMs = nowMs();
    this.#noticePause(atMs);
    this.#tickedAtMs = atMs;
    this.links.checkSilence(atMs, (opened) => Math.max(this.#wokeAtMs, this.#listeningSinceMs.get(opened) ?? 0));
    if (!this.#options.record) this.links.acknowledge();
    this.#publish();
  }

  #publish(): void {
    if (this.deposed) return;
    const atMs = nowMs();
    this.#guarded(() =>
      this.#options.record?.publish(this.#engine.briefStatus(atMs), this.#engine.grantedCoreMs(atMs)),
    );
  }

  #step(): void {
    this.#stepDue = false;
    const atMs = nowMs();
    this.#noticePause(atMs);
    let effects: Effect[] = [];
    this.#guarded(() => {
      effects = this.#engine.step(atMs);
    });
    const recorded = this.#record(effects);
    if (recorded) {
      // Where nothing is recorded, an acknowledgement only frees memory, and can wait to share a write.
      if (this.#options.record) this.links.acknowledge();
      for (const { opened, path } of this.#collected.splice(0)) opened.host.remove(path).catch(() => {});
    }
    for (const effect of effects) this.#act(effect, recorded);
    if (this.#stopped) return;

    const { wakeAtMs, unsettled } = this.#engine;
    if (wakeAtMs <= atMs) this.wake();
    else if (wakeAtMs < this.#timerAtMs) this.#setTimer(wakeAtMs);
    if (this.holding || unsettled > 0) this.#ticker.ref();
    else this.#ticker.unref();
    this.onStep?.();
  }

  #setTimer(atMs: number): void {
    clearTimeout(this.#timer);
    this.#timerAtMs = atMs;
    const fire = (): void => {
      this.#timerAtMs = Infinity;
      this.wake();
    };
    this.#timer = setTimeout(fire, atMs - nowMs()).unref();
  }

  /** Whatever is started, and whatever is acknowledged, is on record first. */
  #record(effects: readonly Effect[]): boolean {
    const { record } = this.#options;
    if (!record || effects.length === 0 || this.#stopped) return !this.#unrecorded;
    for (const effect of effects) {
      if (effect.type === "settled" && effect.identity) record.recordTask(effect.identity, effect.settled);
      else if (effect.type === "retried") record.recordAttempt(effect.attempt);
      else if (effect.type === "block") record.recordBlock({ ...effect.block, protocol: effect.protocol });
      else if (effect.type === "decision") record.recordDecision(effect.decision);
    }
    this.#unrecorded = true;
    this.#guarded(() => {
      record.flush();
      this.#unrecorded = false;
    });
    return !this.#unrecorded;
  }

  #act(effect: Effect, recorded: boolean): void {
    switch (effect.type) {
      case "settled":
        return effect.onSettled?.(effect.settled);
      case "retried":
        return;
      case "send":
        if (effect.message.type === "run") this.follows.expect(effect.manager, effect.message.attempts);
        if (!this.deposed && (recorded || effect.message.type !== "run"))
          this.links.send(effect.manager, effect.message);
        return;
      case "block":
        this.#log.write("info", `block ${effect.block.id} is ${effect.block.state}`, { block: effect.block });
        return this.#emit(() => this.events.emit("block", effect.block));
      case "decision":
        this.#log.write("info", effect.decision.message, { decision: effect.decision });
        return this.#emit(() => this.events.emit("scaling", effect.decision));
      case "notice":
        this.#log.write("warn", effect.notice.message, { executor: effect.notice.executor });
        return this.#emit(() => this.events.emit("notice", effect.notice));
      case "inspect":
        return void this.#inspect(effect);
      default:
        if (!this.deposed && !this.#stopped) void this.#call(effect, recorded);
    }
  }

  /** A listener that throws must not take the rest of a step with it. */
  #emit(emit: () => void): void {
    queueMicrotask(emit);
  }

  #hostOf(executor: string): OpenHost {
    return this.#openHosts.find((opened) => opened.executors.some(({ name }) => name === executor)) as OpenHost;
  }

  async #call(effect: ProviderCall, recorded: boolean): Promise<void> {
    const { executor: name } = effect;
    if (effect.type === "submit" && !recorded) {
      const submission = { type: "busy", message: "the journal cannot be written" } as const;
      return this.handle({ type: "submitted", executor: name, block: effect.block.id, submission });
    }
    const opened = this.#hostOf(name);
    const executor = opened.executors.find((candidate) => candidate.name === name) as Executor;
    this.handle(await callProvider(opened, executor, effect));
  }

  /** Gives the engine what a block's managers saved. */
  async #collect(executor: string, block: string, eventOf: (saved: SavedResults[]) => EngineEvent): Promise<void> {
    const opened = this.#hostOf(executor);
    const { saved, problems } = await readSaved(opened.host, runFiles.saved(opened.paths.runDir, block));
    for (const problem of problems) this.#engine.notify(executor, problem);
    this.handle(eventOf([...saved.values()]));
    // A run that is ending takes no results, so they are left for the next.
    if (!this.#engine.isClosed) for (const path of saved.keys()) this.#collected.push({ opened, path });
  }

  async #inspect(effect: Effect & { type: "inspect" }): Promise<void> {
    const { executor, block, failedAtStart } = effect;
    const warn = (err: unknown): undefined =>
      void this.#log.write("warn", "could not read what a block left", { err, block });
    try {
      // A log that cannot be read is no reason to go without the results.
      const remains = await readRemains(this.#hostOf(executor), block, failedAtStart).catch((error: unknown) => {
        if (hasCode(error, "HOST_UNREACHABLE")) throw error;
        return warn(error);
      });
      const inspected = (saved: SavedResults[]): EngineEvent => ({ type: "inspected", block, remains, saved });
      if (this.#options.record) await this.#collect(executor, block, inspected);
      else this.handle(inspected([]));
    } catch (error) {
      warn(error);
      const passing = hasCode(error, "HOST_UNREACHABLE") && !this.#stopped;
      if (passing) setTimeout(() => this.#inspect(effect), INSPECT_AGAIN_MS).unref();
      else this.handle({ type: "inspected", block, saved: [] });
    }
  }
}
