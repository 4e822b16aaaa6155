import { createHash, randomBytes } from "node:crypto";
import { mkdir, open, rename, rm } from "node:fs/promises";
import { basename, dirname, join, posix } from "node:path";
import { BlockyardError, messageOf } from "@blockyard/core";

export const PARTIAL_SUFFIX = ".blockyard-partial";
/** End the hidden names under which outputs are set aside. */
export const ASIDE_SUFFIXES = { previous: ".blockyard-previous", failed: ".blockyard-failed" } as const;

/** Has `write` fill a file beside `path`, then moves it there, so that a reader never sees half of one. */
export async function replaceFile(path: string, write: (partial: string) => Promise<void>): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  const partial = join(dirname(path), `.${randomBytes(6).toString("hex")}${PARTIAL_SUFFIX}`);
  try {
    await write(partial);
    await rename(partial, path);
  } catch (error) {
    await rm(partial, { force: true }).catch(() => {});
    if (error instanceof Error) error.message = error.message.replace(basename(partial), basename(path));
    throw error;
  }
}

export async function readTail(path: string, lastBytes: number | undefined): Promise<Uint8Array> {
  const file = await open(path);
  try {
    if (lastBytes === undefined) return await file.readFile();
    const { size } = await file.stat();
    const length = Math.min(size, lastBytes);
    const { buffer, bytesRead } = await file.read(Buffer.alloc(length), 0, length, size - length);
    return buffer.subarray(0, bytesRead);
  } finally {
    await file.close();
  }
}

/** Of a system error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** Gives `undefined` where the file or folder does not exist. */
export async function unlessMissing<T>(action: Promise<T>): Promise<T | undefined> {
  try {
    return await action;
  } catch (error) {
    if (["ENOENT", "ENOTDIR"].includes(codeOf(error) ?? "")) return undefined;
    throw error;
  }
}

export function contentHash(content: string | Uint8Array): string {
  return createHash("sha256").update(content).digest("hex").slice(0, 16);
}

export function stagedPath(runDir: string, name: string, content: string | Uint8Array): string {
  const { name: stem, ext } = posix.parse(name);
  return posix.join(runDir, "staged", `${stem}-${contentHash(content)}${ext}`);
}

/** Gives a failure to write `path` its remedy. */
export async function writing(path: string, action: Promise<unknown>): Promise<void> {
  try {
    await action;
  } catch (cause) {
    const remedy = "Check the folder's permissions and your disk quota, or choose another folder";
    throw new BlockyardError("STAGING_FAILED", `Could not write ${path} (${messageOf(cause)}). ${remedy}`, { cause });
  }
}
