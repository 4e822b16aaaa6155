import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { pino } from "pino";
import { isWindowOpen } from "../config/cron.js";
import { BlockyardError, messageOf } from "../errors.js";
import type { HostEvents } from "../hosts/host.js";
import { acceptManagers } from "../protocol/tls.js";
import type { Coordinator, CoordinatorOptions } from "./api.js";
import { RunCoordinator } from "./coordinator.js";
import { type Driver, TICK_MS } from "./driver.js";
import { Engine } from "./engine/engine.js";
import { notify } from "./engine/state.js";
import type { Executor, ExecutorPolicy } from "./executor.js";
import { openSite, type Site, writeContact } from "./sites.js";

/** How many of a resumed run's ended blocks are searched for results that were saved and never collected. */
const ENDED_BLOCKS_SEARCHED = 200;

/** Asks the scheduler what the hints leave open. One that does not answer is no reason to stop. */
async function discover({ name, provider, host, workers, scaling, mpi }: Executor): Promise<ExecutorPolicy> {
  const discovery = await provider.discover?.(host).catch((error: unknown) => {
    if (error instanceof BlockyardError && error.code !== "SCHEDULER_UNAVAILABLE") throw error;
    return { notices: [`Could not ask how large the nodes are, so the first will be measured: ${messageOf(error)}`] };
  });
  return { name, layout: provider.layout, discovery, workers, scaling, mpi, hostName: host.name };
}

async function listen(site: Site, options: CoordinatorOptions, engine: Engine, driver: Driver): Promise<void> {
  const { host, executors } = site;
  const tell = (message: string): void => {
    engine.state.effects.push({ type: "notice", notice: { message } });
  };
  let down = false;
  const events: HostEvents = {
    connection: acceptManagers(site.key, (socket) => driver.links.accept(socket, site)),
    down: (reason) => {
      if (!down) tell(`The link to ${host.name} is down (${reason}). Running tasks go on, and it is being reconnected`);
      down = true;
      driver.linkChanged(site, false);
      for (const { name } of executors) driver.handle({ type: "host-down", executor: name, reason });
    },
    up: (endpoints) => {
      if (down) tell(`The link to ${host.name} is back`);
      down = false;
      driver.linkChanged(site, true);
      // If this fails the link has gone again, and the next `up` writes it.
      if (!engine.state.closed) writeContact(site, options, endpoints).catch(() => {});
      for (const { name } of executors) driver.handle({ type: "host-up", executor: name });
    },
    failed: (cause) => {
      const error =
        cause instanceof BlockyardError ? cause : new BlockyardError("HOST_UNREACHABLE", cause.message, { cause });
      for (const { name } of executors) driver.handle({ type: "host-failed", executor: name, error });
    },
  };
  const chosen = Object.fromEntries(
    executors.flatMap(({ listen }) => Object.entries(listen).filter(([, value]) => value)),
  );
  const network = executors.some(({ provider }) => !provider.layout.onHost);
  await writeContact(site, options, await host.listen({ ...chosen, network }, events));
}

/** Rejects, with nothing submitted and every host closed again, if the run cannot begin. */
export async function startCoordinator(options: CoordinatorOptions): Promise<Coordinator> {
  const { executors, record, heartbeatTimeoutMs } = options;
  const hosts = [...new Set(executors.map(({ host }) => host))];
  const runId = record?.runId ?? randomBytes(5).toString("hex");
  const earlierBlocks = record?.earlierBlocks ?? [];
  let abandon: (() => void) | undefined;
  try {
    // One at a time, since each may ask the user for a password.
    const sites: Site[] = [];
    for (const host of hosts) sites.push(await openSite(host, options, runId, randomBytes(32)));
    const policies = await Promise.all(executors.map(discover));
    const engineOptions = { policies, runId, earlierBlocks, heartbeatTimeoutMs, isWindowOpen, tickMs: TICK_MS };
    const engine = new Engine(engineOptions, Date.now());
    for (const { name, layout, discovery } of policies) {
      for (const message of [...(layout.notices ?? []), ...(discovery?.notices ?? [])])
        notify(engine.state, name, message);
    }

    const destination = pino.destination({ dest: join(options.runDir, "coordinator.log"), mkdir: true, sync: true });
    // A log that cannot be written is no reason to stop a run.
    destination.on("error", () => {});
    const log = pino({ base: { pid: process.pid } }, destination);
    const closeLog = (): void => {
      log.level = "silent";
      destination.end();
    };
    const coordinator = new RunCoordinator(engine, options, sites, log, closeLog);
    const { driver } = coordinator;
    abandon = () => {
      driver.stop();
      closeLog();
    };
    const ended = earlierBlocks.filter(
      ({ state, cores, executor }) => state === "ended" && cores > 0 && engine.state.pools.has(executor),
    );
    for (const { executor, id } of ended.slice(-ENDED_BLOCKS_SEARCHED)) await driver.collectSaved(executor, id);
    for (const site of sites) await listen(site, options, engine, driver);
    driver.begin();
    return coordinator;
  } catch (error) {
    abandon?.();
    await Promise.allSettled(hosts.map((host) => host.close()));
    throw error;
  }
}
