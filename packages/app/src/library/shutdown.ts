import { constants } from "node:os";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
/** Wrappers such as npm and `timeout` pass on a signal that the process has already had from its group. */
const ECHO_MS = 1000;

type StopSignal = (typeof SIGNALS)[number];

/** Why the process is about to end. */
export type ExitCause = StopSignal | "exception" | "idle";

type Release = (cause: ExitCause) => Promise<void>;

const holders = new Set<Release>();
/** Set once the process is on its way out. */
let endingSinceMs: number | undefined;

/**
 * Calls `release` before the process ends by a signal, an uncaught exception or having nothing left to do. The
 * process then ends as it would have: if the program listens for that signal or exception itself, that is the
 * program's decision. A second Ctrl-C ends it at once. Gives a function that withdraws `release`.
 */
export function releaseOnExit(release: Release): () => void {
  if (holders.size === 0) listen("prependListener");
  holders.add(release);
  return () => {
    if (holders.delete(release) && holders.size === 0 && !isEnding()) listen("removeListener");
  };
}

/** Whether the process will end as soon as its blocks are released. */
export function isEnding(): boolean {
  return endingSinceMs !== undefined;
}

/** The shell's convention: 130 for SIGINT. */
function exitCodeOf(signal: StopSignal): number {
  return 128 + constants.signals[signal];
}

function listen(method: "prependListener" | "removeListener"): void {
  const emitter: NodeJS.EventEmitter = process;
  for (const signal of SIGNALS) emitter[method](signal, onSignal);
  emitter[method]("uncaughtException", onException);
  emitter[method]("beforeExit", onIdle);
}

async function releaseAll(cause: ExitCause): Promise<void> {
  await Promise.allSettled([...holders].map((release) => release(cause)));
}

function releaseThenEnd(cause: ExitCause, end: () => void): void {
  endingSinceMs = performance.now();
  void releaseAll(cause).then(() => {
    listen("removeListener");
    end();
  });
}

function onSignal(signal: StopSignal): void {
  if (endingSinceMs !== undefined) {
    if (signal === "SIGINT" && performance.now() - endingSinceMs > ECHO_MS) process.exit(exitCodeOf(signal));
    return;
  }
  if (process.listenerCount(signal) > 1 + cleanUpListeners()) void releaseAll(signal);
  else releaseThenEnd(signal, () => process.exit(exitCodeOf(signal)));
}

/** Many libraries clean up through signal-exit, whose listener leaves the decision to any other, as ours does. */
function cleanUpListeners(): number {
  const emitters: ({ count?: number } | undefined)[] = [
    Reflect.get(globalThis, Symbol.for("signal-exit emitter")),
    Reflect.get(process, "__signal_exit_emitter__"),
  ];
  return emitters.reduce((sum, emitter) => sum + (emitter?.count ?? 0), 0);
}

function onException(uncaughtInYourProgram: unknown): void {
  // Once on the way out, further exceptions are the program meeting its cancelled tasks.
  if (isEnding() || process.listenerCount("uncaughtException") > 1) return;
  releaseThenEnd("exception", () =>
    process.nextTick(() => {
      // Node quotes this line above the error's own stack.
      throw uncaughtInYourProgram;
    }),
  );
}

function onIdle(): void {
  void releaseAll("idle");
}
