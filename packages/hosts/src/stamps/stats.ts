import { constants, type Stats, statSync, stat as statThen } from "node:fs";
import { open, opendir, statfs } from "node:fs/promises";
import { dirname } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { promisify } from "node:util";
import { codeOf } from "../files.js";
import { forEachLimited } from "../transfer/for-each-limited.js";

/** Any other error, such as `EIO`, says nothing of whether the file is there. */
const NOT_THERE = new Set(["ENOENT", "ENOTDIR", "ELOOP", "ENAMETOOLONG", "EACCES", "ERR_INVALID_ARG_VALUE"]);
const NFS = 0x6969;
const nfsDevices = new Map<number, Promise<boolean>>();

const stat = promisify(statThen);

export const AT_ONCE = 16;
export const FEW = 256;
const SLICE_MS = 20;
/** So many slow answers in a row come from a server. A busy machine delays only one now and then, if by far more. */
const SLOW_ANSWERS = 8;
const SLOW_ANSWER_MS = 0.1;
const SLOW_STRETCH = 2000;

export function unlessNotThere(error: unknown): undefined {
  if (NOT_THERE.has(codeOf(error) ?? "")) return undefined;
  throw error;
}

/** NFS answers `stat` from a cache for up to a minute, and asks the server only when a file is opened. */
async function currentStats(path: string): Promise<Stats | undefined> {
  // A stale handle is that of a file which another machine has replaced or removed.
  const cached = await stat(path)
    .catch((error: unknown) => (codeOf(error) === "ESTALE" ? stat(path) : Promise.reject(error)))
    .catch(unlessNotThere);
  if (!cached?.isFile()) return cached;
  if (!nfsDevices.has(cached.dev)) nfsDevices.set(cached.dev, isOnNfs(path));
  if (!(await nfsDevices.get(cached.dev))) return cached;
  try {
    const file = await open(path, constants.O_RDONLY | constants.O_NONBLOCK);
    return await file.stat().finally(() => file.close());
  } catch (error) {
    return codeOf(error) === "EACCES" ? cached : unlessNotThere(error);
  }
}

/** The path, and each folder above it. */
export function withAncestors(path: string): string[] {
  const parent = dirname(path);
  return parent === path ? [path] : [path, ...withAncestors(parent)];
}

/** Makes NFS forget which names it did not find on the way to these paths, in the folders that have changed since. */
export async function refreshWayTo(paths: readonly string[]): Promise<void> {
  const folders = [...new Set([...new Set(paths.map(dirname))].flatMap(withAncestors))];
  for (const depth of [...new Set(folders.map(depthOf))].sort((a, b) => a - b)) {
    const level = folders.filter((folder) => depthOf(folder) === depth);
    await forEachLimited(level, AT_ONCE, async (path) => (await opendir(path).catch(() => undefined))?.close());
  }
}

function depthOf(path: string): number {
  return path.split("/").length;
}

export function isOnNfs(path: string): Promise<boolean> {
  return statfs(path).then(
    ({ type }) => type === NFS,
    () => false,
  );
}

/**
 * Looks at each path. A blocking call is several times quicker on a local disk, and many calls at once are quicker on a
 * server, so with `mayBlock` it takes whichever suits the answers that it gets.
 */
export async function forEachStats(
  paths: readonly string[],
  mayBlock: boolean,
  take: (stats: Stats | undefined, index: number) => void,
): Promise<void> {
  const together = (from: number, to: number): Promise<void> =>
    forEachLimited(paths.slice(from, to), AT_ONCE, async (path, at) => take(await currentStats(path), from + at));
  if (!mayBlock || paths.length <= FEW) return together(0, paths.length);
  for (let next = 0, slow = 0; next < paths.length; await nextTurn()) {
    let nowMs = performance.now();
    for (const untilMs = nowMs + SLICE_MS; next < paths.length && nowMs < untilMs; next++) {
      const askedMs = nowMs;
      take(statsNow(paths[next] as string), next);
      nowMs = performance.now();
      slow = nowMs - askedMs > SLOW_ANSWER_MS ? slow + 1 : 0;
    }
    if (slow < SLOW_ANSWERS) continue;
    slow = 0;
    await together(next, next + SLOW_STRETCH);
    next += SLOW_STRETCH;
  }
}

function statsNow(path: string): Stats | undefined {
  try {
    return statSync(path, { throwIfNoEntry: false });
  } catch (error) {
    return unlessNotThere(error);
  }
}
