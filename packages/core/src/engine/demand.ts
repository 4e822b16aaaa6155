import { blockLifeMs } from "../executors/routes.js";
import { BlockSum, type Demand } from "../scaling/demand.js";
import { timeNeededMs } from "./room.js";
import type { ExecutorState, State } from "./state.js";

/** Ready tasks fall on their class's first route, and running ones on wherever they run. */
export function demandOn(state: State, { policy }: ExecutorState): Demand {
  const [total, waiting, blocked, work] = [new BlockSum(), new BlockSum(), new BlockSum(), new BlockSum()] as const;
  let tasks = 0;
  let timed = true;
  let shortestMs = Infinity;
  for (const taskClass of state.active) {
    const route = taskClass.routes.find(({ executor }) => executor === policy.name);
    if (!route) continue;
    const running = taskClass.placed.get(policy.name) ?? 0;
    const ready = route === taskClass.routes[0] ? taskClass.queue.size + Math.max(0, taskClass.forecast) : 0;
    tasks += running + ready;
    total.add(route, running + ready);
    if (ready === 0) continue;
    waiting.add(route, ready);
    if (taskClass.blocked) blocked.add(route, ready);
    shortestMs = Math.min(shortestMs, timeNeededMs(taskClass, blockLifeMs(policy.layout.walltimeMs)));
    const meanMs = taskClass.lengths.meanMs(state.nowMs);
    // The tasks that are running have about half their length to go.
    if (Number.isFinite(meanMs) && taskClass.grants > 0) work.add(route, (ready + running / 2) * meanMs);
    else timed = false;
  }
  return {
    tasks,
    total: total.blocks,
    waiting: waiting.blocks,
    blocked: blocked.blocks,
    workMs: timed ? work.blocks : Infinity,
    shortestMs: Number.isFinite(shortestMs) ? shortestMs : 0,
  };
}
