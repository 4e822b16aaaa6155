import { BlockyardError, invalidTask, messageOf } from "@blockyard/core";
import type { Settled, TaskHandle } from "@blockyard/core/engine";
import type { Identity, Work } from "@blockyard/core/protocol";
import type { Journal } from "@blockyard/journal";
import type { Coordinator } from "@blockyard/runtime";
import { Holdings } from "../scheduling/holdings.js";
import { cancellation, watchAbort } from "./aborts.js";
import { fingerprintOf } from "./fingerprint.js";
import { isEnding } from "./shutdown.js";
import type { Template } from "./templates.js";
import type { YardStatus } from "./types.js";

/** Who is told how a task ended. */
export interface Recipient {
  settle(settled: Settled, task: Task): void;
}

export interface Task {
  readonly template: Template;
  readonly key: string | undefined;
  readonly recipient: Recipient;
  /** Present while the coordinator has it. */
  handle: TaskHandle | undefined;
  unwatch: (() => void) | undefined;
}

/** Takes tasks to the coordinator, except those that wait for an argument, or that an earlier run has done. */
export class Dispatcher {
  readonly holdings: Holdings = new Holdings();

  readonly #coordinator: Coordinator;
  readonly #journal: Journal | undefined;
  readonly #observe: (task: Task, settled: Settled) => void;
  readonly #awaitingArguments = new Set<Task>();
  readonly #unsettledKeys = new Set<string>();
  /** How to stop each `map` that may still submit. */
  readonly #sources = new Map<(error: BlockyardError) => void, Template>();
  /** The tasks that settled without reaching the coordinator. */
  readonly #settledHere = { succeeded: 0, failed: 0, cancelled: 0 };
  /** For each template, the function that is bound to the recipients of its plain tasks. */
  readonly #settlers = new WeakMap<Template, (this: Recipient, settled: Settled) => void>();
  #unsettled = 0;
  #position = 0;
  #drain: { readonly done: Promise<void>; readonly check: () => void } | undefined;

  constructor(coordinator: Coordinator, journal: Journal | undefined, observe: (task: Task, settled: Settled) => void) {
    this.#coordinator = coordinator;
    this.#journal = journal;
    this.#observe = observe;
  }

  /** The recipient is told once, and never during this call. Throws `INVALID_TASK` for a key that cannot be used. */
  submit(template: Template, work: Work | Promise<Work>, key: string | undefined, recipient: Recipient): Task {
    const task: Task = { template, key, recipient, handle: undefined, unwatch: undefined };
    const { signal } = template;
    if (work instanceof Promise) {
      work.then(
        (ready) => this.#stopAwaiting(task, () => this.#dispatch(task, ready)),
        (error: unknown) => this.#stopAwaiting(task, () => this.#settleHere(task, failure(error))),
      );
    }
    if (key !== undefined) this.#claim(key);
    this.#unsettled++;
    if (signal?.aborted) {
      this.#settleHere(task, failure(cancellation(signal.reason)));
      return task;
    }
    if (signal) task.unwatch = watchAbort(signal, () => this.cancel(task, cancellation(signal.reason)));
    if (work instanceof Promise) this.#awaitingArguments.add(task);
    else this.#dispatch(task, work);
    return task;
  }

  /** As `submit`, for a task that only its signal can cancel. A plain one then needs no record here, which adds up. */
  send(template: Template, work: Work | Promise<Work>, key: string | undefined, recipient: Recipient): void {
    if (key !== undefined || template.signal || template.reservation || work instanceof Promise) {
      this.submit(template, work, key, recipient);
      return;
    }
    const settler = this.#settlers.get(template) ?? this.#newSettler(template);
    this.#coordinator.submit(template.prepared, work, settler.bind(recipient));
    this.#unsettled++;
  }

  cancel(task: Task, error: BlockyardError): void {
    if (task.handle) this.#coordinator.cancel(task.handle, error);
    else this.#stopAwaiting(task, () => this.#settleHere(task, failure(error)));
  }

  /** Gives a function to call when the source will submit no more. */
  addSource(template: Template, stop: (error: BlockyardError) => void): () => void {
    this.#sources.set(stop, template);
    return () => {
      this.#sources.delete(stop);
      this.#drain?.check();
    };
  }

