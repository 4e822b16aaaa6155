import { posix } from "node:path";
import { staysInside } from "@blockyard/core/providers";
import picomatch from "picomatch";
import { ASIDE_SUFFIXES, PARTIAL_SUFFIX } from "../files.js";

/** Which files under a folder are meant. A pattern that matches a folder stands for all that is in it. */
export interface FileSelection {
  readonly include: readonly string[];
  readonly exclude: readonly string[];
  /** Also included, and none is read as a pattern. There may be a great many. */
  readonly paths?: readonly string[];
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
  return atOrBelow((path) => patterns.includes(path) || glob(path));
}

/** Tells whether a path, or a folder above it, is one of these. */
export function coverOf(paths: Iterable<string>): (path: string) => boolean {
  const known = new Set(paths);
  return known.has(".") ? staysInside : atOrBelow((path) => known.has(path));
}

function atOrBelow(test: (path: string) => boolean): (path: string) => boolean {
  const folders = new Map<string, boolean>();
  const matches = (path: string): boolean => {
    if (path === ".") return false;
    const folder = posix.dirname(path);
    if (!folders.has(folder)) folders.set(folder, matches(folder));
    return folders.get(folder) === true || test(path);
  };
  return (path) => staysInside(path) && matches(path);
}

/** Tells whether a path that another machine offers is selected, and not just spelled so as to seem so. */
export function filterOf({ include, exclude, paths = [] }: FileSelection): (path: string) => boolean {
  const [isMatched, isNamed] = [matcherOf(include), coverOf(paths)];
  const isIncluded = (path: string): boolean => isNamed(path) || isMatched(path);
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
