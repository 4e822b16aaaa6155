import type { Route } from "../executors/routes.js";
import { type Amounts, amountOf, tasksWithin } from "../tasks/uses.js";
import { SLIVER } from "./demand.js";

interface ReadyGroup {
  /** In the order that they overflow. */
  readonly routes: readonly Route[];
  readonly uses?: Amounts;
  readonly count: number;
}

/**
 * How many tasks would be demand on each route if all were ready at once, the groups taking their turns: no more than
 * the limits allow, and on a later executor what the earlier ones have no room for. `mostBlocks` is by executor.
 */
export function divideWork(
  groups: readonly ReadyGroup[],
  limits: Amounts | undefined,
  mostBlocks: ReadonlyMap<string, number>,
): [Route, number][] {
  const free = new Map(Object.entries(limits ?? {}));
  const room = new Map(mostBlocks);
  return groups.flatMap(({ routes, uses = {}, count }) => {
    let left = Math.min(count, tasksWithin(uses, (name) => free.get(name) ?? 0).tasks);
    for (const [name, amount] of free) free.set(name, amount - left * (amountOf(uses, name) ?? 0));
    return routes.map((route): [Route, number] => {
      const [tasks, blocks] = [left, room.get(route.executor) ?? 0];
      const taken = blocks > 0 ? Math.min(tasks, Math.floor(blocks * route.perBlock + SLIVER)) : 0;
      room.set(route.executor, blocks - taken / route.perBlock);
      left -= taken;
      return [route, tasks];
    });
  });
}
