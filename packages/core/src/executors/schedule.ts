import type { Scaling, ScheduleWindow } from "./scaling-options.js";

export interface BlockLimits {
  readonly minBlocks: number;
  readonly maxBlocks: number;
}

/** Whether a window is open during the minute that begins at this time. */
export type WindowTest = (window: ScheduleWindow, minuteMs: number) => boolean;

/** Of several open windows, the last one listed wins. */
export function limitsAt(scaling: Scaling, nowMs: number, isOpen: WindowTest): BlockLimits {
  const window = scaling.schedule.findLast((candidate) => isOpen(candidate, nowMs - (nowMs % 60_000)));
  const maxBlocks = window?.maxBlocks ?? Math.max(scaling.maxBlocks, window?.minBlocks ?? 0);
  return { minBlocks: Math.min(window?.minBlocks ?? scaling.minBlocks, maxBlocks), maxBlocks };
}

/** The most blocks that there may be at any time. */
export function mostBlocks({ maxBlocks, schedule }: Scaling): number {
  return Math.max(maxBlocks, ...schedule.map((window) => window.maxBlocks ?? window.minBlocks ?? 0));
}

/** What to blame for the cap that is in force: the time, if another time allows more. */
export function capOf(scaling: Scaling, maxBlocks: number): "schedule" | "max_blocks" {
  return maxBlocks < mostBlocks(scaling) ? "schedule" : "max_blocks";
}
