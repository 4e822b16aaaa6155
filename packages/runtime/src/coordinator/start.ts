import { randomBytes } from "node:crypto";
import { BlockyardError, messageOf } from "@blockyard/core";
import { Engine, type Executor, type ExecutorPolicy, isWindowOpen, type WindowTest } from "@blockyard/core/engine";
import { nowMs } from "@blockyard/hosts/system";
import type { Coordinator, CoordinatorOptions } from "./api.js";
import { RunCoordinator } from "./coordinator.js";
import { TICK_MS } from "./driver.js";
import { listen } from "./listen.js";
import { Log } from "./log.js";
import { type OpenHost, openHost } from "./open-hosts.js";

/** How many of a resumed run's ended blocks are searched for results that were saved and never collected. */
const ENDED_BLOCKS_SEARCHED = 200;

/** Asks the scheduler what the hints leave open. One that does not answer is no reason to stop. */
async function discover({
  name,
  provider,
  host,
  workers,
  scaling,
  mpi,
  schedulers,
}: Executor): Promise<ExecutorPolicy> {
  const discovery = await (async () => provider.discover?.(host))().catch((error: unknown) => {
    if (error instanceof BlockyardError && error.code !== "SCHEDULER_UNAVAILABLE") throw error;
    return {
      notices: [`Could not ask the scheduler how large its nodes are. The run goes on without: ${messageOf(error)}`],
    };
  });
  return { name, layout: provider.layout, discovery, workers, scaling, mpi, schedulers, hostName: host.name };
}

/** A schedule follows the clock on the wall, also once that has been set. */
const isOpenByWallClock: WindowTest = (window, minuteMs) =>
  isWindowOpen(window, minuteMs + Math.round((Date.now() - nowMs()) / 60_000) * 60_000);

/** Rejects, with nothing submitted and every host closed again, if the run cannot begin. */
export async function startCoordinator(options: CoordinatorOptions): Promise<Coordinator> {
  const { executors, limits, record, heartbeatTimeoutMs } = options;
  const hosts = [...new Set(executors.map(({ host }) => host))];
  const runId = record?.runId ?? randomBytes(5).toString("hex");
  const earlierBlocks = record?.earlierBlocks ?? [];
  let coordinator: RunCoordinator | undefined;
  try {
    // One at a time, since each may ask the user for a password.
    const openHosts: OpenHost[] = [];
    for (const host of hosts) openHosts.push(await openHost(host, options, runId));
    const policies = await Promise.all(executors.map(discover));
    const isWanted = (key: string): boolean => record?.isWanted(key) ?? true;
    const engineOptions = { policies, limits, runId, earlierBlocks, isWanted, heartbeatTimeoutMs, tickMs: TICK_MS };
    const engine = new Engine({ ...engineOptions, isWindowOpen: isOpenByWallClock }, nowMs());
    for (const { name, layout, discovery } of policies) {
      for (const message of [...(layout.notices ?? []), ...(discovery?.notices ?? [])]) engine.notify(name, message);
    }

    coordinator = new RunCoordinator(engine, options, openHosts, new Log(options.runDir));
    const { driver } = coordinator;
    const ended = earlierBlocks.filter(
      ({ state, cores, executor }) => state === "ended" && cores > 0 && executors.some(({ name }) => name === executor),
    );
    for (const { executor, id } of ended.slice(-ENDED_BLOCKS_SEARCHED)) await driver.collectSaved(executor, id);
    for (const opened of openHosts) await listen(opened, options, engine, driver);
    driver.begin();
    return coordinator;
  } catch (error) {
    coordinator?.abandon();
    await Promise.allSettled(hosts.map((host) => host.close()));
    throw error;
  }
}
