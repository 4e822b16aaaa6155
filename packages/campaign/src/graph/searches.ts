// A `files` pattern that depends on the row: narrowed by the row's parameters, or matched once its `needs` have ended.
import { type Factor, pick, type Stretch, within } from "./factors.js";
import { sharedNames } from "./joins.js";
import { Rows, type Source, UNKNOWN } from "./rows.js";
import type { Need } from "./spec.js";
import type { FilePattern, Match, Matches, Refuse, Search } from "./types.js";

export interface SearchInput {
  readonly task: string;
  readonly pattern: FilePattern;
  /** The entry's other sources, in order, and how many of them come before `files`. */
  readonly factors: readonly Factor[];
  readonly before: number;
  /** Empty if the pattern is matched as the run starts. */
  readonly needs: readonly { readonly need: Need; readonly rows: Rows }[];
  readonly refuse: Refuse;
}

/** The searches of one entry, with a row for each that has the parameters known beforehand. */
export interface SearchList {
  readonly rows: Rows;
  readonly list: readonly Search[];
  /** The entry's rows: one for each match, and a placeholder for each search that is still to be made. */
  expand(matches: Matches): { factors: Factor[]; searchAt(row: number): Search };
}

/** A row of the base, with the values that are known of the parameters that the pattern gives. */
interface Entry {
  readonly base: number;
  readonly values: readonly (string | undefined)[];
  readonly isPlaceholder: boolean;
  readonly place?: Stretch;
}

export function listSearches(input: SearchInput): SearchList {
  const { task, pattern, factors, before } = input;
  const all = new Rows(factors);
  const narrowing = pattern.names.filter((name) => name !== "file" && all.has(name));
  // Where one pattern follows on from another, the earlier `file` gives way.
  const isInherited = (name: string): boolean =>
    name !== "file" || narrowing.length === 0 || all.sourceOf(name)?.ownName !== name;
  const own = pattern.names.filter((name) => !narrowing.includes(name));
  const factorOf = (base: Rows, entries: readonly Entry[]): Factor => {
    const bases = entries.map((entry) => entry.base);
    const picked = pick(base, bases, isInherited);
    return {
      count: entries.length,
      parts: [...picked.parts, { source: sourceOf(pattern, own, entries), indexOf: (entry) => entry }],
      placeOf: (entry) => within(picked.placeOf(entry), entries[entry]?.place ?? [0, 1]),
    };
  };
  const sample = new Rows([factorOf(all, [])]);
  const needs = input.needs.map(({ need, rows }) => {
    const on = (need.on ?? sharedNames(sample, rows)).filter((name) => sample.has(name) && rows.has(name));
    return { task: need.task, rows, on };
  });

  // Later sources that make no difference to a search multiply its matches, as they do any other pattern's.
  const deciding = [...new Set([...narrowing, ...needs.flatMap(({ on }) => on)])].sort();
  const decides = ({ parts }: Factor): boolean =>
    parts.some(({ source }) => source.names.some((name) => deciding.includes(name)));
  const split = Math.max(before, factors.findLastIndex(decides) + 1);
  const base = new Rows(factors.slice(0, split));
  const rowsOf = (entries: readonly Entry[]): Rows => new Rows([factorOf(base, entries)]);

  let entries = Array.from({ length: base.count }, (_, row): Entry => ({ base: row, values: [], isPlaceholder: true }));
  const taken = new Set<string>();
  for (const [index, need] of needs.entries()) {
    if (!need.on.some((name) => own.includes(name))) continue;
    const agreed = need.on.filter((name) => !own.includes(name) || taken.has(name));
    entries = withUpstreamValues(entries, rowsOf(entries), { ...need, agreed, own });
    for (const name of need.on) taken.add(name);
    const present = new Set(entries.map((entry) => entry.base));
    for (let row = 0; row < base.count; row++) {
      if (present.has(row)) continue;
      const problem = `no task of ${need.task} agrees with ${base.describe(row) || "the other tasks that it needs"}`;
      input.refuse(["needs", index], `${problem}. Add the missing rows`);
    }
  }

  const rows = rowsOf(entries);
  const fixedNames = pattern.names.filter((name) => deciding.includes(name));
  const isOptional = own.some((name) => deciding.includes(name));
  const list = entries.map((entry, row): Search => {
    const values = (names: readonly string[]): [string, string][] =>
      names.map((name) => [name, String(rows.reader(name)(row))]);
    const isBlocked = base.isPlaceholder(entry.base) || rows.lacks(row, deciding);
    const id = JSON.stringify([task, pattern.typed, ...values(deciding)]);
    return { id, row, fixed: new Map(values(fixedNames)), isBlocked, isOptional };
  });

  const expand: SearchList["expand"] = (matches) => {
    const expanded: Entry[] = [];
    const searches: Search[] = [];
    const columns = own.map((name) => pattern.names.indexOf(name));
    for (const siblings of runsOf(list, ({ row }) => entries[row]?.base)) {
      const found = siblings.map(({ id, isBlocked }) => (isBlocked ? undefined : matches.get(id)));
      // A row that has no match at all keeps a placeholder, to fail by.
      if (found.every((some) => some?.length === 0)) found[0] = undefined;
      siblings.forEach((search, at) => {
        const entry = entries[search.row] as Entry;
        const place: Stretch = [at / siblings.length, 1 / siblings.length];
        const rowOf = (match: Match, index: number, { length }: readonly Match[]): Entry => ({
          base: entry.base,
          values: columns.map((column) => match[column]),
          isPlaceholder: false,
          place: within(place, [index / length, 1 / length]),
        });
        for (const one of found[at]?.map(rowOf) ?? [{ ...entry, place }]) {
          expanded.push(one);
          searches.push(search);
        }
      });
    }
    const later = factors.slice(split);
    const stride = new Rows(later).count;
    return {
      factors: [factorOf(base, expanded), ...later],
      searchAt: (row) => searches[Math.floor(row / stride)] as Search,
    };
  };
  return { rows, list, expand };
}

