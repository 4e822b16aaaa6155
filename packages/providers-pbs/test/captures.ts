import { readFileSync } from "node:fs";
import type { CommandResult } from "@blockyard/core/providers";
import { type Attributes, parseRecords } from "../src/records.js";

/** One command as a real OpenPBS answered it. */
export interface Capture extends CommandResult {
  readonly command: string;
  /** The `##` remark before it, if any. */
  readonly remark: string;
}

export function captures(name: string): Capture[] {
  const text = readFileSync(new URL(`fixtures/${name}.txt`, import.meta.url), "utf8");
  const entry =
    /^(?:## ((?:(?!\$ ).*\n)+))?\$ (.*)\n(?:--- stdout\n([\s\S]*?))?(?:--- stderr\n([\s\S]*?))?--- exit (\d+)$/gm;
  return [...text.matchAll(entry)].map(([, remark = "", command = "", stdout = "", stderr = "", exitCode]) => ({
    remark: remark.trim(),
    command,
    stdout,
    stderr,
    exitCode: Number(exitCode),
    timedOut: false,
  }));
}

/** The first capture whose command holds `text`. */
export function capture(name: string, text: string): Capture {
  const found = captures(name).find(({ command }) => command.includes(text));
  if (found === undefined) throw new Error(`${name} has no command with ${text}`);
  return found;
}

/** The id of the captured cluster's job of this number. */
export function full(number: number): string {
  return `${number}.pbs-head.cluster.example`;
}

/** The job whose attributes these lines of a listing give. */
export function jobOf(lines: string): Attributes {
  return parseRecords(`Job Id: 1\n${lines}`).get("1") ?? new Map();
}
