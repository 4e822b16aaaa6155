/** What went wrong, for a program to branch on. */
export type ErrorCode =
  // Bad input: nothing was started for it.
  | "INVALID_CONFIG"
  | "INVALID_TASK"
  | "NEVER_FITS"
  | "STALE_SLOTS"
  | "CLOSED"
  // One task.
  | "TASK_FAILED"
  | "COMMAND_FAILED"
  | "TASK_TIMEOUT"
  | "CANCELLED"
  | "WORKER_CRASHED"
  | "OUT_OF_MEMORY"
  | "NODE_LOST"
  | "CAPTURED_VARIABLE"
  | "LOAD_FAILED"
  | "PAYLOAD_TOO_LARGE"
  | "PAYLOAD_UNREADABLE"
  // An executor or its host.
  | "SUBMIT_REJECTED"
  | "BLOCK_FAILED"
  | "SCHEDULER_UNAVAILABLE"
  | "COMMAND_NOT_FOUND"
  | "HOST_UNREACHABLE"
  | "HOST_KEY_REFUSED"
  | "LOGIN_FAILED"
  | "STAGING_FAILED"
  // The run.
  | "LIMIT_REACHED"
  | "RUN_LOCKED"
  | "JOURNAL_FAILED"
  | "UNOBSERVED_FAILURE"
  | "INTERNAL";

/** Facts about a failure. Each is present where it applies. */
export interface ErrorDetails {
  readonly executor?: string;
  readonly block?: string;
  readonly jobId?: string;
  readonly node?: string;
  readonly attempts?: number;
  readonly exitCode?: number;
  readonly signal?: string;
  readonly stdout?: string;
  readonly stderr?: string;
  /** Where the whole stream is, when it was too long to return. */
  readonly stdoutFile?: string;
  readonly stderrFile?: string;
  readonly logPath?: string;
}

export interface BlockyardError extends ErrorDetails {}

// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: the merged fields are optional, and the constructor copies them
export class BlockyardError extends Error {
  override readonly name: string = "BlockyardError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, { cause, ...details }: ErrorDetails & { cause?: unknown } = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
    Object.assign(this, details);
  }
}

export function invalidConfig(message: string, cause?: unknown): BlockyardError {
  return new BlockyardError("INVALID_CONFIG", message, { cause });
}

export function invalidTask(message: string, cause?: unknown): BlockyardError {
  return new BlockyardError("INVALID_TASK", message, { cause });
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function hasCode<C extends ErrorCode>(error: unknown, code: C): error is BlockyardError & { code: C } {
  return error instanceof BlockyardError && error.code === code;
}
