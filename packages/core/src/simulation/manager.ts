import { blockLifeMs } from "../executors/routes.js";
import { boundReached, type CheckpointEnd, type Spent } from "../protocol/checkpoint.js";
import * as wire from "../protocol/messages.js";
import type { Probe } from "../resources/probe.js";
import type { NodeShape, NodeSpec, Slot } from "../resources/types.js";
import type { Clock, JobClock } from "./clock.js";

const REDIAL_MS = 1000;
const LEASE_MS = 300_000;

interface Waiting {
  readonly attempt: wire.Attempt;
  readonly startByMs: number;
}

interface Lane {
  readonly lane: wire.Lane;
  waiting: Waiting[];
  current?: {
    readonly attempt: wire.Attempt;
    readonly ledger: SimulatedLedger;
    readonly sinceMs: number;
    readonly stop: () => void;
  };
}

/** What a task that checkpoints keeps between attempts. It saves at once when it is stopped, and at no other time. */
export interface SimulatedLedger extends Spent {
  readonly doneMs: number;
}

const NOTHING_YET: SimulatedLedger = { stops: 0, ms: 0, doneMs: 0 };

function ledgerKey({ identity, checkpoint }: wire.Attempt): string {
  return identity?.key ?? checkpoint?.submission ?? "";
}

/** What a simulated manager can reach. */
export interface World {
  readonly clock: Clock;
  readonly ledgers: Map<string, SimulatedLedger>;
  /** Gives the way to send, or nothing if no coordinator answers. */
  dial(manager: SimulatedManager): ((message: wire.ManagerMessage) => void) | undefined;
  /** How an attempt fails once it has run its length, if it does. */
  failure(attempt: wire.Attempt, slot: Slot, manager: SimulatedManager): wire.Failure["code"] | undefined;
  /** An attempt has done its work, whether or not anybody will hear of it. */
  ran(attempt: wire.Attempt, manager: SimulatedManager): void;
  save(block: string, saved: wire.SavedResults): void;
  exited(manager: SimulatedManager): void;
}

interface RunningJob {
  readonly clock: JobClock;
  readonly startedAtMs: number;
  readonly walltimeMs: number;
}

/** The work of a simulated task is to take this long. */
export function workOfLength(ms: number): wire.Work {
  return { kind: "call", code: 0, args: ms };
}

export function probeOf(hostname: string, { cores, memoryMb, gpus }: NodeShape): Probe {
  const devices = Array.from({ length: gpus }, (_, id) => ({ id: String(id) }));
  return {
    hostname,
    cores: Array.from({ length: cores }, (_, cpu) => ({ cpus: [cpu], numa: 0 })),
    memoryMb,
    canPin: true,
    gpuVendor: "unknown",
    inheritedGpus: devices,
    foundGpus: devices,
    sources: { cores: "simulated", memory: "simulated", gpus: "simulated" },
    notices: [],
  };
}

/** Speaks the manager's side of the protocol on a virtual clock. */
export class SimulatedManager {
  readonly id: string;
  readonly block: string;
  readonly probe: Probe;
  readonly lanes: Map<number, Lane> = new Map();
  alive: boolean = true;
  readonly #world: World;
  readonly #clock: JobClock;
  readonly #deadlineMs: number;
  #send?: (message: wire.ManagerMessage) => void;
  #node?: NodeSpec;
  #unacknowledged: { sequence: number; result: wire.Result }[] = [];
  #sequence: number = 0;
  #lastId: number = 0;
  #neededAtMs: number;

