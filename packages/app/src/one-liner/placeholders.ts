// Turns `{}` and its kin into a task's parameters, which reach a command as data and never as text for a shell.
import { posix } from "node:path";
import { invalidTask, plural, shorten } from "@blockyard/core";
import type { Line, Values } from "./line.js";
import { type Found, fillScript, maySet } from "./script.js";

export interface Column {
  readonly name: string;
  /** The rest are worked out from these. */
  readonly isKey: boolean;
  /** `number` counts the tasks from 1. */
  valueIn(values: Values, number: number): string;
}

export interface Command {
  /** As a run file has it. */
  readonly run: string | readonly string[];
  readonly columns: readonly Column[];
  /** Whether a shell reads the parameters from its environment. */
  readonly needsVariables: boolean;
  /** The columns that bash does arithmetic with, which would run any code in them. */
  readonly numeric: ReadonlySet<string>;
  readonly notices: readonly string[];
}

const withoutExtension = (path: string): string => path.replace(/\.[^/.]*$/, "");
const baseName = (path: string): string => path.slice(path.lastIndexOf("/") + 1);

const PARTS: Readonly<Record<string, readonly [suffix: string, (value: string) => string]>> = {
  "": ["", (value) => value],
  ".": ["_no_ext", withoutExtension],
  "/": ["_name", baseName],
  "//": ["_dir", posix.dirname],
  "/.": ["_stem", (value) => withoutExtension(baseName(value))],
};

