import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { type Contact, type Endpoint, runFiles } from "@blockyard/core/protocol";
import { onTestFinished } from "vitest";

/** Stands between a run's managers and their coordinator, so that a test can spoil the network. */
export interface Relay {
  readonly endpoint: Endpoint;
  /** How many sockets are open, and how many there have been. */
  readonly open: number;
  readonly total: number;
  readonly bytesToManagers: number;
  cut(): void;
  /** No bytes pass, on old sockets or new, until the function that it gives is called. */
  stall(): () => void;
}

export function readContact(runDir: string): Contact {
  return JSON.parse(readFileSync(runFiles.contact(runDir), "utf8"));
}

export function changeContact(runDir: string, changes: Partial<Contact>): void {
  writeFileSync(runFiles.contact(runDir), JSON.stringify({ ...readContact(runDir), ...changes }));
}

/** Call it before the run has blocks. */
export async function interpose(runDir: string): Promise<Relay> {
  const target = readContact(runDir).endpoints[0] as Endpoint;
  const sockets = new Set<Socket>();
  let stalls = 0;
  let total = 0;
  let bytesToManagers = 0;
  const forward = (from: Socket, to: Socket): void => {
    sockets.add(from);
    from.on("data", (bytes) => to.write(bytes)).on("error", () => {});
    from.on("close", () => sockets.delete(from) && to.end());
    if (stalls > 0) from.pause();
  };
  const server = createServer({ noDelay: true }, (manager) => {
    const coordinator = connect(target);
    total += 1;
    forward(manager, coordinator);
    forward(coordinator, manager);
    coordinator.on("data", ({ length }) => {
      bytesToManagers += length;
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const endpoint = { host: "127.0.0.1", port: (server.address() as AddressInfo).port };
  changeContact(runDir, { endpoints: [endpoint] });
  const cut = (): void => {
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(() => {
    server.close();
    cut();
  });
  return {
    endpoint,
    cut,
    get open() {
      return sockets.size / 2;
    },
    get total() {
      return total;
    },
    get bytesToManagers() {
      return bytesToManagers;
    },
    stall() {
      stalls += 1;
      for (const socket of sockets) socket.pause();
      return () => {
        if (--stalls === 0) for (const socket of sockets) socket.resume();
      };
    },
  };
}

/** A loopback address at which nothing listens. */
export async function closedEndpoint(): Promise<{ host: string; port: number }> {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return { host: "127.0.0.1", port };
}
