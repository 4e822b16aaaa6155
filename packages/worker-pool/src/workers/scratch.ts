import { accessSync, constants, statfsSync } from "node:fs";
import { tmpdir } from "node:os";

/** Linux's numbers for ext4, XFS, Btrfs, ZFS, F2FS, tmpfs and overlays. */
const LOCAL_TYPES = new Set([0xef53, 0x58465342, 0x9123683e, 0x2fc12fc1, 0xf2f52010, 0x01021994, 0x794c7630]);

let chosen: string | undefined;

/** Where the manager makes its pipes, result logs and files of shared values, which it opens synchronously. */
export function scratchFolder(): string {
  chosen ??= chooseScratch(tmpdir());
  return chosen;
}

/** Many sites put TMPDIR on a shared file system, whose stall would then stop the heartbeats. */
export function chooseScratch(folder: string): string {
  try {
    if (process.platform !== "linux" || LOCAL_TYPES.has(statfsSync(folder).type)) return folder;
    accessSync("/dev/shm", constants.W_OK);
    return "/dev/shm";
  } catch {
    return folder; // If it is of no use, the error that a task gets says so.
  }
}
