import { readFile, writeFile } from "node:fs/promises";
import * as z from "zod";
import { replaceFile } from "../files.js";
import type { Stamp } from "./tree.js";

export type Side = "local" | "remote";
/** How each file stood on both sides just after it was last copied, in either direction. */
export type Ledger = Map<string, Record<Side, Stamp>>;

const stampSchema = z.object({ size: z.number(), mtimeMs: z.number() });
const entriesSchema = z.array(z.tuple([z.string(), z.object({ local: stampSchema, remote: stampSchema })]));

/** Without a ledger files are compared by size and time, so one that is missing or damaged is no error. */
export function readLedger(path: string): Promise<Ledger> {
  return readFile(path, "utf8")
    .then((text): Ledger => new Map(entriesSchema.parse(JSON.parse(text))))
    .catch((): Ledger => new Map());
}

export function writeLedger(path: string, ledger: Ledger): Promise<void> {
  return replaceFile(path, (partial) => writeFile(partial, JSON.stringify([...ledger])));
}

/**
 * `keep`: only the target has changed since the last copy, so copying would undo someone's work.
 * `displace`: the source is to be copied, but the target holds something that no copy put there.
 */
export function decideCopy(
  source: Stamp,
  target: Stamp | null,
  last: { source: Stamp; target: Stamp } | undefined,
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

function isSame(a: Stamp, b: Stamp): boolean {
  return a.size === b.size && a.mtimeMs === b.mtimeMs;
}
