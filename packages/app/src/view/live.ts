import { shortJobId } from "@blockyard/core";
import type { BlockStatus, Notice, ScalingDecision } from "@blockyard/core/engine";
import { isPrompting } from "@blockyard/hosts/ssh";
import { nowMs } from "@blockyard/hosts/system";
import type { Journal, Snapshot } from "@blockyard/journal";
import type { Coordinator } from "@blockyard/runtime";
import { createLogUpdate } from "log-update";
import { lineGapMs } from "./line-gap.js";
import {
  describeBlocks,
  describeCounts,
  describeLongest,
  describeProgress,
  NOTABLE_MS,
  renderProgress,
} from "./progress.js";
import { isTerminal, localTime, oneLine, printable } from "./text.js";
import { takeTransferLines } from "./transfers.js";

const REDRAW_MS = 250;

export interface ProgressView {
  /** Prints a line that stays. */
  say(message: string): void;
  stop(): void;
}

interface Display {
  say(message: string): void;
  show(snapshot: Snapshot): void;
  /** What the live view already shows, and a log would otherwise lack. */
  detail(message: string): void;
  clear(): void;
}

function terminalDisplay(stream: NodeJS.WriteStream): Display {
  // A hidden cursor would stay hidden after Ctrl-Z or SIGKILL.
  const update = createLogUpdate(stream, { showCursor: true });
  const transfers = takeTransferLines();
  return {
    say(message: string): void {
      update.clear();
      stream.write(`${message}\n`);
    },
    show(snapshot: Snapshot): void {
      const width = stream.columns || 80;
      if (!isPrompting()) update([renderProgress(snapshot, width), ...transfers.lines(width)].join("\n"));
    },
    detail(): void {},
    clear(): void {
      update.clear();
      transfers.release();
    },
  };
}

function plainDisplay(stream: NodeJS.WriteStream): Display {
  const startedAtMs = nowMs();
  let shownAtMs = startedAtMs;
  const say = (message: string): void => {
    stream.write(`[${localTime(Date.now())}] ${message}\n`);
  };
  return {
    say,
    detail: say,
    show(snapshot: Snapshot): void {
      const { atMs, tasks, blocks, waits, executors } = snapshot;
      if (atMs - shownAtMs < lineGapMs(atMs - startedAtMs)) return;
      shownAtMs = atMs;
      const problem = Object.values(executors).find((executor) => executor.problem)?.problem;
      const reason = tasks.running === 0 && waits[0] ? waits[0].reason : problem && `problem: ${problem}`;
      const [longest] = describeLongest(snapshot, NOTABLE_MS);
      const why = `${reason ? `; ${reason}` : ""}${longest ? `; longest: ${longest}` : ""}`;
      say(oneLine(`${describeProgress(snapshot)}: ${describeCounts(tasks)}; ${describeBlocks(blocks)}${why}`, 400));
    },
    clear(): void {},
  };
}

/** Shows a run on stderr: redrawn in place on a terminal, and as plain lines anywhere else. */
export function showProgress(
  journal: Journal,
  coordinator: Pick<Coordinator, "on" | "off" | "briefStatus">,
  stream: NodeJS.WriteStream = process.stderr,
): ProgressView {
  const display = isTerminal(stream) ? terminalDisplay(stream) : plainDisplay(stream);
  const say = (message: string): void => display.say(printable(message));
  const told = new Map<string, string>();
  const kindsTold = new WeakSet<object>();

  const onNotice = ({ executor, message }: Notice): void => say(executor ? `${executor}: ${message}` : message);
  const onScaling = ({ executor, message }: ScalingDecision): void =>
    display.detail(printable(`${executor}: ${message}`));
  const onBlock = ({ id, state, jobId, end, reason }: BlockStatus): void => {
    if (state !== "queued" && state !== "running" && state !== "suspended" && state !== "ended") return;
    const job = jobId ? ` (job ${shortJobId(jobId)})` : "";
    const line = oneLine(`block ${id}${job} ${end ?? state}${reason ? `: ${reason}` : ""}`, 400);
    if (told.get(id) === line) return;
    told.set(id, line);
    if (end === undefined || end === "released" || end === "walltime") display.detail(line);
    else display.say(line);
  };
  const draw = (): void => {
    const snapshot = journal.snapshot(coordinator.briefStatus());
    // The first of each kind is told at once, so that a doomed run can be stopped early.
    for (const kind of snapshot.failures.filter((one) => !kindsTold.has(one))) {
      const { key, message, cause = "" } = kind;
      kindsTold.add(kind);
      const said = message.includes(cause) ? "" : ` | ${cause}`;
      say(oneLine(`✗ ${key}: ${message.split("\n")[0]}${said}`, 300));
    }
    display.show(snapshot);
  };

  coordinator.on("notice", onNotice);
  coordinator.on("scaling", onScaling);
  coordinator.on("block", onBlock);
  const timer = setInterval(draw, REDRAW_MS).unref();
  draw();
  return {
    say,
    stop(): void {
      clearInterval(timer);
      coordinator.off("notice", onNotice);
      coordinator.off("scaling", onScaling);
      coordinator.off("block", onBlock);
      display.clear();
    },
  };
}
