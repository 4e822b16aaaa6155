import { BlockyardError, invalidTask } from "@blockyard/core";
import type {
  Amounts,
  Availability,
  BriefStatus,
  Engine,
  NodeStatus,
  OnSettled,
  Prepared,
  Reservation,
  RunStatus,
  Scaling,
  Settled,
  TaskHandle,
  TaskOptions,
  UnsettledTask,
} from "@blockyard/core/engine";
import type { Code, Work } from "@blockyard/core/protocol";
import { sharedOf } from "@blockyard/core/protocol";
import { checkMpiCommand } from "@blockyard/core/providers";
import type { Needs, Slot } from "@blockyard/core/resources";
import { nowMs, onExit } from "@blockyard/hosts/system";
import type * as api from "./api.js";
import { Driver } from "./driver.js";
import type { Log } from "./log.js";
import type { OpenHost } from "./open-hosts.js";
import { releaseAll } from "./release.js";
import type { SharedValue } from "./shared-values.js";

function cancelled(reason: unknown): BlockyardError {
  return reason instanceof BlockyardError
    ? reason
    : new BlockyardError("CANCELLED", "The task was cancelled", { cause: reason });
}

/** The engine and its driver, behind the interface that a `Run` uses. */
export class RunCoordinator implements api.Coordinator {
  readonly driver: Driver;
  readonly #engine: Engine;
  readonly #openHosts: readonly OpenHost[];
  readonly #log: Log;
  readonly #isDisposable: (() => boolean) | undefined;
  /** By id. A module has a path of its own on each host. */
  readonly #codes: ((opened: OpenHost) => Code)[] = [];
  readonly #codeIds: Map<string, number> = new Map();
  readonly #withdrawOnExit?: () => void;
  #closing?: Promise<void>;

