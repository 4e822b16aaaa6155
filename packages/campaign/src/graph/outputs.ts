import { posix } from "node:path";
import { STREAMS } from "@blockyard/core/protocol";
import { forEachRepeat } from "./repeats.js";
import type { Group, Refuse, Task } from "./types.js";

/** Resolving a million paths takes seconds, and most are already as plain as they can be. */
const NEEDS_RESOLVING = /^[./]|\/[./]|\/$/;

/** One stream of one group. Its rows are numbered from `start` among those of all outlets. */
interface Outlet {
  readonly group: Group;
  readonly stream: (typeof STREAMS)[number];
  /** What the group's `files` matches. */
  readonly matches: ReadonlySet<string>;
  readonly start: number;
}

/** The task and stream that write one file. */
interface Writer extends Outlet, Task {
  /** With the parameters filled in. */
  readonly path: string;
}

/** Any number of tasks may write to these. */
export function isDevice(path: string): boolean {
  return /^\/dev\/(?:null|stdout|stderr)$/.test(path);
}

/** Gives the function that spells alike the paths which lead to one place, for comparing them. */
export function normalizerFor(workDir: string): (path: string) => string {
  return (path) => (NEEDS_RESOLVING.test(path) ? posix.relative(workDir, posix.resolve(workDir, path)) : path);
}

/**
 * Refuses two tasks that would write one file, and a task that would empty one of `inputs` or of its group's `files`.
 * One task may send both of its streams to the same.
 */
export function checkOutputs(
  groups: readonly Group[],
  { workDir, inputs }: { workDir: string; inputs: readonly string[] },
  refuseFor: (name: string) => Refuse,
): void {
  const normalize = normalizerFor(workDir);
  const named = new Set(inputs.map(normalize));
  const outlets: Outlet[] = [];
  let count = 0;
  for (const group of groups.filter(({ rows }) => rows.count > 0)) {
    const streams = STREAMS.filter((stream) => group.define(0)[stream] !== undefined);
    const matches = new Set(streams.length > 0 ? matchedFiles(group).map(normalize) : []);
    for (const stream of streams) {
      outlets.push({ group, stream, matches, start: count });
      count += group.rows.count;
    }
  }

  const writerAt = (index: number): Writer => {
    const { group, stream, matches, start } = outlets.findLast((outlet) => outlet.start <= index) as Outlet;
    const row = index - start;
    return { group, stream, matches, start, row, path: group.define(row)[stream] as string };
  };
  const refuse = ({ group, stream }: Writer, message: string): never => refuseFor(group.name)([stream], message);
  const fileAt = (index: number): string | undefined => {
    const writer = writerAt(index);
    const { group, row, path, matches } = writer;
    if (isDevice(path) || group.rows.isPlaceholder(row)) return undefined;
    if (path === "" || path.endsWith("/")) {
      refuse(writer, `"${path}" names no file, for ${group.rows.describe(row)}. Fill in the empty value`);
    }
    const file = normalize(path);
    if (!named.has(file) && !matches.has(file)) return file;
    const remedy = matches.has(file) ? "Choose a path that `files` does not match" : "Choose another path";
    return refuse(writer, `${path} is an input, and would be emptied as the task starts. ${remedy}`);
  };
  forEachRepeat(count, fileAt, (index, previous) => {
    const [first, second] = [writerAt(previous), writerAt(index)];
    if (first.group === second.group && first.row === second.row) return;
    const writers = `${nameOf(first)}, and ${nameOf(second)}`;
    refuse(second, `two tasks would write ${second.path}: ${writers}. ${clashRemedy(first, second)}`);
  });
}

export function matchedFiles({ rows }: Group): string[] {
  const source = rows.sources.find(({ ownName }) => ownName === "file");
  if (!source) return [];
  const column = source.names.indexOf("file");
  const found = [...Array(source.count).keys()].filter((index) => !source.unknownAt?.(index));
  return found.map((index) => String(source.value(index, column)));
}

export function nameOf({ group, row }: Task): string {
  return [group.name, group.rows.describe(row)].filter(Boolean).join(" for ");
}

export function clashRemedy(first: Task, second: Task): string {
  if (first.group !== second.group) return "Give one of them another path";
  const { rows } = first.group;
  const differing = rows.names.find((name) => rows.reader(name)(first.row) !== rows.reader(name)(second.row));
  if (differing) return `Put \${${differing}} in the path`;
  return "Remove the repeated row, or add a column that tells them apart";
}
