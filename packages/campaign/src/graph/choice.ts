// The flags that take a task's name, or the key of one task.
import { invalidConfig } from "@blockyard/core";
import { unknownTask } from "./joins.js";
import type { Campaign, Group } from "./types.js";

function nameIn(key: string): string {
  return key.replace(/[[#].*/s, "");
}

/** Gives nothing if no row can be meant. `key` is that of the row's record, which may be an earlier one than its own. */
export function isNamed(
  group: Group,
  names: readonly string[] = [],
): ((row: number, key: string) => boolean) | undefined {
  if (names.includes(group.name)) return () => true;
  const keys = new Set(names.filter((key) => nameIn(key) === group.name));
  return keys.size > 0 ? (row, key) => keys.has(key) || keys.has(group.keyOf(row)) : undefined;
}

export function checkNamed({ groups }: Campaign, flag: string, names: readonly string[]): void {
  const tasks = groups.map((group) => group.name);
  const unknown = names.map(nameIn).find((name) => !tasks.includes(name));
  if (unknown !== undefined) throw invalidConfig(`${flag}: ${unknownTask(unknown, tasks)}`);
  for (const { name, rows, keyOf } of groups) {
    const keys = new Set(names.filter((key) => key !== name && nameIn(key) === name));
    for (let row = 0; row < rows.count && keys.size > 0; row++) keys.delete(keyOf(row));
    const [key] = keys;
    // It may be among the tasks that are yet to be found.
    if (key === undefined || !rows.placeholders().next().done) continue;
    const example = rows.count > 0 ? `. Those of ${name} are like '${keyOf(0)}'` : "";
    throw invalidConfig(`${flag}: no task has the key ${key}${example}`);
  }
}
