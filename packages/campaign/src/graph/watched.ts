// What may bear on a task's result without being declared. A change in it is only reported.
import { posix } from "node:path";
import type { Stamp, TaskFiles } from "@blockyard/core/protocol";
import { tidyPath } from "./declared.js";
import type { Rows } from "./rows.js";
import type { TaskSpec } from "./spec.js";
import type { Definition, Group } from "./types.js";

const SCRIPT = /[^./]\.(?:py|sh|bash|[Rr]|Rmd|jl|m|pl|rb|lua|tcl|awk|[cm]?[jt]s)$/;
/** A comment, an operator, or a word with its quotes. */
const TOKEN = /(?<=^|\s)#.*|>+|[\n;&|(]|(?:"[^"\n]*"|'[^'\n]*'|[^\s;&|()<>"'])+/g;
const PLAIN_PATH = /^[^-~$*?`=\s{[][^$*?`=\n{[]*$/;

/** The words of shell text that name a script, or a program by a relative path, and that the text does not write. */
function scriptsIn(text: string): string[] {
  const named = new Set<string>();
  const written = new Set<string>();
  let previous = "\n";
  for (const [token] of text.matchAll(TOKEN)) {
    const word = token.replace(/["']/g, "");
    const isProgram = /^[\n;&|(]$/.test(previous) && /^[\w.][^=]*\//.test(word);
    if (previous.startsWith(">") || previous === "-o") written.add(word);
    else if (!token.startsWith("#") && (isProgram || SCRIPT.test(word))) named.add(word);
    previous = token;
  }
  return [...named].filter((word) => !written.has(word));
}

/** Gives the function that lists a row's `files` match and the scripts that its command names, if it can have any. */
export function watchedOf(spec: TaskSpec, rows: Rows, define: (row: number) => Definition): Group["watch"] {
  const { run, init = "", commands, files } = spec;
  const readsMatch = files !== undefined || /\$\{?file\b/.test(JSON.stringify(spec));
  const match = readsMatch && rows.sourceOf("file")?.ownName === "file" ? rows.reader("file") : undefined;
  const fixed = scriptsIn(typeof run === "string" ? run : "");
  const setUp = scriptsIn(init);
  const varies = commands !== undefined || Array.isArray(run);
  if (!match && !varies && fixed.length + setUp.length === 0) return undefined;

  return (row) => {
    const definition = varies || spec.cwd !== undefined ? define(row) : undefined;
    const own = definition?.run ?? "";
    const inList = (word: string, at: number): boolean => SCRIPT.test(word) || (at === 0 && /^[\w.].*\//.test(word));
    const words = !varies ? fixed : typeof own === "string" ? scriptsIn(own) : own.filter(inList);
    const fill = (word: string): string =>
      word.replace(/\$\{?(\w+)\}?/g, (typed, name: string) => (rows.has(name) ? `${rows.reader(name)(row)}` : typed));
    const inCwd = (path: string): string => (path.startsWith("/") ? path : posix.join(definition?.cwd ?? "", path));
    const isPlain = (word: string): boolean => PLAIN_PATH.test(word);
    const scripts = [...setUp.filter(isPlain), ...words.map(fill).filter(isPlain).map(inCwd)];
    return [...new Set([...(match ? [String(match(row))] : []), ...scripts].map(tidyPath))];
  };
}

/** The parameters outside the key, less those that only say what the task asks for. */
export function looseNamesOf(spec: TaskSpec, rows: Rows, keyNames: readonly string[]): string[] {
  const { resources, executor, uses, priority, retries, table: _, ...others } = spec;
  const wordsIn = (value: unknown): Set<string> => new Set(JSON.stringify(value).replace(/\\./g, " ").match(/\w+/g));
  const requested = new Set(JSON.stringify([resources, executor, uses, priority, retries]).match(/(?<=\$\{?)\w+/g));
  const mentioned = wordsIn(others);
  return rows.names.filter((name) => !keyNames.includes(name) && (mentioned.has(name) || !requested.has(name)));
}

/** Leaves out of `watched` what is declared, since that is kept up to date. */
export function filesOf(group: Group, row: number): Record<"inputs" | "outputs" | "watched", readonly string[]> {
  const { inputs = [], outputs = [] } = group.declare?.(row) ?? {};
  const watched = group.watch?.(row).filter((path) => !inputs.includes(path) && !outputs.includes(path)) ?? [];
  return { inputs, outputs, watched };
}

/** What a node is told of a task's files. With a stamp that is still true, it reads nothing. */
export function taskFilesOf(group: Group, row: number, stamps?: ReadonlyMap<string, Stamp>): TaskFiles | undefined {
  if (!group.declare && !group.watch) return undefined;
  const { inputs, outputs, watched } = filesOf(group, row);
  if (inputs.length + outputs.length + watched.length === 0) return undefined;
  const requests = (paths: readonly string[]): TaskFiles["inputs"] =>
    paths.length > 0 ? paths.map((path) => stamps?.get(path) ?? path) : undefined;
  return { inputs: requests(inputs), outputs: outputs.length > 0 ? outputs : undefined, watched: requests(watched) };
}
