import { sleepSync } from "@blockyard/hosts/system";
import { isDiskFull } from "./files.js";

// NFS and parallel file systems fail single calls as a server fails over or a handle goes stale. Each has errors of its
// own for that, and Node has no name even for ESTALE, so any failed system call is taken for one that may pass.

const PAUSES_MS = [20, 200, 800];

export function mayPass(error: unknown): boolean {
  return error instanceof Error && "syscall" in error && !isDiskFull(error);
}

/** Tries for about a second. `action` must be safe to repeat. */
export function retrying<T>(action: () => T): T {
  for (const pauseMs of PAUSES_MS) {
    try {
      return action();
    } catch (error) {
      if (!mayPass(error)) throw error;
      sleepSync(pauseMs);
    }
  }
  return action();
}
