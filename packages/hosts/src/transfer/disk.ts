// The calls that a transfer makes for each file. On a local disk a blocking call costs a fraction of one that goes
// through a thread. On a file server many calls at once are quicker, and one that stalls must not stop the gateway.
import fs, { type Stats } from "node:fs";
import { stat, statfs } from "node:fs/promises";
import { platform } from "node:os";
import { setImmediate as nextTurn } from "node:timers/promises";
import { promisify } from "node:util";
import { unlessMissing } from "../files.js";

/** Linux's numbers for ext4, XFS, Btrfs, ZFS, tmpfs and overlayfs. */
const LOCAL_TYPES = new Set([0xef53, 0x58465342, 0x9123683e, 0x2fc12fc1, 0x01021994, 0x794c7630]);
const SLICE_MS = 10;

export interface Disk {
  open(path: string, flags: string, mode?: number): Promise<number>;
  read(fd: number, buffer: Buffer, offset: number, length: number, position: number): Promise<number>;
  write(fd: number, buffer: Buffer, offset: number, length: number, position: number): Promise<number>;
  futimes(fd: number, atime: number, mtime: number): Promise<void>;
  fstat(fd: number): Promise<Stats>;
  close(fd: number): Promise<void>;
  rename(from: string, to: string): Promise<void>;
  /** Nothing where there is no such file. */
  stat(path: string): Promise<Stats | undefined>;
}

const [read, write] = [promisify(fs.read), promisify(fs.write)];

export const THREADED: Disk = {
  open: promisify(fs.open),
  read: async (...args) => (await read(...args)).bytesRead,
  write: async (...args) => (await write(...args)).bytesWritten,
  futimes: promisify(fs.futimes),
  fstat: promisify(fs.fstat),
  close: promisify(fs.close),
  rename: promisify(fs.rename),
  stat: (path) => unlessMissing(stat(path)),
};

let sliceEndsAtMs = 0;
let pause: Promise<void> | undefined;

/** Timers and sockets get their turn between slices. */
function blocking<Args extends unknown[], T>(call: (...args: Args) => T): (...args: Args) => Promise<T> {
  return async (...args) => {
    if (performance.now() > sliceEndsAtMs) {
      pause ??= nextTurn().then(() => {
        [sliceEndsAtMs, pause] = [performance.now() + SLICE_MS, undefined];
      });
      await pause;
    }
    return call(...args);
  };
}

const BLOCKING: Disk = {
  open: blocking(fs.openSync),
  read: blocking((...args) => fs.readSync(...args)),
  write: blocking((...args) => fs.writeSync(...args)),
  futimes: blocking(fs.futimesSync),
  fstat: blocking((fd) => fs.fstatSync(fd)),
  close: blocking(fs.closeSync),
  rename: blocking(fs.renameSync),
  stat: blocking((path) => fs.statSync(path, { throwIfNoEntry: false })),
};

/** For the small files under `root`. */
export async function diskOf(root: string): Promise<Disk> {
  const type = (await statfs(root).catch(() => undefined))?.type ?? 0;
  return platform() === "darwin" || LOCAL_TYPES.has(type) ? BLOCKING : THREADED;
}
