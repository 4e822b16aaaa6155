import type { Readable } from "node:stream";
import type { FileSelection } from "./selection.js";

/** Enough to tell that a file has changed without reading it. */
export interface FileStamp {
  readonly size: number;
  readonly mtimeMs: number;
}

export interface FileInfo extends FileStamp {
  /** Relative to the tree's root. */
  readonly path: string;
  readonly mode: number;
}

export interface Scan {
  readonly files: FileInfo[];
  readonly emptyFolders: string[];
  /** The patterns that matched nothing. */
  readonly unmatched: string[];
  /** What could not be looked at, and why. */
  readonly problems: string[];
}

/** One side of a copy. */
export interface FileTree {
  scan(selection: FileSelection): Promise<Scan>;
  /** `null` where there is no file. */
  stamps(paths: readonly string[]): Promise<(FileStamp | null)[]>;
  makeFolders(paths: readonly string[]): Promise<void>;
  /** Copies a file to the same path under `folder`, which is also relative to the root. */
  backUp(path: string, folder: string): Promise<void>;
  read(path: string): Readable;
  /** Replaces the file once all of `content` has come. */
  write(entry: FileInfo, content: Readable): Promise<FileStamp>;
}
