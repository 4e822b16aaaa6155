import type { ProviderAnswer, ProviderCall } from "../engine/blocks/tracker.js";
import { Engine, type EngineEvent } from "../engine/engine.js";
import type { Effect } from "../engine/state.js";
import { BlockyardError } from "../errors.js";
import { isWindowOpen } from "../executors/cron.js";
import type { ExecutorPolicy } from "../executors/executor.js";
import type { RecordedBlock } from "../executors/status.js";
import type { Attempt, ManagerMessage, SavedResults } from "../protocol/messages.js";
import { HOUR_MS } from "../scaling/budget.js";
import type { Amounts } from "../tasks/uses.js";
import { Clock } from "./clock.js";
import type { SimulatedManager, World } from "./manager.js";
import { type ClusterModel, type SimulatedJob, SimulatedScheduler } from "./scheduler.js";

const WIRE_MS = 0.2;
const HEARTBEAT_TIMEOUT_MS = 60_000;
const CALL_MS = 30;
/** How long a call to a frozen scheduler hangs before it gives up. */
const CALL_TIMEOUT_MS = 20_000;

export interface SimulationOptions {
  readonly executors: readonly { readonly policy: ExecutorPolicy; readonly cluster: ClusterModel }[];
  readonly limits?: Amounts;
  readonly startMs: number;
  readonly tickMs?: number;
  /** Sees each effect as the coordinator's record and listeners would. */
  onEffect?(effect: Effect): void;
  readonly failure?: World["failure"];
  onRan?(attempt: Attempt, manager: SimulatedManager): void;
  afterStep?(engine: Engine): void;
}

interface Socket {
  readonly manager: SimulatedManager;
  open: boolean;
}

/** Drives the production engine with a virtual clock, scheduler and managers, in the coordinator's place. */
export class Simulation {
  readonly clock: Clock;
  readonly scheduler: SimulatedScheduler;
  /** Absent while the coordinator is dead. */
  engine: Engine | undefined;
  /** Until then, the scheduler answers nothing, and keeps submits for when it wakes. */
  frozenUntilMs: number = 0;
  readonly #options: SimulationOptions;
  readonly #sockets: Map<string, Socket> = new Map();
  readonly #unreachableUntilMs: Map<string, number> = new Map();
  readonly recordedBlocks: Map<string, RecordedBlock> = new Map();
  readonly #saved: Map<string, SavedResults[]> = new Map();
  #acknowledgements: (() => void)[] = [];
  #stepAtMs: number = Infinity;
  #cancelStep?: () => void;

  constructor(options: SimulationOptions) {
    this.#options = options;
    this.clock = new Clock(options.startMs);
    const world: World = {
      clock: this.clock,
      ledgers: new Map(),
      dial: (manager) => this.#dial(manager),
      failure: options.failure ?? (() => undefined),
      ran: (attempt, manager) => options.onRan?.(attempt, manager),
      save: (block, saved) => this.#saved.set(block, [...(this.#saved.get(block) ?? []), saved]),
      exited: (manager) => {
        this.clock.after(WIRE_MS, () => this.cut(manager));
        this.scheduler.managerExited(manager);
      },
    };
    const models = new Map(options.executors.map(({ policy, cluster }) => [policy.name, cluster]));
    this.scheduler = new SimulatedScheduler(world, (executor) => models.get(executor) as ClusterModel);
  }

  /** Starts a coordinator, which takes over from the last one's record. */
  start(): Engine {
    const { executors, limits, tickMs = 5000 } = this.#options;
    const policies = executors.map(({ policy }) => policy);
    const earlierBlocks = [...this.recordedBlocks.values()];
    const options = { policies, limits, runId: "sim", earlierBlocks, isWindowOpen, tickMs };
    this.engine = new Engine({ ...options, heartbeatTimeoutMs: HEARTBEAT_TIMEOUT_MS }, this.clock.nowMs);
    this.wake();
    return this.engine;
  }

