import { constants } from "node:os";
import { BlockyardError, formatCount, formatDuration } from "@blockyard/core";
import { EXIT, exitCodeOf } from "../runs/exit-codes.js";
import { describeBlocks, describeCounts, describeProgress } from "../view/progress.js";
import { isTerminal, oneLine, say } from "../view/text.js";
import type { Line, LineEnd, LineEvent, LineProgress, Piece } from "./line.js";

/** What is over sooner needs no progress. */
const QUIET_MS = 700;
/** A log is told of a wait that has lasted this long, and then ever less often. */
const FIRST_WAIT_MS = 5000;
const CLEAR_LINE = "\r\x1b[K";
const BROKEN_PIPE = 128 + constants.signals.SIGPIPE;

/** Shows a line's output as it is, and around it, on stderr, how the line is getting on. */
export class Display {
  /** Called if stdout can take no more. */
  onUnread: (() => void) | undefined;
  /** Whether a question is being asked on the terminal. */
  isPrompting = (): boolean => false;

  /** Resolves once the last message has been written. */
  readonly concluded: Promise<void>;

  readonly #line: Line;
  readonly #startedAtMs = performance.now();
  #onConcluded = (): void => {};
  #onWritten: ((error?: Error | null) => void) | undefined;
  #isAbandoned = false;
  #isDrawn = false;
  #wasDrawn = false;
  /** Progress would overwrite a line that a task has not ended. */
  #isMidLine = false;
  #writeError: NodeJS.ErrnoException | undefined;
  #wait: { sinceMs: number; tellAfterMs: number } | undefined;

  constructor(line: Line) {
    this.#line = line;
    this.concluded = new Promise((resolve) => {
      this.#onConcluded = resolve;
    });
  }

  readonly send = async (event: LineEvent): Promise<void> => {
    if (event.type === "output") await this.#write(event.pieces);
    else if (event.type === "notice") this.say(event.message);
    else if (isTerminal(process.stderr)) this.#draw(event.progress);
    else this.#logWait(event.progress);
  };

  readonly say = (message: string): void => {
    this.#clear();
    say(this.#isMidLine ? `\n${message}` : message);
    this.#isMidLine = false;
  };

  /** Says how the line ended, unless that is plain from its output, and gives the exit code. */
  conclude(end: LineEnd, steps: readonly string[] = []): Promise<number> {
    return this.#conclude(end, steps).finally(this.#onConcluded);
  }

  /** Writes no more output, and stops waiting for a reader such as a pager. */
  abandon(): void {
    this.#isAbandoned = true;
    this.#onWritten?.();
  }

  async #conclude(end: LineEnd, steps: readonly string[]): Promise<number> {
    this.#clear();
    if (this.#writeError?.code === "EPIPE") return BROKEN_PIPE;
    if (this.#writeError) throw this.#writeError;
    const { tasks, failures, exit, fault } = end;
    const isInterrupted = fault?.code === "CANCELLED";
    if (this.#line.name === "map") {
      if (tasks.total === 0 && !fault) this.say("There were no values, so nothing was run.");
      else if (this.#wasDrawn || fault || tasks.succeeded < tasks.total) await this.#summarise(end, steps);
    } else if (failures[0] && (exit?.exitCode === undefined || exit.signal)) this.say(`error: ${failures[0].message}`);
    else if (tasks.cancelled > 0 && !fault) this.say("error: The command was cancelled");
    if (tasks.reused > 0) {
      const what = this.#line.name === "exec" ? "It was" : `${formatCount(tasks.reused)} of the tasks were`;
      this.say(`${what} done already, and the stored output was printed. To run again, add --fresh.`);
    }
    if (fault && (!isInterrupted || this.#line.name === "exec"))
      this.say(isInterrupted ? fault.message : `error: ${fault.message}`);
    if (fault) return isInterrupted ? EXIT.interrupted : exitCodeOf(new BlockyardError(fault.code, fault.message));
    if (tasks.succeeded === tasks.total) return EXIT.succeeded;
    const signal = constants.signals[exit?.signal as NodeJS.Signals];
    return (this.#line.name === "exec" && (exit?.exitCode ?? 128 + signal)) || EXIT.failed;
  }

  async #summarise({ tasks, failures, fault, ms }: LineEnd, steps: readonly string[]): Promise<void> {
    if (tasks.total === 0) return;
    const { renderFailures } = await import("../view/summary.js");
    const stopped = fault?.code === "CANCELLED" ? "Interrupted after" : "Stopped after";
    const finished = tasks.failed > 0 ? "Finished with failures in" : "Finished in";
    const ending = `${fault || tasks.cancelled > 0 ? stopped : finished} ${formatDuration(ms)}: ${describeCounts(tasks, "not run")}.`;
    this.say([...renderFailures(failures), ...(failures.length > 0 ? [""] : []), ending, ...steps].join("\n"));
  }

  async #write(pieces: readonly Piece[]): Promise<void> {
    for (const [name, data] of joined(pieces)) {
      const stream = process[name];
      if (this.#writeError || this.#isAbandoned) return;
      // A pipe may well lead to the same terminal.
      this.#clear();
      if (stream.isTTY) this.#isMidLine = data.at(-1) !== (typeof data === "string" ? "\n" : 10);
      const error = await new Promise<Error | null | undefined>((resolve) => {
        this.#onWritten = resolve;
        stream.write(data, resolve);
      });
      if (!error || name === "stderr") continue;
      this.#writeError = error;
      this.onUnread?.();
    }
  }

  #draw(progress: LineProgress): void {
    const { tasks, reason, blocks, isAllRead } = progress;
    if (this.#isMidLine || this.isPrompting() || performance.now() - this.#startedAtMs < QUIET_MS) return;
    if (this.#line.name === "exec" ? !reason : tasks.total === 0) return this.#clear();
    const counts = describeCounts(isAllRead ? tasks : { ...tasks, waiting: 0 });
    const parts = [
      this.#line.name === "map" && (isAllRead ? `${describeProgress(progress)}: ${counts}` : counts),
      reason ? `waiting: ${reason}` : describeBlocks(blocks),
    ];
    const text = oneLine(parts.filter(Boolean).join("; "), (process.stderr.columns || 80) - 1);
    process.stderr.write(CLEAR_LINE + text);
    this.#isDrawn = this.#wasDrawn = true;
  }

  #logWait({ reason }: LineProgress): void {
    this.#wait = reason ? (this.#wait ?? { sinceMs: performance.now(), tellAfterMs: FIRST_WAIT_MS }) : undefined;
    if (!this.#wait || performance.now() - this.#wait.sinceMs < this.#wait.tellAfterMs) return;
    this.#wait.tellAfterMs *= 4;
    this.say(`Waiting: ${reason}`);
  }

  #clear(): void {
    if (this.#isDrawn) process.stderr.write(CLEAR_LINE);
    this.#isDrawn = false;
  }
}

/** One write for neighbouring texts of one stream. */
function joined(pieces: readonly Piece[]): Piece[] {
  const all: Piece[] = [];
  for (const [stream, data] of pieces) {
    const [lastStream, last] = all.at(-1) ?? [];
    if (lastStream === stream && typeof last === "string" && typeof data === "string")
      all[all.length - 1] = [stream, last + data];
    else all.push([stream, data]);
  }
  return all;
}
