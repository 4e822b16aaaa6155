import { routeTo } from "../../placement/routes.js";
import { roomForBlocks } from "./queries.js";
import type { State } from "./state.js";

const LEAST = 64;
const PER_SLOT = 4;
const AHEAD_MS = 150;
const MOST_FOR_RATE = 50_000;
const SAMPLE_MS = 20;

/** How many tasks a lazy source should keep submitted: enough to fill every slot, and to show the strategy the work. */
export class Appetite {
  tasks: number = LEAST;
  #sampledAtMs: number = -Infinity;
  #done: number = 0;
  #perMs: number = 0;

  update(state: State): void {
    const elapsedMs = state.nowMs - this.#sampledAtMs;
    if (elapsedMs < SAMPLE_MS) return;
    const done = state.counts.succeeded + state.counts.failed;
    this.#perMs += ((done - this.#done) / elapsedMs - this.#perMs) * Math.min(1, elapsedMs / (4 * SAMPLE_MS));
    this.#sampledAtMs = state.nowMs;
    this.#done = done;

    let slots = 0;
    let aheadMs = AHEAD_MS;
    for (const pool of state.pools.values()) {
      const route = routeTo(pool, {});
      const room = roomForBlocks(state, pool);
      let perBlock = typeof route === "string" ? 1 : route.perBlock;
      for (const { routes } of state.active) if (routes[0]) perBlock = Math.max(perBlock, routes[0].perBlock);
      if (Number.isFinite(perBlock)) slots += perBlock * (pool.fleet.blocks.size + Math.max(0, room));
      // Another block is asked for only if the work in sight outlasts its wait.
      if (room > 0) aheadMs = Math.max(aheadMs, 2 * (pool.waitMs ?? 0));
    }
    this.tasks = Math.ceil(LEAST + PER_SLOT * slots + Math.min(MOST_FOR_RATE, this.#perMs * aheadMs));
  }
}
