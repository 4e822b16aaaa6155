import type { NodeSpec, Slot } from "./types.js";

export type Environment = Readonly<Record<string, string | undefined>>;

/** What a job was granted on one node, as far as its scheduler says there. */
export interface NodeShare {
  /** As the scheduler counts them: cores or threads. */
  readonly cpus?: number;
  readonly gpus?: number;
  /** `source` names where the number came from. */
  readonly memory?: { readonly mb: number; readonly source: string };
}

/** The part of a `Scheduler` that a manager carries to its node. It must load no library. */
export interface NodeScheduler {
  /** The `type` of its provider, which is also what a probe calls it. */
  readonly type: string;
  /** Nothing outside its jobs. `read` gives a file's text, if it can be read. */
  probe(env: Environment, read: (path: string) => string | undefined): NodeShare | undefined;
  /** Holds its own name for a node, which launchers must be given, and which need not be the host name. */
  readonly nodeNameVariable?: string;
  /** Where its launcher puts a process's rank. */
  readonly rankVariable?: string;
  /** Shell patterns for the other variables by which its launcher makes a process one of its ranks. */
  readonly stepVariables?: readonly string[];
  /** Variables that show a one-process task its slot as the whole job. Nothing outside its jobs. */
  slotAsJob?(node: NodeSpec, slot: Slot, env: Environment): Record<string, string> | undefined;
  /** A program whose processes get the scheduler's warnings directly, so that a manager must not pass them on. */
  readonly signalledLauncher?: string;
  /** Whether a job's wall time runs on while the job is suspended. */
  readonly countsSuspensions?: boolean;
}

/** Schedulers and the kernel write no limit as `max`, `-1`, `0` or nothing. */
export function positive(text: string | undefined): number | undefined {
  return /^\d+$/.test(text ?? "") && Number(text) > 0 ? Number(text) : undefined;
}
