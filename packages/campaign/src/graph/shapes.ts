// Which tasks each entry makes, from `each`, its own sources, `group_by` and `files`.
import { formatCount, plural } from "@blockyard/core";
import { distinct, type Factor, factorOf } from "./factors.js";
import { orderTasks } from "./joins.js";
import { LIMITS } from "./limits.js";
import { parameterRemedy } from "./names.js";
import { type Params, paramsOf } from "./params.js";
import { Rows, type Source } from "./rows.js";
import { assignPaths, listSearches, type SearchList } from "./searches.js";
import type { TaskSpec } from "./spec.js";
import type { FilePattern, Matches, Refuse, Search } from "./types.js";

/** An entry's `files`, with what it matches as the run starts. */
export interface Listing {
  readonly pattern: FilePattern;
  readonly paths: readonly string[];
  /** Where it was matched, for messages. Absent if the paths are only a guess, so that no match is no mistake. */
  readonly place?: string;
}

export interface ShapeInput {
  readonly tasks: Readonly<Record<string, TaskSpec>>;
  /** Each task's own sources, already read. What it takes through `each` is not among them. */
  readonly sources: ReadonlyMap<string, readonly (Source | Listing)[]>;
  /** With `--set` applied. */
  readonly params?: Params;
  refuseFor(name: string): Refuse;
}

/** Which tasks an entry makes, and the parameters that tell them apart. */
export interface Shape {
  readonly rows: Rows;
  readonly keyNames: readonly string[];
  /** Only for an entry whose `files` waits for its `needs`. */
  readonly searches?: Listing & Pick<SearchList, "rows" | "list"> & { searchAt(row: number): Search };
}

/** `matches` has the searches that are made. */
export function shapesOf(input: ShapeInput, matches: Matches): Map<string, Shape> {
  const { tasks, refuseFor } = input;
  const shapes = new Map<string, Shape>();
  let total = 0;
  const shapeOf = (name: string): Shape => {
    const known = shapes.get(name);
    if (known) return known;
    const shape = makeShape(name, input, matches, shapeOf);
    total += shape.rows.count;
    checkCount(total, refuseFor(name));
    shapes.set(name, shape);
    return shape;
  };
  for (const name of orderTasks(tasks, "each", refuseFor)) shapeOf(name);
  return shapes;
}

function makeShape(name: string, input: ShapeInput, matches: Matches, shapeOf: (name: string) => Shape): Shape {
  const { tasks, sources, params = new Map(), refuseFor } = input;
  const spec = tasks[name] as TaskSpec;
  const { each, key, groupBy, needs = [] } = spec;
  const refuse = refuseFor(name);
  const taken = each === undefined ? undefined : shapeOf(each);
  const own = sources.get(name) ?? [];
  const listing = own.find((source) => "pattern" in source);
  const isGroupedAway = groupBy?.some((one) => taken?.rows.has(one));
  const inherited = taken?.rows.names.filter((one) => !isGroupedAway || groupBy?.includes(one)) ?? [];
  const given = [...inherited, ...own.flatMap((source) => ("pattern" in source ? [] : source.names))];
  const isLate = listing !== undefined && waitsForNeeds(name, tasks);
  const narrows = listing?.pattern.names.some((one) => one !== "file" && given.includes(one));
  const searched = isLate || narrows ? listing : undefined;

  const plain = own.flatMap((source) => {
    if (source === searched) return [];
    return [factorOf("pattern" in source ? everyMatch(source, refuse) : source)];
  });
  let factors: Factor[] = [...(taken ? [taken.rows] : []), ...plain];
  if (groupBy) factors = grouped(factors, groupBy, searched?.pattern, refuse);
  checkNames(factors, refuse);

  let searches: Shape["searches"];
  if (searched) {
    const { pattern, paths } = searched;
    checkCount(new Rows(factors).count, refuse);
    const before = own.indexOf(searched) + (taken ? 1 : 0);
    const upstream = isLate ? needs.map((need) => ({ need, rows: shapeOf(need.task).rows })) : [];
    const { expand, rows, list } = listSearches({ task: name, pattern, factors, before, needs: upstream, refuse });
    const found = isLate ? matches : assignPaths(pattern, list, list, paths);
    if (!isLate) refuseUnmatched(searched, list, found, refuse);
    const expanded = expand(found);
    factors = expanded.factors;
    checkNames(factors, refuse);
    if (isLate) searches = { ...searched, rows, list, searchAt: expanded.searchAt };
  }

  const rows = new Rows(factors, paramsOf(spec, new Rows(factors).sources, params, refuse));
  const unknown = key?.find((column) => !rows.has(column));
  if (unknown) refuse(["key"], `no parameter is named ${unknown}. ${parameterRemedy(unknown, rows.names)}`);
  const isKey = (column: string): boolean =>
    !inherited.includes(column) ||
    (isGroupedAway ? true : (taken?.keyNames.includes(column) ?? false)) ||
    (listing !== undefined && column === "file");
  return { rows, keyNames: [...new Set(key ?? rows.names.filter(isKey))], searches };
}

