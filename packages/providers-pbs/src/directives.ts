import { shellQuote } from "@blockyard/core";
import { type OptionPath, unreadable } from "@blockyard/core/providers";
import { splitAssignment } from "./records.js";

/** One thing that a `#PBS` line says. A `-l` list is one directive per resource. */
export interface Directive {
  readonly flag: string;
  /** The resource of `-l`, or the attribute of `-W`. */
  readonly name?: string;
  readonly value?: string;
  /** Where it stands in the options, if it is the user's own. */
  readonly path?: OptionPath;
}

// The letters of qsub's options.
const TAKES_VALUE = "aAcCejJklmMNopqrRSuvWP";
const TAKES_NONE = "fhIVXz";

/** Two directives of one kind say the same thing, and PBS silently keeps only one. */
export function kindOf({ flag, name }: Directive): string {
  return name ?? flag;
}

export function findDirective(directives: readonly Directive[], kind: string): Directive | undefined {
  return directives.find((directive) => kindOf(directive) === kind);
}

export function formatDirective({ flag, name, value }: Directive): string {
  if (value === undefined) return flag;
  if (name === undefined) return `${flag} ${shellQuote(value)}`;
  // qsub splits a line into words by a shell's rules, and then splits a list at the commas that are not quoted.
  const item = value.includes(",") && !/["']/.test(value) ? `"${value}"` : value;
  return `${flag} ${shellQuote(`${name}=${item}`)}`;
}

/** Reads a line as qsub would, with or without its `#PBS`. It may hold several options. */
export function parseDirectives(line: string): Directive[] {
  const words = splitWords(line.replace(/^#PBS\s+/, ""));
  const directives: Directive[] = [];
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    const [, letter = "?", rest = ""] = /^-([A-Za-z])(.*)$/s.exec(word) ?? [];
    const flag = `-${letter}`;
    if (TAKES_NONE.includes(letter)) {
      directives.push({ flag });
      if (rest !== "") words.unshift(`-${rest}`);
    } else if (TAKES_VALUE.includes(letter)) {
      const value = rest || words.shift();
      if (!value) throw unreadable(`${flag} needs a value in the same entry, as in "-l filesystems=home"`);
      directives.push(...withValue(flag, value));
    } else {
      throw unreadable(`"${word}" is not an option of qsub. Write entries like "-l filesystems=home" or "-m abe"`);
    }
  }
  return directives;
}

function withValue(flag: string, value: string): Directive[] {
  if (flag !== "-l" && flag !== "-W") return [{ flag, value }];
  // Only some attributes of `-W` take lists, so there a comma divides only where another assignment follows.
  const items = flag === "-l" ? value.match(/(?:"[^"]*"|'[^']*'|[^,])+/g) : value.split(/,(?=\w+=)/);
  return (items ?? [value]).map((item) => {
    const [name, given] = splitAssignment(item);
    if (!/^[A-Za-z][\w-]*$/.test(name) || given === "") throw unreadable(`"${item}" after ${flag} must be name=value`);
    return { flag, name, value: given };
  });
}

function splitWords(line: string): string[] {
  const piece = /"([^"]*)"|'([^']*)'|\\(.)|[^\s"'\\]/gs;
  const word = new RegExp(`(?:${piece.source})+`, "gs");
  if (line.replace(word, "").trim() !== "") throw unreadable("has a quote or a backslash that is never closed");
  return (line.match(word) ?? []).map((text) =>
    text.replace(
      piece,
      (plain, double?: string, single?: string, escaped?: string) => double ?? single ?? escaped ?? plain,
    ),
  );
}