  constructor(world: World, block: string, probe: Probe, job: RunningJob) {
    const { clock } = job;
    this.#clock = clock;
    this.id = `${block}/${probe.hostname}`;
    this.block = block;
    this.probe = probe;
    this.#world = world;
    this.#deadlineMs = job.startedAtMs + blockLifeMs(job.walltimeMs);
    this.#neededAtMs = clock.nowMs;
    clock.after(this.#deadlineMs - clock.nowMs, () => this.leave("walltime"));
    clock.after(0, () => this.#dial());
  }

  /** A suspended manager dials again when it is resumed, so it never reads what came meanwhile. */
  receive(message: wire.CoordinatorMessage): void {
    if (this.#clock.isSuspended) return;
    if (message.type === "welcome") this.#node = message.node;
    else if (message.type === "shutdown") this.exit();
    else if (message.type === "run") this.#run(message.lane, message.attempts, message.startWithinMs);
    else if (message.type === "recall") this.#giveBack(this.lanes.get(message.lane), () => true);
    else if (message.type === "warn") {
      const lane = this.lanes.get(message.lane);
      if (lane?.current?.attempt.checkpoint) this.#end(lane, "NODE_LOST");
    } else if (message.type === "ack") {
      this.#unacknowledged = this.#unacknowledged.filter(({ sequence }) => sequence > message.sequence);
    } else if (message.type === "cancel") {
      for (const lane of this.lanes.values()) {
        this.#giveBack(lane, ({ attempt }) => message.attempts.includes(attempt.id));
        if (message.attempts.includes(lane.current?.attempt.id ?? 0)) this.#end(lane, "CANCELLED");
      }
    }
  }

  disconnected(): void {
    this.#send = undefined;
    this.#neededAtMs = this.#clock.nowMs;
    this.#clock.after(REDIAL_MS, () => this.#dial());
  }

  leave(cause: "walltime" | "signal"): void {
    if (!this.alive) return;
    this.#send?.({ type: "leaving", cause });
    for (const lane of this.lanes.values()) {
      this.#giveBack(lane, () => true);
      this.#end(lane, "NODE_LOST");
    }
    this.#saveAndExit();
  }

  exit(): void {
    if (!this.alive) return;
    this.alive = false;
    for (const lane of this.lanes.values()) lane.current?.stop();
    this.lanes.clear();
    this.#world.exited(this);
  }

  #saveAndExit(): void {
    const results = this.#unacknowledged.map(({ result }) => result);
    this.#world.save(this.block, { version: 1, node: this.probe.hostname, leftAtMs: this.#world.clock.nowMs, results });
    this.exit();
  }

  #dial(): void {
    if (!this.alive) return;
    const clock = this.#clock;
    this.#send = this.#world.dial(this);
    if (this.#send) this.#send(this.#hello());
    else if (this.lanes.size === 0 && clock.nowMs - this.#neededAtMs >= LEASE_MS) this.#saveAndExit();
    else clock.after(REDIAL_MS * 5, () => this.#dial());
  }

  #hello(): wire.Hello {
    const lanes = [...this.lanes.values()].map(({ lane, current, waiting }) => ({
      ...lane,
      attempts: [...(current ? [current] : []), ...waiting].map(({ attempt }) => attempt),
    }));
    return {
      type: "hello",
      version: wire.PROTOCOL_VERSION,
      installPath: "simulated",
      block: this.block,
      manager: this.id,
      probe: this.probe,
      node: this.#node,
      remainingMs: Number.isFinite(this.#deadlineMs) ? this.#deadlineMs - this.#clock.nowMs : undefined,
      lastId: this.#lastId,
      lanes,
      results: this.#unacknowledged.map(({ result }) => result),
      sequence: this.#sequence,
    };
  }

  #run(spec: wire.Lane, attempts: readonly wire.Attempt[], startWithinMs: number): void {
    const clock = this.#clock;
    const lane = this.lanes.get(spec.id) ?? { lane: spec, waiting: [] };
    this.lanes.set(spec.id, lane);
    for (const attempt of attempts) lane.waiting.push({ attempt, startByMs: clock.nowMs + startWithinMs });
    this.#lastId = Math.max(this.#lastId, spec.id, attempts.at(-1)?.id ?? 0);
    if (!lane.current) this.#startNext(lane);
    if (lane.waiting.length === 0) return;
    clock.after(startWithinMs, () => this.alive && this.#giveBack(lane, ({ startByMs }) => startByMs <= clock.nowMs));
  }

  #startNext(lane: Lane): void {
    const clock = this.#clock;
    const attempt = lane.waiting.shift()?.attempt;
    lane.current = undefined;
    if (!attempt) {
      this.lanes.delete(lane.lane.id);
      this.#neededAtMs = clock.nowMs;
      return;
    }
    const { ledgers } = this.#world;
    const { checkpoint } = attempt;
    const ledger = (checkpoint && ledgers.get(ledgerKey(attempt))) ?? NOTHING_YET;
    const lengthMs = ((attempt.work as wire.CallWork).args as number) - ledger.doneMs;
    const isSpent = checkpoint && boundReached(ledger, checkpoint.maxRestarts, attempt.timeoutMs) !== undefined;
    const timeoutMs = isSpent ? 0 : (attempt.timeoutMs ?? Infinity) - ledger.ms;
    const warningMs = checkpoint ? Math.max(0, this.#deadlineMs - checkpoint.beforeMs - clock.nowMs) : Infinity;
    const ms = Math.min(lengthMs, timeoutMs, warningMs);
    const cut = ms === timeoutMs ? "TASK_TIMEOUT" : "NODE_LOST";
    const finish = (): void =>
      this.#end(lane, ms < lengthMs ? cut : this.#world.failure(attempt, lane.lane.slot, this));
    if (checkpoint) ledgers.set(ledgerKey(attempt), { ...ledger, stops: ledger.stops + 1 });
    lane.current = { attempt, ledger, sinceMs: clock.nowMs, stop: clock.after(ms, finish) };
  }

  /** Puts the end of an attempt that checkpoints on record, and judges it as a manager does. */
  #endCheckpointed(attempt: wire.Attempt, before: SimulatedLedger, { ms, failure }: wire.Result): Partial<wire.Result> {
    const { checkpoint: { maxRestarts = 0 } = {}, timeoutMs } = attempt;
    const isStopped = failure?.code === "NODE_LOST" || failure?.code === "TASK_TIMEOUT";
    const spentMs = failure?.code === "TASK_TIMEOUT" && ms > 0 ? (timeoutMs ?? 0) : before.ms + ms;
    const spent = { stops: before.stops + Number(isStopped), ms: spentMs };
    const message = isStopped ? boundReached(spent, maxRestarts, timeoutMs) : undefined;
    const doneMs = before.doneMs + (isStopped || failure?.code === "CANCELLED" ? ms : 0);
    this.#world.ledgers.set(ledgerKey(attempt), { ...(message ? NOTHING_YET : spent), doneMs });
    const checkpoint: CheckpointEnd = { ...spent, next: message ? "give-up" : isStopped ? "restart" : undefined };
    return { checkpoint, failure: message ? { code: "TASK_TIMEOUT", message } : failure };
  }

  #end(lane: Lane, code: wire.Failure["code"] | undefined): void {
    if (!lane.current) return;
    const { attempt, ledger, sinceMs, stop } = lane.current;
    stop();
    if (!code) this.#world.ran(attempt, this);
    const result: wire.Result = {
      attempt: attempt.id,
      ms: this.#clock.nowMs - sinceMs,
      value: attempt.identity?.key,
      identity: attempt.identity,
      failure: code && { code, message: code === "TASK_TIMEOUT" ? "it ran past its walltime" : "it was stopped" },
    };
    if (attempt.checkpoint) Object.assign(result, this.#endCheckpointed(attempt, ledger, result));
    this.#unacknowledged.push({ sequence: ++this.#sequence, result });
    this.#send?.({ type: "results", sequence: this.#sequence, results: [result], returned: [] });
    this.#startNext(lane);
  }

  #giveBack(lane: Lane | undefined, which: (waiting: Waiting) => boolean): void {
    const returned = lane?.waiting.filter(which).map(({ attempt }) => attempt.id) ?? [];
    if (!lane || returned.length === 0) return;
    lane.waiting = lane.waiting.filter((waiting) => !which(waiting));
    this.#send?.({ type: "results", sequence: ++this.#sequence, results: [], returned });
  }
}
