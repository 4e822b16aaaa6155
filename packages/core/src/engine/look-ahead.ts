import { routeTo } from "../executors/routes.js";
import type { Prepared } from "../tasks/types.js";
import type { PreparedTask } from "./model/task.js";
import { roomForBlocks } from "./queries.js";
import type { ExecutorState, State } from "./state.js";

const LEAST_TASKS = 64;
const TASKS_PER_SLOT = 4;
/** Short tasks are also kept submitted for this long ahead, at the rate that they finish. */
const AHEAD_MS = 150;
const MOST_TASKS_AHEAD = 50_000;
const SAMPLE_MS = 20;
const MOST_BYTES_AHEAD = 64 * 2 ** 20;

/**
 * Whether a lazy source should submit no more for now, however few its unsettled tasks, for the bytes that they hold
 * between them. Those that have a slot do not count, so large tasks still fill every slot.
 */
export function holdsEnough(prepared: Prepared, unsettled: number, bytes: number): boolean {
  if (bytes < MOST_BYTES_AHEAD) return false;
  const waiting = unsettled - (prepared as PreparedTask).taskClass.grants;
  return (bytes / unsettled) * waiting >= MOST_BYTES_AHEAD;
}

/** For the smallest tasks that it may be given. Infinity while the size of its nodes is unknown. */
function slotsPerBlock(state: State, executor: ExecutorState): number {
  const plain = routeTo(executor, {});
  let most = typeof plain === "string" ? 1 : plain.perBlock;
  for (const { routes } of state.active) {
    for (const route of routes) if (route.executor === executor.policy.name) most = Math.max(most, route.perBlock);
  }
  return most;
}

/** How many tasks a lazy source should keep submitted: enough to fill every slot, and to show the strategy the work. */
export class LookAhead {
  tasks: number = LEAST_TASKS;
  #sampledAtMs: number = -Infinity;
  #done: number = 0;
  #donePerMs: number = 0;

  update(state: State): void {
    const elapsedMs = state.nowMs - this.#sampledAtMs;
    if (elapsedMs < SAMPLE_MS) return;
    const done = state.counts.succeeded + state.counts.failed;
    this.#donePerMs += ((done - this.#done) / elapsedMs - this.#donePerMs) * Math.min(1, elapsedMs / (4 * SAMPLE_MS));
    this.#sampledAtMs = state.nowMs;
    this.#done = done;

    let slots = 0;
    let aheadMs = AHEAD_MS;
    for (const executor of state.executors.values()) {
      const room = roomForBlocks(state, executor);
      const perBlock = slotsPerBlock(state, executor);
      if (Number.isFinite(perBlock)) slots += perBlock * (executor.tracker.blocks.size + Math.max(0, room));
      // Another block is asked for only if the work in sight outlasts its wait.
      if (room > 0) aheadMs = Math.max(aheadMs, 2 * (executor.waitMs ?? 0));
    }
    this.tasks = Math.ceil(
      LEAST_TASKS + TASKS_PER_SLOT * slots + Math.min(MOST_TASKS_AHEAD, this.#donePerMs * aheadMs),
    );
  }
}