/** Not so where a task that it needs takes its own rows from the matches, which must then come first. */
function waitsForNeeds(name: string, tasks: ShapeInput["tasks"]): boolean {
  const reached = new Set(tasks[name]?.needs?.map(({ task }) => task));
  for (const other of reached) {
    const { each, needs = [] } = tasks[other] as TaskSpec;
    if (each !== undefined) reached.add(each);
    for (const { task } of needs) reached.add(task);
  }
  return reached.size > 0 && !reached.has(name);
}

function everyMatch({ pattern, paths, place }: Listing, refuse: Refuse): Source {
  const source = pattern.sourceOf(paths);
  if (source.count > 0 || place === undefined) return source;
  return refuse(["files"], `no file matches ${pattern.typed} in ${place}. Check the pattern`);
}

function refuseUnmatched({ pattern, place }: Listing, list: readonly Search[], found: Matches, refuse: Refuse): void {
  const [first, ...others] = list.filter(({ id, isBlocked }) => !isBlocked && found.get(id)?.length === 0);
  if (!first || place === undefined) return;
  const more = others.length > 0 ? `, nor for ${plural(others.length, "other row")}` : "";
  refuse(["files"], `no file matches ${pattern.show(first.fixed)} in ${place}${more}. Check the pattern and the rows`);
}

/** Sources that have none of the parameters are left to multiply the groups. */
function grouped(
  factors: readonly Factor[],
  names: readonly string[],
  pattern: FilePattern | undefined,
  refuse: Refuse,
): Factor[] {
  const all = new Rows(factors);
  const unknown = names.find((name) => !all.has(name));
  if (unknown !== undefined) {
    const problem = pattern?.names.includes(unknown)
      ? `${unknown} comes from \`files\`, which is matched for each group. Group in another task, with \`each\``
      : `no parameter is named ${unknown}. ${parameterRemedy(unknown, all.names)}`;
    refuse(["group_by"], problem);
  }
  return factors.map((factor) => {
    const rows = new Rows([factor]);
    const named = rows.names.filter((name) => names.includes(name));
    return named.length > 0 ? distinct(rows, named) : factor;
  });
}

function checkCount(total: number, refuse: Refuse): void {
  if (total <= LIMITS.tasks) return;
  const count = total < 1e15 ? formatCount(total) : "far too many";
  refuse(
    [],
    `this makes ${count} tasks, over the limit of ${formatCount(LIMITS.tasks)}. Split them over several run files`,
  );
}

function checkNames(factors: readonly Factor[], refuse: Refuse): void {
  const givers = new Map<string, string>();
  for (const { names, label } of new Rows(factors).sources) {
    for (const name of names) {
      if (givers.has(name)) refuse([], `both ${givers.get(name)} and ${label} give the parameter ${name}. Rename one`);
      givers.set(name, label);
    }
  }
  if (givers.size > LIMITS.parameters) {
    refuse(
      [],
      `has ${formatCount(givers.size)} parameters, over the limit of ${formatCount(LIMITS.parameters)}. Remove some`,
    );
  }
}
