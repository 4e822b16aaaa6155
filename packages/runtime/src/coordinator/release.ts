import { BlockyardError, formatDuration } from "@blockyard/core";
import { type Engine, nameOf, notify, type Pool } from "@blockyard/core/engine";
import { runFiles } from "@blockyard/core/protocol";
import { nowMs } from "@blockyard/hosts/system";
import type { Driver } from "./driver.js";
import type { Site } from "./sites.js";

/** A scheduler that has taken the cancel will finish it, so a slow epilogue is not waited out. */
const CONFIRM_MS = 45_000;
const GIVE_UP_MS = 120_000;
const SAY_WHY_MS = 5000;

/** Ends the run: cancels its tasks, waits a bounded time for its jobs to be gone, and closes its hosts. */
export async function releaseAll(
  engine: Engine,
  driver: Driver,
  sites: readonly Site[],
  reason: BlockyardError,
): Promise<void> {
  const startMs = nowMs();
  const pools = [...engine.state.pools.values()];
  // A link that is only down may come back in time. One that has failed will not.
  const reachable = pools.filter((pool) => pool.hostDown === undefined || !pool.stopped);
  const uncancelled = (among: readonly Pool[]): string[] =>
    among.flatMap(({ fleet }) => [...fleet.blocks.values()].filter((block) => !block.cancelled).map(nameOf));

  driver.holding = true;
  driver.deposed ||= reason.code === "RUN_LOCKED";
  engine.close(reason, startMs);
  await new Promise<void>((resolve) => {
    driver.onStep = () => {
      const waitedMs = nowMs() - startMs;
      const deadlineMs = uncancelled(reachable).length > 0 ? GIVE_UP_MS : CONFIRM_MS;
      if (driver.deposed || waitedMs > deadlineMs || reachable.every(({ fleet }) => fleet.blocks.size === 0)) resolve();
      else if (waitedMs > SAY_WHY_MS) {
        notify(engine.state, undefined, `Waiting up to ${formatDuration(deadlineMs)} for the run's jobs to end`);
      }
    };
    driver.wake();
  });
  driver.onStep = undefined;
  driver.stop();

  const outcomes = await Promise.allSettled(
    sites.map(async ({ host, paths }) => {
      // A job that starts late finds nobody to dial, and ends at once.
      if (!driver.deposed) await host.remove(runFiles.contact(paths.runDir)).catch(() => {});
      await host.close();
    }),
  );
  const left = driver.deposed ? [] : uncancelled(pools);
  if (left.length > 0) {
    const why = pools.map((pool) => pool.hostDown ?? pool.fleet.problem).find(Boolean) ?? "no answer";
    const message = `Could not cancel ${left.join(", ")}: ${why}. Each ends by itself once its lease is over; to end it sooner, cancel it with the scheduler`;
    throw new BlockyardError("SCHEDULER_UNAVAILABLE", message);
  }
  for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
}
