import picomatch from "picomatch";
import { nameProblem } from "../graph/names.js";
import type { Source } from "../graph/rows.js";
import type { RefuseValue } from "../graph/types.js";

interface FilePattern {
  /** Finds at least every match. */
  readonly glob: string;
  sourceOf(paths: readonly string[]): Source;
}

const CAPTURE = /\{(\w+)\}/g;
/** Stands in for a capture while the rest of the pattern is translated. */
const MARK = "\uE000";

/** A glob in which `{name}` matches within one path segment and becomes a parameter. */
export function parseFilePattern(typed: string, refuse: RefuseValue): FilePattern {
  if (/\$\{?[A-Za-z]/.test(typed)) refuse("variables are not expanded here. Write {name} to match a part of the path");
  if (/^~(\/|$)/.test(typed)) refuse("~ is not expanded here. Write the whole path, or a relative one");
  if (typed.endsWith("/")) refuse("matches files, not folders. Name a file in each, as in runs/{case}/input.dat");
  // Round brackets and bars are common in file names, and rare as syntax.
  const pattern = typed.replace(/^(\.\/)+/, "").replace(/(?<!\\)[()|]/g, "\\$&");
  const captures = [...pattern.matchAll(CAPTURE)].map(([, name = ""]) => name);
  for (const name of captures) {
    const problem = name === "file" ? "$file is the whole path already. Rename {file}" : nameProblem(name);
    if (problem) refuse(problem);
  }

  const names = [...new Set(captures)];
  const matcher = matcherOf(pattern, captures);
  const rowOf = (path: string): string[] | undefined => {
    if (names.length === 0) return [path];
    const groups = matcher.exec(path)?.groups;
    return groups && [path, ...names.map((name) => groups[name] ?? "")];
  };
  return {
    // Stars that have come to stand side by side must not make a `**`.
    glob: pattern.replace(CAPTURE, "*").replace(/(?<=[^/*])\*{2,}|\*{2,}(?=[^/*])/g, "*"),
    sourceOf: (paths) => {
      const { compare } = new Intl.Collator("en", { numeric: true });
      const rows = paths
        .toSorted(compare)
        .map(rowOf)
        .filter((row) => row !== undefined);
      return {
        label: typed,
        names: ["file", ...names],
        ownName: "file",
        count: rows.length,
        value: (index, column) => rows[index]?.[column] as string,
      };
    },
  };
}

/** A name that comes twice must match the same text both times. */
function matcherOf(pattern: string, captures: readonly string[]): RegExp {
  const { source } = picomatch.makeRe(pattern.replace(CAPTURE, MARK), { dot: true, fastpaths: false });
  const groups = captures.map((name, index) => (captures.indexOf(name) < index ? `\\k<${name}>` : `(?<${name}>[^/]+)`));
  return new RegExp(source.replaceAll(MARK, () => groups.shift() as string));
}
