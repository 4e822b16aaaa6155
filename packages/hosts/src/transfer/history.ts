import { readFile, writeFile } from "node:fs/promises";
import * as z from "zod";
import { replaceFile } from "../files.js";
import type { FileStamp } from "./tree.js";

export type Side = "local" | "remote";
/** How each file stood on both sides just after it was last copied, in either direction. */
export type CopyHistory = Map<string, Record<Side, FileStamp>>;

const stampSchema = z.object({ size: z.number(), mtimeMs: z.number() });
const entriesSchema = z.array(z.tuple([z.string(), z.object({ local: stampSchema, remote: stampSchema })]));

/** Without a history files are compared by size and time, so one that is missing or damaged is no error. */
export function readHistory(path: string): Promise<CopyHistory> {
  return readFile(path, "utf8")
    .then((text): CopyHistory => new Map(entriesSchema.parse(JSON.parse(text))))
    .catch((): CopyHistory => new Map());
}

export function writeHistory(path: string, history: CopyHistory): Promise<void> {
  return replaceFile(path, (partial) => writeFile(partial, JSON.stringify([...history])));
}

/**
 * `keep`: only the target has changed since the last copy, so copying would undo someone's work.
 * `displace`: the source is to be copied, but the target holds something that no copy put there.
 */
export function decideCopy(
  source: FileStamp,
  target: FileStamp | null,
  last: { source: FileStamp; target: FileStamp } | undefined,
): "copy" | "displace" | "same" | "keep" {
  if (!target) return "copy";
  if (!last) {
    // Some file systems keep whole seconds only.
    const sameTime = Math.floor(source.mtimeMs / 1000) === Math.floor(target.mtimeMs / 1000);
    return source.size === target.size && sameTime ? "same" : "displace";
  }
  if (!isSame(source, last.source)) return isSame(target, last.target) ? "copy" : "displace";
  return isSame(target, last.target) ? "same" : "keep";
}

function isSame(a: FileStamp, b: FileStamp): boolean {
  return a.size === b.size && a.mtimeMs === b.mtimeMs;
}
