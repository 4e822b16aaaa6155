// Which rows `--where` asks for.
import { invalidConfig } from "@blockyard/core";
import type { Campaign, Group } from "./types.js";

/** The values that each parameter may have. */
export type Where = ReadonlyMap<string, ReadonlySet<string>>;

/** Whether the group has any of the parameters. */
export function isFiltered({ rows }: Group, where: Where | undefined): boolean {
  return rows.names.some((name) => where?.has(name));
}

/**
 * Marks the rows that match, and in groups that have none of the parameters, the rows that those need.
 * Throws `INVALID_CONFIG` if no row matches.
 */
export function wantedRows({ groups }: Campaign, where: Where, rerun: readonly string[]): Map<Group, Uint8Array> {
  const wanted = new Map(groups.map((group) => [group, new Uint8Array(group.rows.count)]));
  let matched = false;
  for (const group of groups.toReversed()) {
    const wants = wanted.get(group) as Uint8Array;
    const filtered = isFiltered(group, where);
    if (filtered) {
      markMatches(group, where, wants);
      matched ||= wants.includes(1);
    }
    for (const { upstream, upstreamRows, downstreamRows, bucketCount } of group.joins) {
      const needed = new Uint8Array(bucketCount);
      for (let row = 0; row < wants.length; row++) if (wants[row]) needed[downstreamRows.bucketOf(row)] = 1;
      const theirs = wanted.get(upstream) as Uint8Array;
      for (let row = 0; row < theirs.length; row++) if (needed[upstreamRows.bucketOf(row)]) theirs[row] = 1;
    }
    // Only now, so that naming a collecting step does not call for every row that it collects.
    if (!filtered && rerun.includes(group.name) && !wants.includes(1)) wants.fill(1);
  }
  if (matched) return wanted;
  const asked = [...where].map(([name, values]) => `${name}=${[...values].join(" or ")}`).join(" and ");
  throw invalidConfig(`--where: no task has ${asked}. Values are compared as text, as typed`);
}

/** Whether `--where` asks for a row, as `wantedRows` has it. Without one, every row is wanted. */
export function wantedBy(
  campaign: Campaign,
  where?: Where,
  rerun: readonly string[] = [],
): (group: Group, row: number) => boolean {
  const wanted = where?.size ? wantedRows(campaign, where, rerun) : undefined;
  return (group, row) => !wanted || wanted.get(group)?.[row] === 1;
}

function markMatches({ rows }: Group, where: Where, wants: Uint8Array): void {
  const filters = [...where]
    .filter(([name]) => rows.has(name))
    .map(([name, values]) => ({ names: [name], read: rows.reader(name), values }));
  for (let row = 0; row < rows.count; row++) {
    wants[row] = Number(
      filters.every(({ names, read, values }) => values.has(String(read(row))) || rows.lacks(row, names)),
    );
  }
}
