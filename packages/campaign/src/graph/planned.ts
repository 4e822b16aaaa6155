import type { Planned } from "@blockyard/runtime";
import type { Selection } from "./selection.js";

/** What a run is to count from. */
export function plannedOf({ groups, counts, isDone }: Selection): Planned {
  const stages = [...groups].map(([group, { chosen }]) => {
    let reused = 0;
    for (let row = 0; row < group.rows.count; row++) if (isDone(group, row)) reused++;
    return { name: group.name, chosen: chosen.reduce((sum, count) => sum + count, 0), reused };
  });
  return { ...counts, stages };
}
