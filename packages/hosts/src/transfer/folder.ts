import { createReadStream, createWriteStream, type Stats } from "node:fs";
import { copyFile, mkdir, readdir, stat, utimes } from "node:fs/promises";
import { dirname, join, posix } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { messageOf } from "@blockyard/core";
import { replaceFile, unlessMissing } from "../files.js";
import { forEachLimited } from "./for-each-limited.js";
import { type FileSelection, matcherOf, reachOf } from "./selection.js";
import type { FileInfo, FileStamp, FileTree, Scan } from "./tree.js";

const STATS_AT_ONCE = 16;
/** Without set-user-id and its like, which the other side does not get to set. */
const PERMISSION_BITS = 0o777;

/** A folder on this machine. Symbolic links are followed, since their targets rarely exist on the other side. */
export class Folder implements FileTree {
  readonly #root: string;

  constructor(root: string) {
    this.#root = root;
  }

  // Globbing libraries pass over a folder that they cannot read, and here that would lose results without a word.
  async scan({ include, exclude }: FileSelection): Promise<Scan> {
    const files = new Map<string, FileInfo>();
    const scan: Omit<Scan, "files"> = { emptyFolders: [], unmatched: [], problems: [] };
    const isExcluded = matcherOf(exclude);
    const look = <T>(action: Promise<T>): Promise<T | undefined> =>
      unlessMissing(action).catch((error: unknown) => void scan.problems.push(messageOf(error)));

    for (const pattern of include) {
      const isIncluded = matcherOf([pattern]);
      const reach = reachOf(pattern);
      let matched = false;
      const visit = async (path: string, above: readonly Stats[]): Promise<void> => {
        const included = isIncluded(path);
        if (!included && path !== "." && path.split("/").length >= reach.depth) return;
        if (isExcluded(path)) return;
        const stats = await look(stat(join(this.#root, path)));
        if (!stats) return;
        matched ||= included;
        if (stats.isFile() && included)
          files.set(path, { path, mode: stats.mode & PERMISSION_BITS, ...stampOf(stats) });
        if (!stats.isDirectory() || above.some(({ dev, ino }) => dev === stats.dev && ino === stats.ino)) return;
        const names = await look(readdir(join(this.#root, path)));
        if (included && names?.length === 0) scan.emptyFolders.push(path);
        await forEachLimited(names ?? [], STATS_AT_ONCE, (name) => visit(posix.join(path, name), [...above, stats]));
      };
      const isLiteral = await stat(join(this.#root, pattern)).catch(() => false);
      await visit(isLiteral ? pattern : reach.base, []);
      if (!matched) scan.unmatched.push(pattern);
    }
    return { files: [...files.values()], ...scan };
  }

  async stamps(paths: readonly string[]): Promise<(FileStamp | null)[]> {
    const stamps: (FileStamp | null)[] = paths.map(() => null);
    await forEachLimited(paths, STATS_AT_ONCE, async (path, i) => {
      stamps[i] = await stat(join(this.#root, path)).then(stampOf, () => null);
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
    await copyFile(join(this.#root, path), copy);
  }

  read(path: string): Readable {
    return createReadStream(join(this.#root, path));
  }

  async write({ path, mode, mtimeMs }: FileInfo, content: Readable): Promise<FileStamp> {
    const target = join(this.#root, path);
    await replaceFile(target, async (partial) => {
      // The source outlives a failure here, so that it can carry the error back.
      const source = content.iterator({ destroyOnReturn: false });
      await pipeline(source, createWriteStream(partial, { mode: mode & PERMISSION_BITS }));
      await utimes(partial, new Date(), mtimeMs / 1000);
    });
    return stampOf(await stat(target));
  }
}

function stampOf({ size, mtimeMs }: Stats): FileStamp {
  return { size, mtimeMs };
}
