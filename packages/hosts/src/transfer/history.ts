import { readFile, writeFile } from "node:fs/promises";
import { replaceFile } from "../files.js";
import type { FileStamp } from "./tree.js";

export type Side = "local" | "remote";
/**
 * How each file stood on both sides just after it was last copied, in either direction. A draft was fetched from a task
 * that had not succeeded, and is not worth keeping from being replaced. A diverted file was put elsewhere, so the two
 * sides still differ. What was fetched during a run may have been finished, so it is a draft only to later downloads
 * during that run, which `liveSinceMs` tells from the next one.
 */
export type CopyHistory = Map<
  string,
  Record<Side, FileStamp> & {
    readonly isDraft?: boolean;
    readonly isDiverted?: boolean;
    readonly liveSinceMs?: number;
    readonly seenAtMs?: number;
  }
>;
/** Who wrote a source: a task that succeeded, one that did not, possibly one that did not, or possibly a running one. */
export type SourceState = "good" | "failed" | "unsure" | "running";

/** What setting a time can change it by. */
const ROUNDING_MS = 0.01;

/** Without a history files are compared by size and time, so one that is missing or damaged is no error. */
export async function readHistory(path: string): Promise<CopyHistory> {
  return parseHistory(await readFile(path, "utf8").catch(() => ""));
}

export function parseHistory(text: string): CopyHistory {
  try {
    const history: CopyHistory = new Map(JSON.parse(text));
    for (const [path, { local, remote }] of history) {
      if (typeof path !== "string" || !isStamp(local) || !isStamp(remote)) return new Map();
    }
    return history;
  } catch {
    return new Map();
  }
}

/** A schema would take as long over a few thousand files as a round trip does. */
function isStamp({ size, mtimeMs }: FileStamp): boolean {
  return typeof size === "number" && typeof mtimeMs === "number";
}

export function writeHistory(path: string, history: CopyHistory): Promise<void> {
  return replaceFile(path, (partial) => writeFile(partial, JSON.stringify([...history])));
}

/**
 * `keep`: only the target has changed since the last copy, so copying would undo someone's work.
 * `displace`: the source is to be copied, but the target holds something that no copy put there, or that may be better.
 * `divert`: the source is a failed task's, and must not replace the target.
 */
export function decideCopy(
  source: FileStamp,
  target: FileStamp | null,
  last: { source: FileStamp; target: FileStamp; isDraft?: boolean; isDiverted?: boolean } | undefined,
  state: SourceState = "good",
): "copy" | "displace" | "divert" | "same" | "keep" {
  if (!target) return "copy";
  // A copy may have arrived without getting into the history. Some file systems keep whole seconds only.
  const sameTime = last
    ? Math.abs(source.mtimeMs - target.mtimeMs) < ROUNDING_MS
    : Math.floor(source.mtimeMs / 1000) === Math.floor(target.mtimeMs / 1000);
  if (source.size === target.size && sameTime) return "same";
  const isUntouched = last !== undefined && isSame(target, last.target);
  if (last && isSame(source, last.source)) {
    // A task that carries on from where it failed may succeed without writing the file again.
    if (last.isDiverted && state === "good") return "displace";
    return isUntouched ? "same" : "keep";
  }
  if (isUntouched && (state === "good" || last.isDraft)) return "copy";
  return state === "failed" ? "divert" : "displace";
}

function isSame(a: FileStamp, b: FileStamp): boolean {
  return a.size === b.size && a.mtimeMs === b.mtimeMs;
}
