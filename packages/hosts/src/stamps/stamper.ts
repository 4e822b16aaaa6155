import type { Stats } from "node:fs";
import { type Inventory, isPattern, MISSING, pathOf, type Stamp, type StampRequest } from "@blockyard/core/protocol";
import type { HostFiles } from "@blockyard/core/providers";
import { contentHash } from "../files.js";
import { forEachLimited } from "../transfer/for-each-limited.js";
import { type Reading, readContents, timesOf } from "./contents.js";
import { hasLostFiles, inventoryOf } from "./inventory.js";
import { Listings } from "./listings.js";
import { filesIn, matchInput, matchPattern } from "./patterns.js";
import { findUnchanged } from "./stat-thread.js";
import { AT_ONCE, FEW, forEachStats, isOnNfs, refreshWayTo } from "./stats.js";

const MOST_OPEN = 32;
const MOST_REMEMBERED = 200_000;

/** Looks at the files of this machine. It reads a file once for as long as its times stay the same, whoever asks. */
export class Stamper implements HostFiles {
  readonly #workDir: string;
  readonly #readings = new Map<string, { readonly times: string; readonly reading: Promise<Reading> }>();
  readonly #listings = new Listings((path) => this.absolute(path));
  /** The reads that wait for one of the others to end. */
  readonly #queued: (() => void)[] = [];
  #openCount = 0;
  readonly #neverBlock: boolean;
  #onNfs: Promise<boolean> | undefined;

  /** With `neverBlock`, a file system that stalls cannot stop this process's timers. */
  constructor(workDir: string, { neverBlock = false } = {}) {
    this.#workDir = workDir;
    this.#neverBlock = neverBlock;
  }