function sourceOf({ typed }: FilePattern, names: readonly string[], entries: readonly Entry[]): Source {
  return {
    label: typed,
    names,
    ownName: "file",
    count: entries.length,
    value: (index, column) => entries[index]?.values[column] ?? UNKNOWN,
    unknownAt: (index) => {
      const { isPlaceholder, values } = entries[index] as Entry;
      return isPlaceholder ? names.filter((_, column) => values[column] === undefined) : undefined;
    },
  };
}

/**
 * Where a join is on a parameter that the pattern gives, each of its upstream values is a search of its own, so that
 * one sample's files wait for that sample's tasks alone.
 */
function withUpstreamValues(
  entries: readonly Entry[],
  rows: Rows,
  need: { rows: Rows; on: readonly string[]; agreed: readonly string[]; own: readonly string[] },
): Entry[] {
  const { rows: upstream, on, agreed, own } = need;
  const [theirs, ours, whole] = [upstream.joiner(agreed), rows.joiner(agreed), upstream.joiner(on)];
  const agreeing = new Map<string, Map<string, number>>();
  let isIncomplete = false;
  for (let row = 0; row < upstream.count; row++) {
    isIncomplete ||= upstream.lacks(row, agreed);
    agreeing.set(theirs(row), (agreeing.get(theirs(row)) ?? new Map<string, number>()).set(whole(row), row));
  }
  return entries.flatMap((entry, row) => {
    const filled = [...(agreeing.get(ours(row))?.values() ?? [])].map((other): Entry => {
      const theirValue = (name: string): string | undefined =>
        upstream.lacks(other, [name]) ? undefined : String(upstream.reader(name)(other));
      return { ...entry, values: own.map((name, at) => (on.includes(name) ? theirValue(name) : entry.values[at])) };
    });
    // The entry as it is stands for the values that are still to come.
    return isIncomplete || (filled.length === 0 && rows.lacks(row, agreed)) ? [...filled, entry] : filled;
  });
}

/** Cuts a list wherever `keyOf` changes. */
function runsOf<T>(items: readonly T[], keyOf: (item: T) => unknown): T[][] {
  const runs: T[][] = [];
  for (const item of items) {
    const last = runs.at(-1);
    if (last && keyOf(last[0] as T) === keyOf(item)) last.push(item);
    else runs.push([item]);
  }
  return runs;
}

/** Shares out paths among the `asked` searches, by id. `all` are those of the entry, which settle who a path is for. */
export function assignPaths(
  pattern: FilePattern,
  all: readonly Search[],
  asked: readonly Search[],
  paths: Iterable<string>,
): Map<string, Match[]> {
  const columns = [...(all[0]?.fixed.keys() ?? [])].map((name) => pattern.names.indexOf(name));
  const textOf = ({ fixed }: Search): string => [...fixed.values()].join("\0");
  const buckets = new Map<string, Match[]>(all.map((search) => [textOf(search), []]));
  for (const path of new Set(paths)) {
    for (const match of pattern.readings(path)) {
      const bucket = buckets.get(columns.map((column) => match[column]).join("\0"));
      bucket?.push(match);
      if (bucket) break;
    }
  }
  const { compare } = new Intl.Collator("en", { numeric: true });
  for (const text of new Set(asked.map(textOf))) buckets.get(text)?.sort(([one], [other]) => compare(one, other));
  return new Map(asked.map((search) => [search.id, buckets.get(textOf(search)) ?? []]));
}
