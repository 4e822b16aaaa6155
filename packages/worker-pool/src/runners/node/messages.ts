import type { Code, Payload } from "@blockyard/core/protocol";
import type { BatchEnd } from "../../workers/batch-runner.js";
import type { Source } from "../../workers/shared-store.js";

/** What calls in a row have in common, which is usually all but their arguments. */
export interface Calls {
  readonly code: number;
  readonly name: string;
  readonly number: number;
  /** Absolute. */
  readonly cwd?: string;
  readonly env?: Readonly<Record<string, string>>;
  readonly joinsLast?: boolean;
  readonly args: Payload[];
}

export interface Batch {
  readonly type: "batch";
  /** Functions that the worker has not seen, by number. They are too quick to load to need an answer. */
  readonly sources: readonly (readonly [id: number, source: string])[];
  readonly calls: readonly Calls[];
  /** The shared values of those calls, by id. */
  readonly values?: Record<string, Source>;
  /** No call but the first starts later than this, on the clock of `nowMs`. */
  readonly untilMs: number;
  readonly memory: string;
  readonly limitMb?: number;
}

/** A `load` is answered with `loaded`. If the code cannot be loaded, its calls fail. */
export type ToWorker = { readonly type: "load"; readonly id: number; readonly code: Code } | Batch;

export type FromWorker =
  | (BatchEnd & { readonly type: "end" })
  | { readonly type: "loaded" }
  | { readonly type: "notice"; readonly message: string };
