import type { Endpoint, Inventory, Stamp, StampRequest } from "@blockyard/core/protocol";
import type { CommandOptions, CommandResult, ListenOptions } from "@blockyard/core/providers";
import type { FileSelection } from "../transfer/selection.js";
import type { FileStamp, Item, Resume, Scan } from "../transfer/tree.js";

/** The gateway prints this line, and from then on only frames. */
export const GATEWAY_MARKER = "\nblockyard:gateway\n";

/** What the gateway does, each on a channel of its own. Arguments and answers travel as JSON. */
export interface GatewayCalls {
  takeOver(runDir: string): Promise<void>;
  run(argv: readonly string[], options: CommandOptions): Promise<CommandResult>;
  start(argv: readonly string[], options: Omit<CommandOptions, "timeoutMs"> & { logPath: string }): Promise<number>;
  list(path: string): Promise<string[]>;
  remove(path: string): Promise<void>;
  /** `null` where there is no file. */
  size(path: string): Promise<number | null>;
  /** Each manager that dials arrives as a channel that the gateway opens. */
  listen(options: ListenOptions, preferredPort: number | null): Promise<readonly Endpoint[]>;
  /** `null` for a stamp that is still true. */
  changedStamps(root: string, requests: readonly StampRequest[]): Promise<(Stamp | null)[]>;
  missing(root: string, paths: readonly string[]): Promise<string[]>;
  depleted(root: string, folders: readonly Inventory[]): Promise<string[]>;
  ages(root: string, paths: readonly string[]): Promise<(number | null)[]>;
  match(root: string, patterns: readonly string[]): Promise<string[][]>;
  abandonOutputs(runDir: string): Promise<void>;
  scan(root: string, selection: FileSelection, runId: string | null): Promise<Scan>;
  resumes(root: string, paths: readonly string[]): Promise<(Resume | null)[]>;
  sweep(root: string): Promise<void>;
  stamps(root: string, paths: readonly string[]): Promise<(FileStamp | null)[]>;
  /** With mode 0700. */
  makePrivateFolder(path: string): Promise<void>;
  makeFolders(root: string, paths: readonly string[]): Promise<void>;
  backUp(root: string, path: string, folder: string): Promise<void>;
}

export type GatewayRequest =
  /** The arguments are the channel's body. */
  | { readonly type: "call"; readonly name: keyof GatewayCalls }
  | { readonly type: "write-file"; readonly path: string; readonly mode?: number }
  | { readonly type: "read-file"; readonly path: string; readonly lastBytes?: number }
  /** Answers with `ProgramEvent` lines as it goes. */
  | ({ readonly type: "attach" } & Program)
  /** Takes a parcel, and answers with how each file arrived. */
  | { readonly type: "put"; readonly root: string; readonly items: readonly Item[] }
  | { readonly type: "get"; readonly root: string; readonly items: readonly Item[] };

export interface Program {
  readonly argv: readonly string[];
  readonly cwd: string;
  readonly env: Readonly<Record<string, string>>;
  /** What is written to the channel is its stdin, which ends with the link. Otherwise any write interrupts it. */
  readonly hasInput?: boolean;
}

export type ProgramEvent =
  { readonly stream: "stdout" | "stderr"; readonly base64: string } | { readonly exitCode: number };
