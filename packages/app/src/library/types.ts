import type { BlockyardError } from "@blockyard/core";
import type { Duration } from "@blockyard/core/config";
import type { BlockStatus, Notice, RunStatus, ScalingDecision } from "@blockyard/core/engine";
import type { CheckpointOptions, Resources } from "@blockyard/core/resources";
import type { SshPrompt } from "@blockyard/hosts/ssh";
import type { ExecutorOptions } from "../config/options.js";
import type { HeldReservation, SchedulingMethods } from "../scheduling/yard.js";

export interface StartOptions {
  /** By name, or as the name or file of saved executors. With none, there is one: this machine. */
  executors?: Record<string, ExecutorOptions> | string;
  /** Keeps the run's journal, logs and job scripts, and makes tasks with a `key` resumable. */
  runDir?: string;
  /** Sets the run in `runDir` aside, and starts anew. */
  fresh?: boolean;
  /** Where tasks run unless they have a `cwd`. Default: the current directory. */
  workDir?: string;
  /** How many there are of each scarce thing that tasks name in `uses`, such as `{ matlab: 2 }`. */
  limits?: Readonly<Record<string, number>>;
  /** How long managers carry on without this process. Default `5m`. */
  lease?: Duration;
  /** How long a node may be silent before it is given up. Default `1m`. */
  heartbeatTimeout?: Duration;
  /** Answers the questions of an SSH login. By default they are asked on the terminal. */
  sshPrompt?: SshPrompt;
}

export interface TaskOptions {
  /** What events, errors and the command line call it. Tasks of one name are taken to be of similar length. */
  name?: string;
  /** What is left out comes from the executor's `workers`. */
  resources?: Resources;
  /** Default: whichever executor the task fits. With a list, what one cannot take overflows to the next. */
  executor?: string | readonly string[];
  /** How much of each of the yard's `limits` the task holds while it runs. */
  uses?: Readonly<Record<string, number>>;
  /** Higher runs first. Default 0. */
  priority?: number;
  /** How often to try again after the task's own failure. Default 0. */
  retries?: number;
  /** How often to run it again after its node was lost. Default 3. */
  maxNodeLosses?: number;
  /** It saves its state when warned, and carries on in another block, with its output appended to. */
  checkpoint?: boolean | CheckpointOptions;
  signal?: AbortSignal;
  /** Names the task across runs. One that has succeeded, and has not changed, is not run again. Needs `runDir`. */
  key?: string;
  /** Runs the task on slots from `yard.reserve`. */
  reservation?: HeldReservation;
  cwd?: string;
  /** Added to what the task inherits from its block. */
  env?: Record<string, string>;
  /** A file that takes the stream, live and anew for each attempt. */
  stdout?: string;
  stderr?: string;
  /** Gets the task's output as it is written, and before the task settles. */
  onOutput?: (chunk: OutputChunk) => void;
}

export interface OutputChunk {
  readonly stream: "stdout" | "stderr";
  /** Whole characters, but not always whole lines. */
  readonly text: string;
  /** Counts from 1. Each attempt's output begins anew. */
  readonly attempt: number;
}

export interface MapOptions<Item> extends Omit<TaskOptions, "key" | "stdout" | "stderr" | "onOutput"> {
  /** With `false`, results come as they are ready. */
  ordered?: boolean;
  key?: (item: Item, index: number) => string;
}

export interface ExecOptions extends TaskOptions {
  /** With `false`, a command that fails still resolves, with its `exitCode` or `signal`. */
  reject?: boolean;
  /** Shell text run once per warm shell, such as `module load gromacs`. */
  init?: string;
  /** Changes to bash's `-euo pipefail` for a string command, such as `"+u"`. */
  shellOptions?: string;
  /** Words put before the command, such as `["apptainer", "exec", "image.sif"]`. */
  wrapper?: readonly string[];
}

export interface ExecResult {
  /** At most 1 MiB. */
  readonly stdout: string;
  readonly stderr: string;
  /** For a command that a signal ended, 128 plus its number. */
  readonly exitCode: number;
  readonly signal?: string;
  /** Where the whole stream is, if it was sent to a file or was too long to return. */
  readonly stdoutFile?: string;
  readonly stderrFile?: string;
  /** Of all its processes, where measured. They are not enumerable, so that equal outputs still compare as equal. */
  readonly cpuSeconds?: number;
  readonly peakMemoryMb?: number;
}

export interface TransferOptions {
  /** Only its host. Default: every SSH host. */
  executor?: string;
  signal?: AbortSignal;
}

export interface TransferResult {
  /** How many were copied, and their size. */
  readonly files: number;
  readonly bytes: number;
  readonly unchanged: number;
}

export interface CloseOptions {
  /** Cancels what is left instead of waiting for it. */
  cancel?: boolean;
}

/** An argument that is a promise reaches the function as its value. */
type AwaitedEach<Args extends unknown[]> = { [Index in keyof Args]: Awaited<Args[Index]> };

declare const SHARED: unique symbol;

/** Stands for a value, at any depth in a task's arguments. The function gets a copy of the value itself. */
export interface Shared<Value> extends Disposable {
  readonly [SHARED]: Value;
  /** Lets the nodes drop it once no task needs it. That also happens when this object is garbage. */
  release(): void;
}

