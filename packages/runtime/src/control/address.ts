import { join } from "node:path";

/** How to reach a run's coordinator. It holds the key, so only the owner can read it. */
export interface ControlAddress {
  readonly version: number;
  /** In hex, and new for each coordinator. */
  readonly key: string;
  /** A Unix socket on the coordinator's machine, if one could be made. */
  readonly socket?: string;
}

export const ADDRESS_FILE = "address.json";

/** Each term of the run's lock has its own, so that nobody takes a dead coordinator's for the live one's. */
export function controlFolder(runDir: string, term: number): string {
  return join(runDir, "control", String(term));
}
