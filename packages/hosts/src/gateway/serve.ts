import { mkdir, stat } from "node:fs/promises";
import type { Socket } from "node:net";
import { join } from "node:path";
import type { Readable, Writable } from "node:stream";
import { BlockyardError } from "@blockyard/core";
import { readTail, unlessMissing, writing } from "../files.js";
import { type Listener, openListener } from "../listen.js";
import { LocalHost } from "../local/host.js";
import { isOnNfs, refreshWayTo } from "../stamps/stats.js";
import { Folder } from "../transfer/folder.js";
import { type Channel, Multiplexer, readBody, readJson } from "./multiplexer.js";
import { serveProgram } from "./program.js";
import type { GatewayCalls, GatewayRequest } from "./requests.js";
import { RunOwner } from "./run-owner.js";
import { withoutUnfinished } from "./unfinished.js";

/** A laptop that vanishes closes nothing, and sshd may take hours to notice. */
const ABANDONED_MS = 5 * 60_000;

/** Serves one coordinator. Resolves when it has gone or been replaced, and what it had begun is finished. */
export async function serve(input: Readable, output: Writable): Promise<void> {
  const host = new LocalHost();
  const owner = new RunOwner();
  const listeners: Listener[] = [];
  const underWay = new Set<Promise<void>>();
  let leave: () => void;
  const left = new Promise<void>((resolve) => {
    leave = resolve;
  });

  const multiplexer = new Multiplexer({
    input,
    output,
    side: "gateway",
    onChannel: (channel, request) => {
      const answered = answer(channel, request as GatewayRequest)
        .catch((error: Error) => void channel.destroy(error))
        .finally(() => underWay.delete(answered));
      underWay.add(answered);
    },
    onSilence: (silentMs) => {
      if (silentMs >= ABANDONED_MS) leave();
      else if (silentMs > 0) void owner.isReplaced().then((replaced) => replaced && leave());
    },
    onBroken: () => leave(),
  });

  async function whileOwner<T>(action: () => Promise<T>): Promise<T> {
    if (!(await owner.isReplaced())) return action();
    leave();
    throw new BlockyardError("HOST_UNREACHABLE", "A newer connection has taken over this run");
  }

  function relay(socket: Socket): void {
    const channel = multiplexer.open("manager");
    socket.pipe(channel).pipe(socket);
    socket.on("close", () => (socket.readableEnded ? channel.end(() => channel.destroy()) : channel.destroy()));
    channel.on("close", () => (channel.readableEnded ? socket.destroySoon() : socket.destroy()));
  }

  const calls: GatewayCalls = {
    takeOver: (runDir) => owner.takeOver(runDir),
    run: (argv, options) => whileOwner(() => host.run(argv, options)),
    start: (argv, options) => whileOwner(() => host.start(argv, options)),
    list: (path) => host.list(path),
    remove: (path) => whileOwner(() => host.remove(path)),
    size: async (path) => (await unlessMissing(stat(path)))?.size ?? null,
    listen: async (options, preferredPort) => {
      const listener = await openListener(options, relay, preferredPort ?? undefined);
      listeners.push(listener);
      return listener.endpoints;
    },
    changedStamps: async (root, requests) =>
      (await host.files(root).stamp(requests)).map((stamp, index) => (stamp === requests[index] ? null : stamp)),
    missing: (root, paths) => host.files(root).missing(paths),
    depleted: (root, folders) => host.files(root).depleted(folders),
    ages: (root, paths) => host.files(root).ages(paths),
    match: (root, patterns) => host.files(root).match(patterns),
    abandonOutputs: (runDir) => whileOwner(() => host.abandonOutputs(runDir)),
    scan: async (root, selection, runId) => {
      const { include, paths = [] } = selection;
      // A node may have just written what is asked for.
      if (await isOnNfs(root)) await refreshWayTo([...include, ...paths].map((path) => join(root, path)));
      return withoutUnfinished(await new Folder(root).scan(selection), root, runId);
    },
    resumes: (root, paths) => new Folder(root).resumes(paths),
    sweep: (root) => new Folder(root).sweep(),
    stamps: (root, paths) => new Folder(root).stamps(paths),
    makePrivateFolder: (path) => writing(path, mkdir(path, { recursive: true, mode: 0o700 })),
    makeFolders: (root, paths) => new Folder(root).makeFolders(paths),
    backUp: (root, path, folder) => new Folder(root).backUp(path, folder),
  };

  async function answer(channel: Channel, request: GatewayRequest): Promise<void> {
    if (request.type === "call") {
      const call = calls[request.name] as (...args: unknown[]) => Promise<unknown>;
      channel.end(JSON.stringify((await call(...(await readJson<unknown[]>(channel)))) ?? null));
    } else if (request.type === "write-file") {
      const data = await readBody(channel);
      await whileOwner(() => host.writeFile(request.path, data, request));
      channel.end();
    } else if (request.type === "read-file") {
      channel.resume().end(await readTail(request.path, request.lastBytes));
    } else if (request.type === "attach") {
      await serveProgram(request, channel);
    } else if (request.type === "put") {
      channel.end(JSON.stringify(await new Folder(request.root).write(request.items, channel)));
    } else {
      const file = new Folder(request.root).read(request.items);
      channel.resume().on("close", () => file.destroy());
      file.on("error", (error) => channel.destroy(error)).pipe(channel);
    }
  }

  await left;
  for (const listener of listeners) listener.close();
  multiplexer.destroy(new Error("The gateway is leaving"));
  await Promise.all(underWay);
}
