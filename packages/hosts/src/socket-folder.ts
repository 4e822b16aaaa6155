// A private folder for one socket. Its name says whose it is, so that a killed process's can be removed by the next.
import { randomUUID } from "node:crypto";
import { mkdtempSync } from "node:fs";
import { lstat, readdir, rm, rmdir } from "node:fs/promises";
import { join } from "node:path";
import { codeOf, contentHash } from "./files.js";
import { thisRealm } from "./realm.js";

export const SOCKET_NAME = "socket";

const swept = new Set<string>();

export function makeSocketFolder(parent: string): string {
  const prefix = `blockyard-${realmTag()}-`;
  const folder = mkdtempSync(join(parent, `${prefix}${process.pid}-`));
  if (!swept.has(parent)) void removeAbandoned(parent, prefix);
  swept.add(parent);
  return folder;
}

/** Other machines may share the parent, and their process ids mean nothing here. */
function realmTag(): string {
  try {
    return contentHash(thisRealm()).slice(0, 8);
  } catch {
    return randomUUID().slice(0, 8); // A container may hide what tells it from the others.
  }
}

async function removeAbandoned(parent: string, prefix: string): Promise<void> {
  for (const name of await readdir(parent).catch(() => [])) {
    if (!name.startsWith(prefix) || !hasEnded(Number.parseInt(name.slice(prefix.length), 10))) continue;
    await removeIfOurs(join(parent, name)).catch(() => {});
  }
}

async function removeIfOurs(folder: string): Promise<void> {
  const found = await lstat(folder);
  if (!found.isDirectory() || found.uid !== process.getuid?.()) return;
  await rm(join(folder, SOCKET_NAME), { force: true });
  await rmdir(folder);
}

function hasEnded(pid: number): boolean {
  try {
    return !process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === "ESRCH";
  }
}
