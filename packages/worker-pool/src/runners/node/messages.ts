import type { Code, Payload } from "@blockyard/core/protocol";
import type { AttemptEnd } from "../../workers/runner.js";

/** The descriptors that a worker is started with: a socket to its manager, and its result log. */
export const CHANNEL_FD = 3;
export const LOG_FD = 4;

/** What calls in a row have in common, which is usually all but their arguments. */
export interface Calls {
  readonly code: number;
  readonly name: string;
  readonly number: number;
  /** Absolute. */
  readonly cwd?: string;
  readonly env?: Readonly<Record<string, string>>;
  readonly args: Payload[];
}

export type ToWorker =
  /** Answered with `loaded`. If the code cannot be loaded, its calls fail. */
  | { readonly type: "load"; readonly id: number; readonly code: Code }
  | {
      readonly type: "batch";
      /** Functions that the worker has not seen, by number. They are too quick to load to need an answer. */
      readonly sources: readonly (readonly [id: number, source: string])[];
      readonly calls: readonly Calls[];
      /** No call but the first starts later than this, on the clock of `nowMs`. */
      readonly untilMs: number;
      readonly memory: string;
      readonly limitMb?: number;
    };

/** Ends a batch. Its earlier outcomes are in the result log. */
export interface BatchEnd {
  readonly type: "end";
  readonly last?: AttemptEnd;
  /** Whether the last call has started a process. */
  readonly spawned?: boolean;
  /** Whether the worker is unfit for more. */
  readonly retire?: boolean;
}

export type FromWorker = BatchEnd | { readonly type: "loaded" } | { readonly type: "notice"; readonly message: string };
