import { randomBytes } from "node:crypto";
import { rmSync } from "node:fs";
import { mkdir, readdir, rm, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { openListener } from "@blockyard/hosts/local";
import { replaceFile, unlessMissing } from "@blockyard/hosts/system";
import { acceptManagers } from "../connection/tls.js";
import { ADDRESS_FILE, type ControlAddress } from "./address.js";
import { FolderStream } from "./folder-stream.js";
import { CONTROL_VERSION } from "./messages.js";

const KEY_BYTES = 32;
const POLL_MS = 500;
export const CALLER_PREFIX = "caller-";

/**
 * Takes callers on a Unix socket, and from other machines through `folder`, so that no port is opened. Only those that
 * prove the key reach `onCaller`. It never fails, since a run is worth having without it. Gives the function to stop.
 */
export async function listenForCallers(folder: string, onCaller: (stream: Duplex) => void): Promise<() => void> {
  const key = randomBytes(KEY_BYTES);
  let acceptor: ((raw: Duplex) => void) | undefined;
  const accept = (raw: Duplex): void => {
    acceptor ??= acceptManagers(key, onCaller);
    acceptor(raw);
  };
  const listener = await openListener({ network: false }, accept).catch(() => undefined);
  const [endpoint] = listener?.endpoints ?? [];
  const socket = endpoint && "path" in endpoint ? endpoint.path : undefined;
  const streams = new Map<string, FolderStream>();
  let stopped = false;

  async function look(): Promise<void> {
    const names = (await unlessMissing(readdir(folder))) ?? [];
    if (stopped) return;
    if (!names.includes(ADDRESS_FILE))
      await publish(folder, { version: CONTROL_VERSION, key: key.toString("hex"), socket });
    for (const name of names.filter((name) => name.startsWith(CALLER_PREFIX) && !streams.has(name))) {
      const stream = new FolderStream(join(folder, name), "run");
      streams.set(
        name,
        stream.on("close", () => streams.delete(name)),
      );
      accept(stream);
    }
  }

  await removeEarlier(folder).catch(tryLater);
  await look().catch(tryLater);
  void (async () => {
    while (await sleep(POLL_MS, true, { ref: false }).then(() => !stopped)) await look().catch(tryLater);
  })();
  return () => {
    stopped = true;
    listener?.close();
    for (const stream of streams.values()) stream.destroy();
    try {
      rmSync(folder, { recursive: true, force: true });
    } catch {
      // The next coordinator removes it.
    }
  };
}

function tryLater(): void {}

async function publish(folder: string, address: ControlAddress): Promise<void> {
  // One level at a time, so that a run directory that has been deleted is not brought back.
  await mkdir(dirname(folder)).catch(tryLater);
  await mkdir(folder, { mode: 0o700 }).catch(tryLater);
  await readdir(folder);
  await replaceFile(join(folder, ADDRESS_FILE), (path) => writeFile(path, JSON.stringify(address), { mode: 0o600 }));
}

async function removeEarlier(folder: string): Promise<void> {
  for (const name of await readdir(dirname(folder))) {
    if (Number(name) < Number(basename(folder))) await rm(join(dirname(folder), name), { recursive: true });
  }
}
