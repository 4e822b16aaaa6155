import { posix } from "node:path";
import { staysInside } from "@blockyard/core/providers";
import picomatch from "picomatch";
import { ASIDE_SUFFIXES, PARTIAL_SUFFIX } from "../files.js";

/** Which files under a folder are meant. A pattern that matches a folder stands for all that is in it. */
export interface FileSelection {
  readonly include: readonly string[];
  readonly exclude: readonly string[];
}

/** The runs' own state holds keys and locks, and belongs to one side. */
const STATE_FOLDER = ".blockyard";
const NEVER = [
  STATE_FOLDER,
  ".*.pack.json",
  ...[PARTIAL_SUFFIX, ...Object.values(ASIDE_SUFFIXES)].map((suffix) => `*${suffix}`),
];

/** Entries that start with `!` exclude, as do all of `exclude`. */
export function selectionOf(entries: readonly string[], exclude: readonly string[]): FileSelection {
  const negated = entries.filter((entry) => entry.startsWith("!")).map((entry) => entry.slice(1));
  return {
    include: entries.filter((entry) => !entry.startsWith("!")).map(tidy),
    // As in .gitignore, a bare name is excluded at any depth.
    exclude: [...negated, ...exclude, ...NEVER].map((entry) => (/\/[^/]/.test(entry) ? "" : "**/") + tidy(entry)),
  };
}

/** Tells whether a path, or a folder above it, matches. A name like `run (2)` also matches as it is written. */
export function matcherOf(patterns: readonly string[]): (path: string) => boolean {
  if (patterns.includes(".")) return staysInside;
  const glob = picomatch([...patterns], { dot: true, nonegate: true });
  const matches = (path: string): boolean =>
    path !== "." && (patterns.includes(path) || glob(path) || matches(posix.dirname(path)));
  return (path) => staysInside(path) && matches(path);
}

/** Tells whether a path that another machine offers is selected, and not just spelled so as to seem so. */
export function filterOf({ include, exclude }: FileSelection): (path: string) => boolean {
  const isIncluded = matcherOf(include);
  const isExcluded = matcherOf(exclude);
  // A disk may ignore case.
  const isState = (path: string): boolean => path.toLowerCase().split("/").includes(STATE_FOLDER);
  return (path) => path === posix.normalize(path) && !isState(path) && isIncluded(path) && !isExcluded(path);
}

/** Where the search for a pattern starts, and how many levels below the root a match can first appear. */
export function reachOf(pattern: string): { base: string; depth: number } {
  const depth = pattern.includes("**") ? Number.POSITIVE_INFINITY : pattern.split("/").length;
  return { base: picomatch.scan(pattern).base || ".", depth };
}

function tidy(pattern: string): string {
  return posix.normalize(pattern).replace(/^\/|\/$/g, "") || ".";
}
