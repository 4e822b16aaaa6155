import type { Readable } from "node:stream";
import type { FileSelection } from "./selection.js";

/** From this size on, a file that was cut short is carried on with, and not sent anew. */
export const LARGE_BYTES = 2 ** 20;
/** Without set-user-id and its like, which the other side does not get to set. */
export const PERMISSION_BITS = 0o777;
/** The code of a file that another transfer has taken over. */
export const TAKEN = "TAKEN";
/** The code of a file that was written to while it was being read. */
export const CHANGED = "CHANGED";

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

/** The start of a file that has arrived earlier. */
export interface Resume {
  readonly id: string;
  readonly length: number;
  readonly hash: string;
}

export interface Item extends FileInfo {
  readonly resume?: Resume;
  /** It fails with `CHANGED` rather than arrive as a mix of two versions. */
  readonly mustRest?: boolean;
}

export interface FileFailure {
  readonly problem: string;
  readonly code?: string;
  readonly atSource?: boolean;
}

export type Arrival = FileStamp | FileFailure;

export interface Scan {
  readonly files: FileInfo[];
  readonly emptyFolders: string[];
  /** The patterns that matched nothing. */
  readonly unmatched: string[];
  /** What could not be looked at, and why. */
  readonly problems: string[];
  /** Left out of `files`, since a task has begun them and not finished. */
  readonly unfinished?: string[];
}

/** One side of a copy. */
export interface FileTree {
  scan(selection: FileSelection): Promise<Scan>;
  /** `null` where there is no file. */
  stamps(paths: readonly string[]): Promise<(FileStamp | null)[]>;
  makeFolders(paths: readonly string[]): Promise<void>;
  /** Copies a file to the same path under `folder`, which is also relative to the root. */
  backUp(path: string, folder: string): Promise<void>;
  resumes(paths: readonly string[]): Promise<(Resume | null)[]>;
  /** Gives a parcel of these files. */
  read(items: readonly Item[]): Readable;
  /** Replaces each file once all of it has come. Rejects only if the parcel itself fails. */
  write(items: readonly Item[], parcel: Readable): Promise<Arrival[]>;
  ignoresCase?(): Promise<boolean>;
}
