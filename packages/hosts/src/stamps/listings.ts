import { readdir, stat } from "node:fs/promises";
import { freshForMs, timesOf } from "./contents.js";

/** Fewer names in one question are looked up one by one. */
const FEWEST_NAMES = 64;
/** Reading this much of a folder costs about as much as looking up one name in it. */
const BYTES_PER_LOOKUP = 256;
const MOST_FOLDERS = 64;

interface Listing {
  /** Since the folder was last read. */
  lookups: number;
  times?: string;
  names?: ReadonlySet<string>;
}

/** Finds many files of one folder by reading the folder, which is several times quicker than asking for each. */
export class Listings {
  readonly #folders = new Map<string, Listing>();

  constructor(readonly absolute: (path: string) => string) {}

  /** The paths that no listing vouches for, in their order. They may still be there. */
  async unseen(paths: readonly string[]): Promise<string[]> {
    const folders = paths.map((path) => path.slice(0, path.lastIndexOf("/") + 1));
    const counts = new Map<string, number>();
    for (const folder of folders) counts.set(folder, (counts.get(folder) ?? 0) + 1);
    const names = new Map<string, ReadonlySet<string> | undefined>();
    for (const [folder, count] of counts) {
      // Whatever is wrong with the folder, looking up its files will say.
      if (count >= FEWEST_NAMES) names.set(folder, await this.#namesIn(folder, count).catch(() => undefined));
    }
    return paths.filter((path, at) => {
      const folder = folders[at] as string;
      return !names.get(folder)?.has(path.slice(folder.length));
    });
  }

  /** Nothing until the lookups have cost as much as the listing would, since a folder may hold far more than is asked. */
  async #namesIn(folder: string, lookups: number): Promise<ReadonlySet<string> | undefined> {
    if (!this.#folders.has(folder) && this.#folders.size >= MOST_FOLDERS) this.#folders.clear();
    const listing = this.#folders.get(folder) ?? { lookups: 0 };
    this.#folders.set(folder, listing);
    const stats = await stat(this.absolute(folder));
    const times = timesOf(stats);
    if (listing.times === times) return listing.names;
    listing.lookups += lookups;
    if (listing.lookups * BYTES_PER_LOOKUP < stats.size || freshForMs(stats) > 0) return undefined;
    const names = new Set<string>();
    for (const entry of await readdir(this.absolute(folder), { withFileTypes: true })) {
      // A link may lead nowhere.
      if (!entry.isSymbolicLink()) names.add(entry.name);
    }
    this.#folders.set(folder, { lookups: 0, times, names });
    return names;
  }
}
