import { once } from "node:events";
import { rmSync } from "node:fs";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { hostname, type NetworkInterfaceInfo, networkInterfaces, tmpdir } from "node:os";
import { join } from "node:path";
import { BlockyardError, invalidConfig, messageOf } from "@blockyard/core";
import type { Endpoint } from "@blockyard/core/protocol";
import type { ListenOptions } from "@blockyard/core/providers";
import { onExit } from "./exit.js";
import { makeSocketFolder, SOCKET_NAME } from "./socket-folder.js";

/** A socket's path holds about 100 bytes, and a longer one is cut short without an error. */
const MAX_TMPDIR_BYTES = 60;
/** Every manager of a large block dials at the same moment. */
const BACKLOG = 4096;

export interface Listener {
  readonly endpoints: readonly Endpoint[];
  /** Also drops the accepted sockets. */
  close(): void;
}

type Interfaces = Readonly<Record<string, readonly NetworkInterfaceInfo[] | undefined>>;

/** Neither the listener nor its sockets keep the process alive. `preferredPort` is used if it is free. */
export async function openListener(
  options: ListenOptions,
  onSocket: (socket: Socket) => void,
  preferredPort?: number,
): Promise<Listener> {
  const sockets = new Set<Socket>();
  const server = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket.unref());
    socket.on("error", () => {}).on("close", () => sockets.delete(socket));
    onSocket(socket);
  }).unref();
  const bound = options.network ? await bindPort(server, options, preferredPort) : await bindPath(server);
  // A failed accept, for want of descriptors say, costs one manager one dial.
  server.on("error", () => {});
  return {
    endpoints: bound.endpoints,
    close: (): void => {
      server.close();
      for (const socket of sockets) socket.destroy();
      bound.close();
    },
  };
}

/** What to bind (everything, if absent), and what managers should dial, likeliest first. */
export function chooseAddresses(options: ListenOptions, interfaces: Interfaces): { bind?: string; offer: string[] } {
  const rank = (info: NetworkInterfaceInfo): number => (info.internal ? 2 : 0) + (info.family === "IPv4" ? 0 : 1);
  // A link-local address means nothing without the name of the dialler's own interface.
  const usable = (infos: readonly NetworkInterfaceInfo[] = []): string[] =>
    infos
      .filter(({ address }) => !/^fe80:/i.test(address) && address !== "::1")
      .sort((a, b) => rank(a) - rank(b))
      .map(({ address }) => address);

  if (options.interface !== undefined) {
    const [bind] = usable(interfaces[options.interface]);
    if (bind !== undefined) return { bind, offer: [options.address ?? bind] };
    const known = Object.keys(interfaces).map((name) => `${name} (${usable(interfaces[name])[0] ?? "no address"})`);
    const problem = `${hostname()} has no network interface "${options.interface}" with an address`;
    throw invalidConfig(`${problem}. Set \`interface\` to one of: ${known.join(", ")}`);
  }
  const all = [...new Set(usable(Object.values(interfaces).flatMap((infos) => infos ?? [])))];
  if (options.address === undefined) return { offer: all };
  // A name, or the far side of a NAT, is not ours to bind.
  return { bind: all.find((address) => address === options.address), offer: [options.address] };
}

async function bindPort(server: Server, options: ListenOptions, preferredPort: number | undefined): Promise<Listener> {
  const { bind, offer } = chooseAddresses(options, networkInterfaces());
  const { from, to } = options.ports ?? { from: 0, to: 0 };
  const range = Array.from({ length: to - from + 1 }, (_, i) => from + i);
  let cause: unknown;
  for (const port of preferredPort === undefined ? range : [preferredPort, ...range]) {
    try {
      await once(server.listen({ host: bind, port, backlog: BACKLOG }), "listening");
      const { port: taken } = server.address() as AddressInfo;
      return { endpoints: offer.map((host) => ({ host, port: taken })), close: (): void => {} };
    } catch (error) {
      cause = error;
    }
  }
  const problem = options.ports
    ? `No port from ${from} to ${to} is free on ${hostname()} (${messageOf(cause)}). Widen \`ports\`, or leave it out`
    : `Could not listen for managers on ${hostname()}: ${messageOf(cause)}`;
  throw invalidConfig(problem, cause);
}

async function bindPath(server: Server): Promise<Listener> {
  const parent = Buffer.byteLength(tmpdir()) > MAX_TMPDIR_BYTES ? "/tmp" : tmpdir();
  try {
    const folder = makeSocketFolder(parent);
    const remove = (): void => {
      withdraw();
      rmSync(folder, { recursive: true, force: true });
    };
    const withdraw = onExit(remove);
    const path = join(folder, SOCKET_NAME);
    await once(server.listen({ path, backlog: BACKLOG }), "listening");
    return { endpoints: [{ path }], close: remove };
  } catch (cause) {
    const problem = `Could not make a socket in ${parent} on ${hostname()}: ${messageOf(cause)}`;
    throw new BlockyardError("STAGING_FAILED", `${problem}. Set TMPDIR to a folder that you can write to`, { cause });
  }
}
