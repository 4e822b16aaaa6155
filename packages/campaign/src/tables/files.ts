import { escapePattern } from "@blockyard/core/protocol";
import picomatch from "picomatch";
import { nameProblem } from "../graph/names.js";
import type { FilePattern, Match, RefuseValue } from "../graph/types.js";

const CAPTURE = /\{(\w+)\}/g;
/** Stands in for a capture while the rest of the pattern is translated. */
const MARK = "\uE000";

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
  const matchers = [matcherOf(pattern, captures, "[^/]+"), matcherOf(pattern, captures, "[^/]+?")];
  function* readings(path: string): Generator<Match> {
    if (names.length === 0) return yield [path];
    for (const matcher of matchers) {
      const groups = matcher.exec(path)?.groups;
      if (groups) yield [path, ...names.map((name) => groups[name] ?? "")];
    }
  }
  return {
    typed,
    names: ["file", ...names],
    globFor: (fixed = new Map()) => {
      // A folder is read whole however narrow the last part is, so searches of one folder share one glob.
      const lastPart = pattern.lastIndexOf("/");
      const fill = (_: string, name: string, at: number): string =>
        fixed.has(name) && at < lastPart ? escapePattern(fixed.get(name) as string) : "*";
      // Stars that have come to stand side by side must not make a `**`.
      return pattern.replace(CAPTURE, fill).replace(/(?<=[^/*\\])\*{2,}|(?<!\\)\*{2,}(?=[^/*])/g, "*");
    },
    show: (fixed) => fixed.get("file") ?? typed.replace(CAPTURE, (whole, name) => fixed.get(name) ?? whole),
    readings,
    sourceOf: (paths) => {
      const { compare } = new Intl.Collator("en", { numeric: true });
      const rows = paths
        .toSorted(compare)
        .map((path): Match | undefined => readings(path).next().value)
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
function matcherOf(pattern: string, captures: readonly string[], part: string): RegExp {
  const { source } = picomatch.makeRe(pattern.replace(CAPTURE, MARK), { dot: true, fastpaths: false });
  const groups = captures.map((name, index) =>
    captures.indexOf(name) < index ? `\\k<${name}>` : `(?<${name}>${part})`,
  );
  return new RegExp(source.replaceAll(MARK, () => groups.shift() as string));
}