  async stamp(requests: readonly StampRequest[]): Promise<Stamp[]> {
    const stamps = new Array<Stamp>(requests.length);
    if (requests.length === 0) return stamps;
    const unsure: { index: number; stats?: Stats }[] = [];
    const unchanged = await this.#findUnchanged(requests);
    const rest: number[] = [];
    for (const [index, last] of requests.entries()) {
      if (unchanged?.[index]) stamps[index] = last as Stamp;
      else rest.push(index);
    }
    const paths = rest.map((index) => pathOf(requests[index] as StampRequest));
    await this.#look(paths, (stats, at) => {
      const index = rest[at] as number;
      const last = requests[index] as StampRequest;
      if (typeof last !== "string" && stats?.isFile() && last[1] === timesOf(stats)) stamps[index] = last;
      else unsure.push({ index, stats });
    });
    await forEachLimited(unsure, AT_ONCE, async ({ index, stats }) => {
      const request = requests[index] as StampRequest;
      const [path, lastTimes, lastContents] = typeof request === "string" ? [request, "", ""] : request;
      const [times, contents] = await this.#read(path, stats, [lastTimes, lastContents]);
      const isSame = typeof request !== "string" && times === lastTimes && contents === lastContents;
      stamps[index] = isSame ? request : [path, times, contents];
    });
    return stamps;
  }

  async missing(asked: readonly string[]): Promise<string[]> {
    const found = (await this.#suitsThread(asked)) ? await findUnchanged(this.#workDir, asked) : undefined;
    const rest = found ? asked.filter((_, index) => !found[index]) : asked;
    if (rest.length === 0) return [];
    // NFS gives a folder's times from a cache, so they cannot show that a listing is still good.
    const paths = (await this.#isOnNfs()) ? rest : await this.#listings.unseen(rest);
    const isMissing = new Uint8Array(paths.length);
    await this.#look(paths, (stats, index) => {
      if (!stats) isMissing[index] = 1;
    });
    return paths.filter((_, index) => isMissing[index]);
  }

  /** Which of the paths are missing and which are folders, from one look at each. */
  async kinds(paths: readonly string[]): Promise<{ missing: string[]; folders: string[] }> {
    const found = new Array<Stats | undefined>(paths.length);
    await this.#look(paths, (stats, index) => {
      found[index] = stats;
    });
    return {
      missing: paths.filter((_, index) => !found[index]),
      folders: paths.filter((_, index) => found[index]?.isDirectory()),
    };
  }

  async inventories(folders: readonly string[]): Promise<Inventory[]> {
    const inventories = new Array<Inventory>(folders.length);
    await forEachLimited(folders, AT_ONCE, async (path, index) => {
      inventories[index] = await inventoryOf(path, this.absolute(path));
    });
    return inventories;
  }

  async depleted(folders: readonly Inventory[]): Promise<string[]> {
    const hasLost = new Array<boolean>(folders.length);
    await forEachLimited(folders, AT_ONCE, async (inventory, index) => {
      hasLost[index] = await hasLostFiles(inventory, this.absolute(inventory[0]));
    });
    return folders.filter((_, index) => hasLost[index]).map(([path]) => path);
  }

  async ages(paths: readonly string[]): Promise<(number | null)[]> {
    const changedAt = new Array<number | undefined>(paths.length);
    await this.#look(paths, (stats, index) => {
      changedAt[index] = stats?.ctimeMs;
    });
    const nowMs = Date.now();
    return Array.from(changedAt, (atMs) => (atMs === undefined ? null : nowMs - atMs));
  }

  async match(patterns: readonly string[]): Promise<string[][]> {
    const matches = new Array<string[]>(patterns.length);
    if (await this.#isOnNfs()) await refreshWayTo(patterns.map((pattern) => this.absolute(pattern)));
    await forEachLimited(patterns, AT_ONCE, async (pattern, index) => {
      matches[index] = await matchPattern(this.#workDir, pattern);
    });
    return matches;
  }

  /** Not `resolve`, which would take `link/..` for the folder that holds the link. */
  absolute(path: string): string {
    return path.startsWith("/") ? path : `${this.#workDir}/${path}`;
  }

  async #findUnchanged(requests: readonly StampRequest[]): Promise<Uint8Array | undefined> {
    if (!(await this.#suitsThread(requests))) return undefined;
    const times = requests.map((request) => (typeof request === "string" ? "" : request[1]));
    return times.some(Boolean) ? findUnchanged(this.#workDir, requests.map(pathOf), times) : undefined;
  }

  async #suitsThread(batch: readonly unknown[]): Promise<boolean> {
    return batch.length > FEW && !this.#neverBlock && !(await this.#isOnNfs());
  }

  #isOnNfs(): Promise<boolean> {
    this.#onNfs ??= isOnNfs(this.#workDir);
    return this.#onNfs;
  }

  /** A name that is not found is asked for again, since NFS remembers that it was not there earlier. */
  async #look(paths: readonly string[], take: (stats: Stats | undefined, index: number) => void): Promise<void> {
    const onNfs = await this.#isOnNfs();
    const mayBlock = !onNfs && !this.#neverBlock;
    const absolute = paths.map((path) => this.absolute(path));
    const unfound: number[] = [];
    await forEachStats(absolute, mayBlock, (stats, index) =>
      stats || mayBlock ? take(stats, index) : unfound.push(index),
    );
    if (unfound.length === 0) return;
    const again = unfound.map((index) => absolute[index] as string);
    await refreshWayTo(again);
    await forEachStats(again, mayBlock, (stats, at) => take(stats, unfound[at] as number));
  }

  /** A name that exists is taken as it is written, even if it looks like a pattern. */
  async #read(path: string, stats: Stats | undefined, last: Reading): Promise<Reading> {
    if (stats?.isFile()) return this.#readFile(path, stats);
    if (stats?.isDirectory()) return this.#readAll([`${path}/`], last);
    // Reading a pipe or a device would take from it what the task is to read.
    if (stats) return ["", "special"];
    if (!isPattern(path)) return ["", MISSING];
    return this.#readAll(await matchInput(this.#workDir, path), last);
  }

  #readFile(path: string, stats: Stats): Promise<Reading> {
    const times = timesOf(stats);
    const known = this.#readings.get(path);
    if (known?.times === times) {
      // A read that began before this call is good for it only if nothing can have changed unseen.
      return known.reading.then((reading) => (reading[0] ? reading : this.#readInTurn(path, stats)));
    }
    if (this.#readings.size >= MOST_REMEMBERED) this.#readings.clear();
    const reading = this.#readInTurn(path, stats);
    this.#readings.set(path, { times, reading });
    const forget = (): boolean => this.#readings.get(path)?.reading === reading && this.#readings.delete(path);
    reading.then(([trusted]) => trusted || forget(), forget);
    return reading;
  }

  /** Every lane of a node may ask at once, and each read takes a descriptor and a buffer. */
  async #readInTurn(path: string, stats: Stats): Promise<Reading> {
    if (this.#openCount < MOST_OPEN) this.#openCount++;
    else await new Promise<void>((resolve) => this.#queued.push(resolve));
    try {
      return await readContents(this.absolute(path), stats);
    } finally {
      const next = this.#queued.shift();
      if (next) next();
      else this.#openCount--;
    }
  }

  /** One reading for several files, their names included. A name that ends in a slash is a folder. */
  async #readAll(names: readonly string[], last: Reading): Promise<Reading> {
    const paths = new Set<string>();
    for (const name of names) {
      if (!name.endsWith("/")) paths.add(name);
      else for (const file of await filesIn(this.absolute(name))) paths.add(name + file);
    }
    const sorted = [...paths].sort();
    const found = new Array<Stats | undefined>(sorted.length);
    await this.#look(sorted, (stats, index) => {
      found[index] = stats;
    });
    const files = sorted.flatMap((path, index) => (found[index]?.isFile() ? { path, stats: found[index] } : []));
    const hashWith = (values: readonly string[]): string =>
      contentHash(files.map(({ path }, index) => `${path}\0${values[index]}\0`).join(""));
    const times = hashWith(files.map(({ stats }) => timesOf(stats)));
    if (times === last[0]) return last;
    const readings = new Array<Reading>(files.length);
    await forEachLimited(files, AT_ONCE, async ({ path, stats }, index) => {
      readings[index] = await this.#readFile(path, stats);
    });
    return [readings.every(([trusted]) => trusted) ? times : "", hashWith(readings.map(([, contents]) => contents))];
  }
}
