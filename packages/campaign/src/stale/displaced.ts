import { findAtOrAbove } from "../graph/declared.js";
import type { Outcomes, Selection } from "../graph/selection.js";

/**
 * The successes that have left the run file, and whose outputs the chosen tasks will replace. Were a cell edited, run
 * and changed back, the first success would otherwise stand for a file that the second wrote.
 */
export function findDisplaced(selection: Selection, outcomes: Outcomes): string[] {
  const writing = [...selection.groups].filter(([{ declare }, { chosen }]) => declare && chosen.some(Boolean));
  if (writing.length === 0) return [];
  const owners = new Map<string, string[]>();
  for (const key of outcomes.history?.unseenSuccesses() ?? []) {
    for (const path of outcomes.basis?.(key)?.basis.outputs ?? []) owners.set(path, [...(owners.get(path) ?? []), key]);
  }
  if (owners.size === 0) return [];

  const written = new Set<string>();
  for (const [group] of writing) {
    for (let row = 0; row < group.rows.count; row++) {
      for (const path of selection.isChosen(group, row) ? (group.declare?.(row).outputs ?? []) : []) written.add(path);
    }
  }
  const paths = [
    ...[...written].map((path) => findAtOrAbove(path, (part) => owners.has(part))),
    ...[...owners.keys()].filter((path) => findAtOrAbove(path, (part) => written.has(part))),
  ];
  return [...new Set(paths.flatMap((path) => (path === undefined ? [] : (owners.get(path) ?? []))))];
}