  /** Resolves once every task has settled. From now on, only the sources that exist may submit. */
  drained(): Promise<void> {
    if (this.#drain) return this.#drain.done;
    const toCome = [...this.#sources.values(), ...[...this.#awaitingArguments].map(({ template }) => template)];
    this.holdings.close(new Set(toCome.map(({ reservation }) => reservation)));
    let check = (): void => {};
    let sealed = false;
    const done = new Promise<void>((resolve) => {
      check = () => {
        if (!sealed && this.#awaitingArguments.size + this.#sources.size === 0) {
          sealed = true;
          this.holdings.close();
          this.#coordinator.seal();
        }
        // A loop over `map` gets one turn to ask for more.
        if (this.#unsettled === 0) setImmediate(() => this.#unsettled === 0 && resolve());
      };
    });
    this.#drain = { done, check };
    check();
    return done;
  }

  /** Ends what the coordinator does not know of. */
  stop(error: BlockyardError): void {
    for (const stop of this.#sources.keys()) stop(error);
    for (const task of this.#awaitingArguments) this.#stopAwaiting(task, () => this.#settleHere(task, failure(error)));
  }

  status(): YardStatus {
    const status = this.#coordinator.status();
    const { total, succeeded, failed, cancelled, running, waiting } = status.tasks;
    const here = this.#settledHere;
    const awaiting = this.#awaitingArguments.size;
    const tasks = {
      total: total + awaiting + here.succeeded + here.failed + here.cancelled,
      succeeded: succeeded + here.succeeded,
      reused: here.succeeded,
      failed: failed + here.failed,
      cancelled: cancelled + here.cancelled,
      running,
      waiting: waiting + awaiting,
    };
    return { ...status, tasks };
  }

  #newSettler(template: Template): (this: Recipient, settled: Settled) => void {
    const settle = (recipient: Recipient, settled: Settled): void =>
      this.#settle({ template, key: undefined, recipient, handle: undefined, unwatch: undefined }, settled);
    function settler(this: Recipient, settled: Settled): void {
      settle(this, settled);
    }
    this.#settlers.set(template, settler);
    return settler;
  }

  #claim(key: string): void {
    if (!this.#journal)
      throw invalidTask("A task's `key` is remembered in the run directory. Pass `runDir` to `start`");
    if (typeof key !== "string" || key === "") throw invalidTask(`A task's key is text that is not empty, not ${key}`);
    if (this.#unsettledKeys.has(key))
      throw invalidTask(`The key "${key}" is that of another unfinished task. Give each its own`);
    this.#unsettledKeys.add(key);
  }

  #stopAwaiting(task: Task, next: () => void): void {
    if (!this.#awaitingArguments.delete(task)) return;
    next();
    this.#drain?.check();
  }

  #dispatch(task: Task, work: Work): void {
    const { key, template } = task;
    const { callee, prepared, reservation } = template;
    try {
      let identity: Identity | undefined;
      if (key !== undefined && this.#journal) {
        identity = { key, fingerprint: fingerprintOf(callee.definition, work) };
        const earlier = earlierSuccess(this.#journal, identity);
        if (earlier) {
          this.#settleHere(task, earlier);
          return;
        }
        this.#journal.describe(key, { name: callee.name, parameters: { key }, position: this.#position++ });
      }
      const extra = identity || reservation ? { identity, reservation } : undefined;
      task.handle = this.#coordinator.submit(prepared, work, (settled) => this.#settle(task, settled), extra);
    } catch (error) {
      this.#settleHere(task, failure(error));
    }
  }

  #settleHere(task: Task, settled: Settled): void {
    this.#settledHere[settled.state]++;
    queueMicrotask(() => this.#settle(task, settled));
  }

  #settle(task: Task, settled: Settled): void {
    this.#unsettled--;
    task.handle = undefined;
    task.unwatch?.();
    if (task.key !== undefined) this.#unsettledKeys.delete(task.key);
    // A program that met its cancelled tasks might call process.exit before the blocks are released.
    if (isEnding()) return;
    this.#observe(task, settled);
    task.recipient.settle(settled, task);
    this.#drain?.check();
  }
}

function earlierSuccess(journal: Journal, { key, fingerprint }: Identity): Settled | undefined {
  const outcome = journal.outcome(key);
  const entry = outcome?.state === "succeeded" && outcome.fingerprint === fingerprint ? journal.read(key) : undefined;
  return entry && { state: "succeeded", value: entry.value, output: entry.output, attempts: 0, ms: 0, cores: 0 };
}

/** The end of a task that never ran. */
export function failure(cause: unknown): Settled & { readonly error: BlockyardError } {
  const error = cause instanceof BlockyardError ? cause : invalidTask(messageOf(cause), cause);
  return { state: error.code === "CANCELLED" ? "cancelled" : "failed", error, attempts: 0, ms: 0, cores: 0 };
}
