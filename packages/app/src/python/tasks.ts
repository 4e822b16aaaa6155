import { BlockyardError } from "@blockyard/core";
import { holdsEnough, type Prepared, type Settled } from "@blockyard/core/engine";
import type { Work } from "@blockyard/core/protocol";
import { neverRan, type Recipient, type RunTask, type SharedValue } from "@blockyard/runtime";
import { digestOf } from "../library/fingerprint.js";
import { readOutput } from "../library/results.js";
import type { Template } from "../library/templates.js";
import type { ExecResult } from "../library/types.js";
import { checkCommand, commandWork } from "../library/work.js";
import type { OpenYard } from "../library/yard.js";
import { type Place, type PythonOptions, programFor, readOptions } from "./options.js";
import { callOutcome, cancellationOf, commandOutcome, type ResultFrame } from "./outcome.js";
import { type Value, Values } from "./values.js";

/** What the calls that follow have in common. */
export interface FormDetails {
  readonly name: string;
  /** Tells apart the functions of one name. */
  readonly origin: string;
  /** The ids of values. */
  readonly function: number;
  readonly modules: number;
  readonly options: object;
}

export interface CallDetails {
  /** The ids of the values that its function and its arguments refer to. */
  readonly uses: readonly number[];
  readonly key?: string;
  /** Of its function and its arguments, if it has a key. */
  readonly digest?: string;
}

export interface CommandDetails {
  readonly command: unknown;
  readonly check: boolean;
  readonly key: string | null;
  readonly options: object;
}

/** The Python that the client is. */
export interface Client {
  readonly python: string;
  readonly version: string;
}

interface Form extends Pick<Work<"python">, "callable" | "interpreter"> {
  readonly template: Template;
}

const CANCELLED = new BlockyardError("CANCELLED", "The task was cancelled");
const MOST_CACHED = 1000;

/** A task whose future is waiting. */
class ClientTask implements Recipient {
  handle: RunTask | undefined;
  isCancelled = false;
  /** Of its arguments. */
  bytes = 0;
  read: ((settled: Settled) => ExecResult) | undefined;
  listeners: ((settled: Settled) => void)[] | undefined;

  constructor(
    readonly id: number,
    readonly onSettled: (task: ClientTask, settled: Settled) => void,
  ) {}

  settle(settled: Settled): void {
    this.onSettled(this, settled);
  }

  listen(listener: (settled: Settled) => void): void {
    this.listeners = [...(this.listeners ?? []), listener];
  }
}

/** Takes the Python client's tasks to its run, and tells it how each has ended. */
export class ClientTasks {
  readonly values: Values;

  readonly #open: OpenYard;
  readonly #client: Client;
  readonly #places: Readonly<Record<string, Place>>;
  readonly #report: (id: number, frame: ResultFrame) => void;
  readonly #byId = new Map<number, ClientTask>();
  readonly #options = new Map<string, PythonOptions>();
  readonly #interpreters = new WeakMap<SharedValue, Map<string, Form["interpreter"]>>();
  /** Or the error of every call that follows. */
  #form: Form | { readonly error: unknown } = { error: "A call came before its form" };
  #lastPrepared: Prepared | undefined;
  #bytes = 0;

  constructor(
    open: OpenYard,
    client: Client,
    places: Readonly<Record<string, Place>>,
    report: (id: number, frame: ResultFrame) => void,
  ) {
    this.#open = open;
    this.#client = client;
    this.#places = places;
    this.#report = report;
    this.values = new Values(open.run.coordinator);
  }

  setForm(details: FormDetails): void {
    try {
      const all = this.#readOptions(details.options, "function");
      const { python: _, init, ...options } = all;
      const callee = this.#open.callees.ofPython(details.name, details.origin);
      const [callable, modules] = [details.function, details.modules].map((id) => this.values.get(id) as Value);
      const program = programFor(all, this.#places, this.#client.python);
      this.#form = {
        template: this.#open.templates.of("submit", callee, options),
        callable: (callable as Value).shared,
        interpreter: this.#interpreter((modules as Value).shared, program, init),
      };
    } catch (error) {
      this.#form = { error };
    }
  }

  call(id: number, details: CallDetails | undefined, args: Uint8Array): void {
    const task = this.#add(id);
    const form = this.#form;
    try {
      this.#open.checkOpen();
      if ("error" in form) throw form.error;
      const { template, callable, interpreter } = form;
      const { prepared, surroundings } = template;
      const work: Work<"python"> = surroundings
        ? { kind: "python", callable, interpreter, args, surroundings }
        : { kind: "python", callable, interpreter, args };
      task.handle = details
        ? this.#submitWith(details, template, work, task)
        : this.#open.run.submit(prepared, work, task);
      this.#lastPrepared = prepared;
      this.#bytes += task.bytes = args.length;
    } catch (error) {
      task.settle(neverRan(error));
    }
  }

