import { BlockyardError, type ErrorCode } from "@blockyard/core";

export const EXIT = { succeeded: 0, failed: 1, badInput: 2, limit: 3, interrupted: 130 } as const;

const BAD_INPUT: ReadonlySet<ErrorCode> = new Set(["INVALID_CONFIG", "INVALID_TASK", "NEVER_FITS"]);

export function exitCodeOf(error: unknown): number {
  if (!(error instanceof BlockyardError)) return EXIT.failed;
  if (error.code === "LIMIT_REACHED") return EXIT.limit;
  return BAD_INPUT.has(error.code) ? EXIT.badInput : EXIT.failed;
}

/** Only a fault of our own gets a stack trace. */
export function describeError(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return error instanceof BlockyardError || "syscall" in error ? error.message : (error.stack ?? error.message);
}