  kill(): void {
    this.engine = undefined;
    this.#acknowledgements = [];
    for (const { manager } of [...this.#sockets.values()]) this.cut(manager);
  }

  /** Closes the manager's socket, losing what is on the wire, and keeps it from dialling for a while. */
  cut(manager: SimulatedManager, forMs: number = 0, silent: boolean = false): void {
    const socket = this.#sockets.get(manager.id);
    this.#unreachableUntilMs.set(manager.id, this.clock.nowMs + forMs);
    if (!socket) return;
    socket.open = false;
    this.#sockets.delete(manager.id);
    manager.disconnected();
    this.#tell(this.engine, { type: "disconnected", manager: manager.id, silent });
  }

  /** Stops a running job for a while, as a scheduler does to make room for another. */
  suspend(job: SimulatedJob | undefined, forMs: number): void {
    if (job?.status.type !== "running") return;
    const { clock, engine } = this;
    job.status = { type: "suspended" };
    job.clock.suspend();
    const silences = job.managers.flatMap((manager) => [
      clock.after(HEARTBEAT_TIMEOUT_MS / 3, () => this.#tell(engine, { type: "quiet", manager: manager.id })),
      clock.after(HEARTBEAT_TIMEOUT_MS, () => this.cut(manager, 0, true)),
    ]);
    clock.after(forMs, () => {
      if (job.status.type !== "suspended") return;
      job.status = { type: "running" };
      job.clock.resume();
      for (const cancel of silences) cancel();
      for (const manager of job.managers) this.cut(manager);
    });
  }

  /** Ends the run, and goes on until its jobs are gone. */
  close(): boolean {
    const { engine, clock } = this;
    engine?.close(new BlockyardError("CANCELLED", "The simulation ended"), clock.nowMs);
    this.wake();
    return clock.runUntil(() => !engine?.blocksLeft().length, clock.nowMs + HOUR_MS);
  }

  /** Call it after anything is asked of the engine from outside. */
  wake(atMs: number = this.clock.nowMs): void {
    if (atMs >= this.#stepAtMs) return;
    this.#cancelStep?.();
    this.#stepAtMs = atMs;
    this.#cancelStep = this.clock.after(atMs - this.clock.nowMs, () => this.#step());
  }

  #step(): void {
    const { engine } = this;
    this.#stepAtMs = Infinity;
    if (!engine) return;
    const effects = engine.step(this.clock.nowMs);
    for (const effect of effects) {
      if (effect.type === "block")
        this.recordedBlocks.set(effect.block.id, { ...effect.block, protocol: effect.protocol });
      this.#options.onEffect?.(effect);
    }
    for (const acknowledge of this.#acknowledgements.splice(0)) acknowledge();
    for (const effect of effects) this.#act(engine, effect);
    this.#options.afterStep?.(engine);
    // The sum of a delay and a time can fall just short of the time that was asked for.
    this.wake(engine.wakeAtMs > this.clock.nowMs ? engine.wakeAtMs + 0.01 : engine.wakeAtMs);
  }

  #act(engine: Engine, effect: Effect): void {
    if (effect.type === "settled") {
      effect.onSettled?.(effect.settled);
      this.wake();
    } else if (effect.type === "send") {
      const socket = this.#sockets.get(effect.manager);
      this.clock.after(WIRE_MS, () => socket?.open && socket.manager.alive && socket.manager.receive(effect.message));
    } else if (effect.type === "inspect") {
      const remains = { logPath: `blocks/${effect.block}/job.log`, logTail: "" };
      const saved = (): SavedResults[] => this.#saved.get(effect.block) ?? [];
      this.clock.after(CALL_MS, () =>
        this.#tell(engine, { type: "inspected", block: effect.block, remains, saved: saved() }),
      );
    } else if ("executor" in effect) this.#call(engine, effect);
  }

  #call(engine: Engine, effect: ProviderCall): void {
    const frozenMs = this.frozenUntilMs - this.clock.nowMs;
    if (frozenMs < CALL_TIMEOUT_MS) {
      this.clock.after(Math.max(0, frozenMs) + CALL_MS / 2, () => {
        const event = this.#answer(effect);
        this.clock.after(CALL_MS / 2, () => this.#tell(engine, event));
      });
      return;
    }
    if (effect.type === "submit") this.clock.after(frozenMs, () => this.scheduler.submit(effect));
    this.clock.after(CALL_TIMEOUT_MS, () => this.#tell(engine, noAnswer(effect)));
  }

  #answer(effect: ProviderCall): ProviderAnswer {
    const { scheduler } = this;
    const { executor } = effect;
    switch (effect.type) {
      case "submit":
        return { type: "submitted", executor, block: effect.block.id, submission: scheduler.submit(effect) };
      case "find":
        return { type: "found", executor, block: effect.block.id, jobIds: scheduler.find(effect.block.tag) };
      case "poll":
        return { type: "polled", executor, statuses: new Map(effect.jobIds.map((id) => [id, scheduler.status(id)])) };
      case "cancel":
        for (const id of effect.jobIds) scheduler.end(scheduler.jobs.get(id), "cancelled", { warned: true });
        return { type: "cancelled", executor, jobIds: effect.jobIds };
    }
  }

  #dial(manager: SimulatedManager): ((message: ManagerMessage) => void) | undefined {
    const { engine, clock } = this;
    if (!engine || clock.nowMs < (this.#unreachableUntilMs.get(manager.id) ?? 0)) return undefined;
    const socket: Socket = { manager, open: true };
    this.#sockets.set(manager.id, socket);
    const deliver = (message: ManagerMessage): void => {
      if (!socket.open) return;
      this.#tell(engine, { type: "message", manager: manager.id, message });
      if (!("sequence" in message)) return;
      const { sequence } = message;
      this.#acknowledgements.push(() => socket.open && manager.receive({ type: "ack", sequence }));
    };
    return (message) => clock.after(WIRE_MS, () => deliver(message));
  }

  /** An answer to a coordinator that has since died reaches nobody. */
  #tell(engine: Engine | undefined, event: EngineEvent): void {
    if (!engine || engine !== this.engine) return;
    engine.handle(event, this.clock.nowMs);
    this.wake();
  }
}

function noAnswer(effect: ProviderCall): ProviderAnswer {
  const { executor } = effect;
  const unknown = { type: "unknown", message: "the scheduler did not answer" } as const;
  switch (effect.type) {
    case "submit":
      return { type: "submitted", executor, block: effect.block.id, submission: unknown };
    case "find":
      return { type: "not-searched", executor, block: effect.block.id, message: unknown.message };
    case "poll":
      return { type: "polled", executor, statuses: new Map(effect.jobIds.map((id) => [id, unknown])) };
    case "cancel":
      return { type: "cancelled", executor, jobIds: effect.jobIds, problem: unknown.message };
  }
}
