import { hash } from "node:crypto";
import { forEachRepeat } from "./repeats.js";
import { type Rows, showValue, UNKNOWN } from "./rows.js";
import type { TaskSpec } from "./spec.js";
import type { Group, Join } from "./types.js";

const LONGEST_KEY = 200;
/** Sums of twelve hex digits stay exact in a double. */
const STAMP_RANGE = 2 ** 48;

function digest(text: string): string {
  return hash("sha256", text, "base64url").slice(0, 16);
}

/**
 * Gives keys like `energy[basis=sto-3g,molecule=h2o]#2`, and for a placeholder `energy[molecule=h2o,*]`. Neither the
 * order of rows nor of columns shows in them.
 */
export function keysFor(name: string, rows: Rows, keyNames: readonly string[]): (row: number) => string {
  const columns = keyNames.toSorted().map((column) => ({ column, prefix: `${column}=`, read: rows.reader(column) }));
  let repeats: Int32Array | undefined;
  return (row) => {
    repeats ??= countRepeats(rows, keyNames);
    const isPlaceholder = rows.isPlaceholder(row);
    const known = isPlaceholder ? columns.filter(({ column }) => !rows.lacks(row, [column])) : columns;
    let values = known.map(({ prefix, read }) => prefix + showValue(read(row))).join(",");
    if (isPlaceholder) values += values ? `,${UNKNOWN}` : UNKNOWN;
    if (values.length > LONGEST_KEY) values = abridge(values);
    const earlier = repeats[row] as number;
    return `${name}${values && `[${values}]`}${earlier > 0 ? `#${earlier + 1}` : ""}`;
  };
}

function abridge(values: string): string {
  // The cut may fall inside a surrogate pair, and half of one would not survive the journal.
  return `${values.slice(0, LONGEST_KEY / 2).replace(/\p{Cs}$/u, "")}…${digest(values)}`;
}

/** For each row, how many equal ones come before it. */
function countRepeats(rows: Rows, names: readonly string[]): Int32Array {
  const repeats = new Int32Array(rows.count);
  const valuesOf = rows.joiner(names);
  const textOf = (row: number): string => (rows.isPlaceholder(row) ? `${valuesOf(row)}\0` : valuesOf(row));
  forEachRepeat(rows.count, textOf, (row, previous) => {
    repeats[row] = (repeats[previous] as number) + 1;
  });
  return repeats;
}

/** `key` names tasks and merges none, which surprises those who meant to collect the rows of `each`. */
export function adviseGrouping({ name, rows }: Group, { each, key }: TaskSpec, taken?: readonly string[]): string[] {
  if (!key || !taken?.some((column) => rows.has(column) && !key.includes(column))) return [];
  const row = countRepeats(rows, key).findIndex((earlier, at) => earlier > 0 && !rows.lacks(at, key));
  if (row < 0) return [];
  const problem = `Task ${name} runs once for each row of ${each}, so more than once for ${rows.describe(row, key)}`;
  return [`${problem}. For one task per value, write group_by: [${key.join(", ")}] in place of \`key\`.`];
}

/**
 * A fingerprint covers a task's definition and the very records of its upstream tasks. So a dependant stops being
 * done the moment an upstream task is recorded again, added or removed, with nothing more to write and no window
 * for a crash; and every coordinator that reads the same journal arrives at the same fingerprint.
 */
export class Fingerprints {
  /** Per bucket, a sum of hashes, which does not depend on the order of its terms. */
  readonly #stamps = new Map<Join, Float64Array>();
  readonly #joinsFrom = new Map<Group, Join[]>();
  /** Most rows of a group have the same definition. */
  #last = { text: "", fingerprint: "" };

  constructor(groups: readonly Group[]) {
    for (const join of groups.flatMap((group) => group.joins)) {
      this.#stamps.set(join, new Float64Array(join.bucketCount));
      this.#joinsFrom.set(join.upstream, [...(this.#joinsFrom.get(join.upstream) ?? []), join]);
    }
  }

  isNeeded(group: Group): boolean {
    return this.#joinsFrom.has(group);
  }

  /** Takes note of the record that stands for a task, by its place in the journal. Once per task. */
  stamp(group: Group, row: number, order: number): void {
    const joins = this.#joinsFrom.get(group);
    if (!joins) return;
    const term = Number.parseInt(hash("sha256", String(order)).slice(0, 12), 16);
    for (const join of joins) {
      const stamps = this.#stamps.get(join) as Float64Array;
      const bucket = join.upstreamRows.bucketOf(row);
      stamps[bucket] = ((stamps[bucket] as number) + term) % STAMP_RANGE;
    }
  }

  /** Final once all of the task's upstream tasks are stamped. */
  of(group: Group, row: number): string {
    const joins = group.joins.filter((join) => !join.isProvisional);
    const stamps = joins.map((join) => this.#stamps.get(join)?.[join.downstreamRows.bucketOf(row)]);
    const text = `${JSON.stringify(group.define(row))}${stamps.sort().join()}`;
    if (text !== this.#last.text) this.#last = { text, fingerprint: digest(text) };
    return this.#last.fingerprint;
  }
}
