import type { Duplex } from "node:stream";
import type { Endpoint } from "../protocol/contact.js";
import type { Inventory, Stamp, StampRequest } from "../protocol/stamps.js";

export interface CommandOptions {
  /** The command is killed after this long. Default one minute. */
  readonly timeoutMs?: number;
  readonly cwd?: string;
  readonly env?: Readonly<Record<string, string>>;
  /** A regular expression: inherited variables whose whole name matches are left out. */
  readonly dropEnv?: string;
}

export interface CommandResult {
  /** Absent if a signal or the timeout ended the command. */
  readonly exitCode?: number;
  readonly timedOut: boolean;
  readonly stdout: string;
  readonly stderr: string;
}

/** A run's places on a host, as absolute paths there. */
export interface HostPaths {
  readonly runDir: string;
  readonly workDir: string;
  readonly nodePath: string;
  /** Other paths of the same Node, through links. */
  readonly nodeAliases?: readonly string[];
  /** The `LD_LIBRARY_PATH` that it runs with there. */
  readonly nodeLibraryPath?: string;
}

export interface ListenOptions {
  /** Whether managers will dial from other machines. If not, nothing that they could reach is opened. */
  readonly network: boolean;
  readonly address?: string;
  readonly interface?: string;
  readonly ports?: { readonly from: number; readonly to: number };
}

export interface HostEvents {
  /** A manager has dialled. TLS starts on top of this stream. */
  connection(stream: Duplex): void;
  /** The way to the host is down; what runs there is unknown, not dead. */
  down(reason: string): void;
  /** It is back, perhaps with other endpoints. */
  up(endpoints: readonly Endpoint[]): void;
  /** It will not come back by itself. */
  failed(error: Error): void;
}

/**
 * Where scheduler commands run and files are staged. Paths are the host's.
 * Any call may reject with `HOST_UNREACHABLE`, and whether it took effect is then unknown.
 */
export interface Host {
  /** Resolves whatever the exit code; rejects with `COMMAND_NOT_FOUND` if there is no such program. */
  run(argv: readonly string[], options?: CommandOptions): Promise<CommandResult>;
  /** Starts a process that outlives the coordinator, in a session of its own, and gives its id. */
  start(argv: readonly string[], options: Omit<CommandOptions, "timeoutMs"> & { logPath: string }): Promise<number>;
  /** Replaces the file in one step, making missing folders. */
  writeFile(path: string, data: string | Uint8Array, options?: { mode?: number }): Promise<void>;
  /** Gives `undefined` if there is no such file. */
  readFile(path: string, options?: { lastBytes?: number }): Promise<Uint8Array | undefined>;
  /** The names in a folder; none if it is missing. */
  list(path: string): Promise<string[]>;
  remove(path: string): Promise<void>;
}

/** The files that tasks read and write, by paths that are absolute or start at the working directory. */
export interface HostFiles {
  /** A stamp for each request, in order. One that is still true comes back as the same object. */
  stamp(requests: readonly StampRequest[]): Promise<Stamp[]>;
  /** Those of the paths at which there is nothing, in order. None is read as a pattern. */
  missing(paths: readonly string[]): Promise<string[]>;
  /** The paths of those of the folders that no longer hold every file that they did. */
  depleted(folders: readonly Inventory[]): Promise<string[]>;
  /** How many milliseconds ago each was last written or moved, by the host's own clock. `null` if it is not there. */
  ages(paths: readonly string[]): Promise<(number | null)[]>;
  /** For each glob, the files that it matches, sorted. */
  match(patterns: readonly string[]): Promise<string[][]>;
}

/** A run's places on the coordinator's machine. */
export interface LocalRun {
  readonly runId: string;
  readonly runDir: string;
  readonly workDir: string;
}

/** A host as the coordinator holds it. It keeps the process alive only while a call is under way. */
export interface RunHost extends Host {
  /** For messages: `this machine`, or the SSH host. */
  readonly name: string;
  /** Has the next upload or `open` reject with `RUN_LOCKED` if a copy of this run has used the host's folder. */
  guardAgainstCopies?(local: LocalRun): void;
  /** Logs in where that is needed, and makes the run's folders. */
  open(local: LocalRun): Promise<HostPaths>;
  /** Needs no `open`: its first call logs in and uploads. `localDir` is the working directory on this machine. */
  files(localDir: string): HostFiles;
  /** Puts a file under the run directory, once per content, and gives its path. */
  stage(name: string, content: string | Uint8Array): Promise<string>;
  listen(options: ListenOptions, events: HostEvents): Promise<readonly Endpoint[]>;
  /** Moves aside the outputs that killed attempts left half-written. None may still be running. */
  abandonOutputs(runDir: string): Promise<void>;
  /** Called when the blocks are gone. Brings back what the user asked for, then lets go of everything. */
  close(): Promise<void>;
}
