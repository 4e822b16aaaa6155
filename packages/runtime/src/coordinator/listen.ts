import { BlockyardError } from "@blockyard/core";
import type { Engine } from "@blockyard/core/engine";
import type { HostEvents } from "@blockyard/core/providers";
import { acceptManagers } from "../connection/tls.js";
import type { CoordinatorOptions } from "./api.js";
import type { Driver } from "./driver.js";
import { type OpenHost, writeContact } from "./open-hosts.js";

/** Lets the managers of a host dial in, and tells the engine whenever the link to that host comes and goes. */
export async function listen(
  opened: OpenHost,
  options: CoordinatorOptions,
  engine: Engine,
  driver: Driver,
): Promise<void> {
  const { host, executors } = opened;
  const tell = (message: string): void => engine.notify(undefined, message, { again: true });
  let down = false;
  const events: HostEvents = {
    connection: acceptManagers(opened.key, (socket) => driver.links.accept(socket, opened)),
    down: (reason) => {
      if (!down) tell(`The link to ${host.name} is down (${reason}). Running tasks go on, and it is being reconnected`);
      down = true;
      driver.linkChanged(opened, false);
      for (const { name } of executors) driver.handle({ type: "host-down", executor: name, reason });
    },
    up: (endpoints) => {
      if (down) tell(`The link to ${host.name} is back`);
      down = false;
      driver.linkChanged(opened, true);
      // If this fails the link has gone again, and the next `up` writes it.
      if (!engine.isClosed) writeContact(opened, options, endpoints).catch(() => {});
      for (const { name } of executors) driver.handle({ type: "host-up", executor: name });
    },
    failed: (cause) => {
      const error =
        cause instanceof BlockyardError ? cause : new BlockyardError("HOST_UNREACHABLE", cause.message, { cause });
      for (const { name } of executors) driver.handle({ type: "host-failed", executor: name, error });
    },
  };
  // One listener serves all the executors of a host. Any that set the same option agree on it.
  const chosen = Object.fromEntries(
    executors.flatMap(({ listen }) => Object.entries(listen).filter(([, value]) => value)),
  );
  const network = executors.some(({ provider }) => !provider.layout.onHost);
  await writeContact(opened, options, await host.listen({ ...chosen, network }, events));
}
