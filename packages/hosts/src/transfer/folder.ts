import { isUtf8 } from "node:buffer";
import { constants, type Stats } from "node:fs";
import { copyFile, mkdir, readdir, stat } from "node:fs/promises";
import { dirname, join, posix } from "node:path";
import { Readable } from "node:stream";
import { messageOf } from "@blockyard/core";
import { codeOf, unlessMissing } from "../files.js";
import { type Disk, diskOf } from "./disk.js";
import { forEachLimited } from "./for-each-limited.js";
import { Part, PartReader, pack } from "./parcel.js";
import { findResumes, PartialFile, sweepPartials } from "./partials.js";
import { type FileSelection, matcherOf, reachOf } from "./selection.js";
import {
  type Arrival,
  type FileFailure,
  type FileInfo,
  type FileStamp,
  type FileTree,
  type Item,
  PERMISSION_BITS,
  type Resume,
  type Scan,
} from "./tree.js";

const STATS_AT_ONCE = 16;

/** A folder on this machine. Symbolic links are followed, since their targets rarely exist on the other side. */
export class Folder implements FileTree {
  readonly #root: string;
  readonly #disk: Promise<Disk>;

  constructor(root: string) {
    this.#root = root;
    this.#disk = diskOf(root);
  }

  // Globbing libraries pass over a folder that they cannot read, and here that would lose results without a word.
  async scan({ include, exclude, paths = [] }: FileSelection): Promise<Scan> {
    const files = new Map<string, FileInfo>();
    const scan: Omit<Scan, "files" | "unfinished"> = { emptyFolders: [], unmatched: [], problems: [] };
    const disk = await this.#disk;
    const isExcluded = matcherOf(exclude);
    const look = <T>(action: Promise<T>): Promise<T | undefined> =>
      unlessMissing(action).catch((error: unknown) => void scan.problems.push(messageOf(error)));

    /** Gives whether anything matched. */
    const search = async (start: string, depth: number, isIncluded: (path: string) => boolean): Promise<boolean> => {
      let matched = false;
      const visit = async (path: string, above: readonly Stats[]): Promise<void> => {
        const included = isIncluded(path);
        if (!included && path !== "." && path.split("/").length >= depth) return;
        if (isExcluded(path)) return;
        const stats = await look(disk.stat(join(this.#root, path)));
        if (!stats) return;
        matched ||= included;
        if (stats.isFile() && included)
          files.set(path, { path, mode: stats.mode & PERMISSION_BITS, ...stampOf(stats) });
        if (!stats.isDirectory() || above.some(({ dev, ino }) => dev === stats.dev && ino === stats.ino)) return;
        const names = await look(readdir(join(this.#root, path)));
        if (included && names?.length === 0) scan.emptyFolders.push(path);
        for (const { name, isFolder } of (await look(misspelledIn(join(this.#root, path), names ?? []))) ?? []) {
          const child = posix.join(path, name);
          if (isExcluded(child) || !(isIncluded(child) || (isFolder && child.split("/").length < depth))) continue;
          matched = true;
          const where = join(this.#root, path);
          scan.problems.push(`${name}, in ${where}, has a name that is not UTF-8. Rename it, or put it in an archive`);
        }
        await forEachLimited(names ?? [], STATS_AT_ONCE, (name) => visit(posix.join(path, name), [...above, stats]));
      };
      await visit(start, []);
      return matched;
    };

    for (const pattern of include) {
      const { base, depth } = reachOf(pattern);
      const isLiteral = await stat(join(this.#root, pattern)).catch(() => false);
      if (!(await search(isLiteral ? pattern : base, depth, matcherOf([pattern])))) scan.unmatched.push(pattern);
    }
    await forEachLimited(paths, STATS_AT_ONCE, async (path) => void (await search(path, 0, () => true)));
    return { files: [...files.values()], ...scan };
  }

  async stamps(paths: readonly string[]): Promise<(FileStamp | null)[]> {
    const stamps: (FileStamp | null)[] = paths.map(() => null);
    const disk = await this.#disk;
    await forEachLimited(paths, STATS_AT_ONCE, async (path, i) => {
      const stats = await disk.stat(join(this.#root, path)).catch(() => undefined);
      if (stats) stamps[i] = stampOf(stats);
    });
    return stamps;
  }

  async makeFolders(paths: readonly string[]): Promise<void> {
    for (const path of paths) await mkdir(join(this.#root, path), { recursive: true });
  }

  async backUp(path: string, folder: string): Promise<void> {
    const copy = join(this.#root, folder, path);
    // The original may owe its privacy to the folder that it is in.
    await mkdir(join(this.#root, folder), { recursive: true, mode: 0o700 });
    await mkdir(dirname(copy), { recursive: true });
    await copyFile(join(this.#root, path), copy, constants.COPYFILE_FICLONE);
  }

  resumes(paths: readonly string[]): Promise<(Resume | null)[]> {
    return findResumes(this.#root, paths);
  }

  sweep(): Promise<void> {
    return sweepPartials(this.#root);
  }

  async ignoresCase(): Promise<boolean> {
    await this.makeFolders([".blockyard"]);
    return (await this.stamps([".BLOCKYARD"]))[0] !== null;
  }

  read(items: readonly Item[]): Readable {
    return Readable.from(pack(this.#root, items, this.#disk), { objectMode: false });
  }

  async write(items: readonly Item[], parcel: Readable): Promise<Arrival[]> {
    // The parcel outlives this, so that its channel can carry the answer.
    const parts = new PartReader(parcel.iterator({ destroyOnReturn: false }));
    const folders = new Set<string>();
    const arrivals: Arrival[] = [];
    for (const item of items) {
      const partial = new PartialFile(this.#root, item, await this.#disk);
      const open = async (resumed: boolean): Promise<void> => {
        const folder = dirname(item.path);
        if (!folders.has(folder)) await this.makeFolders([folder]);
        folders.add(folder);
        await partial.open(resumed);
      };
      try {
        arrivals.push(await receive(parts, partial, open, item === items.at(-1)));
      } catch (error) {
        await partial.setDown();
        throw error;
      }
    }
    return arrivals;
  }
}

/** The entries that cannot be found again by their `names`, since bytes were replaced as those were decoded. */
async function misspelledIn(folder: string, names: readonly string[]): Promise<{ name: string; isFolder: boolean }[]> {
  if (!names.some((name) => name.includes("\uFFFD"))) return [];
  const raw = (await readdir(folder, "buffer")).filter((name) => !isUtf8(name));
  const describe = async (name: Buffer): Promise<{ name: string; isFolder: boolean }> => {
    const stats = await unlessMissing(stat(Buffer.concat([Buffer.from(`${folder}/`), name])));
    return { name: name.toString(), isFolder: stats?.isDirectory() ?? false };
  };
  return Promise.all(raw.map(describe));
}

/** Takes one file out of a parcel. If it cannot be written, the rest of it is read only to get to the next one. */
async function receive(
  parts: PartReader,
  partial: PartialFile,
  open: (resumed: boolean) => Promise<void>,
  isLast: boolean,
): Promise<Arrival> {
  let failure: FileFailure | undefined;
  for (let isFirst = true, isOver = false; !isOver; isFirst = false) {
    const { kind, body } = await parts.next();
    if (kind === Part.failed) failure = JSON.parse(Buffer.concat(body).toString()) as FileFailure;
    try {
      if (!failure && isFirst) await open(kind === Part.resumed);
      if (!failure && kind === Part.data) await partial.write(body);
      if (!failure && kind === Part.end) return await partial.finish();
    } catch (error) {
      failure = { problem: partial.explain(messageOf(error)), code: codeOf(error) };
    }
    isOver = kind === Part.end || kind === Part.failed || (isLast && failure !== undefined);
  }
  await partial.discard();
  return { ...failure, problem: String(failure?.problem) };
}

function stampOf({ size, mtimeMs }: Stats): FileStamp {
  return { size, mtimeMs };
}
