// Every task of a run in one list: those that have ended, from the journal, and the rest, from the coordinator.
import type { TaskEntry } from "@blockyard/journal";
import type { LiveTask } from "@blockyard/runtime";
import { selectTasks, type TaskFilter } from "./select.js";

export interface ListedTask extends Pick<TaskEntry, "key" | "name" | "parameters" | "position"> {
  readonly state: TaskEntry["state"] | LiveTask["state"];
  readonly attempts?: number;
  readonly ms?: number;
  readonly executor?: string;
  readonly block?: string;
  readonly node?: string;
  readonly cpuSeconds?: number;
  readonly peakMemoryMb?: number;
  readonly exitCode?: number;
  /** Why it waits, or did not succeed. */
  readonly reason?: string;
}

export function listedLive(task: LiveTask): ListedTask {
  const { cpuSeconds, peakMemoryMb } = task.usage ?? {};
  return { ...task, attempts: task.attempt, cpuSeconds, peakMemoryMb };
}

function listedEnded(entry: TaskEntry): ListedTask {
  const { key, name, parameters, position, state, attempts, executor, block, node, cpuSeconds, peakMemoryMb } = entry;
  const where = { attempts, ms: attempts > 0 ? entry.ms : undefined, executor, block, node };
  const end = { exitCode: entry.output?.exitCode, reason: entry.error?.message };
  return { key, name, parameters, position, state, ...where, cpuSeconds, peakMemoryMb, ...end };
}

/**
 * In the run file's order. `live` must have been asked for first, so that a task that ends meanwhile is not missed.
 * What it says of a task replaces an earlier outcome.
 */
export function* allTasks(
  runDir: string,
  filter: TaskFilter,
  live: ReadonlyMap<string, LiveTask> | undefined,
): Generator<ListedTask> {
  const { history, rows } = selectTasks(runDir, filter, live);
  const names = history.starts.at(-1)?.names ?? [];
  const ranks = new Map(names.map((name, rank) => [name, rank]));
  type Placed = Pick<ListedTask, "name" | "position">;
  const compare = (one: Placed, other: Placed): number =>
    (ranks.get(one.name) ?? names.length) - (ranks.get(other.name) ?? names.length) ||
    (one.position ?? Number.MAX_SAFE_INTEGER) - (other.position ?? Number.MAX_SAFE_INTEGER);
  const unended = [...(live?.values() ?? [])].sort(compare);
  let next = 0;
  try {
    for (const row of rows) {
      const entry = history.entry(row, false);
      for (; unended[next] && compare(unended[next] as LiveTask, entry) < 0; next++) {
        yield listedLive(unended[next] as LiveTask);
      }
      if (!live?.has(entry.key)) yield listedEnded(entry);
    }
    for (const task of unended.slice(next)) yield listedLive(task);
  } finally {
    history.close();
  }
}
