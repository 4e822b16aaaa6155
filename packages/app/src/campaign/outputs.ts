import { posix } from "node:path";
import { forEachRepeat } from "./repeats.js";
import type { Group, Refuse } from "./types.js";

const STREAMS = ["stdout", "stderr"] as const;
const NEEDS_RESOLVING = /^[./]|\/[./]|\/$/;

/** One stream of one group. Its rows are numbered from `start` among those of all outlets. */
interface Outlet {
  readonly group: Group;
  readonly stream: (typeof STREAMS)[number];
  readonly start: number;
}

/**
 * Refuses two tasks that would write one file, and a task that would empty one of `inputs` or its own `$file`.
 * One task may send both of its streams to the same.
 */
export function checkOutputs(
  groups: readonly Group[],
  { workDir, inputs }: { workDir: string; inputs: readonly string[] },
  refuseFor: (name: string) => Refuse,
): void {
  const plain = (path: string): string =>
    NEEDS_RESOLVING.test(path) ? posix.relative(workDir, posix.resolve(workDir, path)) : path;
  const kept = new Set(inputs.map(plain));
  const outlets: Outlet[] = [];
  let count = 0;
  for (const group of groups.filter(({ rows }) => rows.count > 0)) {
    for (const stream of STREAMS.filter((one) => group.define(0)[one] !== undefined)) {
      outlets.push({ group, stream, start: count });
      count += group.rows.count;
    }
  }
  const writerAt = (index: number): Outlet & { row: number; typed: string } => {
    const { group, stream, start } = outlets.findLast((outlet) => outlet.start <= index) as Outlet;
    return { group, stream, start, row: index - start, typed: group.define(index - start)[stream] as string };
  };
  const fileAt = (index: number): string | undefined => {
    const { group, stream, row, typed } = writerAt(index);
    const { rows } = group;
    if (/^\/dev\/(null|stdout|stderr)$/.test(typed)) return undefined;
    if (typed === "" || typed.endsWith("/")) {
      refuseFor(group.name)([stream], `"${typed}" names no file, for ${rows.describe(row)}. Fill in the empty value`);
    }
    const file = plain(typed);
    if (
      kept.has(file) ||
      (rows.sourceOf("file")?.ownName === "file" && file === plain(String(rows.reader("file")(row))))
    ) {
      refuseFor(group.name)(
        [stream],
        `${typed} is an input, and would be emptied as the task starts. Choose another path`,
      );
    }
    return file;
  };
  forEachRepeat(count, fileAt, (index, previous) => {
    const [{ group, stream, row, typed }, other] = [writerAt(index), writerAt(previous)];
    if (other.group === group && other.row === row) return;
    refuseFor(group.name)([stream], clash(typed, [other.group, other.row], [group, row]));
  });
}

function clash(file: string, [other, otherRow]: [Group, number], [group, row]: [Group, number]): string {
  const { rows } = group;
  const name = (of: Group, at: number): string => [of.name, of.rows.describe(at)].filter(Boolean).join(" for ");
  const differing = other === group && rows.names.find((n) => rows.reader(n)(row) !== rows.reader(n)(otherRow));
  const remedy =
    other !== group
      ? "Give one of them another path"
      : differing
        ? `Put \${${differing}} in the path`
        : "Remove the repeated row, or add a column that tells them apart";
  return `two tasks would write ${file}: ${name(other, otherRow)}, and ${name(group, row)}. ${remedy}`;
}
