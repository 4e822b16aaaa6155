import { formatCount, formatDuration, plural } from "@blockyard/core";
import type { BlockStatus } from "@blockyard/core/engine";
import type { RunCounts, Snapshot } from "@blockyard/journal";
import { oneLine, roughly, wrap } from "./text.js";

const EXECUTORS_SHOWN = 5;
/** Quicker tasks would only flicker in the live view. */
export const NOTABLE_MS = 1000;
const BLOCK_STATES = ["running", "suspended", "starting", "queued", "submitting", "releasing"] as const;

type Pace = Pick<Snapshot, "tasks" | "tasksPerSecond">;

/** A cancelled task is still to be done, so it is no progress. */
function endedTasks({ succeeded, failed, skipped }: RunCounts): number {
  return succeeded + failed + skipped;
}

export function timeLeftMs({ tasks, tasksPerSecond }: Pace): number | undefined {
  // Those that are running are on average half done. Once none is waiting, the rate says nothing about the last few.
  const left = tasks.waiting + tasks.running / 2;
  return tasksPerSecond && tasks.waiting > 0 && !tasks.placeholders ? (1000 * left) / tasksPerSecond : undefined;
}

export function wholeSeconds(ms: number): string {
  return ms < 500 ? "0s" : formatDuration(Math.round(ms / 1000) * 1000);
}

function describeRate(perSecond: number): string {
  if (perSecond >= 1) return `${roughly(perSecond)}/s`;
  return perSecond >= 1 / 60 ? `${roughly(perSecond * 60)}/min` : `${roughly(perSecond * 3600)}/h`;
}

/** `420/1,000 tasks (42%), 12/s, about 47s left`. */
export function describeProgress(snapshot: Pace): string {
  const { tasks, tasksPerSecond } = snapshot;
  const done = endedTasks(tasks);
  const leftMs = timeLeftMs(snapshot);
  return [
    `${formatCount(done)}/${plural(tasks.total, "task")}${tasks.placeholders ? " or more" : ""} (${Math.floor((100 * done) / (tasks.total || 1))}%)`,
    tasksPerSecond && describeRate(tasksPerSecond),
    leftMs && `about ${wholeSeconds(Math.max(1000, leftMs))} left`,
  ]
    .filter(Boolean)
    .join(", ");
}

/** `99 succeeded (40 reused), 1 failed`, leaving out what there is none of. */
export function describeCounts(tasks: RunCounts, waitingAs = "waiting"): string {
  const reused = tasks.reused > 0 ? ` (${formatCount(tasks.reused)} reused)` : "";
  const others = (["failed", "skipped", "cancelled", "running", "waiting"] as const)
    .filter((state) => tasks[state] > 0)
    .map((state) => `${formatCount(tasks[state])} ${state === "waiting" ? waitingAs : state}`);
  return [`${formatCount(tasks.succeeded)} succeeded${reused}`, ...others].join(", ");
}

/** `fit[n=7] for 52s on n1`, the longest first. */
export function describeLongest({ longest = [], atMs }: Snapshot, leastMs = Number.NEGATIVE_INFINITY): string[] {
  return longest
    .filter(({ startedAtMs }) => atMs - startedAtMs >= leastMs)
    .map(
      ({ name, key = name, node, startedAtMs }) => `${oneLine(key)} for ${wholeSeconds(atMs - startedAtMs)} on ${node}`,
    );
}

/** `2 blocks running, 1 queued (Priority)`. */
export function describeBlocks(blocks: readonly BlockStatus[]): string {
  const present = BLOCK_STATES.map((state) => blocks.filter((block) => block.state === state)).filter(
    (some) => some.length > 0,
  );
  // A count of blocks says how much is held only while they are alike.
  const vary = new Set(present.flat().map(({ nodes }) => nodes)).size > 1;
  const parts = present.map((some, at) => {
    const size = vary
      ? ` with ${plural(
          some.reduce((sum, { nodes }) => sum + nodes, 0),
          "node",
        )}`
      : "";
    const { state } = some[0] as BlockStatus;
    const reasons = [...new Set(some.flatMap(({ reason }) => (state === "queued" && reason) || []))].slice(0, 2);
    const why = reasons.length > 0 ? ` (${reasons.join(", ")})` : "";
    return `${at === 0 ? plural(some.length, "block") : formatCount(some.length)} ${state}${size}${why}`;
  });
  return parts.join(", ") || "no blocks";
}

function bar(tasks: RunCounts, width: number): string {
  const done = Math.floor((width * endedTasks(tasks)) / (tasks.total || 1));
  const running = Math.min(width - done, Math.ceil((width * tasks.running) / (tasks.total || 1)));
  return "█".repeat(done) + "▒".repeat(running) + "░".repeat(width - done - running);
}

/** The live view. No line is wider than the terminal, so that it can be redrawn in place. */
export function renderProgress(snapshot: Snapshot, columns: number): string {
  const { tasks, executors, blocks, waits, nodeHours, atMs, coordinator } = snapshot;
  const lines = [
    `${bar(tasks, Math.max(8, Math.min(30, columns - 60)))}  ${describeProgress(snapshot)}`,
    describeCounts(tasks),
    `${wholeSeconds(atMs - coordinator.startedAtMs)} elapsed, ${nodeHours.toFixed(2)} node-hours`,
  ];
  const longest = describeLongest(snapshot, NOTABLE_MS);
  if (longest.length > 0) lines.push(`longest: ${longest.join(", ")}`);
  for (const [name, { problem, lastDecision }] of Object.entries(executors).slice(0, EXECUTORS_SHOWN)) {
    lines.push(`${name}: ${describeBlocks(blocks.filter((block) => block.executor === name))}`);
    if (lastDecision) lines.push(`  ${wholeSeconds(atMs - lastDecision.atMs)} ago: ${lastDecision.message}`);
    if (problem) lines.push(`  problem: ${problem}`);
  }
  const [wait] = waits;
  if (wait && tasks.running === 0) lines.push(`${plural(wait.tasks, "task")} waiting: ${wait.reason}`);
  return lines.flatMap((line) => wrap(line, columns - 1, 3)).join("\n");
}
