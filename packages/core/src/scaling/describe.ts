import type { ScalingCap, ScalingDecision } from "../executors/status.js";
import { plural } from "../units.js";

const CAPS: Record<ScalingCap, string> = {
  max_blocks: "max_blocks allows no more",
  schedule: "the schedule allows no more blocks at this time",
  max_node_hours: "max_node_hours allows no more",
  max_queued_blocks: "max_queued_blocks allows no more in the queue",
  max_submits_per_minute: "max_submits_per_minute allows no more just now",
  machine: "the machine or allocation has room for no more",
  unmeasured: "the first block has to be measured before more are asked for",
  "too-late": "more would arrive after the work is done",
  gathering: "a small block is asked for only after a pause, in case more work comes to share it",
  backoff: "submissions are slowed after a failure",
};

const RELEASES = {
  idle: "idle",
  surplus: "no longer needed",
  expiring: "too small, or too near the wall time, for the tasks that wait",
  outgrown: "the tasks that wait need a larger block in its place",
  oversized: "a smaller block will do",
} as const;

export type ReleaseCause = keyof typeof RELEASES;

export function describeRelease(cause: ReleaseCause): string {
  return RELEASES[cause];
}

export function describeCap(cap: ScalingCap): string {
  return CAPS[cap];
}

/** Such as `2 blocks of 8 nodes and 1 of 3`. */
export function listSizes(sizes: readonly number[], noun: string = "node"): string {
  const counts = new Map<number, number>();
  for (const nodes of sizes.toSorted((a, b) => b - a)) counts.set(nodes, (counts.get(nodes) ?? 0) + 1);
  const parts = [...counts].map(([nodes, count], at) =>
    at === 0 ? `${plural(count, "block")} of ${plural(nodes, noun)}` : `${count} of ${nodes}`,
  );
  return [parts.slice(0, -1).join(", "), parts.at(-1)].filter(Boolean).join(" and ");
}

export function describeDecision({ action, blocks, sizes, reason }: Omit<ScalingDecision, "message">): string {
  const { wantedNodes, heldNodes = reason.heldBlocks } = reason;
  const wanted = wantedNodes === undefined ? plural(reason.wantedBlocks, "block") : plural(wantedNodes, "node");
  const demand = `${plural(reason.tasks, "task")} would fill ${wanted}, with ${heldNodes} held`;
  const which = sizes ? listSizes(sizes) : plural(blocks, "block");
  const why = {
    demand,
    init_blocks: `init_blocks is ${reason.wantedBlocks}`,
    min_blocks: `min_blocks is ${reason.wantedBlocks}`,
    successor: "running blocks will reach their wall time before the work is done",
    ...RELEASES,
  }[reason.cause];
  const what = {
    "scale-out": `Asking for ${which}`,
    "scale-in": `Releasing ${which}`,
    hold: "Holding",
  }[action];
  return `${what}: ${why}${reason.cappedBy ? `; ${CAPS[reason.cappedBy]}` : ""}`;
}
