// A link may lead to another place on the nodes, where only the path as the user sees it is valid.
import { realpathSync } from "node:fs";
import { delimiter, dirname, isAbsolute, join, relative } from "node:path";

function realOf(path: string): string | undefined {
  try {
    return realpathSync(path);
  } catch {
    return undefined;
  }
}

/** Respells a path that came from `process.cwd()`, which resolves links, with those of the shell's `PWD`. */
export function asUserSees(path: string): string {
  const pwd = process.env.PWD;
  // A program that started us elsewhere may have left its own PWD.
  if (!pwd || !isAbsolute(pwd) || realOf(pwd) !== realOf(".")) return path;
  for (let folder = pwd; folder !== dirname(folder); folder = dirname(folder)) {
    const inside = relative(realOf(folder) ?? folder, path);
    if (!/^\.\.(\/|$)/.test(inside)) return join(folder, inside);
  }
  return path;
}

/** The other paths by which PATH reaches the Node that is running. */
export function nodeAliases(): string[] {
  const paths = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "node"));
  return [...new Set(paths)].filter(
    (path) => isAbsolute(path) && path !== process.execPath && realOf(path) === process.execPath,
  );
}
