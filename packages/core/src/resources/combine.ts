import { toShares } from "./shares.js";
import { type Needs, WHOLE } from "./types.js";

export type Combination = "serial" | "parallel";

/** Amounts over all processes. There is no wall time unless every task states one. */
export interface Totals {
  readonly cores: number;
  readonly memoryMb: number;
  readonly gpus: number;
  readonly walltimeMs?: number;
}

/**
 * What groups of `count` equal tasks need between them. One after another, that is the largest of each resource for
 * the sum of the times; side by side, the sum of each resource for the longest time. Unstated cores count as one.
 */
export function combineNeeds(groups: readonly { needs: Needs; count: number }[], how: Combination): Totals {
  const present = groups.filter(({ count }) => count > 0);
  const largest = (of: (needs: Needs) => number): number => present.reduce((n, g) => Math.max(n, of(g.needs)), 0);
  const sum = (of: (needs: Needs) => number): number => present.reduce((n, g) => n + of(g.needs) * g.count, 0);
  const [amount, time] = how === "serial" ? [largest, sum] : [sum, largest];
  const overProcesses = (of: (needs: Needs) => number): number => amount((n) => of(n) * (n.mpi?.processes ?? 1));

  const timed = present.length > 0 && present.every(({ needs }) => needs.walltimeMs !== undefined);
  return {
    cores: overProcesses((needs) => toShares(needs.cores ?? 1)) / WHOLE,
    memoryMb: overProcesses((needs) => needs.memoryMb ?? needs.memoryPerCoreMb ?? 0),
    gpus: overProcesses((needs) => toShares(needs.gpus ?? 0)) / WHOLE,
    ...(timed && { walltimeMs: time((needs) => needs.walltimeMs ?? 0) }),
  };
}
