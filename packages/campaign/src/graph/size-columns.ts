// Table columns that feed `resources`. Raising a failed row's memory must not make new tasks of its successes.
import type { Rows } from "./rows.js";
import type { TaskSpec } from "./spec.js";
import { namesReadBy } from "./template.js";
import type { Group } from "./types.js";

function namesIn(value: unknown): string[] {
  return namesReadBy(JSON.stringify(value));
}

/** The table's columns that a task's own text does not mention, outside its request. */
function unreadColumns({ resources: _, table: __, ...others }: TaskSpec, rows: Rows): string[] {
  const words = new Set(JSON.stringify(others).replace(/\\./g, " ").match(/\w+/g));
  return rows.names.filter((name) => rows.sourceOf(name)?.origin !== undefined && !words.has(name));
}

/**
 * The columns that only set memory or walltime, which cannot alter a success. Cores and ranks can, as in a study of
 * scaling, and so can whatever a `key` names.
 */
export function sizeColumns(tasks: readonly TaskSpec[]): (spec: TaskSpec, rows: Rows) => string[] {
  const sizes = new Set<string>();
  const counts = new Set<string>();
  for (const { resources = {}, key = [] } of tasks) {
    const { memory, memoryPerProcess, memoryPerCpu, walltime, ...others } = resources;
    for (const name of namesIn([memory, memoryPerProcess, memoryPerCpu, walltime])) sizes.add(name);
    for (const name of [...namesIn(others), ...key]) counts.add(name);
  }
  return (spec, rows) => unreadColumns(spec, rows).filter((name) => sizes.has(name) && !counts.has(name));
}

/** For columns that only set cores or ranks. Said before the first run, since leaving one out of `key` changes identities. */
export function adviseKey({ name, rows, sizeNames }: Group, spec: TaskSpec, keyNames: readonly string[]): string[] {
  const requested = namesIn(spec.resources ?? {});
  const unread = unreadColumns(spec, rows).filter((column) => keyNames.includes(column) && requested.includes(column));
  const counted = unread.filter((column) => !sizeNames.includes(column));
  const rest = keyNames.filter((column) => !unread.includes(column));
  if (spec.key || counted.length === 0 || rest.length === 0) return [];
  const problem = `Editing ${counted.join(" or ")} makes a new task of ${name}, which runs even if its row had succeeded`;
  return [`${problem}. To avoid that, add key: [${rest.join(", ")}] before the first run.`];
}
