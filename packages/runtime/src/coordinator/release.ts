import { BlockyardError, formatDuration } from "@blockyard/core";
import type { Engine } from "@blockyard/core/engine";
import { runFiles } from "@blockyard/core/protocol";
import { nowMs } from "@blockyard/hosts/system";
import type { Driver } from "./driver.js";
import type { OpenHost } from "./open-hosts.js";

/** A scheduler that has taken the cancel will finish it, so a slow epilogue is not waited out. */
const CONFIRM_MS = 45_000;
const GIVE_UP_MS = 120_000;
const SAY_WHY_MS = 5000;

/** Ends the run: cancels its tasks, waits a bounded time for its jobs to be gone, and closes its hosts. */
export async function releaseAll(
  engine: Engine,
  driver: Driver,
  openHosts: readonly OpenHost[],
  reason: BlockyardError,
  isDisposable?: () => boolean,
): Promise<void> {
  let startMs = nowMs();

  driver.holding = true;
  driver.deposed ||= reason.code === "RUN_LOCKED";
  engine.close(reason, startMs);
  await new Promise<void>((resolve) => {
    driver.onStep = () => {
      if (engine.isSaving) startMs = nowMs();
      const waitedMs = nowMs() - startMs;
      const awaited = engine.blocksLeft().filter(({ reachable }) => reachable);
      const deadlineMs = awaited.every(({ cancelled }) => cancelled) ? CONFIRM_MS : GIVE_UP_MS;
      if (driver.deposed || waitedMs > deadlineMs || awaited.length === 0) resolve();
      else if (waitedMs > SAY_WHY_MS) {
        engine.notify(undefined, `Waiting up to ${formatDuration(deadlineMs)} for the run's jobs to end`);
      }
    };
    driver.wake();
  });
  driver.onStep = undefined;
  driver.stop();

  const outcomes = await Promise.allSettled(
    openHosts.map(async ({ host, runId, paths }) => {
      // A job that starts late finds nobody to dial, and ends at once.
      if (!driver.deposed) await host.remove(runFiles.contact(paths.runDir)).catch(() => {});
      // A node that died outright could not do this itself.
      if (!driver.deposed && engine.blocksLeft().length === 0) await host.abandonOutputs(paths.runDir).catch(() => {});
      if (engine.blocksLeft().length === 0 && isDisposable?.()) {
        const folders = [paths.runDir, runFiles.checkpoints(paths.runDir, runId)];
        for (const folder of folders) await host.remove(folder).catch(() => {});
      }
      await host.close();
    }),
  );
  const left = driver.deposed ? [] : engine.blocksLeft().filter(({ cancelled }) => !cancelled);
  if (left.length > 0) {
    const why = left.find(({ problem }) => problem)?.problem ?? "no answer";
    const message = `Could not cancel ${left.map(({ name }) => name).join(", ")}: ${why}. Each ends by itself once its lease is over; to end it sooner, cancel it with the scheduler`;
    throw new BlockyardError("SCHEDULER_UNAVAILABLE", message);
  }
  for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
}
