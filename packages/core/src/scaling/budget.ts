import type { ExecutorPolicy } from "../executors/executor.js";
import { blockLifeMs } from "../executors/routes.js";

export const HOUR_MS = 3_600_000;

/**
 * The wall times of up to `count` new blocks that fit `maxNodeHours`, the last shortened if need be.
 * `committedMs` is the node time of ended blocks plus the whole wall time of unfinished ones.
 */
export function affordable(
  { layout, scaling }: ExecutorPolicy,
  { count, committedMs, shortestMs }: { count: number; committedMs: number; shortestMs: number },
): (number | undefined)[] {
  if (scaling.maxNodeHours === undefined) return Array.from({ length: count }, () => layout.walltimeMs);
  const budgetMs = (scaling.maxNodeHours * HOUR_MS) / layout.nodes;
  // Schedulers round a wall time up to whole minutes.
  const stepMs = layout.onHost ? 1000 : 60_000;
  const roundDown = (ms: number): number => Math.floor(ms / stepMs + 1e-9) * stepMs;
  const equalShareMs = roundDown(Math.max(budgetMs / Math.max(1, scaling.maxBlocks), shortestMs * 2));
  const fullMs = layout.walltimeMs ?? Math.max(stepMs, equalShareMs);

  const walltimes: number[] = [];
  for (let leftMs = budgetMs - committedMs / layout.nodes; walltimes.length < count; leftMs -= fullMs) {
    if (leftMs >= fullMs) walltimes.push(fullMs);
    else return blockLifeMs(roundDown(leftMs)) > shortestMs ? [...walltimes, roundDown(leftMs)] : walltimes;
  }
  return walltimes;
}
