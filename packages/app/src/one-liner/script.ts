// Puts variables in place of a script's placeholders, quoted to suit where each stands. No value is ever in the text,
// so the worst that a misread script can do is to split a value into words.
import { invalidTask } from "@blockyard/core";

export interface Found {
  readonly start: number;
  readonly end: number;
  /** The variables that it stands for. Call it only for a placeholder that is used. */
  names(): string[];
}

type Quoting = "none" | "double" | "single" | "ansi" | "arithmetic";

interface Context {
  readonly quoting: Quoting;
  readonly closer?: string;
  /** Where its opener is. */
  readonly start: number;
  /** Where the present command began, if it is made of commands. */
  commandStart?: number;
}

type Opener = readonly [opener: string, quoting: Quoting, closer: string];

const SUBSTITUTIONS: readonly Opener[] = [
  ["$((", "arithmetic", "))"],
  ["$[", "arithmetic", "]"],
  ["$(", "none", ")"],
  ["`", "none", "`"],
];
const OPENERS: Readonly<Record<Quoting, readonly Opener[]>> = {
  none: [
    ...SUBSTITUTIONS,
    ["((", "arithmetic", "))"],
    ["(", "none", ")"],
    ["$'", "ansi", "'"],
    ["'", "single", "'"],
    ['"', "double", '"'],
  ],
  double: SUBSTITUTIONS,
  arithmetic: [...SUBSTITUTIONS, ["(", "arithmetic", ")"]],
  single: [],
  ansi: [],
};

const WORD = String.raw`(?:[^\s"'\\]|\\.|"(?:[^"\\]|\\.)*"|'[^']*')*(?:"(?:[^"\\]|\\.)*|'[^']*)?`;
/** What may stand before the name of a command. */
const LEAD = String.raw`\s*(?:(?:if|elif|then|else|while|until|do|time|command|builtin|[{!]|\w+=[^\s"']*)\s+)*`;
/** A command up to a word that a second shell is going to read. */
const READ_AGAIN = new RegExp(
  String.raw`^${LEAD}(?:eval|trap)\s|(?:(?:^|[\s/])(?:ba|da|z|k|a|t?c|fi)?sh|\$\{?(?:SHELL|BASH)\}?"?)(?:\s+[-+]\S+|\s+pipefail)*\s+-[A-Za-z]*c[A-Za-z]*\s+${WORD}$`,
  "s",
);
const COMPARISON = "-(?:eq|ne|lt|le|gt|ge)";
/** Other places where bash takes a value for an expression. */
const NUMBER_BEFORE = new RegExp(String.raw`(?:\s${COMPARISON}\s+"?|\$\{\w+(?:\[|:|:\w+:)|^\s*let\s.*)$`);
const NUMBER_AFTER = new RegExp(String.raw`^"?\s+${COMPARISON}\s`);

/** Whether the script may give this variable a value of its own. */
export function maySet(script: string, name: string): boolean {
  const setter = String.raw`\b(?:for|select|read|readarray|mapfile|getopts|unset|local|declare|printf\s+-v)(?:\s[^;|&\n]*)?\s`;
  const assignment = String.raw`(?<![\w$./-])${name}(?:[:+]?=|\[)|\(\([^)]*(?<![\w$]|\$\{)${name}\b`;
  return new RegExp(String.raw`${assignment}|${setter}${name}\b`).test(script);
}

const SOURCES = new RegExp(String.raw`(?:^|[;&|(\n])${LEAD}(?:source|\.)\s`);

/** `modifier` goes after each variable's name. `numeric` has the variables that must hold whole numbers. */
export function fillScript(
  script: string,
  found: readonly Found[],
  modifier: string,
): { text: string; numeric: string[] } {
  const byStart = new Map(found.map((one) => [one.start, one]));
  const contexts: Context[] = [{ quoting: "none", start: 0, commandStart: 0 }];
  const numeric: string[] = [];
  // A placeholder keeps its meaning in a script that has a `value` of its own.
  const copies = new Set<string>();
  const variableFor = (name: string): string => {
    if (!maySet(script, name) && !SOURCES.test(script)) return name;
    copies.add(`given_${name}="\${${name}${modifier}}"; `);
    return `given_${name}`;
  };
  let hereDocumentAt = Infinity;
  let text = "";
  for (let at = 0; at < script.length; ) {
    const context = contexts.at(-1) as Context;
    const placeholder = byStart.get(at);
    if (!placeholder) {
      if (context.quoting === "none" && /^[^<]<<[^<]/.test(script.slice(at - 1, at + 3))) {
        hereDocumentAt = Math.min(hereDocumentAt, lineEnd(script, at));
      }
      const next = step(script, at, contexts);
      text += script.slice(at, next);
      at = next;
      continue;
    }
    const names = placeholder.names();
    const typed = script.slice(at, placeholder.end);
    // What an inner command prints becomes a word of the one around it.
    const commands = contexts
      .filter(({ commandStart }) => commandStart !== undefined)
      .map(({ commandStart }, depth, all) => script.slice(commandStart, all[depth + 1]?.start ?? at));
    const command = commands.at(-1) as string;
    if (at > hereDocumentAt) throw invalidTask(`${typed} cannot follow a here-document. Write $${names[0]} there`);
    if (typed !== "{#}" && commands.some((one) => READ_AGAIN.test(one))) {
      throw invalidTask(`A second shell would read ${typed} as code. Write "$${names[0]}" there, inside single quotes`);
    }
    const isCompared =
      /\[\[|\$\{|let\s/.test(script.slice(0, at)) &&
      (NUMBER_BEFORE.test(command) || NUMBER_AFTER.test(script.slice(placeholder.end)));
    if (context.quoting === "arithmetic" || isCompared) numeric.push(...names);
    text += quoted(
      names.map((name) => `\${${variableFor(name)}${modifier}}`),
      context.quoting,
    );
    at = placeholder.end;
  }
  return { text: [...copies, text].join(""), numeric };
}

function quoted(references: readonly string[], quoting: Quoting): string {
  const joined = references.join(" ");
  if (quoting === "single") return `'"${joined}"'`;
  if (quoting === "ansi") return `'"${joined}"$'`;
  return quoting === "none" ? references.map((reference) => `"${reference}"`).join(" ") : joined;
}

/** Takes in what is at `at`, and gives where the next thing is. */
function step(script: string, at: number, contexts: Context[]): number {
  const context = contexts.at(-1) as Context;
  const { quoting, closer } = context;
  const character = script[at] as string;
  if (character === "\\" && quoting !== "single") return at + 2;
  if (closer && script.startsWith(closer, at)) {
    contexts.pop();
    return at + closer.length;
  }
  const opened = OPENERS[quoting].find(([opener]) => script.startsWith(opener, at));
  if (opened) {
    const next = at + opened[0].length;
    const commandStart = opened[1] === "none" ? next : undefined;
    contexts.push({ quoting: opened[1], closer: opened[2], start: at, commandStart });
    return next;
  }
  if (quoting !== "none") return at + 1;
  if (character === "#" && /^[\s;|&(]?$/.test(script[at - 1] ?? "")) return lineEnd(script, at);
  if (";|&\n".includes(character)) context.commandStart = at + 1;
  return at + 1;
}

function lineEnd(script: string, from: number): number {
  const end = script.indexOf("\n", from);
  return end < 0 ? script.length : end;
}
