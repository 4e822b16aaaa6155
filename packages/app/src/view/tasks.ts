import { formatDuration, formatMemory } from "@blockyard/core";
import type { ListedTask } from "../runs/task-list.js";
import { oneLine } from "./text.js";

const HEADING = ["TASK", "STATE", "NODE", "TIME", "CPU", "MEMORY", "WHY"];
/** Columns are as wide as this many rows need, so that a long list starts at once and is never held whole. */
const ROWS_MEASURED = 2000;

function cellsOf({ key, state, node, attempts = 0, ms, cpuSeconds, peakMemoryMb, reason }: ListedTask): string[] {
  // The other columns have already said which task failed, and where.
  const why = reason?.split("\n")[0]?.replace(/^Task \S+ failed on \S+: /, "");
  return [
    oneLine(key, 1000),
    attempts > 1 ? `${state} (attempt ${attempts})` : state,
    node === undefined ? "-" : oneLine(node),
    ms === undefined ? "-" : formatDuration(ms),
    cpuSeconds === undefined ? "-" : formatDuration(cpuSeconds * 1000),
    peakMemoryMb === undefined ? "-" : formatMemory(Math.ceil(peakMemoryMb)),
    why ? oneLine(why) : "",
  ];
}

export function* taskTable(tasks: Iterable<ListedTask>): Generator<string> {
  const widths = HEADING.map(() => 0);
  let rows = [HEADING];
  let isEmpty = true;
  function* flush(): Generator<string> {
    for (const row of rows) for (const [at, cell] of row.entries()) widths[at] = Math.max(widths[at] ?? 0, cell.length);
    for (const row of rows) {
      const padded = row.map((cell, at) => cell.padEnd(widths[at] ?? 0));
      yield `${padded.join("  ").trimEnd()}\n`;
    }
    rows = [];
  }
  for (const task of tasks) {
    isEmpty = false;
    if (rows.push(cellsOf(task)) === ROWS_MEASURED) yield* flush();
  }
  if (!isEmpty) yield* flush();
}

export function* taskLines(tasks: Iterable<ListedTask>): Generator<string> {
  for (const task of tasks) {
    const { key, name, state, parameters, attempts, ms, executor, block, node, reason } = task;
    const used = { cpu_seconds: task.cpuSeconds, peak_memory_mb: task.peakMemoryMb };
    const ran = { attempts, seconds: ms === undefined ? ms : Math.round(ms) / 1000, executor, block, node, ...used };
    yield `${JSON.stringify({ key, task: name, state, parameters, ...ran, exit_code: task.exitCode, reason })}\n`;
  }
}
