import { plural } from "@blockyard/core";
import { likelyName } from "@blockyard/core/config";
import { LIMITS } from "./limits.js";
import { parameterRemedy } from "./names.js";
import type { Rows } from "./rows.js";
import type { Need, TaskSpec } from "./spec.js";
import type { Buckets, Group, Join, Refuse, RefuseValue } from "./types.js";

/** The names of the tasks, each after those that its `key` refers to, and otherwise as written. */
export function orderTasks(
  tasks: Readonly<Record<string, TaskSpec>>,
  key: "needs" | "each",
  refuseFor: (name: string) => Refuse,
): string[] {
  const ordered = new Set<string>();
  const visit = (name: string, trail: readonly string[]): void => {
    if (ordered.has(name)) return;
    const { needs = [], each } = tasks[name] as TaskSpec;
    const refuse = (message: string): never => refuseFor(name)([key], message);
    const links = { needs: needs.map((need) => need.task), each: each === undefined ? [] : [each] };
    for (const other of links[key]) {
      if (!Object.hasOwn(tasks, other)) refuse(unknownTask(other, Object.keys(tasks)));
      const path = [...trail, name];
      if (path.includes(other)) {
        refuse(`this makes a cycle: ${[...path.slice(path.indexOf(other)), other].join(" -> ")}. Remove one link`);
      }
      visit(other, path);
    }
    ordered.add(name);
  };
  for (const name of Object.keys(tasks)) visit(name, []);
  return [...ordered];
}

export function unknownTask(name: string, names: readonly string[]): string {
  const likely = likelyName(name, names);
  return `no task is named ${name}. ${likely ? `Did you mean ${likely}?` : `The tasks are ${names.join(", ")}`}`;
}

/** The join, and then its provisional ones. Linear in the rows on both sides, however many pairs there are. */
export function joinRows(rows: Rows, upstream: Group, need: Need, refuse: RefuseValue): Join[] {
  const on = need.on ?? sharedNames(rows, upstream.rows);
  for (const name of on) {
    if (!rows.has(name)) refuse(`this task has no parameter ${name}. ${parameterRemedy(name, rows.names)}`);
    if (upstream.rows.has(name)) continue;
    refuse(`${upstream.name} has no parameter ${name}. ${parameterRemedy(name, upstream.rows.names)}`);
  }
  const ids = new Map<string, number>();
  const upstreamIds = upstream.rows.classify(on, ids);
  const upstreamBuckets = ids.size;
  const downstreamIds = rows.classify(on, ids);
  const orderOnly = need.orderOnly ?? false;
  const provisional = provisionalJoins(rows, upstream, on, orderOnly);

  // Such a task would start at once, without its input. No rows at all means files that are not matched yet.
  const isHeld = (row: number): boolean =>
    provisional.some((join) => join.upstreamRows.rowsIn(join.downstreamRows.bucketOf(row)).length > 0);
  const isAlone = (id: number, row: number): boolean => id >= upstreamBuckets && !rows.lacks(row, on) && !isHeld(row);
  const alone = ids.size > upstreamBuckets && upstream.rows.count > 0 ? downstreamIds.findIndex(isAlone) : -1;
  if (alone >= 0) {
    const others = downstreamIds.filter(isAlone).length - 1;
    const first = rows.describe(alone, on);
    refuse(
      `no task of ${upstream.name} agrees with ${first}${others > 0 ? `, nor with ${plural(others, "other row")}` : ""}. ` +
        `Add the missing rows, or say which parameters must agree: needs: [{ task: ${upstream.name}, on: [...] }]`,
    );
  }
  const upstreamRows = bucketsOf(upstreamIds, ids.size);
  const mayBeTooMany = !need.orderOnly && upstream.rows.count > LIMITS.needsTasks;
  for (let bucket = 0; mayBeTooMany && bucket < ids.size; bucket++) {
    if (upstreamRows.rowsIn(bucket).length <= LIMITS.needsTasks) continue;
    refuse(
      `a task would be given the results of more than the limit of ${plural(LIMITS.needsTasks, "task")}. ` +
        `To wait without them, write needs: [{ task: ${upstream.name}, order_only: true }]`,
    );
  }
  const downstreamRows = bucketsOf(downstreamIds, ids.size);
  return [{ upstream, on, orderOnly, bucketCount: ids.size, upstreamRows, downstreamRows }, ...provisional];
}

/** A placeholder that lacks some of `on` may turn out to agree with any row that agrees on the rest. */
function provisionalJoins(rows: Rows, upstream: Group, on: readonly string[], orderOnly: boolean): Join[] {
  const byKnown = new Map<string, { known: string[]; placeholders: number[] }>();
  for (const row of upstream.rows.placeholders()) {
    const known = on.filter((name) => !upstream.rows.lacks(row, [name]));
    if (known.length === on.length) continue;
    const alike = byKnown.get(known.join()) ?? { known, placeholders: [] };
    alike.placeholders.push(row);
    byKnown.set(known.join(), alike);
  }
  return [...byKnown.values()].map(({ known, placeholders }) => {
    const ids = new Map<string, number>();
    const downstreamIds = rows.classify(known, ids);
    // The other upstream rows share a bucket at which nothing waits.
    const upstreamIds = new Int32Array(upstream.rows.count).fill(ids.size);
    const textOf = upstream.rows.joiner(known);
    for (const row of placeholders) upstreamIds[row] = ids.get(textOf(row)) ?? ids.size;
    const bucketCount = ids.size + 1;
    const [upstreamRows, downstreamRows] = [bucketsOf(upstreamIds, bucketCount), bucketsOf(downstreamIds, bucketCount)];
    return { upstream, on: known, orderOnly, isProvisional: true, bucketCount, upstreamRows, downstreamRows };
  });
}

/** The `file` of one pattern has nothing to do with that of another, and likewise `command`. */
export function sharedNames(rows: Rows, others: Rows): string[] {
  return rows.names.filter((name) => {
    const [ours, theirs] = [rows.sourceOf(name), others.sourceOf(name)];
    return theirs && !(ours?.ownName === name && theirs.ownName === name && ours.label !== theirs.label);
  });
}

/** A counting sort, so that a million buckets cost three arrays. */
function bucketsOf(ids: Int32Array, count: number): Buckets {
  const starts = new Int32Array(count + 1);
  for (const id of ids) (starts[id] as number)++;
  // Each entry is now made its bucket's end, and comes down to its start as the bucket is filled.
  for (let id = 1; id <= count; id++) (starts[id] as number) += starts[id - 1] as number;
  const sorted = new Int32Array(ids.length);
  for (let row = ids.length - 1; row >= 0; row--) sorted[--(starts[ids[row] as number] as number)] = row;
  return {
    bucketOf: (row) => ids[row] as number,
    rowsIn: (bucket) => sorted.subarray(starts[bucket], starts[bucket + 1]),
  };
}
