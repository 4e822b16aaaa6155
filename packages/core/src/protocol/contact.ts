import { posix } from "node:path";

export type Endpoint = { readonly host: string; readonly port: number } | { readonly path: string };

/** How to reach the coordinator. Managers read it again at each dial, since a new coordinator rewrites it. */
export interface Contact {
  readonly endpoints: readonly Endpoint[];
  /** The tasks' default working directory. */
  readonly workDir: string;
  readonly resumable: boolean;
  readonly leaseMs: number;
  /** A peer that has been silent for this long is taken for gone. */
  readonly heartbeatTimeoutMs: number;
  /** How long a manager that was never welcomed keeps dialling. */
  readonly firstContactMs: number;
}

const ON_SSH_HOST = /\/\.blockyard\/runs\/[0-9a-f]{10}-[^/]+$/;

/** The files that the coordinator and its managers share, under a host's run directory. */
export const runFiles = {
  contact: (runDir: string): string => posix.join(runDir, "contact.json"),
  /** The pre-shared key, in hex, with mode 0600. */
  key: (runDir: string): string => posix.join(runDir, "key"),
  block: (runDir: string, block: string): string => posix.join(runDir, "blocks", block),
  /** Holds one serialised `SavedResults` per manager. */
  saved: (runDir: string, block: string): string => posix.join(runDir, "blocks", block, "saved"),
  /** Holds the streams that were too long to return. */
  overflow: (runDir: string): string => posix.join(runDir, "overflow"),
  /** Holds a folder for each task that checkpoints. On an SSH host it is the same whether or not the run is detached. */
  checkpoints: (runDir: string, runId?: string): string =>
    runId && ON_SSH_HOST.test(runDir)
      ? posix.join(runDir, `../${runId}.checkpoints`)
      : posix.join(runDir, "checkpoints"),
  /** Holds a marker for each attempt that is writing declared outputs. */
  writing: (runDir: string): string => posix.join(runDir, "writing"),
};

export function managerCommand(nodePath: string, managerPath: string, runDir: string, block: string): string[] {
  return [nodePath, managerPath, "--run-dir", runDir, "--block", block];
}

/** A global by which the library knows that it has been imported in a worker. */
export const IN_WORKER: unique symbol = Symbol.for("blockyard.worker");

/** Job scripts export the end of the wall time in this variable, in seconds since the epoch. */
export const DEADLINE_VARIABLE = "BLOCKYARD_DEADLINE";

/** How long before the end of its wall time a manager signals its tasks. */
export function walltimeGraceMs(walltimeMs: number): number {
  return Math.min(30_000, walltimeMs / 20);
}
