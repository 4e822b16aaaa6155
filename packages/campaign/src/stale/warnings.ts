import { plural, shellJoin, shorten, someOf } from "@blockyard/core";
import type { Selection } from "../graph/selection.js";
import type { Group } from "../graph/types.js";
import type { Change, Verdict } from "./judge.js";

const NAMED = 3;
const DECLARE = " Under `inputs`, a change would rerun it by itself.";

/** The changes of one kind under the successes of one group. */
interface Tally {
  readonly rows: Set<number>;
  readonly whats: Set<string>;
}

function causeOf(kind: Change["kind"], whats: ReadonlySet<string>, tasks: string): string {
  const named = [...whats].slice(0, NAMED).map((what) => shorten(what));
  const list = someOf(named, whats.size);
  const [has, is] = whats.size > 1 ? ["have", "are"] : ["has", "is"];
  switch (kind) {
    case "cell":
      return `${list}, outside \`key\`, ${has} changed since ${tasks} succeeded`;
    case "stdout-missing":
      return `${list}, the \`stdout\` of ${tasks}, ${is} missing`;
    case "input-missing":
      return `${list}, among the \`inputs\` of ${tasks}, ${is} missing`;
    case "input-rewritten":
      return `${list}, among the \`inputs\` of ${tasks}, changed again during the last attempt, perhaps by its own doing`;
    default:
      return `${list} ${has} changed since ${tasks} succeeded`;
  }
}

/** One message for each group and kind of change, about the successes that stay done. */
export function warningsOf(selection: Selection, verdicts: ReadonlyMap<Group, ReadonlyMap<number, Verdict>>): string[] {
  return [...verdicts].flatMap(([group, ours]) => {
    const tallies = new Map<Change["kind"], Tally>();
    for (const [row, { warnings }] of ours) {
      for (const { kind, what } of selection.isDone(group, row) ? warnings : []) {
        const { rows, whats } = tallies.get(kind) ?? { rows: new Set(), whats: new Set() };
        tallies.set(kind, { rows: rows.add(row), whats: whats.add(what) });
      }
    }
    return [...tallies].map(([kind, { rows, whats }]) => {
      const keys = [...rows].slice(0, NAMED).map((row) => group.keyOf(row));
      const [them, they] = rows.size > 1 ? ["them", "They count"] : ["it", "It counts"];
      const cause = causeOf(
        kind,
        whats,
        rows.size > 1 ? `${plural(rows.size, "task")} of ${group.name}` : `${keys[0]}`,
      );
      const isAll = rows.size === group.rows.count;
      const names = isAll || rows.size > NAMED ? [group.name] : keys;
      const flags = (flag: string): string => shellJoin(names.flatMap((name) => [flag, name]));
      const each = !isAll && rows.size > NAMED ? ` (or a key for each, such as ${shellJoin(keys.slice(0, 1))})` : "";
      const remedies = `Run ${them} again with ${flags("--rerun")}${each}, or keep ${them} with ${flags("--accept")}.`;
      return `Warning: ${cause}. ${they} as done. ${remedies}${kind === "watched" ? DECLARE : ""}`;
    });
  });
}
