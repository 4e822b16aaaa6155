import type { Failure, Hello, Lane, OutputMessage, Welcome } from "@blockyard/core/protocol";
import { type Shared, sharedOf } from "@blockyard/core/protocol";
import type { Sampler } from "../usage/sampler.js";
import type { ManagerContext } from "../workers/context.js";
import { Placements } from "../workers/placement.js";
import type { LiveAttempt } from "../workers/runner.js";
import { STOP_GRACE_MS } from "../workers/warm-process.js";
import { Followers } from "./followers.js";
import { ActiveLane, type LaneEvents } from "./lane.js";
import { WorkerPool } from "./pool.js";
import { NodeFiles } from "./task-files.js";

const MEMORY_POLL_MS = 100;
const CANCELLED: Failure = { code: "CANCELLED", message: "The task was cancelled" };

interface LanesEvents extends Pick<LaneEvents, "onStarted" | "onOutcome" | "onReturned"> {
  onOutput(message: OutputMessage): void;
}

/** All that is running on this node. */
export class Lanes {
  readonly followers: Followers;

  readonly #pool: WorkerPool;
  readonly #sampler: Sampler;
  readonly #files: NodeFiles;
  readonly #events: LaneEvents;
  readonly #active = new Map<number, ActiveLane>();
  readonly #placements: Placements;
  readonly #cancelled = new Set<number>();
  #onIdle: (() => void)[] = [];
  #memoryPoll: NodeJS.Timeout | undefined;

  constructor(context: ManagerContext, events: LanesEvents) {
    this.followers = new Followers(context, events.onOutput, (id) =>
      [...this.#active.values()].map(({ running }) => running).find((running) => running?.attempt.id === id),
    );
    this.#placements = new Placements(context.schedulers);
    this.#pool = new WorkerPool(context);
    this.#sampler = context.sampler;
    this.#files = new NodeFiles(context);
    this.#events = { ...events, notify: context.notify, onEmpty: (active) => this.#remove(active) };
  }

  get count(): number {
    return this.#active.size;
  }

  get isIdle(): boolean {
    return this.#active.size === 0;
  }

  run(lane: Lane, attempts: readonly LiveAttempt[], welcome: Welcome): void {
    const known = this.#active.get(lane.id);
    if (known) {
      known.add(attempts);
      return;
    }
    const placement = this.#placements.of(lane, welcome);
    const active = new ActiveLane(
      lane,
      placement,
      this.#pool,
      this.#sampler,
      this.#files,
      this.followers,
      this.#events,
    );
    this.#active.set(lane.id, active);
    if (placement.limitMb) this.#memoryPoll ??= setInterval(() => this.#enforceMemory(), MEMORY_POLL_MS);
    active.add(attempts);
    void active.drive();
  }

  recall(lane: number): void {
    this.#active.get(lane)?.recall();
  }

  warn(signal: NodeJS.Signals): void {
    for (const active of this.#active.values()) active.warn(signal);
  }

  /** Warns the tasks that checkpoint, in one lane or in all. */
  warnToSave(lane?: number): void {
    for (const [id, active] of this.#active) if (id === (lane ?? id)) active.warnToSave();
  }

  /** The cancellations that arrive together share one pass over the lanes. */
  cancel(attempts: readonly number[]): void {
    if (this.#cancelled.size === 0) queueMicrotask(() => this.#stopCancelled());
    for (const id of attempts) this.#cancelled.add(id);
  }

  /** Stops every attempt. Resolves when none is left. */
  async stopAll(stopReason: Failure, graceMs: number): Promise<void> {
    for (const active of this.#active.values()) active.stop(() => true, stopReason, graceMs);
    if (!this.isIdle) await new Promise<void>((resolve) => this.#onIdle.push(resolve));
  }

  /** Ends every process. */
  async close(): Promise<void> {
    this.followers.clear();
    await Promise.all([this.stopAll(CANCELLED, STOP_GRACE_MS), this.#pool.close()]);
    await this.#pool.close();
  }

  sharedInUse(): Shared[] {
    return [...this.#active.values()].flatMap(({ attempts }) =>
      attempts.flatMap(({ attempt }) => sharedOf(attempt.work)),
    );
  }

  describe(): Hello["lanes"] {
    return [...this.#active.values()].map(({ lane, attempts }) => ({
      ...lane,
      attempts: attempts.map(({ attempt: { id, name, identity } }) => ({ id, name, identity })),
    }));
  }

  #stopCancelled(): void {
    const isCancelled = (live: LiveAttempt): boolean => this.#cancelled.has(live.attempt.id);
    for (const active of this.#active.values()) {
      active.stop(isCancelled, CANCELLED, active.usualGraceMs);
    }
    this.#cancelled.clear();
  }

  #enforceMemory(): void {
    for (const active of this.#active.values()) active.enforceMemory();
    if (!this.isIdle) return;
    clearInterval(this.#memoryPoll);
    this.#memoryPoll = undefined;
  }

  #remove({ lane }: ActiveLane): void {
    this.#active.delete(lane.id);
    if (this.isIdle) for (const resolve of this.#onIdle.splice(0)) resolve();
  }
}