const BRACES = /(?<!\$)\{(?:(\d*)(\.|\/\.|\/\/?)?|#|%|=.*?=)\}/g;
const LITERAL = "To keep braces as they are, name another placeholder with -I";
const SHELL = /(?:^|\/)(?:ba|da|z|k|a)?sh$/;
const OTHER_SHELL = /(?:^|\/)(?:t?csh|fish)$/;
const OPERATOR = /^(?:\||\|\||&&|[12&]?>>?|<|2>&1)$/;

/** One word that a shell has to read, as opposed to the name of a program. */
function isScript(words: readonly string[]): boolean {
  return words.length === 1 && /[\s|&;<>()$`"'*?]/.test(words[0] as string);
}

export function commandOf(line: Pick<Line, "words" | "lists" | "replace">): Command {
  const placeholders = new Placeholders(line);
  const { words, lists } = line;
  if (isScript(words)) {
    const script = words[0] as string;
    const isNamed = lists === 0 || placeholders.find(script).length + placeholders.variablesIn(script).length > 0;
    const last = line.replace ?? "{}";
    const run = placeholders.inScript(isNamed ? script : `${script.trimEnd()} ${last}`, "");
    // After an operator the value would be run as a program, and in a comment it would be lost.
    if (!isNamed && (/(?<!\\)[;&|]$/.test(script.trimEnd()) || run.endsWith(` ${last}`))) {
      throw invalidTask(`The value cannot be added at the end of this script. Write ${last} where it belongs`);
    }
    return { ...placeholders.used(), run, needsVariables: true, notices: [] };
  }

  const scriptAt = innerScriptAt(words);
  const isNamed = lists === 0 || words.some((word) => placeholders.find(word).length > 0);
  const run = (isNamed ? words : [...words, line.replace ?? "{}"]).flatMap((word, at) =>
    // That shell may lack `-u`, and a container may not pass the variable on.
    at === scriptAt ? escapeDollars(placeholders.inScript(word, "?")) : placeholders.inWord(word),
  );
  const other = words.findIndex((word, at) => OTHER_SHELL.test(word) && words[at + 1] === "-c");
  if (other >= 0 && placeholders.find(words[other + 2] ?? "").length > 0) {
    throw invalidTask(`${words[other]} would read the values as code. Give them as arguments after its script`);
  }
  const operator = words.find((word, at) => OPERATOR.test(word) && placeholders.find(words[at - 1] ?? "").length > 0);
  const notice = `${operator} is passed to ${words[0]} as an argument. For a pipe or a redirection, quote the whole command as one word.`;
  return { ...placeholders.used(), run, needsVariables: scriptAt >= 0, notices: operator ? [notice] : [] };
}

/** Throws `INVALID_TASK` for a value that may not be given to this command. */
export function cellsOf({ columns, numeric }: Command, values: Values, number: number): string[] {
  return columns.map((column) => {
    const cell = column.valueIn(values, number);
    if (!numeric.has(column.name) || /^[-+]?\d+$/.test(cell)) return cell;
    throw invalidTask(`The command does arithmetic with ${JSON.stringify(shorten(cell))}, which is no whole number`);
  });
}

/** Where the script is in words like `bash -lc SCRIPT`, or -1. */
function innerScriptAt(words: readonly string[]): number {
  const shell = words.findIndex((word) => SHELL.test(word));
  let hasScript = false;
  for (let at = shell + 1; shell >= 0 && at < words.length; at++) {
    const word = words[at] as string;
    if (!/^[-+]/.test(word)) return hasScript ? at : -1;
    hasScript ||= /^-[A-Za-z]*c[A-Za-z]*$/.test(word);
    // These take the name of an option, or of a file.
    if (/^(?:[-+][A-Za-z]*[oO]|--rcfile|--init-file)$/.test(word)) at++;
  }
  return -1;
}

export function escapeDollars(text: string): string {
  return text.replaceAll("$", "$$$$");
}

/** Finds placeholders, and keeps the columns that they call for. */
class Placeholders {
  readonly #lists: number;
  readonly #pattern: RegExp;
  readonly #columns = new Map<string, Column>();
  readonly #numeric = new Set<string>();

  constructor({ lists, replace }: Pick<Line, "lists" | "replace">) {
    this.#lists = lists;
    this.#pattern = replace && replace !== "{}" ? new RegExp(replace.replace(/\W/g, "\\$&"), "g") : BRACES;
    this.#namesOf("", "");
  }

  used(): Pick<Command, "columns" | "numeric"> {
    return { columns: [...this.#columns.values()], numeric: this.#numeric };
  }

  find(text: string): Found[] {
    if (this.#lists === 0) return [];
    return [...text.matchAll(this.#pattern)].map(({ 0: typed, 1: list = "", 2: part = "", index }) => {
      return { start: index, end: index + typed.length, names: () => this.#resolve(typed, list, part) };
    });
  }

  /** A word that is only `{}` becomes one word for each list. */
  inWord(word: string): string[] {
    const found = this.find(word);
    const references = ({ names }: Found): string[] => names().map((name) => `\${${name}}`);
    if (found[0]?.start === 0 && found[0].end === word.length) return references(found[0]);
    const filled = found.map(
      (one, at) => escapeDollars(word.slice(found[at - 1]?.end, one.start)) + references(one).join(" "),
    );
    return [filled.join("") + escapeDollars(word.slice(found.at(-1)?.end))];
  }

  /** The parameters that a script reads by name, as it must where a placeholder is refused. */
  variablesIn(script: string): Column[] {
    const columns = Object.keys(PARTS).flatMap((part) => this.#columnsOf("", part));
    return columns.filter(({ name }) => new RegExp(String.raw`\$\{?${name}\b`).test(script) && !maySet(script, name));
  }

  inScript(script: string, modifier: string): string {
    for (const column of this.variablesIn(script)) this.#add(column);
    const { text, numeric } = fillScript(script, this.find(script), modifier);
    for (const name of numeric) this.#numeric.add(name);
    return text;
  }

  #resolve(typed: string, list: string, part: string): string[] {
    if (typed === "{#}") return [this.#add({ name: "number", isKey: true, valueIn: (_, number) => String(number) })];
    if (/^\{[%=]/.test(typed)) {
      throw invalidTask(
        `${typed} is not among the placeholders, which are {} {.} {/} {//} {/.} {#} and {1}. ${LITERAL}`,
      );
    }
    if (list !== "" && (Number(list) < 1 || Number(list) > this.#lists)) {
      throw invalidTask(`The command has ${typed}, but is given ${plural(this.#lists, "list")} of values. ${LITERAL}`);
    }
    return this.#namesOf(list, part);
  }

  #namesOf(list: string, part: string): string[] {
    return this.#columnsOf(list, part).map((column) => this.#add(column));
  }

  #columnsOf(list: string, part: string): Column[] {
    const [suffix, take] = PARTS[part] as (typeof PARTS)[string];
    return (list === "" ? [...Array(this.#lists).keys()] : [Number(list) - 1]).map((at) => {
      const name = `value${this.#lists > 1 ? at + 1 : ""}${suffix}`;
      return { name, isKey: part === "", valueIn: (values) => take(values[at] as string) };
    });
  }

  #add(column: Column): string {
    if (!this.#columns.has(column.name)) this.#columns.set(column.name, column);
    return column.name;
  }
}
