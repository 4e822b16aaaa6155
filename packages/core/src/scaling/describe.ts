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
  backoff: "submissions are slowed after a failure",
};

const RELEASES = {
  idle: "idle",
  surplus: "no longer needed",
  expiring: "too small, or too near the wall time, for the tasks that wait",
} as const;

export type ReleaseCause = keyof typeof RELEASES;

export function describeRelease(cause: ReleaseCause): string {
  return RELEASES[cause];
}

export function describeCap(cap: ScalingCap): string {
  return CAPS[cap];
}

export function describeDecision({ action, blocks, reason }: Omit<ScalingDecision, "message">): string {
  const demand = `${plural(reason.tasks, "task")} would fill ${plural(reason.wantedBlocks, "block")}, with ${reason.heldBlocks} held`;
  const why = {
    demand,
    init_blocks: `init_blocks is ${reason.wantedBlocks}`,
    min_blocks: `min_blocks is ${reason.wantedBlocks}`,
    successor: "running blocks will reach their wall time before the work is done",
    ...RELEASES,
  }[reason.cause];
  const what = {
    "scale-out": `Asking for ${plural(blocks, "block")}`,
    "scale-in": `Releasing ${plural(blocks, "block")}`,
    hold: "Holding",
  }[action];
  return `${what}: ${why}${reason.cappedBy ? `; ${CAPS[reason.cappedBy]}` : ""}`;
}
