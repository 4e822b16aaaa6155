import type { Planned } from "@blockyard/runtime";
import type { Selection } from "./selection.js";
import type { Group } from "./types.js";

/** What a run is to count from. `isOurs` is asked once about each task that is done, and has it counted as chosen. */
export function plannedOf(
  { groups, isDone }: Selection,
  isOurs = (_group: Group, _row: number): boolean => false,
): Planned {
  const stages = [...groups].map(([group, { chosen }]) => {
    const stage = { name: group.name, chosen: chosen.reduce((sum, count) => sum + count, 0), reused: 0 };
    for (let row = 0; row < group.rows.count; row++) {
      if (isDone(group, row)) stage[isOurs(group, row) ? "chosen" : "reused"]++;
    }
    return stage;
  });
  const total = (kind: "chosen" | "reused"): number => stages.reduce((sum, stage) => sum + stage[kind], 0);
  return { chosen: total("chosen"), reused: total("reused"), stages };
}
