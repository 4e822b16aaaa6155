import type { ExecutorPolicy } from "../executors/executor.js";
import { blockLifeMs } from "../executors/routes.js";
import { type Demand, SLIVER } from "./demand.js";
import type { NewBlock } from "./packing.js";

export const HOUR_MS = 3_600_000;

export interface Spending extends Pick<Demand, "shortestMs" | "shortestMsBySize"> {
  /** The node time of ended blocks, plus the whole wall time of unfinished ones. */
  readonly committedMs: number;
}

export interface AffordableBlock {
  readonly nodes: number;
  readonly walltimeMs: number | undefined;
}

/**
 * As much of these blocks as fits `maxNodeHours`. One that does not fit gets fewer nodes before it gets less time,
 * since a task that is cut short has spent its hours for nothing.
 */
export function affordable(
  { layout, scaling }: ExecutorPolicy,
  blocks: readonly NewBlock[],
  { committedMs, shortestMs, shortestMsBySize }: Spending,
): AffordableBlock[] {
  if (scaling.maxNodeHours === undefined) return blocks.map(({ nodes }) => ({ nodes, walltimeMs: layout.walltimeMs }));
  const budgetMs = scaling.maxNodeHours * HOUR_MS;
  // Schedulers round a wall time up to whole minutes.
  const stepMs = layout.onHost ? 1000 : 60_000;
  const roundDown = (ms: number): number => Math.floor(ms / stepMs + SLIVER) * stepMs;
  const equalShareMs = budgetMs / layout.nodes / Math.max(1, scaling.maxBlocks);

  let leftMs = budgetMs - committedMs;
  return blocks.flatMap(({ nodes: wanted, least }) => {
    // It has to last for the tasks that it is meant for. A briefer one may be too wide for it.
    const neededMs = shortestMsBySize?.get(least) ?? shortestMs;
    const fullMs = layout.walltimeMs ?? Math.max(stepMs, roundDown(Math.max(equalShareMs, neededMs * 2)));
    const most = Math.floor(leftMs / fullMs);
    // Nodes beyond a whole number of wide tasks would idle.
    const step = least > (layout.minNodes ?? least) ? least : 1;
    const nodes = wanted <= most ? wanted : Math.max(least, most - (most % step));
    const walltimeMs = nodes <= most ? fullMs : roundDown(leftMs / nodes);
    if (nodes > most && blockLifeMs(walltimeMs) <= neededMs) return [];
    leftMs -= nodes * walltimeMs;
    return { nodes, walltimeMs };
  });
}