/** The value, with any part of it shared. */
type Sharing<Value> =
  | Value
  | Shared<Value>
  | (Value extends ArrayBufferView
      ? never
      : Value extends object
        ? { [Key in keyof Value]: Sharing<Value[Key]> }
        : never);

type PromisedEach<Args extends unknown[]> = { [Index in keyof Args]: Sharing<Args[Index]> | PromiseLike<Args[Index]> };

/** For a Python file. */
export interface LoadOptions {
  /** The interpreter on the nodes. Default `python3`. */
  python?: string;
  /** Shell text run before each worker starts, such as `conda activate chem`. */
  init?: string;
}

/** The functions that a module exports. Pass them to `submit` and `map`; calling one submits it with no options. */
export type Loaded<Module> = {
  readonly [Name in keyof Module as Module[Name] extends (...args: never) => unknown
    ? Name
    : never]: Module[Name] extends (...args: infer Args) => infer Result
    ? (...args: PromisedEach<Args>) => Promise<Awaited<Result>>
    : never;
};

/** How a task ended. */
export interface TaskEvent {
  readonly name: string;
  readonly key?: string;
  readonly state: "succeeded" | "failed" | "cancelled";
  readonly error?: BlockyardError;
  /** 0 if it did not run, as when an earlier run's result was reused. */
  readonly attempts: number;
  /** How long its last attempt ran, and where. */
  readonly ms: number;
  readonly executor?: string;
  readonly block?: string;
  readonly node?: string;
  /** Of all the processes of its last attempt, where measured. */
  readonly cpuSeconds?: number;
  readonly peakMemoryMb?: number;
}

/** Where an attempt has begun. */
export interface StartEvent {
  readonly name: string;
  readonly key?: string;
  /** Counts from 1. */
  readonly attempt: number;
  readonly executor: string;
  readonly block: string;
  readonly node: string;
}

export interface YardEvents {
  /** An attempt has begun on its node. Listen before submitting the task. */
  start: StartEvent;
  /** A task has settled. */
  task: TaskEvent;
  /** A block has changed state. */
  block: BlockStatus;
  scaling: ScalingDecision;
  notice: Notice;
}

export interface YardStatus extends RunStatus {
  /** `reused` is the part of `succeeded` that earlier runs did. */
  readonly tasks: RunStatus["tasks"] & { readonly reused: number };
}

/** Runs tasks, renting blocks as the work needs them. */
export interface Yard extends SchedulingMethods, AsyncDisposable {
  /** Calls a self-contained function, or one from `load`, on a worker. */
  submit<Result>(fn: () => Result, args?: readonly [], options?: TaskOptions): Promise<Awaited<Result>>;
  submit<Args extends unknown[] | [], Result>(
    fn: (...args: AwaitedEach<Args>) => Result,
    args: readonly [...Args],
    options?: TaskOptions,
  ): Promise<Awaited<Result>>;
  // The form above types the parameters from the arguments, which widens "sto-3g" to string. This one goes the other way.
  submit<Args extends unknown[], Result>(
    fn: (...args: Args) => Result,
    args: NoInfer<Readonly<PromisedEach<Args>>>,
    options?: TaskOptions,
  ): Promise<Awaited<Result>>;
  /** Calls `fn` with each item, reading `items` lazily. Leaving the loop cancels the rest. */
  map<Item, Result>(
    fn: (item: Awaited<Item>) => Result,
    items: Iterable<Item> | AsyncIterable<Item>,
    options?: MapOptions<Item>,
  ): AsyncGenerator<Awaited<Result>, void>;
  map<Item, Result>(
    fn: (item: Item) => Result,
    items: Iterable<NoInfer<Item>> | AsyncIterable<NoInfer<Item>>,
    options?: MapOptions<NoInfer<Item>>,
  ): AsyncGenerator<Awaited<Result>, void>;
  map<Item, Result>(
    fn: (item: Item) => Result,
    items: Iterable<NoInfer<Sharing<Item>>> | AsyncIterable<NoInfer<Sharing<Item>>>,
    options?: MapOptions<NoInfer<Sharing<Item>>>,
  ): AsyncGenerator<Awaited<Result>, void>;
  /** Copies the value now, and sends it to each node once, however many tasks there are given what this returns. */
  share<Value>(value: Value): Shared<Value>;
  /** A string runs in bash with `-euo pipefail`; a list is executed with no shell reading it. */
  exec(command: string | readonly string[], options?: ExecOptions): Promise<ExecResult>;
  /** Bundles a JavaScript, TypeScript or Python module with its imports, and ships it to the nodes. */
  load<Module = Record<string, (...args: unknown[]) => unknown>>(
    module: string | URL,
    options?: LoadOptions,
  ): Promise<Loaded<Module>>;
  /** Copies what is new or changed to the SSH hosts. Default: what `ssh.upload` names. With no such host, does nothing. */
  upload(paths?: string | readonly string[], options?: TransferOptions): Promise<TransferResult>;
  /** The way back. Default: what `ssh.download` names. */
  download(paths?: string | readonly string[], options?: TransferOptions): Promise<TransferResult>;
  status(): YardStatus;
  on<Event extends keyof YardEvents>(event: Event, listener: (detail: YardEvents[Event]) => void): Yard;
  off<Event extends keyof YardEvents>(event: Event, listener: (detail: YardEvents[Event]) => void): Yard;
  /** Waits for the tasks, then releases every block. Rejects if a task failed and nothing ever looked at it. */
  close(options?: CloseOptions): Promise<void>;
}
