import picomatch from "picomatch";
import { nameProblem } from "../../campaign/names.js";
import type { Source } from "../../campaign/rows.js";

export interface FilePattern {
  /** Finds at least every match. */
  readonly glob: string;
  sourceOf(paths: readonly string[]): Source;
}

const CAPTURE = /\{(\w+)\}/g;
/** Stands in for a capture while the rest of the pattern is translated. */
const MARK = "\uE000";

/** A glob in which `{name}` matches within one path segment and becomes a parameter. */
export function parseFilePattern(typed: string, refuse: (message: string) => never): FilePattern {
  if (/\$\{?[A-Za-z]/.test(typed)) refuse("variables are not expanded here. Write {name} to match a part of the path");
  if (/^~(\/|$)/.test(typed)) refuse("~ is not expanded here. Write the whole path, or a relative one");
  if (typed.endsWith("/")) refuse("matches files, not folders. Name a file in each, as in runs/{case}/input.dat");
  // Brackets of this kind are common in file names, and rare as syntax.
  const pattern = typed.replace(/^(\.\/)+/, "").replace(/(?<!\\)[()|]/g, "\\$&");
  const captures = [...pattern.matchAll(CAPTURE)].map(([, name = ""]) => name);
  for (const name of captures) {
    const problem = name === "file" ? "$file is the whole path already. Rename {file}" : nameProblem(name);
    if (problem) refuse(problem);
  }

  const names = new Set<string>();
  const queue = captures.values();
  const { source } = picomatch.makeRe(pattern.replace(CAPTURE, MARK), { dot: true, fastpaths: false });
  const matcher = new RegExp(
    source.replaceAll(MARK, () => {
      const name = queue.next().value as string;
      if (names.has(name)) return `\\k<${name}>`;
      names.add(name);
      return `(?<${name}>[^/]+)`;
    }),
  );

  return {
    glob: pattern.replace(CAPTURE, "*").replace(/(?<=[^/*])\*{2,}|\*{2,}(?=[^/*])/g, "*"),
    sourceOf: (paths) => {
      const { compare } = new Intl.Collator("en", { numeric: true });
      const rows = paths
        .toSorted(compare)
        .map((path) => [path, names.size === 0 ? {} : matcher.exec(path)?.groups] as const)
        .flatMap(([path, groups]) => (groups ? [[path, ...[...names].map((name) => groups[name] ?? "")]] : []));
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
