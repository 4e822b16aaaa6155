import { blockLifeMs, type Route } from "../executors/routes.js";
import { BlockSum, type Demand, roundUp } from "../scaling/demand.js";
import { dueToMove } from "./checkpoints.js";
import { backlogOf, readyOf, readyOn } from "./model/task.js";
import { timeNeededMs } from "./room.js";
import type { ExecutorState, State } from "./state.js";
import { liveBlocks } from "./supply.js";

/** Ready tasks fall on their class's first route and on those that it overflows to, and running ones where they run. */
export function demandOn(state: State, executor: ExecutorState): Demand {
  const { policy } = executor;
  const [total, waiting, blocked, work] = [new BlockSum(), new BlockSum(), new BlockSum(), new BlockSum()] as const;
  const leastWork = new BlockSum();
  let tasks = 0;
  let timed = true;
  let shortestMs = Infinity;
  let briefestMs = Infinity;
  const { minNodes } = policy.layout;
  const shortestMsBySize = minNodes === undefined ? undefined : new Map<number, number>();
  const noteNeed = ({ span }: Route, neededMs: number): void => {
    shortestMs = Math.min(shortestMs, neededMs);
    const size = Math.max(minNodes ?? 0, roundUp(span?.nodes ?? 0));
    shortestMsBySize?.set(size, Math.min(shortestMsBySize.get(size) ?? Infinity, neededMs));
  };
  for (const taskClass of state.active) {
    const route = taskClass.routes.find(({ executor }) => executor === policy.name);
    if (!route) continue;
    const running = taskClass.placed.get(policy.name) ?? 0;
    const ready = readyOn(taskClass, policy.name);
    tasks += running + ready;
    total.add(route, running + ready);
    if (ready === 0) continue;
    waiting.add(route, ready);
    if (taskClass.blocked) blocked.add(route, ready);
    const neededMs = timeNeededMs(taskClass, blockLifeMs(policy.layout.walltimeMs));
    noteNeed(route, neededMs);
    briefestMs = Math.min(briefestMs, taskClass.needs.walltimeMs ?? neededMs);
    const meanMs = taskClass.lengths.meanMs(state.nowMs);
    // Tasks that a limit holds back will follow those that it allows, in the same slots.
    const coming = ready * (backlogOf(taskClass) / readyOf(taskClass));
    leastWork.add(route, coming * taskClass.lengths.leastMs(state.nowMs));
    // The tasks that are running have about half their length to go.
    if (Number.isFinite(meanMs) && taskClass.grants > 0) work.add(route, (coming + running / 2) * meanMs);
    else timed = false;
  }
  // A task that is soon to checkpoint waits for its successor already.
  for (const { task, grant, beforeMs } of liveBlocks(executor).flatMap((block) => dueToMove(state, executor, block))) {
    const route = task.taskClass.routes.find((one) => one.executor === policy.name);
    if (!route) continue;
    if (!grant.taskClass) total.add(route, 1);
    waiting.add(route, 1);
    const lifeMs = blockLifeMs(policy.layout.walltimeMs);
    noteNeed(route, Math.max(beforeMs, timeNeededMs(task.taskClass, lifeMs)));
    timed = false;
  }
  return {
    tasks,
    total: total.blocks,
    waiting: waiting.blocks,
    spans: waiting.spans,
    plain: waiting.plain,
    blocked: blocked.blocks,
    workMs: timed ? work.blocks : Infinity,
    leastWorkMs: leastWork.blocks,
    shortestMs: Number.isFinite(shortestMs) ? shortestMs : 0,
    shortestMsBySize,
    briefestMs: Number.isFinite(briefestMs) ? briefestMs : 0,
  };
}