  constructor(engine: Engine, options: api.CoordinatorOptions, openHosts: readonly OpenHost[], log: Log) {
    this.#engine = engine;
    this.#openHosts = openHosts;
    this.#log = log;
    this.#isDisposable = options.isDisposable;
    this.driver = new Driver(engine, options, openHosts, log, {
      code: (id, opened) => (this.#codes[id] as (opened: OpenHost) => Code)(opened),
      // Whoever calls `close` next is given the same promise, and so its outcome.
      broken: (error) => queueMicrotask(() => this.close(error).catch(() => {})),
    });
    // After `process.exit` nobody will come back for the managers, so they need not wait out their lease.
    if (!options.record) this.#withdrawOnExit = onExit(() => this.driver.links.dismiss());
  }

  get follows(): api.Coordinator["follows"] {
    return this.driver.follows;
  }

  prepare(options: TaskOptions): Prepared {
    return this.#engine.prepare(options);
  }

  defineFunction(source: string): number {
    return this.#define(source, () => ({ type: "inline", source }));
  }

  async defineModule(bundle: string, resolveFrom: string): Promise<(exportName: string) => number> {
    const paths = await Promise.all(this.#openHosts.map(({ host }) => host.stage("module.mjs", bundle)));
    return (exportName) =>
      this.#define(`\0${paths[0]}\0${resolveFrom}\0${exportName}`, (opened) => {
        return { type: "module", path: paths[this.#openHosts.indexOf(opened)] as string, exportName, resolveFrom };
      });
  }

  hold(value: SharedValue): () => void {
    const held = [value];
    this.driver.links.shared.hold(held);
    return () => this.driver.links.shared.release(held.splice(0));
  }

  submit(prepared: Prepared, work: Work, onSettled: OnSettled, extra?: api.TaskExtras): TaskHandle {
    const reservation = extra?.reservation;
    const mpi = prepared.options.needs.mpi ?? reservation?.mpi;
    let refusal: BlockyardError | undefined;
    if (reservation?.released)
      refusal = new BlockyardError("STALE_SLOTS", "The reservation has been released. Reserve again");
    else if (mpi) refusal = mpiRefusal(work, mpi.manual);
    const task = this.#engine.submit(
      prepared,
      work,
      this.#holding(work, onSettled),
      extra?.identity,
      reservation,
      extra?.context,
    );
    if (refusal) this.#engine.refuse(task, refusal);
    this.driver.wake();
    return task;
  }

  tasks(onlyRunning?: boolean): UnsettledTask[] {
    return this.#engine.tasks(onlyRunning);
  }

  isRunning(task: TaskHandle): boolean {
    return this.#engine.isRunning(task);
  }

  cancel(task: TaskHandle, reason?: unknown): void {
    this.#engine.cancel(task, cancelled(reason));
    this.driver.wake();
  }

  forecast(prepared: Prepared, change: number): void {
    this.#engine.forecast(prepared, change);
    this.driver.wake();
  }

  lookAhead(): number {
    return this.#engine.lookAhead;
  }

  seal(upcoming?: number): void {
    this.#engine.seal(upcoming);
    this.driver.wake();
  }

  setScaling(executor: string, scaling: Scaling): void {
    this.#engine.setScaling(executor, scaling);
    this.driver.wake();
  }

  setLimits(limits: Amounts): void {
    this.#engine.setLimits(limits);
    this.driver.wake();
  }

  setUses(task: TaskHandle, uses: Amounts | undefined): void {
    this.#engine.setUses(task, uses);
    this.driver.wake();
  }

  wouldFit(candidates: readonly Omit<TaskOptions, "name">[]): Availability[] {
    return this.#engine.wouldFit(candidates, nowMs());
  }

  nodes(): NodeStatus[] {
    return this.#engine.nodes(nowMs());
  }

  reserve(needs: Needs, { executor, priority, signal }: api.ReserveOptions): Promise<Reservation> {
    return new Promise((resolve, reject) => {
      if (signal?.aborted) throw cancelled(signal.reason);
      const abort = (): void => this.cancel(task, signal?.reason);
      const onSettled = ({ error }: Settled): void => {
        signal?.removeEventListener("abort", abort);
        if (error) reject(error);
        else resolve(reservation);
      };
      const { task, reservation } = this.#engine.reserve({ needs, executor, priority }, onSettled);
      signal?.addEventListener("abort", abort);
      this.driver.wake();
    });
  }

  reserveSlots(slots: readonly Slot[]): Reservation {
    this.driver.wake();
    return this.#engine.reserveSlots(slots, nowMs());
  }

  release(reservation: Reservation): void {
    this.#engine.release(reservation);
    this.driver.wake();
  }

  status(): RunStatus {
    return this.#engine.status(nowMs());
  }

  briefStatus(): BriefStatus {
    return this.#engine.briefStatus(nowMs());
  }

  on<E extends keyof api.CoordinatorEvents>(event: E, listener: (...args: api.CoordinatorEvents[E]) => void): void {
    this.driver.events.on(event, listener as never);
  }

  off<E extends keyof api.CoordinatorEvents>(event: E, listener: (...args: api.CoordinatorEvents[E]) => void): void {
    this.driver.events.off(event, listener as never);
  }

  close(reason: BlockyardError = new BlockyardError("CANCELLED", "The run was closed first")): Promise<void> {
    this.#withdrawOnExit?.();
    this.#closing ??= releaseAll(this.#engine, this.driver, this.#openHosts, reason, this.#isDisposable).finally(() =>
      this.#log.close(),
    );
    return this.#closing;
  }

  /** Undoes the constructor, for a run that could not begin. */
  abandon(): void {
    this.#withdrawOnExit?.();
    // The blocks and files of a resumed run stay as they are.
    this.driver.deposed = true;
    this.driver.stop();
    this.#log.close();
  }

  /** Holds the work's shared values until its task settles. */
  #holding(work: Work, onSettled: OnSettled): OnSettled {
    const values = sharedOf(work);
    if (values.length === 0) return onSettled;
    const { shared } = this.driver.links;
    shared.hold(values);
    return (settled, task) => {
      onSettled(settled, task);
      shared.release(values);
    };
  }

  #define(key: string, code: (opened: OpenHost) => Code): number {
    let id = this.#codeIds.get(key);
    if (id === undefined) {
      id = this.#codes.push(code) - 1;
      this.#codeIds.set(key, id);
    }
    return id;
  }
}

function mpiRefusal(work: Work, manual: boolean): BlockyardError | undefined {
  if (work.kind === "call") return invalidTask("Only a command or a Python function can run as several processes");
  if (work.kind === "python") return manual ? invalidTask("A manual `launch` is for commands. Remove it") : undefined;
  try {
    checkMpiCommand(work.command, manual);
    return undefined;
  } catch (error) {
    return error as BlockyardError;
  }
}
