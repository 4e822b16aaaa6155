import { parameterRemedy } from "./names.js";
import type { Rows, Value } from "./rows.js";
import type { RefuseValue } from "./types.js";

export interface Template {
  /** The parameters that it uses. */
  readonly names: readonly string[];
  expand(row: number): string;
}

const REFERENCE = /\$(?:\$|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\}|\{)/g;

/** Reads `$name`, `${name}` and `$$`. Any other dollar sign stands for itself, and values are never read again. */
export function compileTemplate(
  text: string,
  rows: Rows,
  refuse: RefuseValue,
  quote?: (value: string) => string,
): Template {
  const names: string[] = [];
  const parts: (string | ((row: number) => Value))[] = [];
  let from = 0;
  for (const { 0: reference, 1: bare, 2: braced, index } of text.matchAll(REFERENCE)) {
    parts.push(text.slice(from, index));
    from = index + reference.length;
    const name = bare ?? braced;
    if (reference === "$$") parts.push("$");
    else if (name === undefined) refuse("only $name and ${name} are expanded here. Write $$ for a dollar sign");
    else if (!rows.has(name))
      refuse(`no parameter is named ${name}. ${unknownNameRemedy(name, [...rows.names, ...rows.params.all.keys()])}`);
    else {
      names.push(name);
      const read = rows.reader(name);
      parts.push(quote ? (row) => quote(String(read(row))) : read);
    }
  }
  parts.push(text.slice(from));
  const expand = (row: number): string => {
    let expanded = "";
    for (const part of parts) expanded += typeof part === "string" ? part : part(row);
    return expanded;
  };
  return { names, expand };
}

export function unknownNameRemedy(name: string, names: readonly string[]): string {
  const start = names.filter((known) => name.startsWith(known) && /^[_A-Z]/.test(name.slice(known.length))).at(-1);
  if (start) return `To put text after $${start}, write \${${start}}${name.slice(start.length)}`;
  if (name === name.toUpperCase() && !names.includes(name.toLowerCase())) {
    return "Only a `run` string and `init` can read the environment. Write $$ for a dollar sign";
  }
  return parameterRemedy(name, names);
}

/** Every word of a text that is written as a parameter, whether or not there is one of that name. */
export function namesReadBy(text: string): string[] {
  return text.match(/(?<=\$\{?)[a-z]\w*/g) ?? [];
}
