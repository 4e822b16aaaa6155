// What `exec` and `map` ask of a run, and what they are told. The run may be in another process.
import type { ErrorCode } from "@blockyard/core";
import type { RunStatus } from "@blockyard/core/engine";
import type { StreamName } from "@blockyard/core/protocol";
import type { FailureGroup, RunCounts } from "@blockyard/journal";
import { type ControlRequest, controlRequest } from "@blockyard/runtime";

/** One `exec` or `map`, apart from its values. */
export interface Line {
  /** Also the name of its tasks. */
  readonly name: "exec" | "map";
  /** As typed. With none, the values are whole commands. */
  readonly words: readonly string[];
  /** How many values each task has. */
  readonly lists: number;
  /** Stands for the value in place of `{}`. */
  readonly replace?: string;
  /** The other keys of its entry in a run file, spelt as there. */
  readonly settings: Readonly<Record<string, unknown>>;
  readonly upload: readonly string[];
  readonly download: readonly string[];
  readonly jobs?: number;
  readonly keepOrder?: boolean;
  readonly failFast?: boolean;
}

/** One value from each list. */
export type Values = readonly string[];

export type Piece = readonly [stream: StreamName, data: string | Uint8Array];

export interface LineProgress extends Pick<RunStatus, "blocks"> {
  /** Of the values that have been read so far. */
  readonly tasks: RunCounts;
  readonly isAllRead: boolean;
  readonly tasksPerSecond?: number;
  /** Why nothing runs. */
  readonly reason?: string;
}

export type LineEvent =
  | { readonly type: "output"; readonly pieces: readonly Piece[] }
  | { readonly type: "progress"; readonly progress: LineProgress }
  | { readonly type: "notice"; readonly message: string };

/** Resolves when there is room for more. */
export type Send = (event: LineEvent) => Promise<void>;

export interface Fault {
  readonly code: ErrorCode;
  readonly message: string;
}

export interface LineEnd {
  readonly tasks: RunCounts;
  readonly failures: readonly FailureGroup[];
  readonly ms: number;
  /** How the last command ended, if it was the command itself that failed. */
  readonly exit?: { readonly exitCode?: number; readonly signal?: string };
  /** Why some tasks did not run, or some output is missing. */
  readonly fault?: Fault;
}

/** The run's side of a line. */
export interface LineIntake {
  /** Resolves when there is room for more: with false, if no more is wanted. */
  add(values: readonly Values[]): Promise<boolean>;
  /** No more values come. With a fault, the rest of them could not be read. */
  end(fault?: Fault): void;
  cancel(): void;
}

/** Where a line was typed. */
export interface Terminal {
  readonly dir: string;
  /** The variables that say which environments are active there. */
  readonly environments: Readonly<Record<string, string | undefined>>;
}

export function activeEnvironments(): Terminal["environments"] {
  const { CONDA_PREFIX, VIRTUAL_ENV, LOADEDMODULES } = process.env;
  return { CONDA_PREFIX, VIRTUAL_ENV, LOADEDMODULES };
}

/** The caller chooses the id, so that it can send values without waiting for an answer. */
export const RUN_LINE: ControlRequest<{ id: string; line: Line; terminal: Terminal }, LineEnd, LineEvent> =
  controlRequest("line", Infinity);

export type LineInput =
  | { readonly type: "values"; readonly values: readonly Values[] }
  | { readonly type: "end"; readonly fault?: Fault }
  | { readonly type: "cancel" };

/** Answered as `LineIntake.add` is. */
export const FEED_LINE: ControlRequest<{ id: string; input: LineInput }, boolean> = controlRequest(
  "feed-line",
  Infinity,
);