  command(id: number, { command, check, key, options: typed }: CommandDetails): void {
    const task = this.#add(id);
    const { templates, callees, submissions, checkOpen, readAnyExit } = this.#open;
    task.read = check ? readOutput : readAnyExit;
    try {
      checkOpen();
      const { python: _, ...options } = this.#readOptions(typed, "command");
      checkCommand(command, options);
      const template = templates.of("exec", callees.ofCommand(command), options);
      task.handle = submissions.submit(template, commandWork(template, command), key ?? undefined, task);
    } catch (error) {
      task.settle(neverRan(error));
    }
  }

  isRunning(id: number): boolean {
    const task = this.#byId.get(id)?.handle;
    const handle = task && "handle" in task ? task.handle : task;
    return handle !== undefined && this.#open.run.coordinator.isRunning(handle);
  }

  /** Resolves to whether it was cancelled. One that has been sent ahead to a node may turn out to have run. */
  cancel(id: number, evenIfRunning: boolean): Promise<boolean> | boolean {
    const task = this.#byId.get(id);
    if (!task || (!evenIfRunning && this.isRunning(id))) return false;
    const ended = new Promise<boolean>((resolve) => task.listen(({ state }) => resolve(state === "cancelled")));
    this.#cancel(task);
    return ended;
  }

  cancelWaiting(ids: Iterable<number> = this.#byId.keys()): void {
    const waiting = [...ids].filter((id) => !this.isRunning(id)).flatMap((id) => this.#byId.get(id) ?? []);
    for (const task of waiting) this.#cancel(task);
  }

  /** The run is about to cancel them all, at the client's wish. */
  expectCancelled(): void {
    for (const task of this.#byId.values()) task.isCancelled = true;
  }

  /** Whether a `map` should wait before it sends more arguments. */
  get isFull(): boolean {
    return this.#lastPrepared !== undefined && holdsEnough(this.#lastPrepared, this.#byId.size, this.#bytes);
  }

  #cancel(task: ClientTask): void {
    task.isCancelled = true;
    if (task.handle) this.#open.run.cancel(task.handle, CANCELLED);
  }

  #add(id: number): ClientTask {
    const task = new ClientTask(id, this.#onSettled);
    this.#byId.set(id, task);
    return task;
  }

  readonly #onSettled = (task: ClientTask, settled: Settled): void => {
    const { id, read, listeners } = task;
    this.#byId.delete(id);
    this.#bytes -= task.bytes;
    const unrun = settled.error && cancellationOf(settled, task.isCancelled);
    this.#report(id, unrun ?? (read ? commandOutcome(settled, read) : callOutcome(settled)));
    if (listeners) for (const listener of listeners) listener(settled);
  };

  #submitWith({ uses, key, digest }: CallDetails, template: Template, work: Work<"python">, task: ClientTask): RunTask {
    const { run, submissions } = this.#open;
    let digests: unknown[] = [];
    const complete = (values: readonly Value[]): Work<"python"> => {
      digests = values.map((value) => value.digest);
      const shared = Object.fromEntries(values.map((value, index) => [uses[index], value.shared]));
      return key === undefined ? { ...work, shared } : { ...work, shared, view: true };
    };
    // The client's own interpreter is left out, so that an environment can be made again under another name.
    const { program, init } = work.interpreter;
    const environment = { init, program: program === this.#client.python ? undefined : program };
    const fingerprint = (): string => digestOf([digest, digests, work.surroundings ?? {}, environment]);
    const options = key === undefined ? undefined : { record: { key, reuse: true, fingerprint } };

    const values = uses.map((id) => this.values.get(id));
    if (!values.some((value) => value instanceof Promise)) {
      return run.submit(template.prepared, complete(values as Value[]), task, options);
    }
    const later = Promise.all(values).then(complete);
    // If the key is refused, nothing else will look at it.
    later.catch(() => {});
    const handle = run.submit(template.prepared, later, task, options);
    const removeSource = submissions.addSource(template, (error) => run.cancel(handle, error));
    later.then(removeSource, removeSource);
    task.listen(removeSource);
    return handle;
  }

  #readOptions(typed: object, kind: "function" | "command"): PythonOptions {
    const id = kind + JSON.stringify(typed);
    const options = this.#options.get(id) ?? readOptions(typed, kind);
    if (this.#options.size >= MOST_CACHED) this.#options.clear();
    this.#options.set(id, options);
    return options;
  }

  /** Equal ones are one object, by which a manager's link and its warm workers know them. */
  #interpreter(modules: SharedValue, program: string | undefined, init: string | undefined): Form["interpreter"] {
    const known = this.#interpreters.get(modules) ?? new Map<string, Form["interpreter"]>();
    const id = JSON.stringify([program, init]);
    const interpreter = known.get(id) ?? { program, init, version: this.#client.version, modules };
    this.#interpreters.set(modules, known.set(id, interpreter));
    return interpreter;
  }
}
