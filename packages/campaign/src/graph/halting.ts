import type { ErrorCode } from "@blockyard/core";
import type { Settled } from "@blockyard/core/engine";
import type { Run } from "@blockyard/runtime";

const EXECUTOR_FAULTS: ReadonlySet<ErrorCode | undefined> = new Set<ErrorCode>([
  "LIMIT_REACHED",
  "SUBMIT_REJECTED",
  "BLOCK_FAILED",
  "SCHEDULER_UNAVAILABLE",
  "COMMAND_NOT_FOUND",
  "HOST_UNREACHABLE",
  "HOST_KEY_REFUSED",
  "LOGIN_FAILED",
  "STAGING_FAILED",
  "JOURNAL_FAILED",
  "INTERNAL",
]);

/** Whether a task's end says nothing of the task itself, and the rest of its class would meet the same. */
export function haltsClass({ state, error }: Settled, run: Pick<Run, "isClosing">): boolean {
  // A coordinator that cannot go on cancels its tasks with its own error.
  const runIsEnding = state === "cancelled" && (run.isClosing || error?.code !== "CANCELLED");
  return runIsEnding || EXECUTOR_FAULTS.has(error?.code);
}
