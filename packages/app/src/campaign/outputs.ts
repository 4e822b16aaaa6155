import { posix } from "node:path";
import type { Group, Refuse } from "./types.js";

const STREAMS = ["stdout", "stderr"] as const;
const NEEDS_RESOLVING = /^[./]|\/[./]|\/$/;

/** Refuses two tasks that would write one file. One task may send both of its streams to the same. */
export function checkOutputs(groups: readonly Group[], workDir: string, refuseFor: (name: string) => Refuse): void {
  const writers = new Map<string, number>();
  groups.forEach((group, position) => {
    if (group.rows.count === 0 || STREAMS.every((stream) => group.define(0)[stream] === undefined)) return;
    const refuse = refuseFor(group.name);
    for (let row = 0; row < group.rows.count; row++) {
      const definition = group.define(row);
      const writer = row * groups.length + position;
      for (const stream of STREAMS) {
        const typed = definition[stream];
        if (typed === undefined || /^\/dev\/(null|stdout|stderr)$/.test(typed)) continue;
        if (typed === "" || typed.endsWith("/")) {
          refuse([stream], `"${typed}" names no file, for ${group.rows.describe(row)}. Fill in the empty value`);
        }
        const file = NEEDS_RESOLVING.test(typed) ? posix.relative(workDir, posix.resolve(workDir, typed)) : typed;
        const earlier = writers.get(file) ?? writer;
        writers.set(file, writer);
        if (earlier === writer) continue;
        const other = groups[earlier % groups.length] as Group;
        refuse([stream], clash(typed, [other, Math.floor(earlier / groups.length)], [group, row]));
      }
    }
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
