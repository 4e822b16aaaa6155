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

/** Linear in the rows on both sides, however many pairs there are. */
export function joinRows(rows: Rows, upstream: Group, need: Need, refuse: RefuseValue): Join {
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

  // Such a task would start at once, without its input. No rows at all means files that are not matched yet.
  if (ids.size > upstreamBuckets && upstream.rows.count > 0) {
    const others = downstreamIds.filter((id) => id >= upstreamBuckets).length - 1;
    const first = rows.describe(downstreamIds.indexOf(upstreamBuckets), on);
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
  return {
    upstream,
    on,
    orderOnly: need.orderOnly ?? false,
    bucketCount: ids.size,
    upstreamRows,
    downstreamRows: bucketsOf(downstreamIds, ids.size),
  };
}

/** The `file` of one pattern has nothing to do with that of another, and likewise `command`. */
function sharedNames(rows: Rows, others: Rows): string[] {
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
